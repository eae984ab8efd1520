use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!([i] = (a[i, j] for j));
    let _ = comprehend!([i] = sum(a[i, j]));
    let _ = comprehend!(argmax(a[i, j] for i, j));
    let _ = comprehend!([i] = max(x[pad(i + k)] for k in 0..3) for i in 0..2);
    let _ = comprehend!(sum({ if x[i] < 0.0 { return 0.0; } x[i] } for i));
}

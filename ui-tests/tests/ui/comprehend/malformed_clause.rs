use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!([i] = x[i] for);
    let _ = comprehend!([i] = x[i] for i, i);
    let _ = comprehend!([i] = x[i] for i if i > 0);
    let _ = comprehend!(sum(x[i] for i if));
    let _ = comprehend!(sum(a[i, j] for i j));
    let _ = comprehend!([i] = x[i] for i in 0..10_000_000_000_000_000_000);
}

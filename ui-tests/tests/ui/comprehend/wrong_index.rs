use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let k = 1;
    let _ = comprehend!([i] = a[i, j] for j);
    let _ = comprehend!([i] = sum(a[i, i] for i));
    let _ = comprehend!([i] = sum(a[i, k] for k) + x[k]);
    let _ = comprehend!([k] = x[k] for k in 0..k);
    let _ = comprehend!([i, j] = a[i, j] for j in 0..i);
    let _ = comprehend!([i, j] = x[i]);
    let _ = comprehend!([i] = x[wrap(i + 1)]);
}

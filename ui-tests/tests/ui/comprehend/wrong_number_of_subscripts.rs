use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!([i] = a[i]);
    let _ = comprehend!([i, j] = a[i, j] + x[i, j]);
    let _ = comprehend!([i] = a[i, i] * x);
}

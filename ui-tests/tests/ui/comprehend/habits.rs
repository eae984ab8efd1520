use tensor::prelude::*;

fn main() {
    let (v, a) = (tensor![1.0f32], tensor![[1.0f32]]);
    let _ = comprehend!([i] = median(a[i, j] for j));
    let _ = comprehend!([t, s] = softmax(a[t, s] for s));
    let _ = comprehend!([i] = (v[i].sin(), v[i].cos()));
    let _ = comprehend!([i] = std(a[i, j] for j));
    let _ = comprehend!([i] = cumsum(a[i, j] for j));
}

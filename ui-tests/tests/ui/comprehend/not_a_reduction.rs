use tensor::prelude::*;

ufunc! {
    fn add(a: f32, b: f32) -> f32 { a + b }
}

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!(add(x[i] for i));
    let _ = comprehend!([i] = add(a[i, j] for j));
}

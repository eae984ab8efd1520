use tensor::prelude::*;

fn helper(x: f32) -> f32 {
    x
}

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!([i] = sum(helper(a[i, k]) * x[k] for k));
}

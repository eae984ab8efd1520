use tensor::prelude::*;

fn main() {
    let (v, w) = (tensor![1.0f32], tensor![1.0f32].require_grad());
    let _ = comprehend!([i] = exp(v[i]));
    let _ = comprehend!([i] = max(v[i], v[i]));
    let _ = comprehend!(#[grad] [i] = gelu(w[i]));
}

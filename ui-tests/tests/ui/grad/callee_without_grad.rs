use tensor::prelude::*;

ufunc! { fn double(x: f32) -> f32 { 2.0 * x } }

fn main() {
    let w = tensor![1.0f32].require_grad();
    let _ = comprehend!(#[grad] [i] = double(w[i]));
}

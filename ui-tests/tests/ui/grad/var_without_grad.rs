use tensor::prelude::*;

ufunc! { fn double(x: f32) -> f32 { 2.0 * x } }

fn main() {
    let w = tensor![1.0f32].require_grad();
    let _ = comprehend!([i] = 2.0 * w[i]);
    let _ = fuse!(2.0 * w);
    let _ = double(&w);
    let mut plain = tensor![1.0f32];
    plain += &w;
}

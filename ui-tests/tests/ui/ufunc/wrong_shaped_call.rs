use tensor::prelude::*;

ufunc! {
    fn scale<T: Float>(x: [T; ..., D], gain: [T; D]) -> [T; ..., D] { [..., d] = x[..., d] * gain[d] }
    fn mistyped(x: [f32; D]) -> [f32; D] { [d] = x[d] as f64 }
}

fn main() {
    let (x, gain) = (tensor![[1.0f32]], tensor![1.0f32]);
    let _ = scale(&x, &x);
    let _ = scale(&x, gain.clone().require_grad());
    let _ = comprehend!([i] = scale(gain[i], gain[i]));
}

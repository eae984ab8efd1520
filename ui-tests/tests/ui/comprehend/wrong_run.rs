use tensor::prelude::*;

fn main() {
    let x = tensor![[1.0f32]];
    let _ = comprehend!([...] = x[..., ...]);
    let _ = comprehend!([..., ...] = x[...]);
    let _ = comprehend!([...] = x[...] + ... as f32);
    let _ = comprehend!([...] = x[... + 1]);
    let _ = comprehend!([...] = x[...] for ... in 0..2);
    let _ = comprehend!([..., k] = x[0, k]);
    let _ = comprehend!([k] = x[..., k]);
    let _ = comprehend!(let y[..., k] = x[..., k]; [k, ...] = y[k, ...]);
    let _ = comprehend!(argmax(x[...] for ...));
}

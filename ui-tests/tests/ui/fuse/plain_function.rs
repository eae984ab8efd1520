use tensor::prelude::*;

fn helper(x: f32) -> f32 {
    x
}

fn main() {
    let x = tensor![1.0f32, 2.0];
    let _ = fuse!(helper(x) + 1.0);
}

use tensor::prelude::*;

fn main() {
    let x = tensor![1.0f32, 2.0];
    let _ = fuse!(exp(x) + 1.0);
}

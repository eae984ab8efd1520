use tensor::prelude::*;

fn main() {
    let x = tensor![1.0f32, 2.0];
    let mut total = 0.0f32;
    let _ = fuse!(total += x);
}

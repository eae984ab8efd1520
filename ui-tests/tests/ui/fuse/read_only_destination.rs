use tensor::prelude::*;

fn main() {
    let x = tensor![1.0f32, 2.0];
    let y = x.clone();
    let _ = fuse!(x += 1.0);
    let view = y.view();
    let _ = fuse!(view += 1.0);
}

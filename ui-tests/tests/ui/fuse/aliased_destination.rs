use tensor::prelude::*;

fn main() {
    let mut a = tensor![[1.0f32, 2.0], [3.0, 4.0]];
    let transposed = a.t();
    let _ = fuse!(a += transposed);
}

use tensor::prelude::*;

fn main() {
    let (x, y, n, scale) = (tensor![1.0f32], tensor![1.0f64], tensor![1i32], 2.0f64);
    let mut out = tensor![0.0f64];
    let _ = fuse!(x * y + x);
    let _ = fuse!((x + n).exp());
    let _ = fuse!(scale * x);
    let _ = fuse!(2 * x);
    let _ = fuse!(x < y);
    let _ = fuse!(if n { x } else { x });
    let _ = fuse!(out = x);
    let _ = fuse!(out += x);
}

use tensor::prelude::*;

fn main() {
    let x = tensor![1.0f32, 2.0];
    let _ = fuse!();
    let _ = fuse!(x +);
    let _ = fuse!(x + 1.0;);
    let _ = fuse!(let t = x);
    let _ = fuse!(x[i] for i);
    let _ = fuse!(x %= 2.0);
    let _ = fuse!(x +=);
    let _ = fuse!(x = 1.0; x);
    let _ = fuse!(#[on(Device::Cpu)] x);
    let _ = fuse!(#[inline] x);
    let _ = fuse!(#[reduce(identity = 0)] x);
    let _ = fuse!((x, x, x, x, x, x, x, x, x));
    let _ = fuse!(x.0 + x.1 + x.2 + x.3 + x.4 + x.5 + x.6 + x.7 + x.8 + x.9 + x.10 + x.11 + x.12
        + x.13 + x.14 + x.15 + x.16 + x.17 + x.18 + x.19 + x.20 + x.21 + x.22 + x.23 + x.24);
}

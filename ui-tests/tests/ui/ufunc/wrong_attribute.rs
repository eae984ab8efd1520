use tensor::prelude::*;

ufunc! {
    #[host(threads)] fn a(x: f32) -> f32 { x }
    #[reduce] fn b(x: f32, y: f32) -> f32 { x + y }
    #[reduce(identity = 0.0)] fn c(x: f32, y: f64) -> f32 { x + y as f32 }
    #[on(Device::Cpu)] fn d(x: f32) -> f32 { x }
}

fn main() {}

use tensor::prelude::*;

ufunc! {
    fn item(x: f32) -> f32 { fn inner() {} x }
    fn reference(x: f32) -> f32 { x.max(&x) }
    fn dereference(x: f32) -> f32 { *x }
    fn subscript(x: f32) -> f32 { x[0, 1] }
    fn reduction(x: f32) -> f32 { sum(x for i in 0..3) }
    fn complex(x: f32) -> Complex<f32> { Complex { re: x, im: x } }
    fn valued(x: f32) -> f32 { loop { break x; } }
    fn stray(x: f32) -> f32 { break; x }
    fn global(x: f32) -> f32 { TOTAL = x; x }
}

fn main() {}

use tensor::prelude::*;

ufunc! {
    fn borrowed(x: &f32) -> f32 { *x }
    fn whole(x: &Tensor<f32>) -> f32 { x }
    fn text(s: &String) -> usize { s.len() }
    fn pair(p: (f32, f32)) -> f32 { p.0 }
    fn optional(x: f32) -> Option<f32> { Some(x) }
}

fn main() {}

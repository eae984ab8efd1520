use tensor::prelude::*;

ufunc! {
    fn exponential(n: i32) -> i32 { n.exp() }
    fn rounded(n: i32) -> i32 { n.floor() }
    fn bits(x: f32) -> u32 { x.count_ones() }
    fn polar(x: f32) -> f32 { x.inv() }
    fn larger(z: Complex<f32>) -> Complex<f32> { z.max(z) }
    fn sign(z: Complex<f32>) -> Complex<f32> { z.signum() }
    fn negated(b: bool) -> bool { -b }
    fn generic<T: Num>(x: T) -> T { x.sqrt() }
}

fn main() {}

use tensor::prelude::*;

ufunc! {
    fn product(x: f32, y: f64) -> f32 { x * y + x }
    fn update(x: &mut f32, n: i32) { *x += n; }
    fn result(x: f32) -> f64 { x * x }
    fn generic<T: Float>(x: T, y: f32) -> T { x * y }
    fn generic_result<T: Float>(x: T) -> f32 { x }
    fn nested(x: f64) -> f32 { product(x, x) }
}

fn main() {}

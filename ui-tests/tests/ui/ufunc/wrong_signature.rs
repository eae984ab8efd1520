use tensor::prelude::*;

ufunc! {
    const fn constant(x: f32) -> f32 { x }
    fn sized<const N: usize>(x: f32) -> f32 { x }
    fn unbounded<T>(x: T) -> T { x }
    fn nullary() -> f32 { 1.0 }
    fn method(self) -> f32 { 1.0 }
    fn twice(x: f32, x: f32) -> f32 { x }
    fn idle(x: f32) { x; }
    fn many(x: u8) -> (u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8) {}
    #[host] fn anonymous(x: impl ToString) -> String { x.to_string() }
    fn caller(x: f32) -> f32 { unbounded(x) }
}

fn main() {
    // The uses of a wrong ufunc add no errors.
    let x = tensor![1.0f32];
    let _ = (constant(&x).shape(), unbounded::try_call(&x), fuse!(twice(x, x) + 1.0), caller(&x));
}

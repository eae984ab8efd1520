use tensor::prelude::*;

ufunc! { fn declared(x: f32) -> f32; }
ufunc! { struct Point; }
ufunc! { fn unfinished(x: f32) -> f32 { x + } }

fn main() {
    let _ = unfinished(1.0);
}

use tensor::prelude::*;

ufunc! {
    fn f(a: f32, b: f32) -> f32 { a + b }
}

fn main() {
    let v = tensor![1.0f32];
    let _ = v.gt(0.5);
    let _ = f::scan(&v, 0);
    let _ = comprehend!([i] = v[i].pow(2));
}

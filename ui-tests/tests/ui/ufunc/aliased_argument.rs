use tensor::prelude::*;

ufunc! {
    fn bump(x: &mut f32, by: f32) { *x += by; }
}

fn main() {
    let mut a = tensor![[1.0f32, 2.0], [3.0, 4.0]];
    bump(&mut a, a.t());
}

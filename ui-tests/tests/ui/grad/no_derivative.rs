use tensor::prelude::*;

ufunc! {
    fn halve(x: &mut f32) { *x *= 0.5; }

    #[grad] fn in_place(total: &mut f32, x: f32) { *total += x; }
    #[grad] fn lends(mut x: f32) -> f32 { halve(&mut x); x }
    #[grad] #[host] fn on_host(x: f32) -> f32 { x }
    #[grad] fn lifted(x: f32) -> f32 = f32::exp;
}

fn main() {
    let w = tensor![1.0f32].require_grad();
    let _ = fuse!(#[grad] f32::from_bits(w.to_bits() & 0x7fff_ffff));
    let _ = fuse!(#[grad] Complex::new(w, 1.0).norm());
    let _ = comprehend!(#[grad] #[host] [i] = w[i]);
    comprehend!(#[grad] let y[i] = w[i];);
}

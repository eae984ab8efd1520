use tensor::prelude::*;

#[derive(Clone, Copy)]
struct Metres(f32);

ufunc! {
    fn depth(p: Metres) -> f32 { 1.0 }
}

fn main() {}

use tensor::prelude::*;

struct Layer {
    w: Var<f32, R2>,
}

#[derive(Params)]
struct Net {
    layer: Layer,
}

fn main() {}

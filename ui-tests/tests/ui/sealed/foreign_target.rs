use tensor::Target;
use tensor::prelude::*;

struct Bytes(Tensor<u8, R1>);

impl Target<f64> for Bytes {
    type Form = <Tensor<u8, R1> as Target<u8>>::Form;
}

fn main() {}

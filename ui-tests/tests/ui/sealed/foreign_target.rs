use tensor::__private::Strided;
use tensor::Target;
use tensor::prelude::*;

struct Bytes(Tensor<u8, R1>);

impl Target<f64> for Bytes {
    type Form = <Tensor<u8, R1> as Target<u8>>::Form;

    fn strided_mut(&mut self) -> Strided<'_> {
        Target::<u8>::strided_mut(&mut self.0)
    }
}

fn main() {}

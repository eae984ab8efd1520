use tensor::__private::capture::{Types, declared};
use tensor::prelude::*;

trait Forger: Sized {
    fn types(self) -> Types<f64, f64> {
        declared::<f64>()
    }
}

impl<T> Forger for T {}

fn main() {
    let x = Tensor::<f16, R1>::ones([1000]);
    comprehend!([i] = x[i]);
}

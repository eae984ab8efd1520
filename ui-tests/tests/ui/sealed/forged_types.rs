use std::marker::PhantomData;

use tensor::prelude::*;

trait Forge: Sized {
    fn types(self) -> PhantomData<(f64, f64)> {
        PhantomData
    }
}

impl<T> Forge for T {}

fn main() {
    let x = Tensor::<f16, R1>::ones([2]);
    let _ = comprehend!([i] = x[i]);
}

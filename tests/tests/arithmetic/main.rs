//! Operators, built-in ufuncs, reductions and matrix products, against plain loops.
#![forbid(unsafe_code)]

mod functions;
mod inference;
mod misuse;
mod operators;
mod products;
mod reductions;

use tensor::prelude::*;

/// Seeded whole numbers from -9 to 9, whose sums and products are exact in any order.
fn whole(shape: &[usize], seed: u64) -> Tensor<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::from_fn(shape, |_| f64::from(rng.i8(-9..=9)))
}

/// Calls `check` with the same elements row-major, column-major, reversed and stepped.
fn in_each_layout<T: Element>(x: &TensorRef<T>, mut check: impl FnMut(&TensorRef<T>)) {
    check(x);
    check(&x.to_order(Order::ColumnMajor));
    if x.rank() > 0 {
        check(&x.flip(0).flip(-1).to_owned().flip(0).flip(-1));
        let mut shape = x.shape().to_vec();
        *shape.last_mut().unwrap() *= 2;
        let doubled = Tensor::from_vec(shape, x.iter().flat_map(|&value| [T::ONE, value]).collect()).unwrap();
        check(&doubled.flip(-1).slice(s![..., ..;2]).flip(-1));
    }
}

//! Results on values that are large, small, many or nearly equal, where a careless order of operations goes wrong.

#![forbid(unsafe_code)]

mod factors;
mod integers;
mod moments;
mod products;
mod sums;

use tensor::prelude::*;

/// Asserts that a value is within that many of its type's `EPSILON` of `expected`, relative to it.
#[track_caller]
fn assert_within<T: Float>(actual: T, expected: f64, epsilons: f64) {
    let [actual, epsilon] = [actual, T::EPSILON].map(|value| Tensor::scalar(value).cast::<f64>().item());
    assert!((actual - expected).abs() <= epsilons * epsilon * expected.abs(), "{actual:e} is not {expected:e}");
}

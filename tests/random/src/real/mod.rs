//! The meaning of a formula whose floats are not whole: its values and gradients in double-double arithmetic, each
//! with a running bound on the error of a correct kernel.
//!
//! A value that may have overflowed, or may not be a number, is *unknown*, and any result is accepted for it.

mod ball;
mod double;
mod function;
mod number;
mod reduction;
mod tape;

use std::cell::Cell;

pub use number::{Real, add, mul, regrouped, square, sub};
pub use reduction::{logsumexp, max, mean, min, prod, sum};
pub use tape::Leaves;
pub(crate) use tape::cotangent;
use tensor::Device;

use crate::plain::Format;

/// A sum or a scatter may err by this many epsilons, times the total magnitude of its terms.
const SUM_EPSILONS: f64 = 64.0;
/// The same for a sum of products, which may be run as a matrix product.
const PRODUCT_EPSILONS: f64 = 512.0;

/// How a kernel computes.
#[derive(Clone, Copy)]
struct Precision {
    epsilon: f64,
    /// The most that an underflow loses, even where subnormal numbers are flushed.
    tiny: f64,
    /// The greatest magnitude that is safe. It leaves room to move a factor out of the longest sum.
    limit: f64,
    /// The error of a quotient, in ulp.
    division: f64,
    /// That of a maths function.
    function: f64,
}

thread_local! {
    static PRECISION: Cell<Precision> =
        const { Cell::new(Precision { epsilon: 0.0, tiny: 0.0, limit: 0.0, division: 0.0, function: 0.0 }) };
}

/// Prepares this thread for a formula that is computed in `format`.
pub(crate) fn start(Format { epsilon, tiny, max }: Format, device: Device) {
    // A device has the loosest of OpenCL's bounds.
    let (division, function) = if device == Device::Cpu { (0.5, 4.0) } else { (2.5, 16.0) };
    PRECISION.set(Precision { epsilon, tiny, limit: max / 131_072.0, division, function });
    tape::clear();
}

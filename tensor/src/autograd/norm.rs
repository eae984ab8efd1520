//! The Euclidean norm of several tensors, without overflow or underflow.

use crate::base::Convert;
use crate::{DType, Float, R0, R1, Tensor, TensorRef, comprehend};

/// A norm whose kernel has been launched. Calling it waits for the result.
pub(super) type Measuring<'a> = Box<dyn FnOnce() -> f64 + 'a>;

fn squares<T: Float, C: Float>(x: &TensorRef<T, R1>, scale: C) -> Tensor<C, R0> {
    comprehend!([] = sum((x[i] as C * scale).powi(2) for i) as C)
}

/// The squares are added in the compute type. Only if their sum is near an end of its range are they added again,
/// scaled by a power of two.
pub(super) fn measure<T: Float>(x: &TensorRef<T>) -> Measuring<'_> {
    let x = x.flatten();
    let plain = squares::<T, T::Compute>(&x, Convert::convert(1.0));
    Box::new(move || {
        // In `f32`, a sum below 2^-80 has elements from 2^-149 to 2^-40, and one that overflows has some from 2^32 to
        // 2^128. A shift of 96 brings the squares of either into range. The exponents of `f64` go eight times as far.
        let reach = if T::DTYPE == DType::F64 { 8 } else { 1 };
        let shift = match Convert::convert::<f64>(plain.item()) {
            total if !total.is_finite() => -96 * reach,
            total if total < 2f64.powi(-80 * reach) => 96 * reach,
            total => return total.sqrt(),
        };
        let scale = 2f64.powi(shift);
        Convert::convert::<f64>(squares::<T, T::Compute>(&x, Convert::convert(scale)).item()).sqrt() / scale
    })
}

/// The norm of some norms, which are combined from the smallest up, whatever order they come in.
pub(super) fn together(parts: Vec<Measuring<'_>>) -> f64 {
    let mut norms = Vec::from_iter(parts.into_iter().map(|part| part()));
    norms.sort_by(f64::total_cmp);
    // `hypot` would let an infinity hide a NaN.
    if norms.iter().any(|norm| norm.is_nan()) { f64::NAN } else { norms.into_iter().fold(0.0, f64::hypot) }
}

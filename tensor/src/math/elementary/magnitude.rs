//! Orders floats by the bits of their magnitudes, in which NaN is the greatest. A comparison would make a mask, and
//! AVX-512 makes those at a quarter of the rate.

use super::Ieee;
use crate::math::Isa;

/// The smaller of two magnitudes.
#[inline(always)]
pub fn lesser_size<F: Ieee>(_: Isa, x: F, y: F) -> F {
    F::with_bits(x.abs().bits().min(y.abs().bits()))
}

/// The larger.
#[inline(always)]
pub fn greater_size<F: Ieee>(_: Isa, x: F, y: F) -> F {
    F::with_bits(x.abs().bits().max(y.abs().bits()))
}

/// `x`, negated if `y` has its sign bit set.
#[inline(always)]
pub fn times_sign<F: Ieee>(_: Isa, x: F, y: F) -> F {
    x.times_sign(y)
}

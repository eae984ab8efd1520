//! Sine, cosine and tangent.

use super::coefficients::{COS, SIN};
use super::ieee::select;
use super::{Ieee, quadrant};
use crate::math::Isa;

/// The sine and the cosine.
#[inline(always)]
pub fn sin_cos<F: Ieee>(isa: Isa, x: F) -> (F, F) {
    let (n, r) = quadrant::reduce(isa, x.abs());
    let z = r * r;
    let sine = SIN.at(isa, z).mad(isa, z * r, r);
    let cosine = COS.at(isa, z).mad(isa, z, F::ONE);
    let even = n & F::word(1) == F::word(0);
    (
        select(even, sine, cosine).negate_if_odd(n >> 1).times_sign(x),
        select(even, cosine, sine).negate_if_odd((n + F::word(1)) >> 1),
    )
}

/// The sine.
#[inline(always)]
pub fn sin<F: Ieee>(isa: Isa, x: F) -> F {
    sin_cos(isa, x).0
}

/// The cosine.
#[inline(always)]
pub fn cos<F: Ieee>(isa: Isa, x: F) -> F {
    sin_cos(isa, x).1
}

/// The tangent.
#[inline(always)]
pub fn tan<F: Ieee>(isa: Isa, x: F) -> F {
    let (sine, cosine) = sin_cos(isa, x);
    sine / cosine
}

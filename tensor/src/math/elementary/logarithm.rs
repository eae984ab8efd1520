//! Logarithms: `x = 2ⁿ (1 + f)`, and `ln(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_E};

use super::Ieee;
use super::coefficients::{LN, LN_PAIR};
use super::exponential::ln_2;
use super::ieee::select;
use super::pair::{Pair, residual};
use crate::math::Isa;

/// `n` and `m` such that `x = 2ⁿ m` and `√½ ≤ m < √2`, for a positive normal `x`.
#[inline(always)]
fn decompose_normal<F: Ieee>(x: F) -> (F, F) {
    let least = F::of(FRAC_1_SQRT_2).bits();
    // The offset carries into the exponent field just when the significand reaches √2.
    let offset = x.bits() + (F::ONE.bits() - least);
    let n = F::with_bits((offset >> F::FRACTION) | F::WHOLE.bits()) - (F::WHOLE + F::of(F::BIAS as f64));
    (n, F::with_bits((offset & F::word((1 << F::FRACTION) - 1)) + least))
}

/// As [`decompose_normal`], for subnormals too.
#[inline(always)]
pub(super) fn decompose<F: Ieee>(x: F) -> (F, F) {
    let subnormal = x < F::MIN_POSITIVE;
    let (n, m) = decompose_normal(select(subnormal, x * F::WHOLE, x));
    (select(subnormal, n - F::of(F::FRACTION as f64), n), m)
}

/// Replaces `logarithm` where `x` is not positive and finite.
#[inline(always)]
fn with_edges<F: Ieee>(x: F, logarithm: F) -> F {
    let inside = select(x < F::INFINITY, logarithm, x);
    select(x == F::ZERO, -F::INFINITY, select(x < F::ZERO, F::NAN, inside))
}

#[inline(always)]
fn ln_reduced<F: Ieee>(isa: Isa, m: F) -> F {
    let f = m - F::ONE;
    let s = f / (m + F::ONE);
    let z = s * s;
    // `2s = f - sf`, so the exact `f` leads and the quotient's error only touches a smaller term.
    LN.at(isa, z).mad(isa, z, -f).mad(isa, s, f)
}

#[inline(always)]
fn add_octaves<F: Ieee>(isa: Isa, n: F, octave: Pair<F>, rest: F) -> F {
    n.mad(isa, octave.high, n.mad(isa, octave.low, rest))
}

/// `ln(x 2^octaves)`, for an `x` that is not subnormal.
#[inline(always)]
pub(super) fn ln_scaled<F: Ieee>(isa: Isa, x: Pair<F>, octaves: F) -> F {
    let (n, m) = decompose_normal(x.high);
    with_edges(x.high, add_octaves(isa, n + octaves, ln_2(), ln_reduced(isa, m) + x.low / x.high))
}

/// `ln((1 + x) 2^octaves)`.
#[inline(always)]
pub(super) fn ln_1p_scaled<F: Ieee>(isa: Isa, x: F, octaves: F) -> F {
    // The sum is exact until `x` is so large that the 1 no longer matters.
    ln_scaled(isa, Pair::sum(F::ONE, x), octaves)
}

/// `ln(x)` with about twelve more bits, which an exponential of it needs.
#[inline(always)]
pub(super) fn ln_pair<F: Ieee>(isa: Isa, x: F) -> Pair<F> {
    let (n, m) = decompose(x);
    let f = m - F::ONE;
    let divisor = Pair::sum(F::TWO, f);
    let inverse = F::ONE / divisor.high;
    let s = f * inverse;
    let s_low = (-s).mad(isa, divisor.low, residual(isa, f, s, divisor.high)) * inverse;

    let square = Pair::product(isa, s, s);
    let z = square.high;
    let cube = square.times(isa, s);
    let two_thirds = Pair::<F>::constant(2.0 / 3.0, 3.700743415417188e-17);
    let cubic = cube.times(isa, two_thirds.high);
    let higher = LN_PAIR.at(isa, z).mad(isa, z, two_thirds.low).mad(isa, cube.high, cubic.low);
    // The slope of `2 atanh(s)` is `2 (1 + z + z² + …)`.
    let tail = (s_low + s_low).mad(isa, z.mad(isa, z, z) + F::ONE, higher);

    let head = Pair::sum(n * ln_2::<F>().high, s + s).plus(cubic.high);
    let sum = Pair::sum(head.high, head.low + n.mad(isa, ln_2::<F>().low, tail));
    Pair { high: with_edges(x, sum.high), low: sum.low }
}

/// The natural logarithm.
#[inline(always)]
pub fn ln<F: Ieee>(isa: Isa, x: F) -> F {
    let (n, m) = decompose(x);
    with_edges(x, add_octaves(isa, n, ln_2(), ln_reduced(isa, m)))
}

/// `ln(1 + x)`, accurate near zero.
#[inline(always)]
pub fn ln_1p<F: Ieee>(isa: Isa, x: F) -> F {
    select(x == F::ZERO, x, ln_1p_scaled(isa, x, -F::ZERO))
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2<F: Ieee>(isa: Isa, x: F) -> F {
    let (n, m) = decompose(x);
    with_edges(x, ln_reduced(isa, m).mad(isa, F::of(LOG2_E), n))
}

/// The logarithm to base 10.
#[inline(always)]
pub fn log10<F: Ieee>(isa: Isa, x: F) -> F {
    let (n, m) = decompose(x);
    let octave = Pair {
        high: F::either(0.301025390625, 0.3010299956640665),
        low: F::either(4.605038981195214e-6, -8.532344317057107e-14),
    };
    with_edges(x, add_octaves(isa, n, octave, ln_reduced(isa, m) * F::of(LOG10_E)))
}

/// The logarithm of `x` to any base.
#[inline(always)]
pub fn log<F: Ieee>(isa: Isa, x: F, base: F) -> F {
    ln(isa, x) / ln(isa, base)
}

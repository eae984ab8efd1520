//! Exponentials: `exp(x) = 2ⁿ exp(r)`, with `|r| ≤ ln(2) / 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::Ieee;
use super::coefficients::EXP;
use super::ieee::select;
use super::pair::Pair;
use crate::math::Isa;

/// `ln(2)`, with a high part short enough that its product with any exponent is exact.
#[inline(always)]
pub(super) fn ln_2<F: Ieee>() -> Pair<F> {
    Pair {
        high: F::either(0.693145751953125, 0.6931471805601177),
        low: F::either(1.4286068203094173e-6, -1.7239444525614835e-13),
    }
}

/// The largest argument whose [`Exponent`] is in range: nearly twice the one at which `exp` overflows.
#[inline(always)]
pub(super) fn exp_limit<F: Ieee>() -> F {
    F::either(174.0, 1415.0)
}

/// A whole number `n`, of up to twice the type's largest exponent, that stands for `2ⁿ`.
///
/// The low bits of the float hold `n + 2 BIAS`.
#[derive(Clone, Copy)]
pub(super) struct Exponent<F>(F);

impl<F: Ieee> Exponent<F> {
    #[inline(always)]
    fn zero() -> F {
        F::ROUNDER + F::of(2.0 * F::BIAS as f64)
    }

    /// The whole number nearest to `x * factor`.
    #[inline(always)]
    pub fn nearest(isa: Isa, x: F, factor: F) -> Self {
        Self(x.mad(isa, factor, Self::zero()))
    }

    #[inline(always)]
    pub fn value(self) -> F {
        self.0 - Self::zero()
    }

    #[inline(always)]
    pub fn minus_one(self) -> Self {
        Self(self.0 - F::ONE)
    }

    /// `2ⁿ`, which must be a normal number.
    #[inline(always)]
    pub fn power(self) -> F {
        F::with_bits((self.0.bits() - F::word(F::BIAS)) << F::FRACTION)
    }

    /// `x 2ⁿ`. Two factors reach the subnormals and infinity with one rounding.
    #[inline(always)]
    pub fn scale(self, x: F) -> F {
        let half = self.0.bits() >> 1;
        x * F::with_bits(half << F::FRACTION) * F::with_bits((self.0.bits() - half) << F::FRACTION)
    }
}

#[inline(always)]
fn clamp<F: Ieee>(x: F, limit: F) -> F {
    x.at_most(limit).at_least(-limit)
}

#[inline(always)]
fn reduce<F: Ieee>(isa: Isa, x: F) -> (Exponent<F>, F) {
    let exponent = Exponent::nearest(isa, x, F::of(LOG2_E));
    let n = exponent.value();
    (exponent, n.mad(isa, -ln_2::<F>().low, n.mad(isa, -ln_2::<F>().high, x)))
}

#[inline(always)]
fn exp_reduced<F: Ieee>(isa: Isa, r: F) -> F {
    EXP.at(isa, r).mad(isa, r, F::ONE).mad(isa, r, F::ONE)
}

/// `n` and `q` such that `exp(x) = 2ⁿ (1 + q)`, for `|x|` up to [`exp_limit`].
#[inline(always)]
pub(super) fn exp_m1_parts<F: Ieee>(isa: Isa, x: F) -> (Exponent<F>, F) {
    let (exponent, r) = reduce(isa, x);
    (exponent, EXP.at(isa, r).mad(isa, r * r, r))
}

/// `n` and `m` such that `exp(x) = 2ⁿ m`, after clamping `x` to [`exp_limit`].
#[inline(always)]
pub(super) fn exp_parts<F: Ieee>(isa: Isa, x: F) -> (Exponent<F>, F) {
    let (exponent, r) = reduce(isa, clamp(x, exp_limit()));
    (exponent, exp_reduced(isa, r))
}

/// As [`exp_parts`]. The error before the last rounding is well under half an ulp, so exact results come out exact.
#[inline(always)]
pub(super) fn exp_pair_parts<F: Ieee>(isa: Isa, x: Pair<F>) -> (Exponent<F>, F) {
    let low = select(x.high.abs() < exp_limit(), x.low, F::ZERO);
    let high = clamp(x.high, exp_limit());
    let exponent = Exponent::nearest(isa, high, F::of(LOG2_E));
    let n = exponent.value();
    let r = Pair::sum(n.mad(isa, -ln_2::<F>().high, high), n.mad(isa, -ln_2::<F>().low, low));
    let linear = Pair::sum(F::ONE, r.high);
    let rest = EXP.at(isa, r.high).mad(isa, r.high * r.high, r.low.mad(isa, linear.high, linear.low));
    (exponent, linear.high + rest)
}

/// `n` and `m` such that `2ˣ = 2ⁿ m`, for an `x` in the range of an [`Exponent`].
#[inline(always)]
pub(super) fn exp2_parts<F: Ieee>(isa: Isa, x: F) -> (Exponent<F>, F) {
    let exponent = Exponent(x + Exponent::zero());
    (exponent, exp_reduced(isa, (x - exponent.value()) * F::of(LN_2)))
}

/// `e` to the power `x`.
#[inline(always)]
pub fn exp<F: Ieee>(isa: Isa, x: F) -> F {
    let (exponent, mantissa) = exp_parts(isa, x);
    exponent.scale(mantissa)
}

/// The exponential of `x - top`, for the largest of some values, and so at most one. It is one for an infinite `x`, and
/// zero for a negative infinite one. So is what would be subnormal, since that would slow the products that it is in.
#[inline(always)]
pub fn weight<F: Ieee>(isa: Isa, x: F, top: F) -> F {
    let (least, below) = (F::either(-87.3, -708.3), select(x == F::INFINITY, F::ZERO, x - top.at_least(-F::MAX)));
    let (exponent, r) = reduce(isa, below.at_least(least));
    select(below < least, F::ZERO, exp_reduced(isa, r) * exponent.power())
}

/// 2 to the power `x`.
#[inline(always)]
pub fn exp2<F: Ieee>(isa: Isa, x: F) -> F {
    let (exponent, mantissa) = exp2_parts(isa, clamp(x, F::either(200.0, 1200.0)));
    exponent.scale(mantissa)
}

/// `exp(x) - 1`, accurate near zero.
#[inline(always)]
pub fn exp_m1<F: Ieee>(isa: Isa, x: F) -> F {
    let (exponent, q) = exp_m1_parts(isa, x.at_most(F::either(89.0, 710.0)).at_least(F::of(-40.0)));
    // `2ⁿ` overflows just before the result does, so work with half of it.
    let half = exponent.minus_one().power();
    select(x.abs() < F::two_to(-60), x, half.mad(isa, q, half - F::HALF) * F::TWO)
}

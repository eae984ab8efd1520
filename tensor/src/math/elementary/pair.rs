//! Twice the working precision, as an unevaluated sum.

use super::Ieee;
use super::ieee::select;
use crate::math::Isa;

/// The value `high + low`, where `low` is much the smaller.
#[derive(Clone, Copy)]
pub(super) struct Pair<F> {
    pub high: F,
    pub low: F,
}

impl<F: Ieee> Pair<F> {
    /// A constant, given as the nearest `f64` and what that leaves out.
    #[inline(always)]
    pub fn constant(value: f64, rest: f64) -> Self {
        let high = F::of(value);
        Self { high, low: F::of(value - high.widen() + rest) }
    }

    /// The exact sum, if `|large| ≥ |small|` or the rounded sum is exact.
    #[inline(always)]
    pub fn sum(large: F, small: F) -> Self {
        let high = large + small;
        Self { high, low: (large - high) + small }
    }

    /// The product, exact but for underflow and, without FMA, the last bit of `low`.
    #[inline(always)]
    pub fn product(isa: Isa, a: F, b: F) -> Self {
        let high = a * b;
        if isa.fma {
            return Self { high, low: a.mul_add(b, -high) };
        }
        let (a, b) = (Self::split(a), Self::split(b));
        Self { high, low: (a.high * b.high - high) + a.high * b.low + a.low * b.high + a.low * b.low }
    }

    /// Cuts the significand in half. A mask cannot overflow, as splitting by a multiplication can.
    #[inline(always)]
    pub fn split(x: F) -> Self {
        let high = F::with_bits(x.bits() & F::word(u64::MAX << (F::FRACTION / 2 + 1)));
        Self { high, low: x - high }
    }

    #[inline(always)]
    pub fn times(self, isa: Isa, factor: F) -> Self {
        let product = Self::product(isa, self.high, factor);
        Self { high: product.high, low: self.low.mad(isa, factor, product.low) }
    }

    /// Adds a term that is no larger than `high`.
    #[inline(always)]
    pub fn plus(self, term: F) -> Self {
        let sum = Self::sum(self.high, term);
        Self { high: sum.high, low: sum.low + self.low }
    }

    #[inline(always)]
    pub fn negate_if(self, condition: bool) -> Self {
        Self { high: select(condition, -self.high, self.high), low: select(condition, -self.low, self.low) }
    }
}

/// `target - a * b` without the product's rounding error, where the two nearly cancel.
#[inline(always)]
pub(super) fn residual<F: Ieee>(isa: Isa, target: F, a: F, b: F) -> F {
    if isa.fma {
        return (-a).mul_add(b, target);
    }
    let product = Pair::product(isa, a, b);
    (target - product.high) - product.low
}

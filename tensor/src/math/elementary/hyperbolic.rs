//! Hyperbolic functions and their inverses.

use super::Ieee;
use super::exponential::{exp_limit, exp_m1_parts};
use super::ieee::select;
use super::logarithm::ln_1p_scaled;
use crate::math::Isa;

/// From here up `exp(-x)` is lost beside `exp(x)`, in both types.
pub(super) const ONE_SIDED: f64 = 20.0;

/// `sinh(x) p` and `cosh(x) q`, which overflow only if the products do.
#[inline(always)]
pub(super) fn sinh_cosh_times<F: Ieee>(isa: Isa, x: F, p: F, q: F) -> (F, F) {
    let a = x.abs();
    let (exponent, excess) = exp_m1_parts(isa, a.at_most(exp_limit()));
    let power = exponent.power();
    let grown = power.mad(isa, excess, power - F::ONE);
    let shrunk = grown / (grown + F::ONE);
    let sinh = (grown + shrunk) * F::HALF;
    let cosh = (grown * F::HALF).mad(isa, shrunk, F::ONE);

    let far = a > F::of(ONE_SIDED);
    let (half, mantissa) = (exponent.minus_one(), select(a > exp_limit(), F::INFINITY, excess + F::ONE));
    (select(far, half.scale(mantissa * p), sinh * p).times_sign(x), select(far, half.scale(mantissa * q), cosh * q))
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<F: Ieee>(isa: Isa, x: F) -> F {
    sinh_cosh_times(isa, x, F::ONE, F::ONE).0
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<F: Ieee>(isa: Isa, x: F) -> F {
    let (exponent, excess) = exp_m1_parts(isa, x.abs().at_most(exp_limit()));
    let half = exponent.minus_one().scale(excess + F::ONE);
    half + F::of(0.25) / half
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<F: Ieee>(isa: Isa, x: F) -> F {
    let (exponent, excess) = exp_m1_parts(isa, x.abs().at_most(F::of(ONE_SIDED)) * F::TWO);
    let power = exponent.power();
    let grown = power.mad(isa, excess, power - F::ONE);
    (grown / (grown + F::TWO)).copysign(x)
}

/// Whether `x²` might overflow. The inverses are `ln(2x)` long before that.
#[inline(always)]
fn is_huge<F: Ieee>(x: F) -> bool {
    x > F::two_to(60)
}

/// The inverse hyperbolic sine.
#[inline(always)]
pub fn asinh<F: Ieee>(isa: Isa, x: F) -> F {
    let a = x.abs();
    let excess = a + a * a / (a.mad(isa, a, F::ONE).sqrt() + F::ONE);
    ln_1p_scaled(isa, select(is_huge(a), a, excess), select(is_huge(a), F::ONE, F::ZERO)).copysign(x)
}

/// The inverse hyperbolic cosine.
#[inline(always)]
pub fn acosh<F: Ieee>(isa: Isa, x: F) -> F {
    let t = x - F::ONE;
    let excess = t + t.mad(isa, t, t + t).sqrt();
    let result = ln_1p_scaled(isa, select(is_huge(x), x, excess), select(is_huge(x), F::ONE, F::ZERO));
    select(x < F::ONE, F::NAN, result)
}

/// The inverse hyperbolic tangent.
#[inline(always)]
pub fn atanh<F: Ieee>(isa: Isa, x: F) -> F {
    let a = x.abs();
    (ln_1p_scaled(isa, (a + a) / (F::ONE - a), -F::ZERO) * F::HALF).copysign(x)
}

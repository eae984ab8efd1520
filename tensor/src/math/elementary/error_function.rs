//! The error function and its complement.

use super::Ieee;
use super::coefficients::{ERF, ERF_TAIL, ERFC};
use super::exponential::{exp_pair_parts, exp2_parts};
use super::ieee::select;
use super::pair::Pair;
use crate::math::Isa;

/// The error function.
#[inline(always)]
pub fn erf<F: Ieee>(isa: Isa, x: F) -> F {
    let a = x.abs().at_most(F::either(4.0, 6.0));
    let central = ERF.at(isa, a * a).mad(isa, a, a);
    let (exponent, mantissa) = exp2_parts(isa, ERF_TAIL.at(isa, a - F::ONE));
    let outer = (-mantissa).mad(isa, exponent.power(), F::ONE);
    select(a > F::ONE, outer, central).copysign(x)
}

/// `1 - erf(x)`, accurate in the tail.
#[inline(always)]
pub fn erfc<F: Ieee>(isa: Isa, x: F) -> F {
    let a = x.abs().at_most(F::either(10.25, 27.5));
    let (exponent, gaussian) = exp_pair_parts(isa, Pair::product(isa, -a, a));
    let u = a / (a + F::either(2.0, 3.0));
    // The divisor's rounding error is taken out of the numerator.
    let divisor = Pair::sum(F::ONE, a + a);
    let excess = ERFC.at(isa, u - F::HALF).mad(isa, u, -divisor.low / divisor.high);
    let tail = exponent.scale(gaussian.mad(isa, excess, gaussian) / divisor.high);
    select(x < F::ZERO, F::TWO - tail, tail)
}

//! Extended-range arithmetic, on a significand and a separate exponent, in which nothing overflows or underflows.
//!
//! A number is stored as a `Complex`, so that it is an element: `re × 2^im`. The significand stays near 1 unless it is
//! zero, infinite or NaN. These are the numbers of the chain rule, so zero times anything is zero.

use num_complex::Complex;

use super::Ieee;
use super::exponential::Exponent;
use super::ieee::select;
use crate::math::Isa;

/// The exponent of the least normal number, negated.
#[inline(always)]
fn range<F: Ieee>() -> F {
    F::of(F::BIAS as f64 - 1.0)
}

/// A float as an extended number.
#[inline(always)]
pub fn extended<F: Ieee>(_: Isa, x: F) -> Complex<F> {
    let power = F::with_bits(x.bits() & F::INFINITY.bits()).at_least(F::MIN_POSITIVE).at_most(F::ONE / F::MIN_POSITIVE);
    let inverse = F::with_bits(F::ONE.bits() + F::ONE.bits() - power.bits());
    let exponent = F::with_bits(power.bits() >> F::FRACTION | F::WHOLE.bits()) - (F::WHOLE + F::of(F::BIAS as f64));
    Complex::new(x * inverse, exponent)
}

/// Brings the significand back to 1, from which each operation can move it by a small factor.
#[inline(always)]
pub fn normalized<F: Ieee>(isa: Isa, x: Complex<F>) -> Complex<F> {
    let significand = extended(isa, x.re);
    Complex::new(significand.re, x.im + significand.im)
}

/// The product.
#[inline(always)]
pub fn times<F: Ieee>(_: Isa, x: Complex<F>, y: Complex<F>) -> Complex<F> {
    Complex::new(select((x.re == F::ZERO) | (y.re == F::ZERO), F::ZERO, x.re * y.re), x.im + y.im)
}

/// The quotient. That of a number whose square underflows, by zero, is zero.
#[inline(always)]
pub fn over<F: Ieee>(_: Isa, x: Complex<F>, y: Complex<F>) -> Complex<F> {
    let is_negligible = (y.re == F::ZERO) & (x.im < -range::<F>() * F::HALF);
    let is_zero = (x.re == F::ZERO) | (y.re.abs() == F::INFINITY) | is_negligible;
    Complex::new(select(is_zero, F::ZERO, x.re / y.re), x.im - y.im)
}

/// The sum.
#[inline(always)]
pub fn plus<F: Ieee>(isa: Isa, x: Complex<F>, y: Complex<F>) -> Complex<F> {
    let (first, second) = (select(x.re == F::ZERO, y.im, x.im), select(y.re == F::ZERO, x.im, y.im));
    let exponent = first.at_least(second);
    Complex::new(x.re * alignment(isa, first - exponent) + y.re * alignment(isa, second - exponent), exponent)
}

/// `2ⁿ`, for an `n` of at most zero. The floor is far below any rounding, and keeps subnormals, which are slow, away.
#[inline(always)]
fn alignment<F: Ieee>(isa: Isa, n: F) -> F {
    Exponent::nearest(isa, n.at_least(F::either(-100.0, -900.0)), F::ONE).power()
}

/// The nearest float. Infinity times a number whose square underflows is zero.
#[inline(always)]
pub fn narrowed<F: Ieee>(isa: Isa, x: Complex<F>) -> F {
    let limit = range::<F>() * F::TWO;
    let value = Exponent::nearest(isa, x.im.at_most(limit).at_least(-limit), F::ONE).scale(x.re);
    select((x.re.abs() == F::INFINITY) & (x.im < range::<F>() * F::HALF), F::ZERO, value)
}

//! Exponentials, logarithms and powers.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use num_complex::Complex;

use super::{arg, from_polar, norm};
use crate::math::Isa;
use crate::math::elementary::exponential::{Exponent, exp_limit, exp_parts, exp2_parts};
use crate::math::elementary::ieee::select;
use crate::math::elementary::logarithm::ln_scaled;
use crate::math::elementary::pair::Pair;
use crate::math::elementary::power::{Rescale, either_infinite};
use crate::math::elementary::{self as real, Ieee};

/// Turns `parts`, the real exponential of `x` clamped to `limit`, through `angle`.
#[inline(always)]
fn turn<F: Ieee>(isa: Isa, parts: (Exponent<F>, F), x: F, limit: F, angle: F) -> Complex<F> {
    let (exponent, mantissa) = parts;
    // An infinite `x` decides the length even if the angle is unknown.
    let lost = (x.abs() == F::INFINITY) & (angle * F::ZERO).is_nan();
    let length = select(x > limit, F::INFINITY, select(x < -limit, F::ZERO, mantissa));
    let w = from_polar(isa, length, angle);
    Complex::new(
        select(lost, length, exponent.scale(w.re)),
        select(angle == F::ZERO, angle, select(lost, length * F::ZERO, exponent.scale(w.im))),
    )
}

/// `e` to the power `z`.
#[inline(always)]
pub fn exp<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    turn(isa, exp_parts(isa, z.re), z.re, exp_limit(), z.im)
}

/// 2 to the power `z`.
#[inline(always)]
pub fn exp2<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let limit = exp_limit::<F>() * F::of(LOG2_E);
    turn(isa, exp2_parts(isa, z.re.at_most(limit).at_least(-limit)), z.re, limit, z.im * F::of(LN_2))
}

/// `ln(|z|)`. The squares are summed in double length, as they nearly cancel 1 near the unit circle.
#[inline(always)]
fn ln_norm<F: Ieee>(isa: Isa, z: Complex<F>) -> F {
    let rescale = Rescale::of(z.re, z.im);
    let (x, y) = (rescale.apply(z.re.abs()), rescale.apply(z.im.abs()));
    let (major, minor) = (select(x < y, y, x), select(x < y, x, y));
    let minor = Pair::product(isa, minor, minor);
    let sum = Pair::product(isa, major, major).plus(minor.high);
    let square = Pair::sum(sum.high, sum.low + minor.low);
    select(either_infinite(x, y), F::INFINITY, ln_scaled(isa, square, rescale.octaves::<F>() * F::TWO) * F::HALF)
}

/// The natural logarithm, cut along the negative real axis.
#[inline(always)]
pub fn ln<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    Complex::new(ln_norm(isa, z), arg(isa, z))
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let w = ln(isa, z);
    Complex::new(w.re * F::of(LOG2_E), w.im * F::of(LOG2_E))
}

/// The logarithm to base 10.
#[inline(always)]
pub fn log10<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let w = ln(isa, z);
    Complex::new(w.re * F::of(LOG10_E), w.im * F::of(LOG10_E))
}

/// `z` to a real power.
#[inline(always)]
pub fn powf<F: Ieee>(isa: Isa, z: Complex<F>, y: F) -> Complex<F> {
    // The norm of a finite number can overflow, and a small power of it need not.
    let halve = (z.re.abs() + z.im.abs() > F::MAX) & (y.abs() <= F::ONE);
    let scale = select(halve, F::HALF, F::ONE);
    let length = real::powf(isa, norm(isa, Complex::new(z.re * scale, z.im * scale)), y);
    let angle = arg(isa, z);
    let angle = select(y == F::ZERO, F::ZERO, select(angle == F::ZERO, angle.times_sign(y), angle * y));
    let w = from_polar(isa, length, angle);
    let restore = select(halve, real::exp2(isa, y), F::ONE);
    Complex::new(w.re * restore, w.im * restore)
}

/// `z` to a complex power.
#[inline(always)]
pub fn powc<F: Ieee>(isa: Isa, z: Complex<F>, w: Complex<F>) -> Complex<F> {
    let l = ln(isa, z);
    let power = exp(isa, Complex::new(w.re.mad(isa, l.re, -w.im * l.im), w.re.mad(isa, l.im, w.im * l.re)));
    let one = (w.re == F::ZERO) & (w.im == F::ZERO);
    let zero = (z.re == F::ZERO) & (z.im == F::ZERO) & (w.re > F::ZERO);
    Complex::new(select(one, F::ONE, select(zero, F::ZERO, power.re)), select(one | zero, F::ZERO, power.im))
}

//! Hyperbolic functions, and the circular ones as their quarter turns.

use num_complex::Complex;

use super::swap;
use crate::math::Isa;
use crate::math::elementary::hyperbolic::{ONE_SIDED, sinh_cosh_times};
use crate::math::elementary::ieee::select;
use crate::math::elementary::{self as real, Ieee};

/// Whether `z` is infinitely far along the real axis, at an unknown angle.
#[inline(always)]
fn is_lost<F: Ieee>(z: Complex<F>) -> bool {
    (z.re.abs() == F::INFINITY) & (z.im * F::ZERO).is_nan()
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let (sin, cos) = real::sin_cos(isa, z.im);
    let (re, im) = sinh_cosh_times(isa, z.re, cos, sin);
    Complex::new(select(((z.re == F::ZERO) & cos.is_nan()) | is_lost(z), z.re, re), select(z.im == F::ZERO, z.im, im))
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let (sin, cos) = real::sin_cos(isa, z.im);
    let (im, re) = sinh_cosh_times(isa, z.re, sin, cos);
    let on_axis = (z.re == F::ZERO) | (z.im == F::ZERO);
    Complex::new(select(is_lost(z), F::INFINITY, re), select(on_axis, F::ZERO.copysign(sin).times_sign(z.re), im))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let (sin, cos) = real::sin_cos(isa, z.im);
    let (sinh, cosh) = sinh_cosh_times(isa, z.re, F::ONE, F::ONE);
    let divisor = sinh.mad(isa, sinh, cos * cos);
    // Far out the divisor would overflow, so divide by `sinh` twice.
    let far = z.re.abs() > F::of(ONE_SIDED);
    let first = select(far, F::ONE, sinh * cosh) / select(far, sinh, divisor);
    let im = select(far, sin * cos * first * first, sin * cos / divisor);
    let re = select(far, F::ONE.copysign(z.re), select(z.re == F::ZERO, z.re, first));
    Complex::new(
        select(sin.is_nan() & (z.re != F::ZERO) & !is_lost(z), sin, re),
        select((z.im == F::ZERO) | is_lost(z), F::ZERO.copysign(z.im), im),
    )
}

/// The sine.
#[inline(always)]
pub fn sin<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    swap(sinh(isa, swap(z)))
}

/// The cosine.
#[inline(always)]
pub fn cos<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    cosh(isa, Complex::new(-z.im, z.re))
}

/// The tangent.
#[inline(always)]
pub fn tan<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    swap(tanh(isa, swap(z)))
}

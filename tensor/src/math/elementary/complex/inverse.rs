//! Inverse circular and hyperbolic functions.

use std::f64::consts::LN_2;

use num_complex::Complex;

use super::{recip, sqrt, swap};
use crate::math::Isa;
use crate::math::elementary::ieee::select;
use crate::math::elementary::power::either_infinite;
use crate::math::elementary::quadrant::right_angle;
use crate::math::elementary::{self as real, Ieee};

/// What `asin(z)` and `acos(z)` share. Kahan's products of `sqrt(1 - z)` and `sqrt(1 + z)` never cancel.
struct Arcsine<F> {
    /// The sine and cosine of the real part of `asin(z)`, times one positive factor.
    sine: F,
    cosine: F,
    /// The imaginary part of `asin(z)`.
    height: F,
}

#[inline(always)]
fn arcsine<F: Ieee>(isa: Isa, z: Complex<F>) -> Arcsine<F> {
    let (x, y) = (z.re.abs(), z.im.abs());
    let minus = sqrt(isa, Complex::new(F::ONE - x, y));
    let plus = sqrt(isa, Complex::new(F::ONE + x, y));
    let cosine = minus.re.mad(isa, plus.re, minus.im * plus.im);
    let sinh = minus.re.mad(isa, plus.im, minus.im * plus.re);

    // Far out those products tend to `|y|` and `|z|`, and could overflow.
    let far = (x > F::two_to(60)) | (y > F::two_to(60));
    let height = real::asinh(isa, select(far, real::hypot(isa, x * F::HALF, y * F::HALF), sinh));
    Arcsine {
        sine: z.re,
        cosine: select(far, y, select((x == F::ZERO) & y.is_nan(), F::ONE, cosine)),
        height: select(far, height + F::of(LN_2), height).copysign(z.im),
    }
}

/// The inverse sine, cut along the real axis beyond `±1`.
#[inline(always)]
pub fn asin<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let Arcsine { sine, cosine, height } = arcsine(isa, z);
    Complex::new(real::atan2(isa, sine, cosine), height)
}

/// The inverse cosine, cut along the real axis beyond `±1`.
#[inline(always)]
pub fn acos<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let Arcsine { sine, cosine, height } = arcsine(isa, z);
    Complex::new(real::atan2(isa, cosine, sine), -height)
}

/// The inverse tangent, cut along the imaginary axis beyond `±i`.
#[inline(always)]
pub fn atan<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    swap(atanh(isa, swap(z)))
}

/// The inverse hyperbolic sine, cut along the imaginary axis beyond `±i`.
#[inline(always)]
pub fn asinh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    swap(asin(isa, swap(z)))
}

/// The inverse hyperbolic cosine, cut along the real axis below 1.
#[inline(always)]
pub fn acosh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let w = acos(isa, z);
    Complex::new(w.im.abs(), w.re.copysign(z.im))
}

/// The inverse hyperbolic tangent, cut along the real axis beyond `±1`.
#[inline(always)]
pub fn atanh<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let (x, y) = (z.re.abs(), z.im.abs());
    let gap = F::ONE - x;
    let re = real::ln_1p(isa, F::of(4.0) * x / gap.mad(isa, gap, y * y)) * F::of(0.25);
    let im = real::atan2(isa, y + y, gap.mad(isa, F::ONE + x, -y * y)) * F::HALF;

    // The squares underflow beside the pole, and overflow far out.
    let pole = (gap == F::ZERO) & (y < F::two_to(-60));
    let re = select(pole, (F::of(LN_2) - real::ln(isa, y)) * F::HALF, re);
    let far = (x > F::two_to(60)) | (y > F::two_to(60));
    let re =
        select(either_infinite(x, y) | (x == F::ZERO), F::ZERO, select(far, recip(isa, Complex::new(x, y)).re, re));
    let known = (y == F::INFINITY) | !(x + y).is_nan();
    Complex::new(re.copysign(z.re), select(far & known, right_angle::<F>().high, im).copysign(z.im))
}

//! Quotients, roots and polar form.

use num_complex::Complex;

use crate::math::Isa;
use crate::math::elementary::ieee::select;
use crate::math::elementary::power::Rescale;
use crate::math::elementary::{self as real, Ieee};

/// The distance from zero.
#[inline(always)]
pub fn norm<F: Ieee>(isa: Isa, z: Complex<F>) -> F {
    real::hypot(isa, z.re, z.im)
}

/// The angle from the positive real axis, from `-π` to `π`.
#[inline(always)]
pub fn arg<F: Ieee>(isa: Isa, z: Complex<F>) -> F {
    real::atan2(isa, z.im, z.re)
}

/// The number at distance `r` and angle `theta`.
#[inline(always)]
pub fn from_polar<F: Ieee>(isa: Isa, r: F, theta: F) -> Complex<F> {
    let (sin, cos) = real::sin_cos(isa, theta);
    Complex::new(r * cos, select(theta == F::ZERO, theta.times_sign(r), r * sin))
}

/// `a / b` by Smith's method, without early overflow. As in NumPy, a zero `b` divides each part by zero.
#[inline(always)]
pub fn div<F: Ieee>(isa: Isa, a: Complex<F>, b: Complex<F>) -> Complex<F> {
    // Keep the sums below clear of overflow, and their terms clear of the subnormals.
    let (above, below) = (a.re.abs() + a.im.abs(), b.re.abs() + b.im.abs());
    let (most, least) = (above.at_least(below), above.at_most(below));
    let lift = F::WHOLE * F::of(4.0);
    let tiny = (least < F::MIN_POSITIVE * lift) & (most < F::MAX / (lift + lift));
    let scale = select(most > F::MAX, F::HALF, select(tiny, lift, F::ONE));

    // Multiplying both by `-i` puts the divisor's larger part first.
    let turn = b.im.abs() > b.re.abs();
    let (p, q) = (select(turn, a.im, a.re) * scale, select(turn, -a.re, a.im) * scale);
    let (c, d) = (select(turn, b.im, b.re) * scale, select(turn, -b.re, b.im) * scale);
    let ratio = select(c.abs() == d.abs(), F::ONE.copysign(c).times_sign(d), d / c);
    let divisor = d.mad(isa, ratio, c);
    let zero = below == F::ZERO;
    let (re, im) = (select(zero, p, q.mad(isa, ratio, p)), select(zero, q, (-p).mad(isa, ratio, q)));
    let divisor = select(zero, F::ZERO, divisor);
    Complex::new(re / divisor, im / divisor)
}

/// `1 / z`.
#[inline(always)]
pub fn recip<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let quotient = div(isa, Complex::new(F::ONE, F::ZERO), z);
    Complex::new(quotient.re.copysign(z.re), quotient.im.copysign(-z.im))
}

/// The square root whose real part is not negative.
#[inline(always)]
pub fn sqrt<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let rescale = Rescale::of(z.re, z.im);
    let mean = (rescale.length(isa, z.re, z.im) + rescale.apply(z.re.abs())) * F::HALF;
    let major = rescale.undo(mean.sqrt(), 2);
    let minor = select(major == F::ZERO, F::ZERO, z.im.abs() / (major + major));
    let (left, vertical) = (z.re < F::ZERO, z.im.abs() == F::INFINITY);
    Complex::new(
        select(vertical, F::INFINITY, select(left, minor, major)),
        select(vertical, F::INFINITY, select(left, major, minor)).copysign(z.im),
    )
}

/// The cube root nearest the positive real axis.
#[inline(always)]
pub fn cbrt<F: Ieee>(isa: Isa, z: Complex<F>) -> Complex<F> {
    let rescale = Rescale::of(z.re, z.im);
    let r = rescale.undo(real::cbrt(isa, rescale.length(isa, z.re, z.im)), 3);
    from_polar(isa, r, arg(isa, z) / F::of(3.0))
}

//! Angles from sines, cosines and tangents.

use super::Ieee;
use super::coefficients::{ASIN, ATAN};
use super::ieee::select;
use super::quadrant::right_angle;
use crate::math::Isa;

/// `count π/2 - angle`, for a count of 1 or 2.
#[inline(always)]
fn from_right_angles<F: Ieee>(count: F, angle: F) -> F {
    count * right_angle::<F>().high - (angle - count * right_angle::<F>().low)
}

/// Whether `|x| ≤ ½`, with `asin(|x|)` if so and `acos(|x|) = 2 asin(sqrt((1 - |x|) / 2))` if not.
#[inline(always)]
fn smaller_angle<F: Ieee>(isa: Isa, x: F) -> (bool, F) {
    let a = x.abs();
    let central = a <= F::HALF;
    let z = select(central, a * a, a.mad(isa, -F::HALF, F::HALF));
    let s = select(central, a, z.sqrt() * F::TWO);
    (central, ASIN.at(isa, z).mad(isa, s * z, s))
}

/// The inverse sine.
#[inline(always)]
pub fn asin<F: Ieee>(isa: Isa, x: F) -> F {
    let (central, angle) = smaller_angle(isa, x);
    select(central, angle, from_right_angles(F::ONE, angle)).copysign(x)
}

/// The inverse cosine.
#[inline(always)]
pub fn acos<F: Ieee>(isa: Isa, x: F) -> F {
    let (central, angle) = smaller_angle(isa, x);
    let outer = select(x < F::ZERO, from_right_angles(F::TWO, angle), angle);
    select(central, from_right_angles(F::ONE, angle.copysign(x)), outer)
}

/// `atan(t)` for `0 ≤ t ≤ 1`, or `atan(1 / t)` if `steep`.
#[inline(always)]
fn first_quadrant<F: Ieee>(isa: Isa, t: F, steep: bool) -> F {
    let z = t * t;
    let angle = ATAN.at(isa, z).mad(isa, z * t, t);
    let angle = select(t == F::ONE, right_angle::<F>().high * F::HALF, angle);
    select(steep, from_right_angles(F::ONE, angle), angle)
}

/// The inverse tangent.
#[inline(always)]
pub fn atan<F: Ieee>(isa: Isa, x: F) -> F {
    let a = x.abs();
    let steep = a > F::ONE;
    first_quadrant(isa, select(steep, F::ONE / a, a), steep).copysign(x)
}

/// The angle of the point `(x, y)`, as `y.atan2(x)`.
#[inline(always)]
pub fn atan2<F: Ieee>(isa: Isa, y: F, x: F) -> F {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise > run;
    let ratio = select(steep, run, rise) / select(steep, rise, run);
    // Two zeros, or two infinities, have no ratio.
    let ratio = select(rise == run, select(rise == F::ZERO, F::ZERO, F::ONE), ratio);
    let angle = first_quadrant(isa, ratio, steep);
    // Rounding would move the exact `π/2` of the vertical axis if it were reflected.
    let reflect = x.is_sign_negative() & !(steep & (ratio == F::ZERO));
    select(reflect, from_right_angles(F::TWO, angle), angle).copysign(y)
}

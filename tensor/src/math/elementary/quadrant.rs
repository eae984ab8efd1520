//! Writes any finite angle as `n π/2 + r`.
//!
//! A vectorised loop cannot branch to a slow path for one lane, so every angle pays for the huge ones. The digits of
//! `2/π` that only add whole turns to `x 2/π` are skipped, and the rest are chosen by selects rather than loaded.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::Ieee;
use super::coefficients::{TWO_OVER_PI_BITS, TWO_OVER_PI_RESIDUES};
use super::ieee::{Format, select};
use super::pair::Pair;
use crate::math::Isa;

#[inline(always)]
pub(super) fn right_angle<F: Ieee>() -> Pair<F> {
    Pair::constant(FRAC_PI_2, 6.123233995736766e-17)
}

/// `n`, of which only the low two bits count, and `r`, for an angle that is not negative.
/// An infinite angle gives a NaN `r`.
#[inline(always)]
pub(super) fn reduce<F: Ieee>(isa: Isa, angle: F) -> (F::Bits, F) {
    let x = angle.widen();
    let (n, r) = if F::SINGLE {
        reduce_single(isa, x)
    } else if (x >= f64::two_to(20)) & (x < f64::INFINITY) {
        reduce_huge(isa, x)
    } else {
        reduce_moderate(isa, x)
    };
    (F::word(n), F::of(r))
}

/// For an `f32`. The product stays under 2⁵⁰, so its low part moves `r` by at most 1/16 of a quadrant.
#[inline(always)]
fn reduce_single(isa: Isa, x: f64) -> (u64, f64) {
    let [whole, first, second, third] = TWO_OVER_PI_RESIDUES;
    let lower = select(x < f64::two_to(50), whole, first);
    let upper = select(x < f64::two_to(102), second, third);
    let (high, low) = select(x < f64::two_to(76), lower, upper);

    let rounded = x.mad(isa, high, f64::ROUNDER);
    let n = rounded - f64::ROUNDER;
    if isa.fma {
        return (rounded.to_bits(), x.mul_add(low, x.mul_add(high, -n)) * FRAC_PI_2);
    }
    let halves = Pair::split(high);
    let fraction = (x * halves.high - n) + x * halves.low + x * low;
    // `n` came from a rounded product, and may be one out.
    let carry = fraction + f64::ROUNDER;
    (rounded.to_bits().wrapping_add(carry.to_bits()), (fraction - (carry - f64::ROUNDER)) * FRAC_PI_2)
}

/// Cody and Waite's method. The first two parts of `π/2` have 33 bits, so their products with `n < 2²⁰` are exact.
#[inline(always)]
fn reduce_moderate(isa: Isa, x: f64) -> (u64, f64) {
    let rounded = x.mad(isa, FRAC_2_PI, f64::ROUNDER);
    let n = rounded - f64::ROUNDER;
    let r = Pair::sum(n.mad(isa, -1.5707963267341256, x), n * -6.077100506303966e-11);
    (rounded.to_bits(), r.high + n.mad(isa, -2.0222662487959506e-21, r.low))
}

/// Payne and Hanek's method, in the 32-bit multiplications that every vector unit has.
#[inline(always)]
fn reduce_huge(isa: Isa, x: f64) -> (u64, f64) {
    const LOW: u64 = 0xffff_ffff;
    let [a, b, c] = window((x.to_bits() >> 52).wrapping_sub(1023));
    let (m0, m1) = (x.to_bits() & LOW, (x.to_bits() >> 32) & 0xf_ffff | 0x10_0000);

    // The top 128 bits of the significand times the window, modulo 2¹⁹²: two bits of `n`, then the fraction.
    let t3 = m0 * (b & LOW) + ((m0 * (c >> 32)) >> 32);
    let u3 = m1 * (c >> 32) + ((m1 * (c & LOW)) >> 32) + (t3 & LOW);
    let t2 = m0 * (b >> 32) + (t3 >> 32);
    let u2 = m1 * (b & LOW) + (u3 >> 32) + (t2 & LOW);
    let u0 = (m0 * (a >> 32)).wrapping_add(m1 * (a & LOW));
    // Half a quadrant is added here, and taken off again below, to round `n` to the nearest.
    let u1 = m1 * (b >> 32) + (t2 >> 32) + (u2 >> 32) + (1 << 61);
    let top = (m0 * (a & LOW)).wrapping_add(u1).wrapping_add(u0 << 32);

    let head = fixed_point((top << 2) >> 12, -52) - 0.5;
    let fraction = Pair::sum(head, fixed_point((top & 0x3ff) << 32 | u2 & LOW, -94));
    let low = fraction.low + fixed_point(u3 & LOW, -126);
    let right = right_angle::<f64>();
    let r = Pair { high: fraction.high, low }.times(isa, right.high);
    (top >> 62, r.high + fraction.high.mad(isa, right.low, r.low))
}

/// `digits 2^unit`, for up to 52 digits.
#[inline(always)]
fn fixed_point(digits: u64, unit: i64) -> f64 {
    let lead = f64::two_to(unit + 52);
    f64::from_bits(lead.to_bits() | digits) - lead
}

/// 192 bits of `2/π`, from bit `offset` (modulo 1024) of the table on: a barrel shifter made of selects.
#[inline(always)]
fn window(offset: u64) -> [u64; 3] {
    macro_rules! skip {
        ($words:expr, $count:literal; $($i:literal)*) => {
            [$(select(offset & ($count * 64) != 0, $words[$i + $count], $words[$i])),*]
        };
    }
    let words = skip!(TWO_OVER_PI_BITS, 8; 0 1 2 3 4 5 6 7 8 9 10);
    let words = skip!(words, 4; 0 1 2 3 4 5 6);
    let words = skip!(words, 2; 0 1 2 3 4);
    let [a, b, c, d] = skip!(words, 1; 0 1 2 3);
    let (left, right) = (offset & 63, !offset & 63);
    [a << left | (b >> 1) >> right, b << left | (c >> 1) >> right, c << left | (d >> 1) >> right]
}

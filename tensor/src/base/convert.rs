//! `as` between any two element types, written without branches so that it vectorises.

use half::{bf16, f16};
use num_complex::Complex;

/// Rust's `as`, extended: a number is `true` unless it is zero, a real number has no imaginary part,
/// and a complex number made real keeps its real part.
///
/// The source picks the constructor that holds its value exactly, so each conversion rounds once.
pub trait Convert: Sized {
    /// `value as S`.
    fn convert<S: Convert>(value: Self) -> S;
    /// `value as Self`.
    fn of_i64(value: i64) -> Self;
    /// `value as Self`.
    fn of_u64(value: u64) -> Self;
    /// `value as Self`.
    fn of_i128(value: i128) -> Self;
    /// `value as Self`.
    fn of_u128(value: u128) -> Self;
    /// `value as Self`.
    fn of_f32(value: f32) -> Self;
    /// `value as Self`.
    fn of_f64(value: f64) -> Self;
    /// `Complex::new(re, im) as Self`.
    #[inline(always)]
    fn of_parts<P: Convert>(re: P, _im: P) -> Self {
        P::convert(re)
    }
}

/// Defines constructors that share one body.
macro_rules! constructors {
    (|$value:ident| $body:expr; $($name:ident $from:ty),*) => {$(
        #[inline(always)]
        fn $name($value: $from) -> Self {
            $body
        }
    )*};
}

macro_rules! source {
    (|$value:ident| $body:expr) => {
        #[inline(always)]
        fn convert<S: Convert>($value: Self) -> S {
            $body
        }
    };
}

/// LLVM scalarises Rust's saturating cast, so saturate with selects around one that cannot overflow.
macro_rules! saturating {
    ($($name:ident $from:ty),*) => {$(
        #[inline(always)]
        fn $name(value: $from) -> Self {
            let (low, high) = (Self::MIN as $from, Self::MAX as $from);
            let inside = if (value > low) & (value < high) { value } else { 0.0 };
            // SAFETY: `inside` is finite, and no float lies strictly between `MAX` and its rounding.
            let whole = unsafe { inside.to_int_unchecked::<Self>() };
            let whole = if value >= high { Self::MAX } else { whole };
            if value <= low { Self::MIN } else { whole }
        }
    )*};
}

macro_rules! integers {
    ($($($ty:ty),* => $via:ident;)*) => {$($(
        impl Convert for $ty {
            source!(|value| S::$via(value as _));
            constructors!(|value| value as Self; of_i64 i64, of_u64 u64, of_i128 i128, of_u128 u128);
            saturating!(of_f32 f32, of_f64 f64);
        }
    )*)*};
}

integers! {
    i8, i16, i32, i64, isize => of_i64;
    u8, u16, u32, u64, usize => of_u64;
    i128 => of_i128;
    u128 => of_u128;
}

macro_rules! floats {
    ($($ty:ty => $via:ident),*) => {$(
        impl Convert for $ty {
            source!(|value| S::$via(value));
            constructors!(|value| value as Self;
                of_i64 i64, of_u64 u64, of_i128 i128, of_u128 u128, of_f32 f32, of_f64 f64);
        }

        impl Convert for Complex<$ty> {
            source!(|value| S::of_parts(value.re, value.im));
            constructors!(|value| Self::new(value as $ty, 0.0);
                of_i64 i64, of_u64 u64, of_i128 i128, of_u128 u128, of_f32 f32, of_f64 f64);

            #[inline(always)]
            fn of_parts<P: Convert>(re: P, im: P) -> Self {
                Self::new(P::convert(re), P::convert(im))
            }
        }
    )*};
}

floats!(f32 => of_f32, f64 => of_f64);

impl Convert for bool {
    source!(|value| S::of_u64(value as u64));
    constructors!(|value| value != 0; of_i64 i64, of_u64 u64, of_i128 i128, of_u128 u128);
    constructors!(|value| value != 0.0; of_f32 f32, of_f64 f64);

    #[inline(always)]
    fn of_parts<P: Convert>(re: P, im: P) -> Self {
        P::convert::<bool>(re) | P::convert::<bool>(im)
    }
}

/// Cuts an unsigned integer to the bits that an `f64` holds, and records any loss in the last of them.
macro_rules! shortened {
    ($value:expr) => {{
        let value = $value;
        let spare = ((value | 1).ilog2() + 1).saturating_sub(f64::MANTISSA_DIGITS);
        let kept = value >> spare;
        (kept | if kept << spare == value { 0 } else { 1 }) << spare
    }};
}

macro_rules! halves {
    ($($ty:ty => $widen:ident, $narrow:ident;)*) => {$(
        impl Convert for $ty {
            source!(|value| S::of_f32($widen(value.to_bits())));
            constructors!(|value| Self::from_bits($narrow(value)); of_f32 f32);
            constructors!(|value| Self::of_f32(round_to_odd(value)); of_f64 f64);
            constructors!(|value| Self::of_f64(shortened!(value) as f64); of_u64 u64, of_u128 u128);
            constructors!(|value| Self::of_f64((shortened!(value.unsigned_abs()) as f64).copysign(value as f64));
                of_i64 i64, of_i128 i128);
        }
    )*};
}

halves! {
    f16 => widen_f16, narrow_f16;
    bf16 => widen_bf16, narrow_bf16;
}

/// Truncates, and records any loss in the last bit, so that a second rounding is still correct.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let overshot = (nearest as f64).abs() > value.abs();
    let inexact = nearest as f64 != value;
    f32::from_bits(nearest.to_bits().wrapping_sub(overshot as u32) | inexact as u32)
}

#[inline(always)]
fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits((bits as u32) << 16)
}

#[inline(always)]
fn narrow_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16
}

/// The difference between the exponent biases of `f32` and `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;
/// The smallest normal `f16`, as the bits of an `f32`.
const F16_NORMAL: u32 = REBIAS + (1 << 23);

#[inline(always)]
fn widen_f16(bits: u16) -> f32 {
    let bits = bits as u32;
    let magnitude = (bits & 0x7fff) << 13;
    let rebias = if magnitude >= 0x7c00 << 13 { 2 * REBIAS } else { REBIAS };
    let subnormal = f32::from_bits(magnitude + F16_NORMAL) - f32::from_bits(F16_NORMAL);
    let wide = if magnitude < 1 << 23 { subnormal.to_bits() } else { magnitude + rebias };
    f32::from_bits(wide | (bits & 0x8000) << 16)
}

#[inline(always)]
fn narrow_f16(value: f32) -> u16 {
    let magnitude = value.abs().to_bits();
    let rounded = magnitude.wrapping_sub(REBIAS).wrapping_add(0xfff + (magnitude >> 13 & 1)) >> 13;
    let normal = if rounded > 0x7c00 { 0x7c00 } else { rounded };
    // One unit in the last place of 0.5 is the smallest `f16`, so the addition does the rounding.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let finite = if magnitude < F16_NORMAL { subnormal } else { normal };
    let narrow = if value.is_nan() { 0x7e00 } else { finite };
    (narrow | value.to_bits() >> 16 & 0x8000) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples() -> impl Iterator<Item = f32> {
        let ties = (0..=u16::MAX as u32).flat_map(|high| [0, 0x1000, 0x3000, 0x8000].map(|low| high << 16 | low));
        (0..=u32::MAX).step_by(40_009).chain(ties).map(f32::from_bits)
    }

    #[test]
    fn halves_agree_with_the_half_crate() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for bits in 0..=u16::MAX {
            assert!(same(widen_f16(bits), f16::from_bits(bits).to_f32()), "{bits:#x}");
        }
        for value in samples() {
            assert!(same(f16::of_f32(value).to_f32(), f16::from_f32(value).to_f32()), "{value:e}");
            assert!(same(bf16::of_f32(value).to_f32(), bf16::from_f32(value).to_f32()), "{value:e}");
        }
    }

    #[test]
    fn a_double_rounds_to_a_half_once() {
        let just_past_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(f16::of_f64(just_past_a_tie).to_f64(), 1.0 + 2f64.powi(-10));
        assert_eq!(f16::of_f64(1e300), f16::INFINITY);
    }

    #[test]
    fn floats_saturate_as_in_rust() {
        macro_rules! check {
            ($($ty:ty),*) => {$(
                for value in samples() {
                    assert_eq!(<$ty>::of_f32(value), value as $ty, "{value:e}");
                    assert_eq!(<$ty>::of_f64(value as f64), value as f64 as $ty, "{value:e}");
                }
            )*};
        }
        check!(i8, u8, i32, u32, i64, u64, u128);
    }
}

//! What the algorithms need from `f32` and `f64`.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use crate::math::Isa;

/// `f32` or `f64`.
pub trait Ieee: Format {}

/// The operations behind [`Ieee`], which cannot be named outside this module's parent.
pub trait Format:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Bits: Copy
        + Ord
        + Add<Output = Self::Bits>
        + Sub<Output = Self::Bits>
        + BitAnd<Output = Self::Bits>
        + BitOr<Output = Self::Bits>
        + BitXor<Output = Self::Bits>
        + Shl<usize, Output = Self::Bits>
        + Shr<usize, Output = Self::Bits>;

    const WIDTH: usize;
    /// The number of stored fraction bits.
    const FRACTION: usize;
    const BIAS: u64;
    const SINGLE: bool = Self::WIDTH == 32;
    const ZERO: Self;
    const HALF: Self;
    const ONE: Self;
    const TWO: Self;
    const MIN_POSITIVE: Self;
    const MAX: Self;
    const INFINITY: Self;
    const NAN: Self;
    /// From here up, every value is a whole number.
    const WHOLE: Self;
    /// Adding this rounds a small value to a whole number, and leaves that number in the low bits of the sum.
    const ROUNDER: Self;

    fn of(value: f64) -> Self;
    fn widen(self) -> f64;
    fn word(value: u64) -> Self::Bits;
    fn bits(self) -> Self::Bits;
    fn with_bits(bits: Self::Bits) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn is_nan(self) -> bool;
    fn is_sign_negative(self) -> bool;
    fn mul_add(self, factor: Self, term: Self) -> Self;

    /// A constant that differs between the types.
    #[inline(always)]
    fn either(single: f64, double: f64) -> Self {
        Self::of(if Self::SINGLE { single } else { double })
    }

    /// `self * factor + term`, fused where that is one instruction.
    #[inline(always)]
    fn mad(self, isa: Isa, factor: Self, term: Self) -> Self {
        if isa.fma { self.mul_add(factor, term) } else { self * factor + term }
    }

    /// Unlike `min`, this keeps a NaN in `self`, and is one instruction on x86.
    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        if self > limit { limit } else { self }
    }

    /// Unlike `max`, this keeps a NaN in `self`, and is one instruction on x86.
    #[inline(always)]
    fn at_least(self, limit: Self) -> Self {
        if self < limit { limit } else { self }
    }

    /// Negates `self` if `sign` has its sign bit set.
    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        Self::with_bits(self.bits() ^ (sign.bits() & (-Self::ZERO).bits()))
    }

    /// Negates `self` if the lowest bit of `count` is set.
    #[inline(always)]
    fn negate_if_odd(self, count: Self::Bits) -> Self {
        Self::with_bits(self.bits() ^ (count << (Self::WIDTH - 1)))
    }

    /// `2^n`, for an `n` in the normal range.
    #[inline(always)]
    fn two_to(n: i64) -> Self {
        Self::with_bits(Self::word(Self::BIAS.wrapping_add_signed(n)) << Self::FRACTION)
    }
}

/// Chooses between values that are both computed already.
#[inline(always)]
pub(super) fn select<T: Copy>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

macro_rules! formats {
    ($($ty:ident $bits:ident),*) => {$(
        impl Ieee for $ty {}

        impl Format for $ty {
            type Bits = Wrapping<$bits>;

            const WIDTH: usize = $bits::BITS as usize;
            const FRACTION: usize = $ty::MANTISSA_DIGITS as usize - 1;
            const BIAS: u64 = $ty::MAX_EXP as u64 - 1;
            const ZERO: Self = 0.0;
            const HALF: Self = 0.5;
            const ONE: Self = 1.0;
            const TWO: Self = 2.0;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;
            const MAX: Self = $ty::MAX;
            const INFINITY: Self = $ty::INFINITY;
            const NAN: Self = $ty::NAN;
            const WHOLE: Self = 1.0 / $ty::EPSILON;
            const ROUNDER: Self = 1.5 / $ty::EPSILON;

            formats! { @inline
                fn of(value: f64) -> Self { value as $ty }
                fn widen(self) -> f64 { self as f64 }
                fn word(value: u64) -> Self::Bits { Wrapping(value as $bits) }
                fn bits(self) -> Self::Bits { Wrapping(self.to_bits()) }
                fn with_bits(bits: Self::Bits) -> Self { $ty::from_bits(bits.0) }
                fn abs(self) -> Self { $ty::abs(self) }
                fn sqrt(self) -> Self { $ty::sqrt(self) }
                fn copysign(self, sign: Self) -> Self { $ty::copysign(self, sign) }
                fn is_nan(self) -> bool { $ty::is_nan(self) }
                fn is_sign_negative(self) -> bool { $ty::is_sign_negative(self) }
                fn mul_add(self, factor: Self, term: Self) -> Self { $ty::mul_add(self, factor, term) }
            }
        }
    )*};
    (@inline $($method:item)*) => { $(#[inline(always)] $method)* };
}

formats!(f32 u32, f64 u64);

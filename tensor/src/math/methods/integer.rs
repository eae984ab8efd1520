//! What only integers can do.

use std::ops::{Shl, ShlAssign, Shr, ShrAssign};

use super::{Arithmetic, Bitwise, Real, define, methods};
use crate::base::{Convert, Element};
use crate::math::Isa;

macro_rules! shared {
    ($how:tt) => {
        methods! { $how
            [swap_bytes reverse_bits isqrt] (x: Self) -> Self;
            [saturating_add saturating_sub saturating_mul saturating_div] (x: Self, y: Self) -> Self;
            [count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones ilog2 ilog10] (x: Self)
                -> u32;
            [pow wrapping_pow saturating_pow rotate_left rotate_right wrapping_shl wrapping_shr
             unbounded_shl unbounded_shr] (x: Self, n: u32) -> Self;
            [overflowing_add overflowing_sub overflowing_mul] (x: Self, y: Self) -> (Self, bool);
            [ilog] (x: Self, base: Self) -> u32;
            [abs_diff] (x: Self, y: Self) -> Self::Unsigned;
        }
    };
}

/// Methods of the integers.
#[diagnostic::on_unimplemented(
    message = "this needs an integer, and `{Self}` is not one",
    note = "convert it with `as`"
)]
pub trait Integer:
    Real + Bitwise + Eq + Ord + Shl<u32, Output = Self> + Shr<u32, Output = Self> + ShlAssign<u32> + ShrAssign<u32>
{
    /// The unsigned type of the same size.
    type Unsigned: Integer;
    /// The signed type of the same size.
    type Signed: Integer;

    shared!((declare));

    define! { isa;
        fn wrapping_abs(x: Self) -> Self = Arithmetic::norm(isa, x);
        fn saturating_neg(x: Self) -> Self = Self::saturating_sub(isa, Self::ZERO, x);
        fn saturating_abs(x: Self) -> Self = if x < Self::ZERO { Self::saturating_neg(isa, x) } else { x };
        fn unsigned_abs(x: Self) -> Self::Unsigned = Self::abs_diff(isa, x, Self::ZERO);
        fn cast_unsigned(x: Self) -> Self::Unsigned = Self::convert(x);
        fn cast_signed(x: Self) -> Self::Signed = Self::convert(x);
        fn is_positive(x: Self) -> bool = x > Self::ZERO;
        fn is_negative(x: Self) -> bool = x < Self::ZERO;
        fn is_power_of_two(x: Self) -> bool = (x > Self::ZERO) & (Self::count_ones(isa, x) == 1);
        fn is_multiple_of(x: Self, y: Self) -> bool = Self::ZERO == if y == Self::ZERO { x } else {
            Arithmetic::wrapping_rem(isa, x, y) };
        fn next_power_of_two(x: Self) -> Self = {
            if x <= Self::ONE { Self::ONE } else { Self::ONE << (Self::ilog2(isa, x - Self::ONE) + 1) }
        };
        fn div_ceil(x: Self, y: Self) -> Self = {
            let rest = x % y;
            x / y + bool::convert((rest != Self::ZERO) & ((rest > Self::ZERO) == (y > Self::ZERO)))
        };
        fn next_multiple_of(x: Self, y: Self) -> Self = Self::div_ceil(isa, x, y) * y;
    }
}

macro_rules! integers {
    ($($signed:ty, $unsigned:ty;)*) => {$(
        integers!(@one $signed, $signed, $unsigned);
        integers!(@one $unsigned, $signed, $unsigned);
    )*};
    (@one $ty:ty, $signed:ty, $unsigned:ty) => {
        impl Bitwise for $ty {}

        #[diagnostic::do_not_recommend]
        impl Real for $ty {
            methods!((std) [div_euclid rem_euclid midpoint] (x: Self, y: Self) -> Self;);
            define!(isa; fn signum(x: Self) -> Self = ((x > 0) as Self).wrapping_sub((x < Self::ZERO) as Self););
        }

        #[diagnostic::do_not_recommend]
        impl Integer for $ty {
            type Unsigned = $unsigned;
            type Signed = $signed;
            shared!((std));
        }
    };
}

integers! {
    i8, u8;
    i16, u16;
    i32, u32;
    i64, u64;
    i128, u128;
    isize, usize;
}

/// [`Integer::pow`], with an error of its own.
#[diagnostic::on_unimplemented(
    message = "`pow` is a method of integers, not of `{Self}`",
    note = "write `x.powi(2)` for a whole power, or `x.powf(y)`"
)]
pub trait Power: Sized {
    /// `x` to the power `n`.
    fn pow(isa: Isa, x: Self, n: u32) -> Self;
}

#[diagnostic::do_not_recommend]
impl<C: Integer> Power for C {
    #[inline(always)]
    fn pow(isa: Isa, x: Self, n: u32) -> Self {
        Integer::pow(isa, x, n)
    }
}

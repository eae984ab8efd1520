//! What every number can do.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use num_complex::Complex;

use super::{define, methods};
use crate::base::{Convert, Element};
use crate::math::elementary::complex;

/// Methods of integers, floats and complex numbers.
///
/// On floats the `wrapping_` forms are the plain operators, so the library writes an operation once.
#[diagnostic::on_unimplemented(
    message = "this operation needs a number, and `{Self}` is not one",
    note = "convert it with `as`"
)]
pub trait Arithmetic:
    Element
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
{
    /// The type of the real part.
    type Part: Element;

    methods! { (declare)
        [negate wrapping_neg conj] (x: Self) -> Self;
        [wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem power] (x: Self, y: Self) -> Self;
        // `accumulate` is `x * y + z` in whichever way is fastest; `mul_add` rounds once, as in Rust.
        [mul_add accumulate] (x: Self, y: Self, z: Self) -> Self;
        [re im abs norm norm_sqr] (x: Self) -> Self::Part;
        [is_nan is_finite is_infinite] (x: Self) -> bool;
        // Only integers do.
        [add_overflows sub_overflows mul_overflows] (x: Self, y: Self) -> bool;
    }
}

macro_rules! on_the_real_line {
    () => {
        type Part = Self;
        define! { isa;
            fn conj(x: Self) -> Self = x;
            fn re(x: Self) -> Self = x;
            fn im(x: Self) -> Self = Self::ZERO;
            fn norm_sqr(x: Self) -> Self = Arithmetic::wrapping_mul(isa, x, x);
        }
    };
}

macro_rules! without_overflow {
    () => {
        methods!((std) [is_nan is_finite is_infinite] (x: Self) -> bool;);
        define! { isa;
            fn negate(x: Self) -> Self = -x;
            fn wrapping_neg(x: Self) -> Self = -x;
            fn wrapping_add(x: Self, y: Self) -> Self = x + y;
            fn wrapping_sub(x: Self, y: Self) -> Self = x - y;
            fn wrapping_mul(x: Self, y: Self) -> Self = x * y;
            fn wrapping_rem(x: Self, y: Self) -> Self = x % y;
            fn add_overflows(x: Self, y: Self) -> bool = false;
            fn sub_overflows(x: Self, y: Self) -> bool = false;
            fn mul_overflows(x: Self, y: Self) -> bool = false;
        }
    };
}

/// Added to a whole number, this leaves it in the low bits, in two's complement.
const WHOLE: f64 = (3u64 << 51) as f64;

macro_rules! integers {
    ($($($ty:ty),*: |$x:ident| $abs:expr, $norm:expr;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Arithmetic for $ty {
            on_the_real_line!();
            methods! { (std)
                [wrapping_neg] (x: Self) -> Self;
                [wrapping_add wrapping_sub wrapping_mul] (x: Self, y: Self) -> Self;
            }
            define! { isa;
                fn negate(x: Self) -> Self = 0 - x;
                // No processor divides vectors of integers, but up to 32 bits a double's quotient truncates to the same.
                fn wrapping_div(x: Self, y: Self) -> Self = if Self::BITS <= 32 && isa.fma {
                    let quotient = f64::of_i64(x as i64) / f64::of_i64(y as i64);
                    (quotient.trunc() + WHOLE).to_bits() as Self
                } else {
                    x.wrapping_div(y)
                };
                fn wrapping_rem(x: Self, y: Self) -> Self = x.wrapping_sub(Arithmetic::wrapping_div(isa, x,
                    y).wrapping_mul(y));
                fn abs($x: Self) -> Self = $abs;
                fn norm($x: Self) -> Self = $norm;
                fn mul_add(x: Self, y: Self, z: Self) -> Self = x * y + z;
                fn accumulate(x: Self, y: Self, z: Self) -> Self = x.wrapping_mul(y).wrapping_add(z);
                fn add_overflows(x: Self, y: Self) -> bool = x.overflowing_add(y).1;
                fn sub_overflows(x: Self, y: Self) -> bool = x.overflowing_sub(y).1;
                fn mul_overflows(x: Self, y: Self) -> bool = x.overflowing_mul(y).1;
                fn is_nan(x: Self) -> bool = false;
                fn is_finite(x: Self) -> bool = true;
                fn is_infinite(x: Self) -> bool = false;
                fn power(x: Self, y: Self) -> Self = {
                    // A negative exponent gives the reciprocal rounded toward zero, as `/` would.
                    let negative = y < Self::ZERO;
                    let (mut base, mut rest, mut result) = (x, if negative { y & 1 } else { y }, Self::ONE);
                    while rest > 0 {
                        result = result.wrapping_mul(if rest & 1 == 1 { base } else { 1 });
                        (base, rest) = (base.wrapping_mul(base), rest >> 1);
                    }
                    if negative && Arithmetic::norm(isa, x) != 1 { 0 } else { result }
                };
            }
        }
    )*)*};
}

integers! {
    i8, i16, i32, i64, i128, isize: |x| x.abs(), x.wrapping_abs();
    u8, u16, u32, u64, u128, usize: |x| x, x;
}

macro_rules! floats {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Arithmetic for $ty {
            on_the_real_line!();
            without_overflow!();
            define! { isa;
                fn wrapping_div(x: Self, y: Self) -> Self = x / y;
                fn power(x: Self, y: Self) -> Self = crate::math::elementary::powf(isa, x, y);
                fn abs(x: Self) -> Self = x.abs();
                fn norm(x: Self) -> Self = x.abs();
                fn mul_add(x: Self, y: Self, z: Self) -> Self = x.mul_add(y, z);
                fn accumulate(x: Self, y: Self, z: Self) -> Self = if isa.fma { x.mul_add(y, z) } else { x * y + z };
            }
        }

        #[diagnostic::do_not_recommend]
        impl Arithmetic for Complex<$ty> {
            type Part = $ty;
            without_overflow!();
            define! { isa;
                fn wrapping_div(x: Self, y: Self) -> Self = complex::div(isa, x, y);
                fn power(x: Self, y: Self) -> Self = complex::powc(isa, x, y);
                fn conj(x: Self) -> Self = Self::new(x.re, -x.im);
                fn re(x: Self) -> $ty = x.re;
                fn im(x: Self) -> $ty = x.im;
                fn abs(x: Self) -> $ty = complex::norm(isa, x);
                fn norm(x: Self) -> $ty = complex::norm(isa, x);
                fn norm_sqr(x: Self) -> $ty = x.re * x.re + x.im * x.im;
                fn mul_add(x: Self, y: Self, z: Self) -> Self = x * y + z;
                fn accumulate(x: Self, y: Self, z: Self) -> Self = Self::new(
                    <$ty>::accumulate(isa, -x.im, y.im, <$ty>::accumulate(isa, x.re, y.re, z.re)),
                    <$ty>::accumulate(isa, x.im, y.re, <$ty>::accumulate(isa, x.re, y.im, z.im)),
                );
            }
        }
    )*};
}

floats!(f32, f64);

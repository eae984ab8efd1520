//! The types that kernels know.

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_complex::Complex;

use super::{Convert, DType, Seal};

/// A type that kernels compute with: `bool`, the integers, [`f16`](half::f16), [`bf16`], `f32`, `f64`,
/// `Complex<f32>` and `Complex<f64>`.
///
/// A tensor holds any type, but only closures and `#[host]` kernels work on the others.
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "kernels cannot compute with `{Self}`",
    label = "not a number or a `bool`",
    note = "mark the kernel `#[host]` to use any Rust type"
)]
pub trait Element: Convert + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static {
    /// The type that arithmetic is done in: `f32` for [`f16`](half::f16) and [`bf16`], else the type itself.
    type Compute: Element<Compute = Self::Compute>;

    /// The type as a run-time value.
    const DTYPE: DType;
    /// Zero, or `false`. All of its bits are zero.
    const ZERO: Self;
    /// One, or `true`.
    const ONE: Self;

    #[doc(hidden)]
    const SEAL: Seal;
    #[doc(hidden)]
    fn to_compute(stored: Self) -> Self::Compute;
    #[doc(hidden)]
    fn from_compute(value: Self::Compute) -> Self;
}

macro_rules! elements {
    ($($ty:ty => $dtype:ident, $zero:expr, $one:expr $(, in $compute:ty)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const SEAL: Seal = Seal;
            elements!(@compute $($compute)?);
        }
    )*};
    (@compute) => {
        type Compute = Self;
        #[inline(always)]
        fn to_compute(stored: Self) -> Self {
            stored
        }
        #[inline(always)]
        fn from_compute(value: Self) -> Self {
            value
        }
    };
    (@compute $compute:ty) => {
        type Compute = $compute;
        #[inline(always)]
        fn to_compute(stored: Self) -> $compute {
            Convert::convert(stored)
        }
        #[inline(always)]
        fn from_compute(value: $compute) -> Self {
            Convert::convert(value)
        }
    };
}

elements! {
    bool => Bool, false, true;
    i8 => I8, 0, 1;
    i16 => I16, 0, 1;
    i32 => I32, 0, 1;
    i64 => I64, 0, 1;
    i128 => I128, 0, 1;
    isize => Isize, 0, 1;
    u8 => U8, 0, 1;
    u16 => U16, 0, 1;
    u32 => U32, 0, 1;
    u64 => U64, 0, 1;
    u128 => U128, 0, 1;
    usize => Usize, 0, 1;
    f16 => F16, f16::ZERO, f16::ONE, in f32;
    bf16 => Bf16, bf16::ZERO, bf16::ONE, in f32;
    f32 => F32, 0.0, 1.0;
    f64 => F64, 0.0, 1.0;
    Complex<f32> => Complex32, Complex::new(0.0, 0.0), Complex::new(1.0, 0.0);
    Complex<f64> => Complex64, Complex::new(0.0, 0.0), Complex::new(1.0, 0.0);
}

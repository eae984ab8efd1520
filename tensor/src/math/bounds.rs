//! The bounds that generic kernels are written with.
//!
//! A generic body computes in `T::Compute`, and may pass that to another generic ufunc, so `T: Float`
//! has to imply `T::Compute: Float`. A trait cannot say so of itself directly; each hidden associated
//! type below is `Compute` under another name that can carry the bound.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use half::{bf16, f16};
use num_complex::Complex;

use super::methods::{Analytic, Arithmetic, Bitwise, Compare, Floating, Integer};
use crate::base::Element;

/// `bool` or a number, with the types that NumPy gives its sums and means.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither `bool` nor a number")]
pub trait Summable: Element {
    /// The type itself, except that `bool` and integers of under 64 bits become `i64`, or `u64` if unsigned.
    type Sum: Num;
    /// The type itself, except that `bool` and the integers become `f64`.
    type Mean: Inexact;
}

/// An integer, a float or a complex number.
///
/// ```
/// use tensor::prelude::*;
///
/// ufunc! { fn cube<T: Num>(x: T) -> T { x * x * x } }
/// assert_eq!(cube(&tensor![1, 2]), tensor![1, 8]);
/// assert_eq!(cube(Complex::new(0.0, 1.0)), Complex::new(0.0, -1.0));
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number", note = "convert it with `cast` or `as`")]
pub trait Num:
    Element<Compute = <Self as Num>::NumCompute>
    + Summable
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// The type of the real part: the type itself, unless it is complex.
    type Real: Num + Ordered;

    #[doc(hidden)]
    type NumCompute: Num<NumCompute = Self::NumCompute> + Arithmetic;
}

/// An integer type.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer", note = "convert it with `cast` or `as`")]
pub trait Int: Num<NumCompute = <Self as Int>::IntCompute, Real = Self> + Ordered + Bits + Ord {
    /// The smallest value.
    const MIN: Self;
    /// The largest value.
    const MAX: Self;
    /// The size in bits.
    const BITS: u32;

    #[doc(hidden)]
    type IntCompute: Int<IntCompute = Self::IntCompute> + Integer;
}

/// [`f16`](half::f16), [`bf16`], `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float", note = "convert it with `cast` or `as`")]
pub trait Float:
    Num<NumCompute = <Self as Float>::FloatCompute, Real = Self> + Ordered + Inexact + Neg<Output = Self>
{
    /// The gap between 1 and the next value.
    const EPSILON: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The smallest finite value.
    const MIN: Self;
    /// The largest finite value.
    const MAX: Self;
    /// The smallest positive normal value.
    const MIN_POSITIVE: Self;

    #[doc(hidden)]
    type FloatCompute: Float<FloatCompute = Self::FloatCompute> + Floating;
}

/// A float or a complex number: what `exp`, `sqrt` and `mean` take.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a float nor a complex number",
    note = "convert it with `cast` or `as`"
)]
pub trait Inexact: Num + Summable<Sum = Self, Mean = Self> + Element<Compute: Analytic> {}

/// `bool`, an integer or a float: what `<`, `min` and `sort` take.
#[diagnostic::on_unimplemented(message = "`{Self}` has no order")]
pub trait Ordered: Element<Compute: Compare> + PartialOrd {
    /// Nothing compares below it: `false`, `MIN` or negative infinity.
    const LEAST: Self;
    /// Nothing compares above it: `true`, `MAX` or infinity.
    const GREATEST: Self;
}

/// `bool` or an integer: what `&`, `|`, `^` and `!` take.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither `bool` nor an integer")]
pub trait Bits: Element<Compute: Bitwise> {}

macro_rules! inherent {
    ($ty:ty: $($name:ident)*) => { $(const $name: Self = <$ty>::$name;)* };
}

macro_rules! numbers {
    ($($ty:ty: $real:ty, $compute:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Num for $ty {
            type Real = $real;
            type NumCompute = $compute;
        }
    )*};
}

macro_rules! ordered {
    ($ty:ty: $least:expr, $greatest:expr) => {
        #[diagnostic::do_not_recommend]
        impl Ordered for $ty {
            const LEAST: Self = $least;
            const GREATEST: Self = $greatest;
        }
    };
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        numbers!($ty: $ty, $ty;);
        ordered!($ty: <$ty>::MIN, <$ty>::MAX);
        #[diagnostic::do_not_recommend]
        impl Bits for $ty {}
        #[diagnostic::do_not_recommend]
        impl Int for $ty {
            inherent!($ty: MIN MAX);
            const BITS: u32 = <$ty>::BITS;
            type IntCompute = $ty;
        }
    )*};
}

macro_rules! floats {
    ($($ty:ty: $compute:ty),*) => {$(
        ordered!($ty: <$ty>::NEG_INFINITY, <$ty>::INFINITY);
        #[diagnostic::do_not_recommend]
        impl Float for $ty {
            inherent!($ty: EPSILON INFINITY NEG_INFINITY NAN MIN MAX MIN_POSITIVE);
            type FloatCompute = $compute;
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
floats!(f16: f32, bf16: f32, f32: f32, f64: f64);
numbers! {
    f16: f16, f32;
    bf16: bf16, f32;
    Complex<f32>: f32, Complex<f32>;
    Complex<f64>: f64, Complex<f64>;
}
ordered!(bool: false, true);

macro_rules! summable {
    ($($($ty:ty),* => $sum:ty, $mean:ty;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Summable for $ty {
            type Sum = $sum;
            type Mean = $mean;
        }
    )*)*};
}

summable! {
    bool, i8, i16, i32 => i64, f64;
    u8, u16, u32 => u64, f64;
    i64, i128, isize, u64, u128, usize => Self, f64;
    f16, bf16, Complex<f32>, Complex<f64> => Self, Self;
}

/// `f32` or `f64`. With one impl for both, rustc knows the type of `x.sum()` while that of a literal is open,
/// and so knows that `&x / x.sum()` is a tensor and not a `Var`.
pub trait Literal: Element<Compute = Self> + Analytic + Compare + Ordered {}

impl Literal for f32 {}
impl Literal for f64 {}

#[diagnostic::do_not_recommend]
impl<T: Literal> Num for T {
    type Real = T;
    type NumCompute = T;
}

#[diagnostic::do_not_recommend]
impl<T: Literal> Summable for T {
    type Sum = T;
    type Mean = T;
}

#[diagnostic::do_not_recommend]
impl<T: Literal> Inexact for T {}

#[diagnostic::do_not_recommend]
impl Bits for bool {}
#[diagnostic::do_not_recommend]
impl Inexact for f16 {}
#[diagnostic::do_not_recommend]
impl Inexact for bf16 {}
#[diagnostic::do_not_recommend]
impl Inexact for Complex<f32> {}
#[diagnostic::do_not_recommend]
impl Inexact for Complex<f64> {}

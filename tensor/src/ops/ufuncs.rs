//! The built-in ufuncs.
//!
//! Each takes scalars and tensors, broadcasts them, reuses an owned operand's buffer, and has the other
//! forms of any [`ufunc!`](crate::ufunc!). Kernel bodies can call them. The unary ones, the powers,
//! [`clamp()`], [`maximum()`] and [`minimum()`] are methods of every tensor too.
//!
//! All but those of bits, [`next_after()`], [`div_floor()`], [`rem_floor()`] and [`is_close()`] have `#[grad]`,
//! so they take a [`Var`](crate::Var) too.
//!
//! Integer results wrap, in every profile, and dividing an integer by zero is an error.
//!
//! ```
//! use tensor::prelude::*;
//! use tensor::ufuncs::{gt, maximum, select, sqrt};
//!
//! let x = tensor![4.0f32, -1.0, 9.0];
//! assert_eq!(select(gt(&x, 0.0), sqrt(&x), 0.0), tensor![2.0, 0.0, 3.0]);
//! assert_eq!(maximum::scan(&x, 0), tensor![4.0, 4.0, 9.0]);
//! assert_eq!(x.clamp(0.0, 5.0), tensor![4.0, 0.0, 5.0]);
//! ```

use crate::glue::operand::{Forms, Operand, Shaped};
use crate::math::methods::{Floating, Real};
use crate::{Argument, Bits, Complex, Element, Float, Inexact, Int, Num, Ordered, Rank, Tensor, TensorRef, ufunc};

/// The forms of a list of argument types.
macro_rules! forms {
    () => { () };
    ($first:ident $($rest:ident)*) => { (<$first as Operand>::Form, forms!($($rest)*)) };
}

/// Defines ufuncs, and for each a method whose receiver is its first argument.
/// `as` names the type that the method takes a further argument as.
macro_rules! methods {
    ($(
        $(#[doc = $doc:expr])*
        $(#[reduce $identity:tt])?
        fn $name:ident[$($bound:tt)*]($x:ident $(, $arg:ident: $ty:ident as $own:ident)*) -> [$($out:tt)*] $body:tt
    )*) => {$(
        ufunc! {
            $(#[doc = $doc])*
            $(#[reduce $identity])?
            #[grad]
            // In its own crate, the lint sees the fallback that a call to another ufunc imports.
            #[allow(unused_imports)]
            pub fn $name<T: $($bound)*>($x: T $(, $arg: $ty)*) -> $($out)* $body
        }

        methods!(@method [$(#[doc = $doc])*] $name [$($bound)*] [$($out)*] $($arg $ty $own)*);
    )*};
    (@method [$($doc:tt)*] $name:ident [$($bound:tt)*] [$out:ty]) => {
        impl<T: $($bound)*, R: Rank> TensorRef<T, R> {
            $($doc)*
            #[inline]
            #[track_caller]
            pub fn $name(&self) -> Tensor<$out, R> {
                $name::<T, _>(self)
            }
        }
    };
    (@method [$($doc:tt)*] $name:ident [$($bound:tt)*] [$out:ty] $($arg:ident $ty:ident $own:ident)+) => {
        impl<T: $($bound)*, R: Rank> TensorRef<T, R> {
            $($doc)*
            #[inline]
            #[track_caller]
            pub fn $name<$($own: Argument<$ty>,)+ S: Rank>(&self, $($arg: $own),+) -> Tensor<$out, S>
            where
                (Shaped<R>, forms!($($own)+)): Forms<Form = Shaped<S>>,
            {
                $name::<T, _, $($own),+>(self, $($arg),+)
            }
        }
    };
}

/// Those that are a scalar's method of the same name.
macro_rules! lifted {
    ($($bound:ident -> $out:ident { $($name:ident: $doc:literal,)* })*) => {$(
        methods! { $(#[doc = $doc] fn $name[$bound](x) -> [$out] { x.$name() })* }
    )*};
}

lifted! {
    Num -> T {
        conj: "The complex conjugate. A real number is its own.",
    }
    Num -> bool {
        is_nan: "Whether it is NaN, or has a part that is.",
        is_finite: "Whether it is neither infinite nor NaN.",
        is_infinite: "Whether it is infinite.",
    }
    Inexact -> T {
        recip: "`1 / x`.",
        sqrt: "The square root.",
        cbrt: "The cube root.",
        exp: "`e` to the power `x`.",
        exp2: "2 to the power `x`.",
        ln: "The natural logarithm.",
        log2: "The logarithm to base 2.",
        log10: "The logarithm to base 10.",
        sin: "The sine of an angle in radians.",
        cos: "The cosine of an angle in radians.",
        tan: "The tangent of an angle in radians.",
        asin: "The inverse sine, in radians.",
        acos: "The inverse cosine, in radians.",
        atan: "The inverse tangent, in radians.",
        sinh: "The hyperbolic sine.",
        cosh: "The hyperbolic cosine.",
        tanh: "The hyperbolic tangent.",
        asinh: "The inverse hyperbolic sine.",
        acosh: "The inverse hyperbolic cosine.",
        atanh: "The inverse hyperbolic tangent.",
    }
    Float -> T {
        exp_m1: "`exp(x) - 1`, accurate near zero.",
        ln_1p: "`ln(1 + x)`, accurate near zero.",
        erf: "The error function.",
        erfc: "`1 - erf(x)`, accurate for large `x`.",
        gamma: "The gamma function.",
        ln_gamma: "The logarithm of the gamma function's magnitude.",
        floor: "Rounds down.",
        ceil: "Rounds up.",
        trunc: "Rounds toward zero.",
        round: "Rounds to the nearest whole number, and ties away from zero.",
        round_ties_even: "Rounds to the nearest whole number, and ties to the even one, as NumPy's `round` does.",
        fract: "`x - trunc(x)`.",
        to_radians: "Converts from degrees.",
        to_degrees: "Converts from radians.",
    }
}

methods! {
    /// The magnitude, which is real for a complex number.
    fn abs[Num](x) -> [T::Real] { x.norm() as T::Real }

    /// The real part.
    fn re[Num](x) -> [T::Real] { x.re() as T::Real }

    /// The imaginary part, which is zero for a real number.
    fn im[Num](x) -> [T::Real] { x.im() as T::Real }

    /// The angle from the positive real axis, between -π and π.
    fn arg[Inexact](x) -> [T::Real] { x.arg() as T::Real }

    /// `x * x`.
    fn square[Num](x) -> [T] { x.wrapping_mul(x) }

    /// Rust's `signum`, of an integer or a float: a float's zeros give 1 and -1. See also `sign`.
    fn signum[Element<Compute: Real>](x) -> [T] { x.signum() }

    /// NumPy's `sign`: -1, 0, 1 or NaN.
    fn sign[Element<Compute: Real>](x) -> [T] { if x == T::ZERO { T::ZERO } else { x.signum() } }

    /// `x!`, which is `gamma(x + 1)` between whole numbers. A negative whole number gives NaN, or 0 as an integer.
    fn factorial[Num + Ordered](x) -> [T] {
        let n = x as f64;
        if n != n.trunc() {
            (n + 1.0f64).gamma() as T
        } else if n < 0.0f64 {
            f64::NAN as T
        } else {
            // By 171!, every float is infinite and every integer has wrapped to zero.
            // `h` is zero. It gives the product its derivative, as `(n + h)! = h! (1 + h) … (n + h)`.
            let h = n.min(171.0f64).fract();
            // The factor of `h` is Euler's constant.
            let mut product = (1.0f64 - 0.577_215_664_901_532_9f64 * h) as T;
            for k in 1u32..=n.min(171.0f64) as u32 {
                product = product.wrapping_mul((k as T).wrapping_add(h as T));
            }
            product
        }
    }

    /// The logistic function, `1 / (1 + exp(-x))`.
    fn sigmoid[Float](x) -> [T] {
        let small = (-x.abs().__detached()).exp();
        x.__with_slope((if x < 0.0 { small } else { 1.0 }) / (1.0 + small), small / ((1.0 + small) * (1.0 + small)))
    }

    /// The larger of `x` and zero. NaN stays, and the derivative at zero is zero.
    fn relu[Num + Ordered](x) -> [T] { T::ZERO.__maximum(x) }

    /// `x` times the standard normal distribution function of `x`.
    fn gelu[Float](x) -> [T] {
        // `1 + erf` would cancel in the left tail, and an infinite factor would make its zero NaN.
        let below = 0.5 * (x.__detached() * -0.707_106_781_186_547_5).erfc();
        let density = 0.398_942_280_401_432_7 * (-0.5 * x * x).__detached().exp();
        x.__with_slope(x.maximum(T::MIN) * below, below + x.clamp(T::MIN, T::MAX) * density)
    }

    /// The approximation `x / 2 * (1 + tanh(√(2 / π) * (x + 0.044715 * x³)))` to `gelu`.
    fn gelu_tanh[Float](x) -> [T] {
        // `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel.
        let at = x.__detached();
        let inner = at * (1.595_769_121_605_730_8 + 0.071_354_816_272_600_25 * at * at);
        // Beyond this the sigmoid is flat, and the cubic would overflow.
        let near = at.clamp(-100.0, 100.0);
        let (below, growth) = (sigmoid(inner), near * (1.595_769_121_605_730_8 + 0.214_064_448_817_800_76 * near * near));
        x.__with_slope(x.maximum(T::MIN) * below, below * (1.0 + growth * sigmoid(-inner)))
    }

    /// `x` to the power `y`. For integers, a negative power is rounded toward zero.
    fn pow[Num](x, y: T as Y) -> [T] { x.__power(y) }

    /// `pow`, under Rust's name for floats.
    fn powf[Inexact](x, y: T as Y) -> [T] { x.__power(y) }

    /// `x` to a whole power.
    fn powi[Inexact](x, n: i32 as N) -> [T] {
        // The general power is a call, which does not vectorise.
        match n {
            2 => x * x,
            3 => x * x * x,
            _ => x.powi(n),
        }
    }

    /// The larger of two values, or NaN if either is. Equal values share the gradient evenly.
    #[reduce(identity = T::LEAST)]
    fn maximum[Ordered](x, y: T as Y) -> [T] { x.maximum(y) }

    /// The smaller of two values, or NaN if either is. Equal values share the gradient evenly.
    #[reduce(identity = T::GREATEST)]
    fn minimum[Ordered](x, y: T as Y) -> [T] { x.minimum(y) }

    /// `minimum(maximum(x, low), high)`: NaN if any of them is, and `high` if the bounds cross.
    /// At a bound, `x` gets the whole gradient.
    fn clamp[Ordered](x, low: T as L, high: T as H) -> [T] { x.__maximum(low).__minimum(high) }
}

ufunc! {
    /// `x + y`.
    #[reduce(identity = T::ZERO)]
    #[grad]
    pub fn add<T: Num>(x: T, y: T) -> T { x.wrapping_add(y) }

    /// `x - y`.
    #[grad]
    pub fn sub<T: Num>(x: T, y: T) -> T { x.wrapping_sub(y) }

    /// `x * y`.
    #[reduce(identity = T::ONE)]
    #[grad]
    pub fn mul<T: Num>(x: T, y: T) -> T { x.wrapping_mul(y) }

    /// `x / y`. Integers round toward zero, as in Rust.
    #[grad]
    pub fn div<T: Num>(x: T, y: T) -> T { x.wrapping_div(y) }

    /// `x % y`, which has the sign of `x`, as in Rust.
    #[grad]
    pub fn rem<T: Num>(x: T, y: T) -> T { x.wrapping_rem(y) }

    /// `-x`.
    #[grad]
    pub fn neg<T: Num>(x: T) -> T { x.wrapping_neg() }

    /// The angle of the point `(x, y)`, between -π and π.
    #[grad]
    pub fn atan2<T: Float>(y: T, x: T) -> T { y.atan2(x) }

    /// `sqrt(x² + y²)`, without overflow on the way.
    #[grad]
    pub fn hypot<T: Float>(x: T, y: T) -> T { x.hypot(y) }

    /// The magnitude of `x` with the sign of `y`.
    #[grad]
    pub fn copysign<T: Float>(x: T, y: T) -> T { x.copysign(y) }

    /// `ln(exp(x) + exp(y))`, without overflow on the way.
    #[grad]
    pub fn logaddexp<T: Float>(x: T, y: T) -> T {
        // Equal infinities have no difference.
        if x == y { x.midpoint(y) + std::f64::consts::LN_2 as T } else { x.maximum(y) + (-(x - y).abs()).exp().ln_1p() }
    }

    /// The `f32` or `f64` next to `x` in the direction of `y`; `y` if they are equal, and NaN if either is.
    pub fn next_after<T: Element<Compute = T> + Floating>(x: T, y: T) -> T {
        if x < y { x.next_up() } else if x > y { x.next_down() } else if x == y { y } else { x + y }
    }

    /// `x / y` rounded down, for integers or floats: NumPy's `//`.
    pub fn div_floor<T: Num + Ordered>(x: T, y: T) -> T {
        let rest = x.wrapping_rem(y);
        let borrow = (rest != T::ZERO && (rest < T::ZERO) != (y < T::ZERO)) as T;
        let whole = x.wrapping_sub(rest).wrapping_div(y).wrapping_sub(borrow);
        if 0.5f64 as T == T::ZERO {
            whole
        } else if y == T::ZERO {
            x.wrapping_div(y)
        } else {
            // A quotient of floats may miss its whole number by a rounding.
            (whole as f64).round().copysign(x.wrapping_div(y) as f64) as T
        }
    }

    /// What `div_floor` leaves, which has the sign of `y`: NumPy's `%`.
    pub fn rem_floor<T: Num + Ordered>(x: T, y: T) -> T {
        let rest = x.wrapping_rem(y);
        if rest == T::ZERO {
            if y < T::ZERO { T::ZERO.wrapping_neg() } else { T::ZERO }
        } else if (rest < T::ZERO) != (y < T::ZERO) {
            rest.wrapping_add(y)
        } else {
            rest
        }
    }

    /// Whether `|x - y| <= atol + rtol * |y|`, in double precision. An infinity is close only to itself, and NaN to
    /// nothing.
    pub fn is_close<T: Element>(x: T, y: T, rtol: f64, atol: f64) -> bool {
        let (gap, wide) = (x as Complex<f64> - y as Complex<f64>, y as Complex<f64>);
        let distance = if gap.im == 0.0f64 { gap.re.abs() } else { gap.norm() };
        let size = if wide.im == 0.0f64 { wide.re.abs() } else { wide.norm() };
        (x == y) | ((distance <= atol + rtol * size) & wide.is_finite())
    }

    /// `x & y`.
    #[reduce(identity = !T::ZERO)]
    pub fn bitand<T: Bits>(x: T, y: T) -> T { x & y }

    /// `x | y`.
    #[reduce(identity = T::ZERO)]
    pub fn bitor<T: Bits>(x: T, y: T) -> T { x | y }

    /// `x ^ y`.
    #[reduce(identity = T::ZERO)]
    pub fn bitxor<T: Bits>(x: T, y: T) -> T { x ^ y }

    /// `!x`.
    pub fn not<T: Bits>(x: T) -> T { !x }

    fn shift_count<T: Int>(n: T) -> u32 { if n < 0 || n > 127 { 128u32 } else { n as u32 } }

    /// `x << n`. A count that is negative, or not less than the width, shifts every bit out.
    pub fn shl<T: Int>(x: T, n: T) -> T { x.unbounded_shl(shift_count(n)) }

    /// `x >> n`, which keeps the sign. A count that is negative, or not less than the width, shifts every bit out.
    pub fn shr<T: Int>(x: T, n: T) -> T { x.unbounded_shr(shift_count(n)) }

    /// `x == y`.
    #[grad]
    pub fn eq<T: Element>(x: T, y: T) -> bool { x == y }

    /// `x != y`.
    #[grad]
    pub fn ne<T: Element>(x: T, y: T) -> bool { x != y }

    /// `x < y`.
    #[grad]
    pub fn lt<T: Ordered>(x: T, y: T) -> bool { x < y }

    /// `x <= y`.
    #[grad]
    pub fn le<T: Ordered>(x: T, y: T) -> bool { x <= y }

    /// `x > y`.
    #[grad]
    pub fn gt<T: Ordered>(x: T, y: T) -> bool { x > y }

    /// `x >= y`.
    #[grad]
    pub fn ge<T: Ordered>(x: T, y: T) -> bool { x >= y }

    /// Whether neither is zero.
    #[grad]
    pub fn logical_and<T: Element>(x: T, y: T) -> bool { (x as bool) & (y as bool) }

    /// Whether either is not zero.
    #[grad]
    pub fn logical_or<T: Element>(x: T, y: T) -> bool { (x as bool) | (y as bool) }

    /// Whether exactly one is not zero.
    #[grad]
    pub fn logical_xor<T: Element>(x: T, y: T) -> bool { (x as bool) ^ (y as bool) }

    /// `x` where the condition holds, else `y`: NumPy's `where`.
    #[grad]
    pub fn select<T: Element>(condition: bool, x: T, y: T) -> T { if condition { x } else { y } }
}

methods! {
    /// Whether it is zero.
    fn logical_not[Element](x) -> [bool] { !(x as bool) }
}

/// Nothing implements it.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "comparisons of tensors are functions, not methods",
    note = "write `tensor::ufuncs::gt(&x, 0.5)` or `fuse!(x > 0.5)`; the others are `ge`, `lt`, `le`, `eq` and `ne`"
)]
pub trait ComparedByMethod {}

/// Without these, rustc would speak of iterators.
macro_rules! no_methods {
    ($($name:ident)*) => {
        impl<T, R: Rank> TensorRef<T, R> {$(
            #[doc(hidden)]
            pub fn $name<Other: ComparedByMethod>(&self, _: Other) -> Tensor<bool, R> {
                unreachable!("nothing is `ComparedByMethod`")
            }
        )*}
    };
}

no_methods!(lt le gt ge);

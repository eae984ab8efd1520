//! What the plain loops call. All of it is inlined, and leaves what a user would write: nested loops in the formula's
//! order, a running total for each reduction, and one checked index into a slice for each element.

pub use Position::{At, Clamp, Pad, Reflect, Wrap};
use num_traits::Float;

/// An element type.
pub trait Number: tensor::Element + Default + PartialOrd {
    /// Whether it is `f32` or `f64`.
    const IS_FLOAT: bool;
    /// The value, as `as` converts it: by way of the first for a float, and of the second for any other.
    fn parts(self) -> (f64, i64);
    /// A value from those.
    fn of(parts: (f64, i64), is_float: bool) -> Self;
}

macro_rules! numbers {
    ($($is_float:literal: $($ty:ty),*;)*) => {$($(
        impl Number for $ty {
            const IS_FLOAT: bool = $is_float;

            #[inline(always)]
            fn parts(self) -> (f64, i64) {
                (self as f64, self as i64)
            }

            #[inline(always)]
            fn of((float, whole): (f64, i64), is_float: bool) -> Self {
                if is_float { float as Self } else { whole as Self }
            }
        }
    )*)*};
}

numbers!(true: f32, f64; false: i8, i16, i32, i64, u8, u32, usize;);

impl Number for bool {
    const IS_FLOAT: bool = false;

    #[inline(always)]
    fn parts(self) -> (f64, i64) {
        u8::from(self).parts()
    }

    #[inline(always)]
    fn of((float, whole): (f64, i64), is_float: bool) -> Self {
        if is_float { float != 0.0 } else { whole % 2 == 1 }
    }
}

/// `value as T`.
#[inline(always)]
pub fn cast<T: Number>(value: impl Number) -> T {
    #[inline(always)]
    fn from<S: Number, T: Number>(value: S) -> T {
        T::of(value.parts(), S::IS_FLOAT)
    }
    from(value)
}

/// The functions that the standard library lacks.
pub trait ErrorFunction {
    /// The error function.
    fn erf(self) -> Self;
    /// One less that.
    fn erfc(self) -> Self;
}

macro_rules! error_functions {
    ($($ty:ty),*) => {$(
        impl ErrorFunction for $ty {
            fn erf(self) -> Self {
                libm::Libm::<Self>::erf(self)
            }

            fn erfc(self) -> Self {
                libm::Libm::<Self>::erfc(self)
            }
        }
    )*};
}

error_functions!(f32, f64);

macro_rules! operators {
    ($($name:ident($($argument:ident),*) = $value:expr;)*) => {$(
        #[doc = concat!("`", stringify!($value), "`")]
        #[inline(always)]
        pub fn $name<T: Float>($($argument: T),*) -> T {
            $value
        }
    )*};
}

operators! {
    add(a, b) = a + b;
    sub(a, b) = a - b;
    mul(a, b) = a * b;
    square(a) = a * a;
}

/// The product of some factors.
#[inline(always)]
pub fn regrouped<T: Float, const N: usize>(factors: &[T; N]) -> T {
    factors[1..].iter().fold(factors[0], |product, &factor| product * factor)
}

/// A reduction so far.
pub trait Reduction<T> {
    /// Takes one more value.
    fn push(&mut self, value: T);
    /// The result.
    fn end(self) -> T;
}

struct Terms<S, F, G> {
    state: S,
    step: F,
    end: G,
}

impl<S: Copy, T, F: Fn(S, T) -> S, G: Fn(S) -> T> Reduction<T> for Terms<S, F, G> {
    #[inline(always)]
    fn push(&mut self, value: T) {
        self.state = (self.step)(self.state, value);
    }

    #[inline(always)]
    fn end(self) -> T {
        (self.end)(self.state)
    }
}

macro_rules! reductions {
    ($($name:ident: $state:ty = $start:expr, $step:expr, $end:expr;)*) => {$(
        #[doc = concat!("`", stringify!($name), "` of nothing yet.")]
        #[inline(always)]
        pub fn $name<T: Float>() -> impl Reduction<T> {
            Terms::<$state, _, _> { state: $start, step: $step, end: $end }
        }
    )*};
}

reductions! {
    sum: T = T::zero(), add, |total: T| total;
    prod: T = T::one(), mul, |total: T| total;
    min: T = T::infinity(), T::min, |least: T| least;
    max: T = T::neg_infinity(), T::max, |greatest: T| greatest;
    mean: (T, usize) = (T::zero(), 0), |(total, count): (T, usize), x: T| (total + x, count + 1),
        |(total, count): (T, usize)| total / T::from(count).expect("a float holds any count");
    logsumexp: (T, T) = (T::neg_infinity(), T::zero()),
        |(top, total): (T, T), x: T| if x > top { (x, total * (top - x).exp() + T::one()) } else { (top, total + (x - top).exp()) },
        |(top, total): (T, T)| top + total.ln();
}

/// A subscript and its boundary mode.
#[derive(Clone, Copy)]
pub enum Position {
    /// It is inside its axis.
    At(i64),
    /// `pad(..)`
    Pad(i64),
    /// `clamp(..)`
    Clamp(i64),
    /// `wrap(..)`
    Wrap(i64),
    /// `reflect(..)`
    Reflect(i64),
}

/// A row-major array.
#[derive(Clone)]
pub struct Array<T> {
    /// The first position and the length of each.
    axes: [(i64, i64); 8],
    pub(crate) values: Vec<T>,
}

impl<T: Number> Array<T> {
    /// Zeros.
    #[inline(always)]
    pub fn new(given: &[(i64, i64)]) -> Self {
        let axes = std::array::from_fn(|axis| given.get(axis).copied().unwrap_or((0, 1)));
        Self { axes, values: vec![T::default(); given.iter().map(|axis| axis.1 as usize).product()] }
    }

    #[inline(always)]
    fn locate<const N: usize>(&self, subscripts: &[Position; N]) -> Option<usize> {
        let mut offset = 0;
        for (&subscript, &(start, len)) in subscripts.iter().zip(&self.axes) {
            let (At(at) | Pad(at) | Clamp(at) | Wrap(at) | Reflect(at)) = subscript;
            let at = at - start;
            let landed = match subscript {
                At(_) => at,
                Clamp(_) => at.min(len - 1).max(0),
                _ if (at as u64) < len as u64 => at,
                Pad(_) => return None,
                Wrap(_) => at.rem_euclid(len),
                Reflect(_) => {
                    let period = (2 * len - 2).max(1);
                    at.rem_euclid(period).min(period - at.rem_euclid(period))
                }
            };
            offset = offset * len + landed;
        }
        Some(offset as usize)
    }

    /// The element, unless it is padding.
    #[inline(always)]
    pub fn at_or<const N: usize>(&self, subscripts: &[Position; N], fill: T) -> T {
        self.locate(subscripts).map_or(fill, |offset| self.values[offset])
    }

    /// The element, or zero for padding.
    #[inline(always)]
    pub fn at<const N: usize>(&self, subscripts: &[Position; N]) -> T {
        self.at_or(subscripts, T::default())
    }

    /// Its values.
    #[inline(always)]
    pub fn observed(&self) -> Vec<f64> {
        self.values.iter().map(|&value| cast(value)).collect()
    }
}

impl<T: Number + Float> Array<T> {
    /// Defines an element.
    #[inline(always)]
    pub fn set<const N: usize>(&mut self, subscripts: &[Position; N], value: T) {
        self.update(subscripts, "=", value);
    }

    /// Applies an assignment operator.
    #[inline(always)]
    pub fn update<const N: usize>(&mut self, subscripts: &[Position; N], operator: &str, value: T) {
        let Some(offset) = self.locate(subscripts) else { return };
        let element = &mut self.values[offset];
        *element = match operator.as_bytes() {
            b"+=" => *element + value,
            b"-=" => *element - value,
            b"*=" => *element * value,
            b"/=" => *element / value,
            b"min=" => Float::min(*element, value),
            b"max=" => Float::max(*element, value),
            _ => value,
        };
    }

    /// Ends a statement, so that the compiler cannot move it past the clock.
    #[inline(always)]
    pub fn round<S>(&mut self) {
        std::hint::black_box(self.values.as_mut_ptr());
    }
}

//! What the extended-range numbers that carry derivatives can do.

use num_complex::Complex;

use super::{define, methods};
use crate::base::Element;
use crate::math::elementary::extended;

/// Methods of a significand with a separate exponent.
pub trait Extended: Element<Compute = Self> {
    /// The type of the significand.
    type Float;

    methods! { (declare)
        [times over plus] (x: Self, y: Self) -> Self;
        [normalized] (x: Self) -> Self;
        [narrowed] (x: Self) -> Self::Float;
    }
}

macro_rules! floats {
    ($($ty:ty),*) => {$(
        impl Extended for Complex<$ty> {
            type Float = $ty;

            methods! { (own extended)
                [times over plus] (x: Self, y: Self) -> Self;
                [normalized] (x: Self) -> Self;
                [narrowed] (x: Self) -> $ty;
            }
        }
    )*};
}

floats!(f32, f64);

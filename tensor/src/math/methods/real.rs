//! What real numbers, and real floats, can do.

use num_complex::Complex;

use super::{Analytic, Arithmetic, Compare, Extended, Integer, define, methods};
use crate::math::bounds::Float;
use crate::math::elementary::{self, extended};

/// Methods of integers and floats.
#[diagnostic::on_unimplemented(message = "this method needs an integer or a float, and `{Self}` is neither")]
pub trait Real: Arithmetic<Part = Self> + Compare {
    methods! { (declare)
        [signum] (x: Self) -> Self;
        [div_euclid rem_euclid midpoint] (x: Self, y: Self) -> Self;
    }
}

macro_rules! floating {
    ($std:tt $own:tt) => {
        methods! { $std
            [floor ceil round round_ties_even trunc fract to_degrees to_radians next_up next_down] (x: Self) -> Self;
            [is_normal is_subnormal is_sign_positive is_sign_negative] (x: Self) -> bool;
            [copysign] (x: Self, y: Self) -> Self;
            [to_bits] (x: Self) -> Self::Bits;
        }
        methods! { $own
            [exp_m1 ln_1p erf erfc gamma ln_gamma] (x: Self) -> Self;
            [atan2 hypot log weight lesser_size greater_size times_sign] (x: Self, y: Self) -> Self;
            [sin_cos] (x: Self) -> (Self, Self);
        }
    };
}

/// Methods of `f32` and `f64`.
#[diagnostic::on_unimplemented(
    message = "this needs a float, and `{Self}` is not one",
    note = "convert it first: `x as f32` or `x as f64`"
)]
pub trait Floating: Real + Analytic {
    /// The unsigned integer of the same size.
    type Bits: Integer;

    /// The same precision with a separate exponent.
    type Extended: Extended<Float = Self>;
    /// The more precise of it and another.
    type Wider<Other: Float<FloatCompute = Other> + Floating>: Float<FloatCompute = Self::Wider<Other>> + Floating;

    floating!((declare)(declare));
    methods!((declare) [extended] (x: Self) -> Self::Extended;);

    // `detached` has no derivative, and `with_slope` is a function of `x` whose derivative is given.
    // `below` is `x - top` for the largest of some values, but never `inf - inf`.
    define! { isa;
        fn detached(x: Self) -> Self = x;
        fn with_slope(x: Self, value: Self, slope: Self) -> Self = value;
        fn below(x: Self, top: Self) -> Self =
            if x == Self::GREATEST { Self::ZERO } else { x - if top == Self::LEAST { Self::ZERO } else { top } };
    }
}

macro_rules! floats {
    ($($ty:ty, $bits:ty, $wider:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Real for $ty {
            methods! { (std)
                [signum] (x: Self) -> Self;
                [div_euclid rem_euclid midpoint] (x: Self, y: Self) -> Self;
            }
        }

        #[diagnostic::do_not_recommend]
        impl Floating for $ty {
            type Bits = $bits;
            type Extended = Complex<$ty>;
            type Wider<Other: Float<FloatCompute = Other> + Floating> = $wider;
            methods!((own extended) [extended] (x: Self) -> Complex<$ty>;);
            floating!((std) (own elementary));
        }
    )*};
}

floats! {
    f32, u32, Other;
    f64, u64, f64;
}

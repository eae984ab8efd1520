//! What real numbers, and real floats, can do.

use super::{Analytic, Arithmetic, Compare, Integer, define, methods};
use crate::math::elementary;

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
            [atan2 hypot log] (x: Self, y: Self) -> Self;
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

    floating!((declare)(declare));
}

macro_rules! floats {
    ($($ty:ty, $bits:ty;)*) => {$(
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
            floating!((std) (own elementary));
        }
    )*};
}

floats! {
    f32, u32;
    f64, u64;
}

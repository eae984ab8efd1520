//! What floats, real or complex, can do.

use num_complex::Complex;

use super::{Arithmetic, define, methods};
use crate::math::elementary::{self, complex};

macro_rules! elementary {
    ($how:tt) => {
        methods! { $how
            [exp exp2 ln log2 log10 cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh] (x: Self) -> Self;
            [powf] (x: Self, y: Self::Part) -> Self;
        }
    };
}

/// Methods of real and complex floats.
#[diagnostic::on_unimplemented(
    message = "this needs a float or a complex number, and `{Self}` is neither",
    note = "convert it first: `x as f32` or `x as f64`"
)]
pub trait Analytic: Arithmetic {
    elementary!((declare));
    methods! { (declare)
        [sqrt recip] (x: Self) -> Self;
        [powi] (x: Self, n: i32) -> Self;
        [arg] (x: Self) -> Self::Part;
    }
}

/// Methods of complex numbers.
#[diagnostic::on_unimplemented(message = "this method needs a complex number, and `{Self}` is not one")]
pub trait Polar: Analytic {
    methods! { (declare)
        [inv] (x: Self) -> Self;
        [powc] (x: Self, y: Self) -> Self;
        [powu] (x: Self, n: u32) -> Self;
        [scale unscale] (x: Self, y: Self::Part) -> Self;
        [l1_norm] (x: Self) -> Self::Part;
        [to_polar] (x: Self) -> (Self::Part, Self::Part);
    }
}

macro_rules! floats {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Analytic for $ty {
            elementary!((own elementary));
            methods! { (std)
                [sqrt recip] (x: Self) -> Self;
                [powi] (x: Self, n: i32) -> Self;
            }
            define!(isa; fn arg(x: Self) -> Self = elementary::atan2(isa, 0.0, x););
        }

        #[diagnostic::do_not_recommend]
        impl Analytic for Complex<$ty> {
            elementary!((own complex));
            methods! { (own complex)
                [sqrt recip] (x: Self) -> Self;
                [arg] (x: Self) -> $ty;
            }
            define! { isa;
                fn powi(x: Self, n: i32) -> Self =
                    Polar::powu(isa, if n < 0 { complex::recip(isa, x) } else { x }, n.unsigned_abs());
            }
        }

        #[diagnostic::do_not_recommend]
        impl Polar for Complex<$ty> {
            define! { isa;
                fn inv(x: Self) -> Self = complex::recip(isa, x);
                fn powc(x: Self, y: Self) -> Self = complex::powc(isa, x, y);
                fn powu(x: Self, n: u32) -> Self = x.powu(n);
                fn scale(x: Self, y: $ty) -> Self = x * y;
                fn unscale(x: Self, y: $ty) -> Self = x / y;
                fn l1_norm(x: Self) -> $ty = x.re.abs() + x.im.abs();
                fn to_polar(x: Self) -> ($ty, $ty) = (complex::norm(isa, x), complex::arg(isa, x));
            }
        }
    )*};
}

floats!(f32, f64);

//! Functions of complex numbers, with NumPy's branch cuts: on a cut, the sign of a zero chooses the side.

mod algebraic;
mod exponential;
mod inverse;
mod trigonometric;

pub use algebraic::{arg, cbrt, div, from_polar, norm, recip, sqrt};
pub use exponential::{exp, exp2, ln, log2, log10, powc, powf};
pub use inverse::{acos, acosh, asin, asinh, atan, atanh};
pub use trigonometric::{cos, cosh, sin, sinh, tan, tanh};

use num_complex::Complex;

/// Exchanges the parts. For an odd `f` that is real on the real axis, `f(iz) / i` is `swap(f(swap(z)))`.
#[inline(always)]
fn swap<F>(z: Complex<F>) -> Complex<F> {
    Complex::new(z.im, z.re)
}

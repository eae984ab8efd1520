//! Linear systems and decompositions, on faer, with NumPy's conventions.
//!
//! ```
//! use tensor::linalg::{det, solve};
//! use tensor::prelude::*;
//!
//! let a = tensor![[4.0, 1.0], [2.0, 3.0]];
//! assert_close!(solve(&a, &tensor![6.0, 8.0])?, tensor![1.0, 2.0]);
//! assert_close!(det(&stack(0, [&a, &a.t().to_owned()]))?, tensor![10.0, 10.0]);
//! # Ok::<(), tensor::Error>(())
//! ```
//!
//! The last two axes are a matrix, in any layout, and any before them are a batch, which threads share. They run on
//! the host, and results go to the operand's device. A matrix that holds NaN or infinity is an error, except in [`det`]
//! and [`slogdet`]. An error names the matrix's position in its batch.

#![expect(clippy::type_complexity, reason = "a tuple of results shows what it holds")]

mod balance;
mod batch;
mod condition;
mod eigen;
mod factors;
mod lu;
mod singular;

use faer::traits::ComplexField;

pub use self::eigen::{eig, eigh, eigvals, eigvalsh};
pub use self::factors::{cholesky, qr, qr_full};
pub use self::lu::{det, inv, matrix_power, slogdet, solve};
pub use self::singular::{Svd, lstsq, matrix_rank, pinv, svd, svd_full, svdvals};
use crate::base::Convert;
use crate::{Complex, Element, Inexact, Num, Rank, Tensor};

/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`: the elements that can be decomposed.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a matrix of `{Self}` cannot be decomposed",
    note = "`cast` to `f32` or `f64`"
)]
pub trait Field: Inexact + ComplexField<Real: Element> {
    /// The complex type that is as precise.
    type Complex: Element;
    #[doc(hidden)]
    const ROUNDING: f64;
}

macro_rules! fields {
    ($($real:ty),*) => {$(
        impl Field for $real {
            type Complex = Complex<$real>;
            const ROUNDING: f64 = <$real>::EPSILON as f64;
        }

        impl Field for Complex<$real> {
            type Complex = Self;
            const ROUNDING: f64 = <$real>::EPSILON as f64;
        }
    )*};
}

fields!(f32, f64);

/// The real type that is as precise as `T`.
pub type Real<T> = <T as Num>::Real;
/// A vector for each matrix of a tensor of rank `R`.
pub type Vectors<T, R> = Tensor<T, <R as Rank>::Smaller>;
/// A number for each matrix of a tensor of rank `R`. For one matrix it has rank 0, and `item` gives the number.
pub type Scalars<T, R> = Tensor<T, <<R as Rank>::Smaller as Rank>::Smaller>;

fn wide<T: Element>(x: T) -> Complex<f64> {
    T::convert(x)
}

/// A real type takes the real part.
fn narrow<T: Element>(z: Complex<f64>) -> T {
    Convert::convert(z)
}

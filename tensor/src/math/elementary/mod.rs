//! Elementary and special functions. docs/maths.md gives their errors.
//!
//! Every `if` here chooses between values that are safe to compute, so a vectorised loop turns it into a select.
//! Nothing indexes a table by a value or casts a float to an integer: either would leave the loop scalar.

mod coefficients;
pub mod complex;
mod error_function;
mod exponential;
pub(crate) mod extended;
mod gamma;
mod hyperbolic;
mod ieee;
mod inverse_trigonometric;
mod logarithm;
mod magnitude;
mod pair;
mod polynomial;
mod power;
mod quadrant;
mod trigonometric;

pub use error_function::{erf, erfc};
pub use exponential::{exp, exp_m1, exp2, weight};
pub use gamma::{gamma, ln_gamma};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use ieee::Ieee;
pub use inverse_trigonometric::{acos, asin, atan, atan2};
pub use logarithm::{ln, ln_1p, log, log2, log10};
pub use magnitude::{greater_size, lesser_size, times_sign};
pub use power::{cbrt, hypot, powf};
pub use trigonometric::{cos, sin, sin_cos, tan};

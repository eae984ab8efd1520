//! What the generated cases call: the [`plain`] Rust that gives the expected values, and the trials that compare.

mod case;
mod operand;
pub mod plain;
mod trial;

pub use case::Case;
pub use operand::{Operand, Placed, observe, observe_scalar};
pub use trial::{Trial, Verdict, fit};

//! What the generated cases call: the [`plain`] Rust that gives the expected values, the [`real`] numbers that it uses
//! where floats are rounded, and the trials that compare.

mod case;
mod data;
mod fit;
mod gradient;
mod operand;
pub mod plain;
pub mod real;
mod trial;

pub use case::Case;
pub use fit::fit;
pub use gradient::Leaves;
pub use operand::{Operand, Placed, observe, observe_scalar};
pub use trial::{Trial, Verdict};

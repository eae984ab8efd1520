//! Tokens to trees that keep their spans.

pub mod attributes;
pub mod clause;
pub mod comprehension;
pub mod explained;
pub mod hygiene;
mod invocation;
pub mod limits;
pub mod literal;
pub mod slice;
pub mod tokens;
pub mod ufunc;

pub use invocation::Invocation;

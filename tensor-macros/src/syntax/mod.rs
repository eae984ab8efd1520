//! Tokens to trees that keep their spans.

mod invocation;
pub mod literal;
pub mod slice;

pub use invocation::Invocation;

//! Trees to Rust code.

pub mod literal;
pub mod slice;

//! Scalar functions without branches or calls, which vectorise when inlined into a loop.

pub mod elementary;
mod isa;

pub use isa::Isa;

//! Scalar functions without branches or calls, which vectorise when inlined into a loop.

pub mod bounds;
pub mod elementary;
mod isa;
pub mod methods;
pub mod monoid;
pub mod summation;

pub use isa::Isa;

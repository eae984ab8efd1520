//! Every method that launches a kernel, written in the macros.

mod cast;
mod cumulative;
mod matmul;
mod operators;
mod reduce;
mod softmax;
pub mod ufuncs;

pub use matmul::MatmulRank;

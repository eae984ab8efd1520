//! Every method that launches a kernel, written in the macros.

mod cast;
mod cumulative;
mod matmul;
mod moments;
mod movement;
mod operators;
pub mod over;
mod product;
mod reduce;
mod softmax;
mod sorting;
pub mod ufuncs;

pub use matmul::MatmulRank;
pub use movement::{Pad, PadWidths, concat, stack};

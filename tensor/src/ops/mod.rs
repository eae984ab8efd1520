//! Every method that launches a kernel, written in the macros.

mod cast;
mod close;
mod cumulative;
mod difference;
mod matmul;
mod moments;
mod movement;
mod operators;
pub mod over;
mod product;
mod reduce;
mod search;
mod softmax;
mod sorting;
mod triangle;
pub mod ufuncs;

pub use matmul::MatmulRank;
pub use movement::{Pad, PadWidths, Repeats, concat, meshgrid, stack};
pub(crate) use search::places;

//! Hoists reductions out of the expressions that they are in, for forward and backward kernels alike.

pub mod compound;
pub mod filter;
mod guard;
mod hoist;
mod inline;
mod unfailing;

pub use guard::Guard;
pub use hoist::Hoist;
pub use inline::inline_first;
pub use unfailing::{let_wrap, unfailing};

//! Trees to Rust code.

pub mod comprehension;
mod cycle;
pub mod decoder;
mod description;
mod direct;
pub mod expr;
mod formula;
pub mod fuse;
pub mod grad;
mod host;
pub mod host_fuse;
mod interior;
pub mod literal;
mod loops;
mod overflow;
pub mod params;
mod run;
mod shaped;
pub mod signature;
pub mod slice;
mod slots;
pub mod stepped;
pub mod ufunc;

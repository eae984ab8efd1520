//! Trees to Rust code.

pub mod comprehension;
pub mod description;
mod direct;
pub mod expr;
mod formula;
pub mod fuse;
pub mod grad;
mod host;
pub mod host_fuse;
pub mod literal;
mod overflow;
pub mod params;
pub mod signature;
pub mod slice;
mod slots;
pub mod ufunc;

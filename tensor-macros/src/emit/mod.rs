//! Trees to Rust code.

pub mod comprehension;
pub mod description;
pub mod expr;
mod formula;
pub mod fuse;
pub mod grad;
mod host;
pub mod host_fuse;
pub mod literal;
mod overflow;
pub mod params;
mod quotient;
pub mod signature;
pub mod slice;
pub mod ufunc;

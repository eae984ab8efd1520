//! Trees to Rust code.

pub mod comprehension;
mod description;
mod expr;
pub mod fuse;
mod host;
pub mod host_fuse;
pub mod literal;
mod signature;
pub mod slice;
pub mod ufunc;

//! Resolves names, and finds every mistake that does not need types.

pub mod affine;
pub mod body;
pub mod budget;
pub mod build;
mod calls;
pub mod comprehension;
mod control;
mod host;
pub mod host_fuse;
mod laziness;
mod literals;
pub mod methods;
pub mod model;
pub mod notation;
pub mod ranges;
mod resolver;
mod sketch;
pub mod tree;
pub mod ufunc;
pub mod writes;

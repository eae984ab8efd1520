//! Resolves names, and finds every mistake that does not need types.

pub mod affine;
pub mod body;
pub mod comprehension;
mod host;
mod literals;
pub mod methods;
pub mod model;
mod notation;
pub mod ranges;
pub mod tree;
pub mod ufunc;
pub mod writes;

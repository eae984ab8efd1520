//! Resolves names, and finds every mistake that does not need types.

pub mod affine;
pub mod body;
pub mod budget;
pub mod build;
mod calls;
pub mod comprehension;
pub mod condition;
mod control;
mod host;
pub mod host_fuse;
pub mod hulls;
pub mod indices;
mod laziness;
pub mod linear;
mod literals;
pub mod methods;
pub mod model;
mod notation;
pub mod ranges;
mod recurrence;
pub mod resolver;
pub mod shaped;
mod sketch;
pub mod tree;
pub mod ufunc;
pub mod writes;

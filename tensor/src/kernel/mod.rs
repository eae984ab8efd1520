//! Kernels as data, and the planning that needs no hardware.
//!
//! The macros describe a comprehension as a [`Program`](program::Program). Given its operands' shapes,
//! [`ranges`] solves and checks the index ranges, [`fusion`] groups its stages, and [`bind`] turns
//! each stage into a [`Nest`](nest::Nest): plain loops and addresses, which a back end runs.
//! Elementwise calls build their nest directly. Nothing here is generic.

pub(crate) mod bind;
pub(crate) mod boundary;
pub(crate) mod collisions;
pub(crate) mod context;
pub(crate) mod fusion;
pub(crate) mod interior;
pub(crate) mod nest;
pub(crate) mod pairing;
pub mod program;
pub(crate) mod ranges;
pub(crate) mod roles;

//! What is to be computed, as data. Nothing here is generic, or decides how.
//!
//! The macros describe a comprehension as a [`Program`](program::Program), whose [`ranges`] are solved from its
//! operands' shapes. Any other operation is one stage over operands that broadcast. Either is a [`problem`] for the
//! planner, which turns each stage into a [`nest`] of loops. A [`formula`] is a body that a device can compile.

pub(crate) mod boundary;
pub(crate) mod collisions;
pub(crate) mod conditions;
pub(crate) mod decoding;
pub(crate) mod fault;
pub mod formula;
pub(crate) mod nest;
pub(crate) mod problem;
pub mod program;
pub(crate) mod pruning;
pub(crate) mod ranges;
pub(crate) mod run;
pub(crate) mod shuffle;
pub(crate) mod view;

//! `#[grad]`: derives the backward pass of a kernel, as further trees of the kind that `check` makes.
//!
//! Within one element's formula, derivatives are carried forwards ([`tangent`]), which needs no tape
//! whatever the branches and loops. Between tensors they are carried backwards ([`adjoint`]). The
//! results are lowered and emitted as a user's kernels are, so they run wherever those do.

pub mod adjoint;
pub mod calculus;
mod cofactor;
mod effects;
mod extremes;
mod loops;
mod product;
mod quotients;
pub mod recomputation;
mod recurrence;
mod rules;
mod saving;
pub mod sites;
mod slices;
mod summation;
mod support;
pub mod tangent;
mod windows;

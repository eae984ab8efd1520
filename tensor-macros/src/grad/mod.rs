//! `#[grad]`: derives the backward pass of a kernel, as further trees of the kind that `check` makes.
//!
//! Within one element's formula, derivatives are carried forwards ([`tangent`]), which needs no tape
//! whatever the branches and loops. Between tensors they are carried backwards ([`adjoint`]). The
//! results are lowered and emitted as a user's kernels are, so they run wherever those do.

mod adjoint;
mod calculus;
mod cofactor;
pub mod comprehension;
mod effects;
mod elementwise;
pub mod fuse;
mod graph;
mod loops;
mod product;
mod rules;
mod sites;
mod steps;
mod tangent;
pub mod ufunc;
mod windows;

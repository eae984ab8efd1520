//! Gradients of kernels and of the built-in operations. `docs/gradients.md` is the guide.
//!
//! ```
//! use tensor::prelude::*;
//!
//! let (x, w) = (tensor![[1.0, 2.0], [3.0, 4.0]], tensor![0.5, -1.0].require_grad());
//! let loss = comprehend!(#[grad] mean(sum(x[n, k] * w[k] for k).powi(2) for n));
//! assert_eq!(loss.backward().get(&w).unwrap(), &tensor![-9.0, -13.0]);
//! ```

mod argument;
mod captured;
mod check;
mod checkpoint;
mod custom;
mod flow;
mod gradients;
pub(crate) mod graph;
mod kind;
pub(crate) mod leaf;
mod norm;
mod operand;
mod ops;
pub(crate) mod params;
mod placement;
mod ragged;
mod replay;
mod scalar;
mod shaped;
mod var;

pub use check::{GradientCheck, GradientMismatch, check_gradients};
pub use checkpoint::{CheckpointOutputs, checkpoint};
pub use custom::CustomInputs;
pub(crate) use flow::retyped;
pub use gradients::Gradients;
pub use graph::no_grad;
pub use params::{Params, Visitor, VisitorMut};
pub use tensor_dsl_macros::Params;
pub use var::Var;

/// What the expansions of `#[grad]` and `#[derive(Params)]` call.
pub(crate) mod generated {
    pub use super::argument::{Differentiable, Gives, Lift, SavedArgument};
    pub use super::flow::retyped;
    pub use super::graph::{Edge, Link, Pass, record};
    pub use super::kind::{Kind, Need, Untracked};
    pub use super::operand::*;
    pub use super::params::checkpoint::Loader;
    pub use super::params::child;
    pub use super::params::containers::{load_variant, save_variant, saved_variant};
    pub use super::ragged::steps_of;
    pub use super::scalar::*;
    pub use super::shaped::{Passed, ShapedArgument, passed, rounded};
}

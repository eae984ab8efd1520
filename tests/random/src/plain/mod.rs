//! The meaning of a formula, with none of the library's macros, kernels or conversions.
//!
//! The kernel may reorder sums and fuse products, and its integers may either wrap or panic. Where that could
//! show, these functions note that the trial is [`Outcome::Unspecified`], and other data is drawn.

mod arithmetic;
mod array;
mod number;
mod scalar;

use std::cell::Cell;

pub use arithmetic::*;
pub use array::Position::{At, Clamp, Pad, Reflect, Wrap};
pub use array::{Array, Observed, Position};
pub use number::{Format, Number, Wide};
pub use scalar::{Expected, Scalar, cast};

/// What the language says of a kernel's result. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It has the values that were computed.
    Values,
    /// It is an error.
    Fault,
    /// It depends on the order of operations, or on the profile.
    Unspecified,
}

thread_local! {
    static OUTCOME: Cell<Outcome> = const { Cell::new(Outcome::Values) };
}

pub(crate) fn note(outcome: Outcome) {
    OUTCOME.set(OUTCOME.get().max(outcome));
}

pub(crate) fn evaluate<T>(formula: impl FnOnce() -> T) -> (T, Outcome) {
    OUTCOME.set(Outcome::Values);
    (formula(), OUTCOME.get())
}

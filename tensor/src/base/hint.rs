//! Hints to the optimiser.

/// Marks the branch that calls it as rare, as `std::hint::cold_path` does from Rust 1.95 on.
#[cold]
#[inline]
pub(crate) fn cold_path() {}

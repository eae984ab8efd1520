//! `#[host]` kernels: plain loops over any Rust type, in logical order. They make tensors of their own, and need no plan.

pub mod comprehension;
mod steps;
pub mod sums;
pub mod ufunc;

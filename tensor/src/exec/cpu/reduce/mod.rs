//! Combines values: reductions, scatters and scans.

pub(crate) mod arg_reduce;
pub(crate) mod combine;
pub(crate) mod fold;
pub(crate) mod fold_loops;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod tree;

//! What generated code calls: typed handles on the outside, and planners that are not generic within.

pub(crate) mod capture;
pub(crate) mod elementwise;
pub(crate) mod explain;
pub(crate) mod host;
pub(crate) mod host_comprehension;
pub(crate) mod in_body;
pub(crate) mod operand;
pub(crate) mod program;
pub(crate) mod reduction;
mod schedule;
pub(crate) mod stage;
pub(crate) mod strided;
pub(crate) mod ufunc;

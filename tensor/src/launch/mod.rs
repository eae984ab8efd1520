//! What generated code calls: typed handles on the outside, and planners that are not generic within.

pub mod capture;
pub(crate) mod elementwise;
pub(crate) mod explain;
pub mod host;
pub mod host_comprehension;
pub mod host_sums;
pub mod in_body;
pub(crate) mod matmul;
mod on_device;
pub mod operand;
pub(crate) mod program;
pub mod reduction;
mod schedule;
mod small;
pub mod stage;
pub(crate) mod strided;
pub mod ufunc;

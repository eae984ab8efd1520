//! Direct forms: plain loop nests over raw strides, with totals in registers and no scratch memory.

pub(crate) mod any_rank;
pub(crate) mod frame;
pub(crate) mod plane;
pub(crate) mod scatter;
pub(crate) mod totals;

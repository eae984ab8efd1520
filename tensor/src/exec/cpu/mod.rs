//! The CPU's executors. Each folder uses only those before it.
//!
//! [`parallel`] shares tasks among threads, and [`memory`] lends scratch memory. A [`body`] is compiled into one dense
//! loop for each SIMD level, and [`stage`] copies whichever operands are not dense, so that every layout gets that
//! loop. [`reduce`] and [`contract`] combine its values, and [`decode`] multiplies weights that are never stored.
//! [`direct`] is the other form: plain loops over raw strides. [`steps`] walks a schedule, and calls these.

pub(crate) mod body;
pub(crate) mod code;
pub(crate) mod contract;
pub(crate) mod decode;
pub(crate) mod direct;
pub(crate) mod memory;
pub(crate) mod parallel;
pub(crate) mod reduce;
pub(crate) mod stage;
pub(crate) mod steps;

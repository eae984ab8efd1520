//! What runs a loop nest.

pub(crate) mod cpu;
pub(crate) mod device;

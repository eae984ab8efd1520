//! Runs plans. Every operation comes through [`launch`], and nothing here chooses a method or a size.

pub(crate) mod cpu;
pub(crate) mod device;
pub(crate) mod launch;

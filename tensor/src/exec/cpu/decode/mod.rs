//! Products whose weights are decoded as they are used.

pub(crate) mod decoder;
mod destination;
mod forms;
mod input;
mod integers;
pub(crate) mod lanes;
pub(crate) mod matrix;
mod sinks;
pub(crate) mod tasks;
mod words;

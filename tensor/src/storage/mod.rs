//! Buffers, which know nothing of shapes.

mod buffer;
mod filling;

pub(crate) use buffer::{RawBuffer, reserve_vec};
pub(crate) use filling::Filling;

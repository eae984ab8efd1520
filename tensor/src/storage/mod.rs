//! Buffers, which know nothing of shapes, and which side of a device holds their elements.

mod buffer;
mod filling;
mod mirror;
mod reservation;

pub(crate) use buffer::{RawBuffer, reserve_vec};
pub(crate) use filling::Filling;
pub(crate) use mirror::{Mirror, Residence};

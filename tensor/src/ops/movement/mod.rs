//! Operations that only copy elements, and so take any type that can be cloned.

mod assign;
mod gather;
mod join;
mod mask;
mod on_device;
mod pad;
mod take;
mod tile;

pub use join::{concat, stack};
pub use pad::{Pad, PadWidths};

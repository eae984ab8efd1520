//! Operations that only copy elements, and so take any type that can be cloned.

mod assign;
mod gather;
mod grid;
mod join;
mod mask;
mod on_device;
mod pad;
mod repeat;
mod take;
mod tile;

pub use grid::meshgrid;
pub use join::{concat, stack};
pub use pad::{Pad, PadWidths};
pub use repeat::Repeats;

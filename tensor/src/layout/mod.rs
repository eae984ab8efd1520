//! Ranks, shapes and strides: pure arithmetic, which never touches an element.

mod axis;
mod dims;
mod position;
mod rank;
mod shape;

pub use axis::Axis;
pub(crate) use axis::resolve_axis;
pub use dims::Dims;
pub(crate) use position::Numbers;
pub use position::Position;
pub(crate) use position::{advance, offset_of, out_of_bounds};
pub(crate) use rank::PerAxis;
pub use rank::{Broadcast, Dyn, MAX_RANK, R0, R1, R2, R3, R4, R5, R6, R7, R8, Rank};
pub use shape::{INFER, IntoShape, Order};
pub(crate) use shape::{checked_len, fill_dense_strides, is_dense};

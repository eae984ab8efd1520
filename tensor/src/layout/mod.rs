//! Ranks, shapes and strides: pure arithmetic, which never touches an element.

mod axis;
mod broadcast;
mod dims;
mod foreign;
mod geometry;
mod offsets;
mod position;
mod rank;
mod reshape;
mod shape;
pub mod slice;
mod split;
mod transform;

pub use axis::{Axes, Axis};
pub(crate) use axis::{from_start, resolve_axis};
pub use broadcast::broadcast_shape;
pub(crate) use broadcast::common_shape;
pub use dims::Dims;
pub(crate) use foreign::place_in_slice;
pub(crate) use geometry::{Geometry, Strided};
pub(crate) use offsets::Offsets;
pub use position::Position;
pub(crate) use position::{advance, offset_of, out_of_bounds};
pub(crate) use rank::PerAxis;
pub use rank::{Broadcast, Dyn, MAX_RANK, R0, R1, R2, R3, R4, R5, R6, R7, R8, Rank};
pub(crate) use reshape::resolve_shape;
pub use shape::{INFER, IntoShape, Order};
pub(crate) use shape::{checked_len, fill_dense_strides, is_dense};
pub use slice::{AxisRange, NewAxis, Slice, SliceArg};
pub use split::Sections;

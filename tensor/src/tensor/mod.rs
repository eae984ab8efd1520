//! Tensors, their views, and everything about them that is not arithmetic.

mod assembly;
mod axis_iter;
mod borrow;
pub mod close;
mod compare;
mod construct;
mod convert;
mod copy;
mod cow;
mod erased;
#[cfg(any(feature = "faer", feature = "ndarray"))]
mod foreign;
mod header;
mod index;
mod iter;
mod like;
pub mod literal;
mod map;
mod nested;
mod owned;
mod print;
mod reference;
mod reshape;
mod resident;
pub mod rows;
mod select;
mod sequence;
mod split;
mod to_device;
mod transfer;
mod view;
mod view_mut;

pub(crate) use assembly::Assembly;
pub use axis_iter::{AxisIter, AxisIterMut};
pub use cow::TensorCow;
pub use iter::{IndexedIter, IndexedIterMut, IntoIter, Iter, IterMut};
pub use like::TensorLike;
pub(crate) use like::view_of;
pub use nested::Nested;
pub use owned::Tensor;
pub use reference::TensorRef;
pub use to_device::ToDevice;
pub(crate) use transfer::copy;
pub use view::TensorView;
pub use view_mut::TensorViewMut;

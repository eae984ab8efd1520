//! Tensors, their views, and everything about them that launches no kernel.

mod construct;
mod cow;
mod header;
mod index;
mod owned;
mod reference;
mod view;
mod view_mut;

pub use cow::TensorCow;
pub use owned::Tensor;
pub use reference::TensorRef;
pub use view::TensorView;
pub use view_mut::TensorViewMut;

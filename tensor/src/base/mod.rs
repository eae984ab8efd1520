//! What every other layer speaks of: errors, devices and element types.

mod convert;
mod device;
mod dtype;
mod element;
mod error;
mod few;
pub(crate) mod hint;
mod mode;
pub(crate) mod recording;
pub(crate) mod scoped;
mod seal;

pub use convert::Convert;
pub use device::Device;
pub(crate) use device::{HAS_DRIVERS, needs_drivers};
pub use dtype::DType;
pub use element::Element;
pub use error::Error;
pub(crate) use error::OrPanic;
pub(crate) use few::Few;
pub use mode::Mode;
pub(crate) use seal::Seal;

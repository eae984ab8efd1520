//! What the integration tests share: a naive [`oracle`], and [`every_layout`], which checks kernels against it.

mod layout;
pub mod oracle;
mod panics;
mod trial;
mod value;

pub use panics::assert_panics;
pub use trial::{Trial, every_layout};
pub use value::Value;

pub mod exported;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tensors.md")]
mod tensors_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
mod files_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/arithmetic.md")]
mod arithmetic_page {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

//! What the integration tests share: a naive [`oracle`], and [`every_layout`], which checks kernels against it.

pub mod decoder;
mod devices;
pub mod exported;
pub mod layout;
pub mod oracle;
mod panics;
mod trial;
mod value;

pub use devices::{devices, everywhere, skip, stride};
pub use panics::assert_panics;
pub use trial::{Trial, every_layout};
pub use value::Value;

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
#[doc = include_str!("../../docs/gradients.md")]
mod gradients_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/training.md")]
mod training_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/attention.md")]
mod attention_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/narrow-weights.md")]
mod narrow_weights_page {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/ufuncs.md")]
mod ufuncs_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/comprehensions.md")]
mod comprehensions_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/comprehension-reference.md")]
mod comprehension_reference_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/interop.md")]
mod interop_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cookbook.md")]
mod cookbook_page {}

#[cfg(all(doctest, feature = "fft"))]
#[doc = include_str!("../../docs/fourier.md")]
mod fourier_page {}

#[cfg(all(doctest, feature = "linalg"))]
#[doc = include_str!("../../docs/linear-algebra.md")]
mod linear_algebra_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/devices.md")]
mod devices_page {}

#[cfg(all(doctest, feature = "mpi"))]
#[doc = include_str!("../../docs/distributed.md")]
mod distributed_page {}

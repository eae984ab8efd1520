//! What the integration tests share.

#[cfg(doctest)]
#[doc = include_str!("../../docs/tensors.md")]
mod tensors_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
mod files_page {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/arithmetic.md")]
mod arithmetic_page {}

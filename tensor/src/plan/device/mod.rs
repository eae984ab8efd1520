//! Chooses the kernels that run each nest on CUDA or OpenCL.
//!
//! [`schemes`], [`scatter`] and [`product`] choose how threads share a nest, unless [`blas`] takes it as [`matrices`].
//! [`draft`] splits it into a [`recipe`], which has
//! everything that decides the source, and the words and buffers of a launch. [`rows`] fuses stages, in [`registers`] if it can.
//! [`pointwise`] adds elementwise stages to the kernel before them. [`program`] cuts those with large temporaries into chunks. [`recurrence`] puts a loop around some.

mod blas;
pub(crate) mod draft;
mod masked;
mod matrices;
pub(super) mod pointwise;
mod product;
mod program;
pub(crate) mod recipe;
mod recurrence;
mod registers;
mod rows;
mod scatter;
mod schemes;

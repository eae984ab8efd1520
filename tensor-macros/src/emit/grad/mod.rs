//! The expansions of `#[grad]` kernels, from the trees that [`crate::grad`] derives.

mod calculus;
pub mod comprehension;
mod elementwise;
pub mod fuse;
mod slices;
mod ufunc;

//! Tensors for Rust: write the maths once, as maths, and get hand-tuned speed.

mod base;
mod math;

pub use base::{DType, Element, Error};
pub use half::{bf16, f16};
pub use num_complex::Complex;

/// Everything that a program usually needs: `use tensor::prelude::*;`.
pub mod prelude {
    pub use crate::{Complex, DType, Element, bf16, f16};
}

/// What generated code calls. It is not part of the public API, and changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::math::Isa;
    pub use crate::math::elementary;
}

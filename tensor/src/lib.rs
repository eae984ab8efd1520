//! Tensors for Rust: write the maths once, as maths, and get hand-tuned speed.
//!
//! [`Tensor`] owns elements, and most of its methods are those of [`TensorRef`]. [`ufunc!`] makes a function of scalars
//! work on tensors, [`fuse!`] runs an expression in one pass, and [`comprehend!`] takes index notation.
//!
//! ```
//! use tensor::prelude::*;
//!
//! let x = tensor![[1.0f32, 2.0], [3.0, 4.0]];
//! let distance = comprehend!([i, j] = sum((x[i, k] - x[j, k]).abs() for k));
//! assert_eq!(distance, tensor![[0.0, 4.0], [4.0, 0.0]]);
//! ```
//!
//! The features `ndarray` and `faer` add `From` conversions to and from those crates' views, which copy nothing.
//! `serde` and `approx` add those crates' traits. `fft` and `linalg` add the modules of those names, and `csv` adds
//! `read_csv` and `write_csv`.

pub mod autograd;
mod base;
#[cfg(feature = "mpi")]
pub mod distributed;
mod driver;
mod exec;
#[cfg(feature = "fft")]
pub mod fft;
mod glue;
mod interop;
#[cfg(feature = "io")]
pub mod io;
mod ir;
mod layout;
#[cfg(feature = "linalg")]
pub mod linalg;
mod macros;
mod math;
mod ops;
pub mod optim;
mod plan;
mod random;
mod storage;
mod tensor;

pub use autograd::{Gradients, Params, Var, no_grad};
pub use base::{DType, Device, Element, Error};
pub use driver::{Graph, Stats};
pub use glue::host::ufunc::{HostArgument, HostTarget};
pub use glue::operand::{Argument, Target};
pub use half::{bf16, f16};
pub use layout::{Axes, AxisRange, NewAxis, Sections, Slice, SliceArg};
pub use layout::{Axis, Broadcast, Dims, INFER, IntoShape, MAX_RANK, Order, Position, Rank, broadcast_shape};
pub use layout::{Dyn, R0, R1, R2, R3, R4, R5, R6, R7, R8};
pub use math::bounds::{Bits, Float, Inexact, Int, Num, Ordered, Summable};
pub use num_complex::Complex;
pub use ops::{MatmulRank, Pad, PadWidths, Repeats, concat, meshgrid, stack, ufuncs};
pub use plan::display::Plan;
pub use random::Rng;
pub use tensor::{Nested, Tensor, TensorCow, TensorLike, TensorRef, TensorView, TensorViewMut, ToDevice};

/// The iterators over a tensor's elements and views.
pub mod iter {
    pub use crate::interop::{ParAxisIter, ParAxisIterMut};
    pub use crate::tensor::{AxisIter, AxisIterMut, IndexedIter, IndexedIterMut, IntoIter, Iter, IterMut};
}

/// Everything that a program usually needs: `use tensor::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "io")]
    pub use crate::io::{AnyTensor, Npz, SafeTensors, read_npy, read_npy_any, write_npy};
    #[cfg(feature = "csv")]
    pub use crate::io::{read_csv, write_csv};
    pub use crate::macros::literal::tensor;
    pub use crate::{Broadcast, Device, INFER, NewAxis, Order, Rank};
    pub use crate::{Complex, DType, Element, bf16, f16};
    pub use crate::{Dyn, R0, R1, R2, R3, R4, R5, R6, R7, R8};
    pub use crate::{Float, Int, Num};
    pub use crate::{Gradients, Params, Var, no_grad};
    pub use crate::{Pad, Rng, concat, stack};
    pub use crate::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut, ToDevice};
    pub use crate::{assert_close, comprehend, explain, fuse, s, try_comprehend, ufunc};
}

/// What generated code calls. It is not part of the public API, and changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use tensor_dsl_macros as macros;

    pub use crate::base::{Convert, Element};
    #[cfg(feature = "cuda")]
    pub use crate::driver::cuda::compiler as nvrtc;
    pub use crate::exec::cpu::body::context::Context;
    pub use crate::exec::cpu::body::row::Body;
    pub use crate::exec::cpu::body::uniform::WithUniform;
    pub use crate::exec::cpu::code::Code;
    pub use crate::exec::cpu::contract::micro_kernel::Tiled;
    pub use crate::exec::cpu::reduce::combine::{Add, By, Divide};
    pub use crate::exec::launch::Outcome;
    pub use crate::glue::comprehension::{Call, prepare};
    pub use crate::glue::elementwise::Site;
    pub use crate::glue::host::{comprehension as host_comprehension, sums as host_sums, ufunc as host};
    pub use crate::glue::{capture, in_body, operand, run, shaped, shorthand, stage, ufunc};
    pub use crate::ir::ranges::Span;
    pub use crate::ir::{formula, program};
    pub use crate::layout::slice;
    pub use crate::math::{Isa, elementary, methods, monoid};
    pub use crate::ops::over as reduction;
    pub use crate::plan::tally::{Tally, tally};
    pub use crate::plan::target::{Level, Strategy, eagerly, finely, unchecked};
    pub use crate::tensor::{close, literal, rows};
    pub use num_complex::Complex;

    pub mod decode {
        pub use crate::exec::cpu::decode::decoder::{Decoder, line, unscaled, weight};
        pub use crate::exec::cpu::decode::lanes::{
            Lanes, Pace, each, opaque, quotient, remainder, tabulated, unrolled,
        };
    }

    pub mod direct {
        pub use crate::exec::cpu::direct::frame::{Nested, below, front, saturated, strip, unrolled, whole_fronts};
        pub use crate::exec::cpu::direct::scatter::{apply, apply_one};
        pub use crate::exec::cpu::direct::totals::*;
        pub use crate::plan::direct::{BAND, STRIP};
    }

    pub mod grad {
        pub use crate::autograd::generated::*;
    }
}

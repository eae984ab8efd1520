//! A tensor whose element type is a run-time value.

use std::fmt::{self, Debug};

use super::stored::Wanted;
use crate::base::OrPanic;
use crate::layout::{PerAxis, fill_dense_strides};
use crate::storage::RawBuffer;
use crate::{Complex, DType, Dims, Dyn, Element, Error, Order, Rank, Tensor, TensorView, bf16, f16};

/// Converts from whichever of these types a tensor holds.
macro_rules! convert {
    ($any:ident; $($ty:ty),*) => {
        $(if $any.dtype == <$ty>::DTYPE { $any.convert::<$ty, _>().or_panic() } else)*
        { unreachable!("it cannot hold {}", $any.dtype) }
    };
}

/// A tensor from a file, of whatever type and rank the file holds.
///
/// ```
/// use tensor::io::{read_npy_any, write_npy};
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.npy");
/// write_npy(&path, &tensor![1u8, 2])?;
/// let any = read_npy_any(&path)?;
/// assert_eq!(any.dtype(), DType::U8);
/// assert_eq!(any.cast::<f32>(), tensor![1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct AnyTensor {
    buffer: RawBuffer,
    dtype: DType,
    shape: Dims,
    order: Order,
}

impl AnyTensor {
    /// # Safety
    /// `shape` has passed `checked_len`, and `buffer` holds that many valid, aligned elements of `dtype`.
    pub(super) unsafe fn new(buffer: RawBuffer, dtype: DType, shape: Dims, order: Order) -> Self {
        Self { buffer, dtype, shape, order }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// A row-major copy, with each element converted as `as` does in a kernel.
    #[track_caller]
    pub fn cast<T: Element>(&self) -> Tensor<T, Dyn> {
        convert!(self; bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>)
    }

    /// Like [`cast`](Self::cast), of real floats only, so that no other conversion is compiled.
    pub(super) fn cast_floats<T: Element>(&self) -> Tensor<T, Dyn> {
        convert!(self; f16, bf16, f32, f64)
    }

    fn convert<S: Element, T: Element>(&self) -> Result<Tensor<T>, Error> {
        assert_eq!(S::DTYPE, self.dtype);
        let mut strides = Dims::zeroed(self.rank());
        fill_dense_strides(&self.shape, self.order, &mut strides);
        // SAFETY: the buffer holds dense elements of this type, and is borrowed for longer than the view.
        let view = unsafe {
            TensorView::<S>::from_raw_parts(self.buffer.as_ptr().cast(), self.buffer.residence(), &self.shape, &strides)
        };
        let dense = view.contiguous();
        // A loop over a slice is far less code than `map`, and there is one for each pair of types.
        let elements = dense.as_slice().expect("it is contiguous").iter().map(|&element| S::convert(element));
        Tensor::collect("cast", &self.shape, elements)
    }

    /// The tensor itself, without a copy. It fails unless it has this element type and rank.
    pub fn into_tensor<T: Element, R: Rank>(self) -> Result<Tensor<T, R>, Error> {
        let wanted = Wanted::of::<T, R>().check(self.dtype, &self.shape);
        wanted.map_err(|detail| Error::argument("into_tensor", format_args!("the tensor {detail}")))?;
        // SAFETY: the buffer is full of `T`s, or of integers with the same layout.
        let flat = unsafe { Tensor::<T, R>::from_raw_buffer(self.buffer, &self.shape) };
        Ok(flat.reinterpret(&self.shape, self.order))
    }
}

impl Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyTensor").field("dtype", &self.dtype).field("shape", &self.shape).finish_non_exhaustive()
    }
}

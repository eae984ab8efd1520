//! A tensor whose element type is a run-time value.

use std::fmt::{self, Debug};

use super::stored::Wanted;
use crate::base::OrPanic;
use crate::layout::{PerAxis, fill_dense_strides};
use crate::storage::RawBuffer;
use crate::{Complex, DType, Dims, Dyn, Element, Error, Order, Rank, Tensor, TensorView, bf16, f16};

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
        macro_rules! from {
            ($($ty:ty),*) => {
                $(if self.dtype == <$ty>::DTYPE { self.convert::<$ty, T>() } else)*
                { unreachable!("no format holds {}", self.dtype) }
            };
        }
        from!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>).or_panic()
    }

    fn convert<S: Element, T: Element>(&self) -> Result<Tensor<T>, Error> {
        assert_eq!(S::DTYPE, self.dtype);
        let mut strides = Dims::zeroed(self.rank());
        fill_dense_strides(&self.shape, self.order, &mut strides);
        // SAFETY: the buffer holds dense elements of this type, and is borrowed for longer than the view.
        let view = unsafe {
            TensorView::<S>::from_raw_parts(self.buffer.as_ptr().cast(), self.buffer.residence(), &self.shape, &strides)
        };
        view.contiguous().try_map("cast", |&element| S::convert(element))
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

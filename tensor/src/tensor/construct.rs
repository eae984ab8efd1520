//! New tensors of a given shape.

use std::alloc::Layout;
use std::iter;

use super::{Tensor, TensorRef};
use crate::base::OrPanic;
use crate::layout::{IntoShape, PerAxis, R0, R2, Rank, advance, checked_len};
use crate::storage::{Filling, RawBuffer};
use crate::{Device, Element, Error};

impl<T, R: Rank> Tensor<T, R> {
    /// A row-major tensor of the first elements that `elements` gives, which must be enough.
    #[inline]
    pub(crate) fn collect(
        operation: &'static str,
        shape: &[usize],
        elements: impl Iterator<Item = T>,
    ) -> Result<Self, Error> {
        let len = checked_len(operation, shape, size_of::<T>())?;
        let buffer = RawBuffer::new(len, Layout::new::<T>())?;
        let mut filling = Filling::new(buffer.as_ptr().cast());
        // SAFETY: the buffer has room for `len` elements, and is dropped after `filling`.
        elements.take(len).for_each(|element| unsafe { filling.push(element) });
        assert_eq!(filling.finish(), len, "the elements fill the shape");
        // SAFETY: every element has been written.
        Ok(unsafe { Self::from_raw_buffer(buffer, shape) })
    }

    /// Takes over `elements`, in row-major order, without copying them.
    /// It fails unless they fill the shape exactly.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = Tensor::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x[[1, 0]], 4);
    /// # Ok::<(), tensor::Error>(())
    /// ```
    pub fn from_vec(shape: impl IntoShape<R>, elements: Vec<T>) -> Result<Self, Error> {
        let shape = shape.numbers();
        check_fills("from_vec", shape, size_of::<T>(), elements.len())?;
        // SAFETY: the `Vec` gives up exactly as many elements as the shape has.
        Ok(unsafe { Self::from_raw_buffer(RawBuffer::adopt(elements), shape) })
    }

    /// Calls `element` with each position, in row-major order.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(Tensor::from_fn([2, 2], |[i, j]| 10 * i + j), tensor![[0, 1], [10, 11]]);
    /// ```
    #[track_caller]
    pub fn from_fn(shape: impl IntoShape<R>, mut element: impl FnMut(R::Shape) -> T) -> Self {
        let shape = shape.numbers();
        let mut position = R::Shape::zeroed(shape.len());
        let elements = iter::repeat_with(|| {
            let value = element(position.clone());
            advance(position.as_mut(), shape);
            value
        });
        Self::collect("from_fn", shape, elements).or_panic()
    }

    /// A tensor whose elements are all `value`.
    #[track_caller]
    pub fn full(shape: impl IntoShape<R>, value: T) -> Self
    where
        T: Clone,
    {
        Self::filled("full", shape.numbers(), value).or_panic()
    }

    fn filled(operation: &'static str, shape: &[usize], value: T) -> Result<Self, Error>
    where
        T: Clone,
    {
        Self::collect(operation, shape, iter::repeat_with(|| value.clone()))
    }
}

impl<T: Element, R: Rank> Tensor<T, R> {
    /// A tensor of zeros. An array gives a static rank; a `Vec` or a slice gives [`Dyn`](crate::Dyn).
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let a = Tensor::<f32, R2>::zeros([2, 3]);
    /// let b = Tensor::<f32>::zeros(vec![2, 3]);
    /// assert_eq!(a, b);
    /// ```
    ///
    /// # Panics
    /// If the size overflows or the memory is refused, like every constructor that returns no `Result`.
    #[track_caller]
    pub fn zeros(shape: impl IntoShape<R>) -> Self {
        Self::try_zeros(shape).or_panic()
    }

    /// Like [`zeros`](Self::zeros), for a shape that comes from input.
    pub fn try_zeros(shape: impl IntoShape<R>) -> Result<Self, Error> {
        let shape = shape.numbers();
        let len = checked_len("zeros", shape, size_of::<T>())?;
        let buffer = RawBuffer::zeroed(len, Layout::new::<T>())?;
        // SAFETY: all-zero bits are the zero of every `Element`.
        Ok(unsafe { Self::from_raw_buffer(buffer, shape) })
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(shape: impl IntoShape<R>) -> Self {
        Self::filled("ones", shape.numbers(), T::ONE).or_panic()
    }

    /// Zeros, made on `device`.
    pub fn zeros_on(shape: impl IntoShape<R>, device: Device) -> Result<Self, Error> {
        match device.runtime()? {
            Some(runtime) => Self::filled_on("zeros_on", shape.numbers(), T::ZERO, runtime),
            None => Self::try_zeros(shape),
        }
    }

    /// Ones, made on `device`.
    pub fn ones_on(shape: impl IntoShape<R>, device: Device) -> Result<Self, Error> {
        Self::full_on(shape, T::ONE, device)
    }

    /// Copies of `value`, made on `device`.
    pub fn full_on(shape: impl IntoShape<R>, value: T, device: Device) -> Result<Self, Error> {
        match device.runtime()? {
            Some(runtime) => Self::filled_on("full_on", shape.numbers(), value, runtime),
            None => Self::filled("full_on", shape.numbers(), value),
        }
    }

    /// Zeros with the type, shape and device of `model`. It can also be written `model.zeros_like()`.
    #[track_caller]
    pub fn zeros_like(model: &TensorRef<T, R>) -> Self {
        model.zeros_like()
    }

    /// Ones with the type, shape and device of `model`. It can also be written `model.ones_like()`.
    #[track_caller]
    pub fn ones_like(model: &TensorRef<T, R>) -> Self {
        model.ones_like()
    }

    /// Copies of `value` with the shape and device of `model`. It can also be written `model.full_like(value)`.
    #[track_caller]
    pub fn full_like(model: &TensorRef<T, R>, value: T) -> Self {
        model.full_like(value)
    }
}

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// Row-major zeros with this type, shape and device.
    #[track_caller]
    pub fn zeros_like(&self) -> Tensor<T, R> {
        Tensor::zeros_on(self.shape(), self.device()).or_panic()
    }

    /// Row-major ones with this type, shape and device.
    #[track_caller]
    pub fn ones_like(&self) -> Tensor<T, R> {
        Tensor::ones_on(self.shape(), self.device()).or_panic()
    }

    /// Row-major copies of `value` with this shape and device.
    #[track_caller]
    pub fn full_like(&self, value: T) -> Tensor<T, R> {
        Tensor::full_on(self.shape(), value, self.device()).or_panic()
    }
}

impl<T> Tensor<T, R0> {
    /// A tensor of rank 0, whose only element is `value`.
    #[track_caller]
    pub fn scalar(value: T) -> Self {
        Self::collect("scalar", &[], iter::once(value)).or_panic()
    }
}

impl<T: Element> Tensor<T, R2> {
    /// The `n` by `n` identity matrix.
    #[track_caller]
    pub fn eye(n: usize) -> Self {
        let mut identity = Self::zeros([n, n]);
        for i in 0..n {
            identity[[i, i]] = T::ONE;
        }
        identity
    }
}

/// Checks that `given` elements fill `shape` exactly.
#[inline]
pub(super) fn check_fills(
    operation: &'static str,
    shape: &[usize],
    element_size: usize,
    given: usize,
) -> Result<(), Error> {
    let len = checked_len(operation, shape, element_size)?;
    if len != given {
        let detail = format_args!("shape {shape:?} has {len} elements, but the data has {given}");
        return Err(Error::shape(operation, detail));
    }
    Ok(())
}

//! The tensor that owns its elements.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use super::TensorRef;
use super::header::Header;
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Dyn, Order, R2, Rank, checked_len};
use crate::storage::RawBuffer;

/// An array of any rank that owns its elements, which are dense: row-major, or column-major on request.
///
/// Most of its methods are those of [`TensorRef`], which it dereferences to.
///
/// ```
/// use tensor::prelude::*;
///
/// let mut x = Tensor::<f32, R2>::zeros([2, 3]);
/// x[[1, 2]] = 5.0;
/// assert_eq!(x, tensor![[0.0, 0.0, 0.0], [0.0, 0.0, 5.0]]);
/// ```
pub struct Tensor<T, R: Rank = Dyn> {
    /// Dense in one of the two orders, from the start of the buffer.
    pub(super) header: Header<T, R>,
    buffer: RawBuffer,
    elements: PhantomData<T>,
}

// SAFETY: a tensor owns its elements, as a `Vec` does. Saying so here keeps its fields out of users' errors.
unsafe impl<T: Send, R: Rank> Send for Tensor<T, R> {}
// SAFETY: a shared tensor leads only to shared elements.
unsafe impl<T: Sync, R: Rank> Sync for Tensor<T, R> {}

// A matrix fits a cache line.
const _: () = assert!(size_of::<Tensor<f32, R2>>() <= 64);

impl<T, R: Rank> Tensor<T, R> {
    /// A row-major tensor. Panics unless `shape` has rank `R`.
    ///
    /// # Safety
    /// `shape` has passed `checked_len`, and `buffer` starts with that many initialised elements,
    /// which nothing else owns.
    #[inline]
    pub(crate) unsafe fn from_raw_buffer(buffer: RawBuffer, shape: &[usize]) -> Self {
        // SAFETY: a buffer's pointer is never null.
        let first = unsafe { NonNull::new_unchecked(buffer.as_ptr().cast()) };
        let header = Header::dense(first, shape, Order::RowMajor).residing(buffer.residence());
        Self { header, buffer, elements: PhantomData }
    }

    /// The buffer, whose elements become the caller's to drop.
    #[inline]
    pub(crate) fn into_buffer(self) -> RawBuffer {
        let mut tensor = ManuallyDrop::new(self);
        // SAFETY: each field is dropped or moved once, and the tensor is never used again.
        unsafe {
            ptr::drop_in_place(&raw mut tensor.header);
            ptr::read(&raw const tensor.buffer)
        }
    }

    /// Whether [`RawBuffer::into_vec`] can give the buffer away.
    pub(super) fn was_vec(&self) -> bool {
        self.buffer.suits_vec::<T>()
    }

    /// # Safety
    /// `header` is dense in one of the two orders, over exactly this tensor's elements.
    #[inline]
    pub(super) unsafe fn with_header<S: Rank>(self, header: Header<T, S>) -> Tensor<T, S> {
        Tensor { header, buffer: self.into_buffer(), elements: PhantomData }
    }

    /// The same row-major buffer under another shape of rank `S` and equal length. Panics otherwise.
    #[inline]
    pub(crate) fn into_rank_padded<S: Rank>(self, shape: &[usize]) -> Tensor<T, S> {
        assert!(self.is_contiguous(), "only a row-major buffer keeps its order");
        self.reinterpret(shape, Order::RowMajor)
    }

    /// The same memory read in `order` under another shape of rank `S` and equal length. Panics otherwise.
    #[inline]
    pub(crate) fn reinterpret<S: Rank>(self, shape: &[usize], order: Order) -> Tensor<T, S> {
        let len = checked_len("reshape", shape, size_of::<T>()).or_panic();
        assert_eq!(len, self.len(), "a buffer keeps its length");
        let header = Header::dense(self.header.first, shape, order).residing(self.header.residence);
        // SAFETY: the header is dense, and has as many elements.
        unsafe { self.with_header(header) }
    }

    /// Forgets the static rank. Nothing is copied.
    pub fn into_dyn(self) -> Tensor<T, Dyn> {
        self.into_rank().or_panic()
    }

    /// Gives the tensor the rank type `S`, or fails if it has another number of axes. Nothing is copied.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let [rows, columns] = Tensor::<f32>::zeros(vec![2, 3]).into_rank::<R2>()?.shape();
    /// assert_eq!((rows, columns), (2, 3));
    /// # Ok::<(), tensor::Error>(())
    /// ```
    pub fn into_rank<S: Rank>(self) -> Result<Tensor<T, S>, Error> {
        let header = self.header.with_rank()?;
        // SAFETY: the shape and the strides are unchanged.
        Ok(unsafe { self.with_header(header) })
    }
}

impl<T, R: Rank> Drop for Tensor<T, R> {
    #[inline]
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            // SAFETY: the tensor owns these dense elements. The buffer is freed even if one panics.
            unsafe { ptr::slice_from_raw_parts_mut(self.as_mut_ptr(), self.len()).drop_in_place() }
        }
    }
}

impl<T, R: Rank> Deref for Tensor<T, R> {
    type Target = TensorRef<T, R>;

    #[inline]
    fn deref(&self) -> &TensorRef<T, R> {
        // SAFETY: the tensor owns its elements.
        unsafe { TensorRef::new(&self.header) }
    }
}

impl<T, R: Rank> DerefMut for Tensor<T, R> {
    #[inline]
    fn deref_mut(&mut self) -> &mut TensorRef<T, R> {
        // SAFETY: the tensor owns its elements.
        unsafe { TensorRef::new_mut(&mut self.header) }
    }
}

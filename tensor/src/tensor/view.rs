//! The shared view.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;

use super::TensorRef;
use super::header::Header;
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Dyn, Rank};
use crate::storage::Residence;

/// Borrowed elements with any strides, negative and zero included. It is `Copy` for a static rank.
///
/// It repeats the borrowing methods of [`TensorRef`] with its own lifetime, so they chain:
///
/// ```
/// use tensor::prelude::*;
///
/// let x = tensor![[1, 2, 3], [4, 5, 6]];
/// let v = x.t().slice(s![1.., ..]).flip(0);
/// assert_eq!(v, tensor![[3, 6], [2, 5]]);
/// ```
pub struct TensorView<'a, T, R: Rank = Dyn> {
    pub(super) header: Header<T, R>,
    borrow: PhantomData<&'a T>,
}

// SAFETY: a view gives only shared access, like `&T`.
unsafe impl<T: Sync, R: Rank> Send for TensorView<'_, T, R> {}

impl<'a, T, R: Rank> TensorView<'a, T, R> {
    /// # Safety
    /// The header's invariants hold, and its elements can be shared for `'a`.
    #[inline]
    pub(super) unsafe fn new(header: Header<T, R>) -> Self {
        Self { header, borrow: PhantomData }
    }

    /// A view from the element at position zero. Panics unless `shape` and `strides` have rank `R`.
    ///
    /// # Safety
    /// `shape` has passed `checked_len` and has one stride for each axis. `first` is aligned and not null.
    /// Every position leads to an initialised element of one allocation, which
    /// can be shared for `'a`, and has this residence.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(
        first: *const T,
        residence: Residence,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        // SAFETY: `first` is not null, the shape is checked, and each position's element is shared for `'a`.
        unsafe {
            Self::new(Header::strided(NonNull::new_unchecked(first.cast_mut()), shape, strides).residing(residence))
        }
    }

    /// [`TensorRef::view`], for the view's own lifetime.
    #[inline]
    pub fn view(&self) -> Self {
        self.clone()
    }

    /// [`TensorRef::as_slice`], for the view's own lifetime.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        // SAFETY: contiguous elements form a slice, and they are shared for `'a`.
        self.is_contiguous().then(|| unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len()) })
    }

    /// Forgets the static rank.
    pub fn into_dyn(self) -> TensorView<'a, T, Dyn> {
        self.into_rank().or_panic()
    }

    /// Gives the view the rank type `S`, or fails if it has another number of axes.
    pub fn into_rank<S: Rank>(self) -> Result<TensorView<'a, T, S>, Error> {
        // SAFETY: the elements are the same.
        Ok(unsafe { TensorView::new(self.header.with_rank()?) })
    }
}

impl<T, R: Rank> Clone for TensorView<'_, T, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self { header: self.header.clone(), borrow: PhantomData }
    }
}

impl<T, R: Rank<Shape: Copy, Strides: Copy>> Copy for TensorView<'_, T, R> {}

impl<T, R: Rank> Deref for TensorView<'_, T, R> {
    type Target = TensorRef<T, R>;

    #[inline]
    fn deref(&self) -> &TensorRef<T, R> {
        // SAFETY: the elements are shared for longer than the view is borrowed.
        unsafe { TensorRef::new(&self.header) }
    }
}

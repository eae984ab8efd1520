//! Views that cross to and from other libraries as a pointer, a shape and strides.

use std::ptr::NonNull;

use super::header::Header;
use super::{TensorRef, TensorView, TensorViewMut};
use crate::base::OrPanic;
use crate::layout::{Geometry, PerAxis, Rank, checked_len};

/// Libraries differ in what they allow of a stride that is never taken, so those become small and positive.
fn tidy<R: Rank>(shape: &[usize], strides: &[isize]) -> R::Strides {
    if shape.contains(&0) {
        return Geometry::<R>::row_major(shape).strides;
    }
    let mut strides = R::Strides::copy_of(strides);
    strides.as_mut().iter_mut().zip(shape).filter(|(_, len)| **len == 1).for_each(|(stride, _)| *stride = 1);
    strides
}

impl<T, R: Rank> TensorRef<T, R> {
    /// The strides to give to another library.
    pub(crate) fn foreign_strides(&self) -> R::Strides {
        let (shape, strides) = self.axes();
        tidy::<R>(shape, strides)
    }
}

impl<T, R: Rank> Header<T, R> {
    /// Panics if the shape has too many axes, or broadcasts to more bytes than can be addressed.
    #[track_caller]
    fn foreign(first: *mut T, shape: &[usize], strides: &[isize]) -> Self {
        let len = checked_len("from", shape, size_of::<T>()).or_panic();
        // The pointer of an empty view need not be aligned.
        let first = NonNull::new(first).filter(|_| len > 0).unwrap_or(NonNull::dangling());
        Self::strided(first, shape, tidy::<R>(shape, strides).as_ref())
    }
}

impl<T, R: Rank> TensorView<'_, T, R> {
    /// # Safety
    /// From `first`, every position leads to an initialised element of one allocation, which can be shared
    /// for the view's lifetime.
    #[track_caller]
    pub(crate) unsafe fn from_foreign(first: *const T, shape: &[usize], strides: &[isize]) -> Self {
        // SAFETY: the shape has been checked, and each position leads to an element that the view can share.
        unsafe { Self::new(Header::foreign(first.cast_mut(), shape, strides)) }
    }
}

impl<T, R: Rank> TensorViewMut<'_, T, R> {
    /// # Safety
    /// From `first`, every position leads to its own initialised element of one allocation, which nothing else
    /// reaches during the view's lifetime.
    #[track_caller]
    pub(crate) unsafe fn from_foreign(first: *mut T, shape: &[usize], strides: &[isize]) -> Self {
        // SAFETY: the shape has been checked, and each position has its own element, which only the view reaches.
        unsafe { Self::new(Header::foreign(first, shape, strides)) }
    }
}

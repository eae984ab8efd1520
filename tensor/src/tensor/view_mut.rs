//! The mutable view.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::header::Header;
use super::{TensorRef, TensorView};
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Dyn, Rank};

/// Exclusively borrowed elements, with any strides that reach no element twice.
///
/// Its `into_` methods consume it and keep its lifetime, so they chain:
///
/// ```
/// use tensor::prelude::*;
///
/// let mut x = tensor![[1, 2, 3], [4, 5, 6]];
/// let mut v = x.view_mut().into_t().into_slice(s![-1, ..]);
/// v[[0]] = 0;
/// assert_eq!(x, tensor![[1, 2, 0], [4, 5, 6]]);
/// ```
pub struct TensorViewMut<'a, T, R: Rank = Dyn> {
    pub(super) header: Header<T, R>,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T, R: Rank> TensorViewMut<'a, T, R> {
    /// # Safety
    /// The header's invariants hold, and nothing else reaches its elements during `'a`.
    #[inline]
    pub(super) unsafe fn new(header: Header<T, R>) -> Self {
        Self { header, borrow: PhantomData }
    }

    /// Itself, about to be cut into views that can coexist. On a device those stay off the host, or a kernel on
    /// one would lose a write to another.
    #[inline]
    pub(super) fn shared_out(mut self) -> Self {
        self.header.residence = self.header.residence.parted();
        self
    }

    /// Gives up the right to write.
    #[inline]
    pub fn into_view(self) -> TensorView<'a, T, R> {
        // SAFETY: the exclusive borrow ends here.
        unsafe { TensorView::new(self.header) }
    }

    /// Forgets the static rank.
    pub fn into_dyn(self) -> TensorViewMut<'a, T, Dyn> {
        self.into_rank().or_panic()
    }

    /// Gives the view the rank type `S`, or fails if it has another number of axes.
    pub fn into_rank<S: Rank>(self) -> Result<TensorViewMut<'a, T, S>, Error> {
        // SAFETY: the elements are the same, and `self` is consumed.
        Ok(unsafe { TensorViewMut::new(self.header.with_rank()?) })
    }
}

impl<T, R: Rank> Deref for TensorViewMut<'_, T, R> {
    type Target = TensorRef<T, R>;

    #[inline]
    fn deref(&self) -> &TensorRef<T, R> {
        // SAFETY: only this view reaches the elements.
        unsafe { TensorRef::new(&self.header) }
    }
}

impl<T, R: Rank> DerefMut for TensorViewMut<'_, T, R> {
    #[inline]
    fn deref_mut(&mut self) -> &mut TensorRef<T, R> {
        // SAFETY: only this view reaches the elements.
        unsafe { TensorRef::new_mut(&mut self.header) }
    }
}

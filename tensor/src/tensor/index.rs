//! Access to one element.

use std::ops::{Index, IndexMut};

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::layout::{Position, Rank, offset_of, out_of_bounds};

impl<T, R: Rank> TensorRef<T, R> {
    #[inline]
    fn offset(&self, position: &impl Position<R>) -> Option<isize> {
        let (shape, strides) = self.axes();
        offset_of(position.numbers(), shape, strides)
    }

    #[inline]
    #[track_caller]
    fn offset_or_panic(&self, position: impl Position<R>) -> isize {
        match self.offset(&position) {
            Some(offset) => offset,
            // Copies keep the addresses from escaping, so a loop can hold the originals in registers.
            None => out_of_bounds({ position }.numbers(), self.shape().as_ref()),
        }
    }

    /// The element at `position`, or `None` if that is outside the shape.
    #[inline]
    pub fn get(&self, position: impl Position<R>) -> Option<&T> {
        // SAFETY: the position is within the shape.
        self.offset(&position).map(|offset| unsafe { &*self.as_ptr().offset(offset) })
    }

    /// Like [`get`](Self::get), for writing.
    #[inline]
    pub fn get_mut(&mut self, position: impl Position<R>) -> Option<&mut T> {
        // SAFETY: the position is within the shape.
        self.offset(&position).map(|offset| unsafe { &mut *self.as_mut_ptr().offset(offset) })
    }

    /// The only element, whatever the rank.
    ///
    /// # Panics
    /// Unless there is exactly one element.
    #[track_caller]
    pub fn item(&self) -> T
    where
        T: Clone,
    {
        assert!(self.len() == 1, "item: shape {:?} does not have exactly one element", self.axes().0);
        if let Some(mut fetched) = self.fetched() {
            return fetched.remove(0);
        }
        // SAFETY: the only element is the first.
        unsafe { &*self.as_ptr() }.clone()
    }
}

impl<'a, T, R: Rank> TensorView<'a, T, R> {
    /// [`TensorRef::get`], for the view's own lifetime.
    #[inline]
    pub fn get(&self, position: impl Position<R>) -> Option<&'a T> {
        // SAFETY: the view's elements are shared for `'a`.
        TensorRef::get(self, position).map(|element| unsafe { &*std::ptr::from_ref(element) })
    }
}

macro_rules! index {
    ($($ty:ty),*) => {$(
        impl<T, R: Rank, P: Position<R>> Index<P> for $ty {
            type Output = T;

            #[inline]
            #[track_caller]
            fn index(&self, position: P) -> &T {
                // SAFETY: the position is within the shape.
                unsafe { &*self.as_ptr().offset(self.offset_or_panic(position)) }
            }
        }
    )*};
}

macro_rules! index_mut {
    ($($ty:ty),*) => {$(
        impl<T, R: Rank, P: Position<R>> IndexMut<P> for $ty {
            #[inline]
            #[track_caller]
            fn index_mut(&mut self, position: P) -> &mut T {
                // SAFETY: the position is within the shape.
                unsafe { &mut *self.as_mut_ptr().offset(self.offset_or_panic(position)) }
            }
        }
    )*};
}

index!(TensorRef<T, R>, Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);
index_mut!(TensorRef<T, R>, Tensor<T, R>, TensorViewMut<'_, T, R>);

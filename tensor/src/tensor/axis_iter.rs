//! Iteration over the views along one axis.

use std::fmt::{self, Debug};
use std::iter::FusedIterator;
use std::ops::Range;

use super::iter::exact_size;
use super::{TensorRef, TensorView, TensorViewMut};
use crate::base::OrPanic;
use crate::layout::{Axis, Dyn, Geometry, Rank, resolve_axis};

macro_rules! axis_iterator {
    ($(#[$doc:meta])* $iter:ident, $view:ident, $operation:literal) => {
        $(#[$doc])*
        #[must_use = "iterators are lazy"]
        pub struct $iter<'a, T, R: Rank = Dyn> {
            /// Only its header is used: the views that have been given out may be writing.
            whole: $view<'a, T, R>,
            first: Geometry<R::Smaller>,
            stride: isize,
            left: Range<usize>,
        }

        impl<'a, T, R: Rank> $iter<'a, T, R> {
            #[inline]
            #[track_caller]
            fn new(whole: $view<'a, T, R>, axis: isize) -> Self {
                let layout = whole.header.layout();
                let axis = resolve_axis($operation, axis, layout.shape).or_panic();
                let (stride, left) = (layout.strides[axis], 0..layout.shape[axis]);
                Self { first: layout.without_axis(axis), stride, left, whole }
            }

            /// The next `count` views, and the rest. Panics if there are fewer.
            pub(crate) fn split_after(self, count: usize) -> [Self; 2] {
                assert!(count <= self.left.len(), "an iterator is split within its length");
                let Range { start, end } = self.left;
                // SAFETY: only the header is used, and the two iterators share no index.
                let whole = unsafe { $view::new(self.whole.header.clone()) };
                let front = Self { whole, first: self.first.clone(), left: start..start + count, ..self };
                [front, Self { left: start + count..end, ..self }]
            }

            /// # Safety
            /// `index` has just been taken from `left`.
            #[inline]
            unsafe fn at(&self, index: usize) -> $view<'a, T, R::Smaller> {
                let geometry = Geometry { offset: self.stride.wrapping_mul(index as isize), ..self.first.clone() };
                // SAFETY: the index is on the axis and comes once, so no other view has these positions.
                unsafe { $view::new(self.whole.header.select(geometry)) }
            }
        }

        impl<'a, T, R: Rank> Iterator for $iter<'a, T, R> {
            type Item = $view<'a, T, R::Smaller>;

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                self.nth(0)
            }

            #[inline]
            fn nth(&mut self, n: usize) -> Option<Self::Item> {
                // SAFETY: the index has just been taken.
                self.left.nth(n).map(|index| unsafe { self.at(index) })
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                self.left.size_hint()
            }
        }

        impl<T, R: Rank> DoubleEndedIterator for $iter<'_, T, R> {
            #[inline]
            fn next_back(&mut self) -> Option<Self::Item> {
                // SAFETY: the index has just been taken.
                self.left.next_back().map(|index| unsafe { self.at(index) })
            }
        }

        exact_size!($iter);
    };
}

axis_iterator! {
    /// The views along an axis of a tensor of rank `R`, from [`TensorRef::axis_iter`].
    AxisIter, TensorView, "axis_iter"
}

axis_iterator! {
    /// The views along an axis of a tensor of rank `R`, from [`TensorRef::axis_iter_mut`].
    AxisIterMut, TensorViewMut, "axis_iter_mut"
}

impl<T, R: Rank> Clone for AxisIter<'_, T, R> {
    fn clone(&self) -> Self {
        Self { whole: self.whole.clone(), first: self.first.clone(), stride: self.stride, left: self.left.clone() }
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// One view for each position of `axis`, without that axis: 0 gives the rows of a matrix, and 1 its columns.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2], [3, 4]];
    /// assert!(x.axis_iter(1).eq([tensor![1, 3], tensor![2, 4]]));
    /// ```
    #[inline]
    #[track_caller]
    pub fn axis_iter(&self, axis: impl Axis) -> AxisIter<'_, T, R> {
        self.view().axis_iter(axis)
    }

    /// Like [`axis_iter`](Self::axis_iter), for writing. The views can be kept, and sent to other threads.
    #[inline]
    #[track_caller]
    pub fn axis_iter_mut(&mut self, axis: impl Axis) -> AxisIterMut<'_, T, R> {
        self.view_mut().into_axis_iter(axis)
    }
}

impl<'a, T, R: Rank> TensorView<'a, T, R> {
    /// [`TensorRef::axis_iter`], for the view's own lifetime.
    #[inline]
    #[track_caller]
    pub fn axis_iter(&self, axis: impl Axis) -> AxisIter<'a, T, R> {
        AxisIter::new(self.view(), axis.position())
    }
}

impl<'a, T, R: Rank> TensorViewMut<'a, T, R> {
    /// [`TensorRef::axis_iter_mut`], for the view's own lifetime.
    #[inline]
    #[track_caller]
    pub fn into_axis_iter(self, axis: impl Axis) -> AxisIterMut<'a, T, R> {
        AxisIterMut::new(self.shared_out(), axis.position())
    }
}

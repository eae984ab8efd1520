//! Several views that share no element.

use super::{TensorRef, TensorView, TensorViewMut};
use crate::base::OrPanic;
use crate::layout::{Axis, Rank, Sections};

impl<T, R: Rank> TensorRef<T, R> {
    /// The part before `position` along `axis`, and the part from there on. Either may be empty.
    #[inline]
    #[track_caller]
    pub fn split_at(&self, axis: impl Axis, position: impl Axis) -> (TensorView<'_, T, R>, TensorView<'_, T, R>) {
        self.view().split_at(axis, position)
    }

    /// Like [`split_at`](Self::split_at), for writing.
    #[inline]
    #[track_caller]
    pub fn split_at_mut(
        &mut self,
        axis: impl Axis,
        position: impl Axis,
    ) -> (TensorViewMut<'_, T, R>, TensorViewMut<'_, T, R>) {
        self.view_mut().into_split_at(axis, position)
    }

    /// Cuts `axis` into a number of equal parts, or at each of a list of positions.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![1, 2, 3, 4];
    /// assert_eq!(x.split(0, 2), [tensor![1, 2], tensor![3, 4]]);
    /// assert_eq!(x.split(0, [1, -1]), [tensor![1], tensor![2, 3], tensor![4]]);
    /// ```
    ///
    /// # Panics
    /// If the parts cannot be equal, or the positions are out of bounds or out of order.
    #[track_caller]
    pub fn split(&self, axis: impl Axis, sections: impl Sections) -> Vec<TensorView<'_, T, R>> {
        self.view().split(axis, sections)
    }

    /// Like [`split`](Self::split), for writing.
    #[track_caller]
    pub fn split_mut(&mut self, axis: impl Axis, sections: impl Sections) -> Vec<TensorViewMut<'_, T, R>> {
        self.view_mut().into_split(axis, sections)
    }
}

macro_rules! splits {
    ($view:ident, [$($borrow:tt)?], $whole:ident, $split_at:ident like $at_model:literal, $split:ident like $model:literal) => {
        impl<T, R: Rank> $view<'_, T, R> {
            #[doc = concat!("[`TensorRef::", $at_model, "`], for the view's own lifetime.")]
            #[inline]
            #[track_caller]
            pub fn $split_at($($borrow)? self, axis: impl Axis, position: impl Axis) -> (Self, Self) {
                let whole = self.$whole();
                let parts = whole.header.layout().split_at(axis, position).or_panic();
                // SAFETY: the parts come from this layout and are disjoint. A mutable `self` is consumed.
                parts.map(|part| unsafe { Self::new(whole.header.select(part)) }).into()
            }

            #[doc = concat!("[`TensorRef::", $model, "`], for the view's own lifetime.")]
            #[track_caller]
            pub fn $split($($borrow)? self, axis: impl Axis, sections: impl Sections) -> Vec<Self> {
                let whole = self.$whole();
                let parts = whole.header.layout().split(axis, sections).or_panic();
                // SAFETY: the parts come from this layout and are disjoint. A mutable `self` is consumed.
                parts.into_iter().map(|part| unsafe { Self::new(whole.header.select(part)) }).collect()
            }
        }
    };
}

splits!(TensorView, [&], view, split_at like "split_at", split like "split");
splits!(TensorViewMut, [], shared_out, into_split_at like "split_at_mut", into_split like "split_mut");

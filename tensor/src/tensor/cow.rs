//! A view, or a copy where one was needed.

use std::ops::Deref;

use super::{Tensor, TensorRef, TensorView};
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Dyn, Rank};

/// A view, or a copy where no strides could express the result.
///
/// ```
/// use tensor::prelude::*;
///
/// let x = tensor![[1, 2], [3, 4]];
/// assert!(matches!(x.flatten(), TensorCow::Borrowed(_)));
/// assert!(matches!(x.t().flatten(), TensorCow::Owned(_)));
/// assert_eq!(x.t().flatten().into_owned(), tensor![1, 3, 2, 4]);
/// ```
pub enum TensorCow<'a, T, R: Rank = Dyn> {
    /// Nothing was copied.
    Borrowed(TensorView<'a, T, R>),
    /// The elements were copied.
    Owned(Tensor<T, R>),
}

impl<'a, T, R: Rank> TensorCow<'a, T, R> {
    /// The copy, or a row-major copy of the view.
    #[track_caller]
    pub fn into_owned(self) -> Tensor<T, R>
    where
        T: Clone,
    {
        match self {
            Self::Borrowed(view) => view.to_owned(),
            Self::Owned(tensor) => tensor,
        }
    }

    /// Forgets the static rank.
    pub fn into_dyn(self) -> TensorCow<'a, T, Dyn> {
        self.into_rank().or_panic()
    }

    /// Gives the tensor the rank type `S`, or fails if it has another number of axes.
    pub fn into_rank<S: Rank>(self) -> Result<TensorCow<'a, T, S>, Error> {
        match self {
            Self::Borrowed(view) => view.into_rank().map(TensorCow::Borrowed),
            Self::Owned(tensor) => tensor.into_rank().map(TensorCow::Owned),
        }
    }
}

impl<T, R: Rank> Deref for TensorCow<'_, T, R> {
    type Target = TensorRef<T, R>;

    #[inline]
    fn deref(&self) -> &TensorRef<T, R> {
        match self {
            Self::Borrowed(view) => view,
            Self::Owned(tensor) => tensor,
        }
    }
}

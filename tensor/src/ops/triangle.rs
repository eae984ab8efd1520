//! The triangles of matrices.

use crate::base::OrPanic;
use crate::{Axis, Element, Error, R3, Rank, Tensor, TensorRef, comprehend};

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// A copy with zeros above a diagonal of the last two axes. The main diagonal has `offset` 0, and those above it
    /// have positive ones.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.tril(0), tensor![[1, 0, 0], [4, 5, 0]]);
    /// assert_eq!(x.triu(1), tensor![[0, 2, 3], [0, 0, 6]]);
    /// ```
    ///
    /// # Panics
    /// If there are fewer than two axes.
    #[must_use]
    #[track_caller]
    pub fn tril(&self, offset: impl Axis) -> Tensor<T, R> {
        self.band("tril", i64::MIN, offset.position() as i64)
    }

    /// Like [`tril`](Self::tril), with zeros below the diagonal.
    #[must_use]
    #[track_caller]
    pub fn triu(&self, offset: impl Axis) -> Tensor<T, R> {
        self.band("triu", offset.position() as i64, i64::MAX)
    }

    #[track_caller]
    fn band(&self, operation: &'static str, lowest: i64, highest: i64) -> Tensor<T, R> {
        let shape = self.axes().0;
        let [ref batch @ .., rows, columns] = *shape else {
            return Err(Error::shape(operation, format_args!("shape {shape:?} has fewer than two axes"))).or_panic();
        };
        band(&self.reshape([batch.iter().product(), rows, columns]), lowest, highest).into_rank_padded(shape)
    }
}

/// Keeps the diagonals from `lowest` to `highest`.
#[track_caller]
fn band<T: Element>(x: &TensorRef<T, R3>, lowest: i64, highest: i64) -> Tensor<T, R3> {
    comprehend!([n, i, j] = {
        let element = x[n, i, j];
        if (j - i >= lowest) & (j - i <= highest) { element } else { 0 as T }
    } as T)
}

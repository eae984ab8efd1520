//! Tensors as sets of values.

use super::{chunks, places};
use crate::base::OrPanic;
use crate::tensor::view_of;
use crate::ufuncs::sub;
use crate::{Ordered, R1, Rank, Tensor, TensorLike, TensorRef, comprehend};

impl<T: Ordered, R: Rank> TensorRef<T, R> {
    /// The distinct elements in ascending order. All NaNs count as one, which comes last.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![30, 10, 30, 20];
    /// assert_eq!(x.unique(), tensor![10, 20, 30]);
    /// assert_eq!(x.unique_counts().1, tensor![1, 1, 2]);
    /// assert_eq!(x.unique_indices().1, tensor![1, 3, 0]);
    /// assert_eq!(x.unique_inverse().1, tensor![2, 0, 2, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn unique(&self) -> Tensor<T, R1> {
        distinct(&self.flatten().sort(0))
    }

    /// The [`unique`](Self::unique) elements, and how often each occurs.
    #[must_use]
    #[track_caller]
    pub fn unique_counts(&self) -> (Tensor<T, R1>, Tensor<i64, R1>) {
        let sorted = self.flatten().sort(0);
        let values = distinct(&sorted);
        let counts = sub(places(&sorted, &values, true), places(&sorted, &values, false));
        (values, counts)
    }

    /// The [`unique`](Self::unique) elements, and the row-major position at which each first occurs.
    #[must_use]
    #[track_caller]
    pub fn unique_indices(&self) -> (Tensor<T, R1>, Tensor<i64, R1>) {
        let elements = self.flatten();
        let order = elements.argsort(0);
        let sorted = elements.take(0, &order);
        let values = distinct(&sorted);
        let firsts = order.take(0, places(&sorted, &values, false));
        (values, firsts)
    }

    /// The [`unique`](Self::unique) elements, and each element's index among them.
    #[must_use]
    #[track_caller]
    pub fn unique_inverse(&self) -> (Tensor<T, R1>, Tensor<i64, R>) {
        let values = self.unique();
        let indices = values.searchsorted(self);
        (values, indices)
    }

    /// Whether each element equals one in `set`, which has any shape and order. NaN equals nothing.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![[1, 2], [3, 4]].isin([4, 1]), tensor![[true, false], [false, true]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn isin(&self, set: impl TensorLike<Element = T>) -> Tensor<bool, R> {
        let sorted = view_of(&set).beside("isin", self.residence()).or_panic().flatten().sort(0);
        let (elements, mut found) = (self.flatten(), Tensor::zeros_on([self.len()], self.device()).or_panic());
        for part in chunks(elements.len(), 0).filter(|_| !sorted.is_empty()) {
            mark(&mut found.slice_axis_mut(0, part.clone()), &elements.slice_axis(0, part), &sorted);
        }
        found.into_rank_padded(self.axes().0)
    }
}

#[track_caller]
fn mark<T: Ordered>(found: &mut TensorRef<bool, R1>, x: &TensorRef<T, R1>, sorted: &TensorRef<T, R1>) {
    let passed = places(sorted, x, false);
    comprehend!(found[n] = sorted[clamp(passed[n])] == x[n] for n);
}

/// The first of each run of equal elements, or of NaNs.
#[track_caller]
fn distinct<T: Ordered>(sorted: &TensorRef<T, R1>) -> Tensor<T, R1> {
    sorted.masked_select(comprehend!(
        [n] = {
            let previous = sorted[clamp(n - 1)];
            (n == 0) | ((sorted[n] != previous) & (previous == previous))
        }
    ))
}

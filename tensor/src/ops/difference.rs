//! Differences of neighbours.

use crate::base::OrPanic;
use crate::layout::resolve_axis;
use crate::{Axis, Num, Rank, Tensor, TensorRef};

impl<T: Num, R: Rank> TensorRef<T, R> {
    /// Each element less the one before it along an axis, which gets shorter by one. Integers wrap.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![1, 4, 9, 16].diff(0), tensor![3, 5, 7]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn diff(&self, axis: impl Axis) -> Tensor<T, R> {
        let axis = resolve_axis("diff", axis.position(), self.axes().0).or_panic();
        let len = self.axes().0[axis];
        let gaps = len.saturating_sub(1);
        &*self.slice_axis(axis, len - gaps..) - &*self.slice_axis(axis, ..gaps)
    }
}

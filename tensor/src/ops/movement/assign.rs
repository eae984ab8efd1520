//! Overwriting the elements of a tensor.

use std::slice;

use crate::base::OrPanic;
use crate::layout::{R0, Rank};
use crate::tensor::view_of;
use crate::{Error, TensorLike, TensorRef, TensorView};

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// Overwrites the elements with those of `source`, which is broadcast to this shape. It needs no copy of either.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let mut x = tensor![[0; 3]; 2];
    /// x.assign([1, 2, 3]);
    /// x.slice_mut(s![.., -1]).fill(9);
    /// assert_eq!(x, tensor![[1, 2, 9], [1, 2, 9]]);
    /// ```
    ///
    /// # Panics
    /// If `source` does not broadcast to this shape. As in NumPy, it may have extra leading axes of length 1.
    #[track_caller]
    pub fn assign(&mut self, source: impl TensorLike<Element = T>) {
        let source = self.stretch("assign", "a source", view_of(&source)).or_panic();
        self.clone_elements(&source);
    }

    /// Overwrites every element with `value`.
    #[track_caller]
    pub fn fill(&mut self, value: T) {
        self.assign(single(&value));
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// `operand` broadcast to this shape. An error calls it `role`.
    pub(super) fn stretch<'a, U, S: Rank>(
        &self,
        operation: &'static str,
        role: &str,
        operand: TensorView<'a, U, S>,
    ) -> Result<TensorView<'a, U, R>, Error> {
        let (from, to) = (operand.shape(), self.shape());
        let mut operand = operand.into_dyn();
        while operand.rank() > self.rank() && operand.axes().0[0] == 1 {
            operand = operand.squeeze(0);
        }
        let mismatch = |_| Error::shape(operation, format_args!("cannot broadcast {role} of shape {from:?} to {to:?}"));
        operand.try_broadcast_to(to.clone()).map_err(mismatch)
    }
}

/// `value` as a tensor of rank 0, which goes to any device.
pub(super) fn single<T>(value: &T) -> TensorView<'_, T, R0> {
    TensorView::from(slice::from_ref(value)).travelling().squeeze(0)
}

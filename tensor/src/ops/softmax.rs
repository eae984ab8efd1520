//! Softmax and its logarithm.

use super::over::around;
use crate::base::OrPanic;
use crate::{Axis, Error, Float, Order, R3, Rank, Tensor, TensorRef, TensorView, try_comprehend};

fn softmax<T: Float>(x: &TensorRef<T, R3>) -> Result<Tensor<T, R3>, Error> {
    try_comprehend! {
        let weight[n, d, m] = (x[n, d, m] - max(x[n, e, m] for e)).exp();
        [n, d, m] = (weight[n, d, m] / sum(weight[n, e, m] for e)) as T
    }
}

// Adding `top` to `spread` first would lose the smaller one.
fn log_softmax<T: Float>(x: &TensorRef<T, R3>) -> Result<Tensor<T, R3>, Error> {
    try_comprehend! {
        let top[n, m] = max(x[n, d, m] for d);
        let spread[n, m] = sum((x[n, d, m] - top[n, m]).exp() for d).ln();
        [n, d, m] = (x[n, d, m] - top[n, m] - spread[n, m]) as T
    }
}

impl<T: Float, R: Rank> TensorRef<T, R> {
    /// Applies a kernel whose middle axis is this one.
    #[inline(always)]
    #[track_caller]
    fn by_lanes(
        &self,
        name: &'static str,
        axis: isize,
        kernel: impl Fn(&TensorRef<T, R3>) -> Result<Tensor<T, R3>, Error>,
    ) -> Tensor<T, R> {
        let (lens, first) = (around(name, self.axes().0, axis), self.erased().first.cast());
        let result = if self.is_contiguous() {
            let strides = [lens[1] * lens[2], lens[2], 1].map(|stride| stride as isize);
            // SAFETY: The elements are row-major, and the view has as many.
            kernel(&unsafe { TensorView::from_raw_parts(first, self.residence(), &lens, &strides) })
        } else {
            kernel(&self.reshape(lens))
        };
        result.or_panic().reinterpret(self.axes().0, Order::RowMajor)
    }

    /// `exp(x)` over its sum along an axis. Large values do not overflow, and negative infinity gives 0.
    ///
    /// A row is all NaN if it holds NaN or positive infinity, or nothing but negative infinity.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let scores = tensor![[1000.0, 1000.0], [0.0, f32::NEG_INFINITY]];
    /// assert_eq!(scores.softmax(-1), tensor![[0.5, 0.5], [1.0, 0.0]]);
    /// ```
    #[track_caller]
    pub fn softmax(&self, axis: impl Axis) -> Tensor<T, R> {
        self.by_lanes("softmax", axis.position(), softmax)
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that underflows.
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Tensor<T, R> {
        self.by_lanes("log_softmax", axis.position(), log_softmax)
    }
}

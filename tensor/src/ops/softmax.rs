//! Softmax and its logarithm.

use super::over::around;
use crate::{Axis, Float, Rank, Tensor, TensorRef, ufunc};

ufunc! {
    fn softmax<T: Float>(x: [T; N, D, M]) -> [T; N, D, M] {
        let weight[n, d, m] = (x[n, d, m] - max(x[n, e, m] for e)).exp();
        [n, d, m] = weight[n, d, m] / sum(weight[n, e, m] for e)
    }

    // Adding `top` to `spread` first would lose the smaller one.
    fn log_softmax<T: Float>(x: [T; N, D, M]) -> [T; N, D, M] {
        let top[n, m] = max(x[n, d, m] for d);
        let spread[n, m] = sum((x[n, d, m] - top[n, m]).exp() for d).ln();
        [n, d, m] = x[n, d, m] - top[n, m] - spread[n, m]
    }
}

impl<T: Float, R: Rank> TensorRef<T, R> {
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
        softmax(self.reshape(around("softmax", self.axes().0, axis.position()))).into_shape(self.shape())
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that underflows.
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Tensor<T, R> {
        log_softmax(self.reshape(around("log_softmax", self.axes().0, axis.position()))).into_shape(self.shape())
    }
}

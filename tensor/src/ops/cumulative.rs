//! Running sums and products.

use super::over::scan_as;
use crate::math::monoid::{Prod, Sum};
use crate::{Axis, Rank, Summable, Tensor, TensorRef};

impl<T: Summable, R: Rank> TensorRef<T, R> {
    /// The running sums along an axis, which have the type of [`sum`](Self::sum).
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![true, false, true].cumsum(0), tensor![1i64, 1, 2]);
    /// ```
    #[track_caller]
    pub fn cumsum(&self, axis: impl Axis) -> Tensor<T::Sum, R> {
        scan_as::<Sum, T::Sum, T, R>("cumsum", self, axis.position())
    }

    /// The running products along an axis, which have the type of [`sum`](Self::sum).
    #[track_caller]
    pub fn cumprod(&self, axis: impl Axis) -> Tensor<T::Sum, R> {
        scan_as::<Prod, T::Sum, T, R>("cumprod", self, axis.position())
    }
}

//! Comparing within a tolerance.

use crate::base::OrPanic;
use crate::layout::common_shape;
use crate::tensor::view_of;
use crate::ufuncs::is_close;
use crate::{Element, Rank, TensorLike, TensorRef};

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// Whether every element is within `1e-8 + 1e-5 * |other|` of `other`'s, as in NumPy's `allclose`. The two are
    /// broadcast, and NaN is close to nothing. [`is_close`](crate::ufuncs::is_close()) takes other tolerances.
    ///
    /// ```
    /// use tensor::prelude::*;
    /// use tensor::ufuncs::is_close;
    ///
    /// let x = tensor![0.1 + 0.2, 100.0];
    /// assert!(x.all_close([0.3, 100.0]));
    /// assert!(!x.all_close([0.3, 101.0]));
    /// assert!(is_close(&x, tensor![0.3, 101.0], 0.01, 0.0).all());
    /// ```
    ///
    /// # Panics
    /// If the shapes do not broadcast.
    #[must_use]
    #[track_caller]
    pub fn all_close(&self, other: impl TensorLike<Element = T>) -> bool {
        let (this, other) = (self.view().into_dyn(), view_of(&other).into_dyn());
        common_shape("all_close", this.axes().0, other.axes().0).or_panic();
        is_close::<T, _, _, _, _>(this, other, 1e-5, 1e-8).all()
    }
}

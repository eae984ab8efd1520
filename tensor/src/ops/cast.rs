//! Converting elements to another type.

use super::over::convert;
use crate::{Element, Rank, Tensor, TensorRef};

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// A row-major copy with each element converted as by `as`, which rounds once.
    ///
    /// A number is `true` unless it is zero, and a complex number made real keeps its real part.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![-1.5, 2.9, 300.0].cast::<u8>(), tensor![0, 2, 255]);
    /// ```
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Tensor<U, R> {
        convert("cast", self)
    }
}

//! Repeating a whole tensor.

use std::iter;

use crate::base::OrPanic;
use crate::layout::{Broadcast, Dims, IntoShape, Rank, checked_len};
use crate::tensor::Assembly;
use crate::{Tensor, TensorRef, TensorView};

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// The whole tensor, repeated `counts[i]` times along each axis `i`. As in broadcasting, the counts
    /// and the shape line up at their ends, and the shorter gains leading ones.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![1, 2].tile(2), tensor![1, 2, 1, 2]);
    /// assert_eq!(tensor![1, 2].tile([2, 1]), tensor![[1, 2], [1, 2]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn tile<S: Rank>(&self, counts: impl IntoShape<S>) -> Tensor<T, <R as Broadcast<S>>::Output>
    where
        R: Broadcast<S>,
    {
        let ((lens, strides), counts) = (self.axes(), counts.numbers());
        let rank = lens.len().max(counts.len());
        let axes = iter::repeat_n((1, 0), rank - lens.len()).chain(lens.iter().copied().zip(strides.iter().copied()));
        let axes = iter::repeat_n(1, rank - counts.len()).chain(counts.iter().copied()).zip(axes);
        let shape: Dims = axes.clone().map(|(count, (len, _))| count.saturating_mul(len)).collect();
        if checked_len("tile", &shape, size_of::<T>()).or_panic() == 0 {
            return Assembly::new("tile", &[0], &self.view().into_dyn()).or_panic().finish().into_rank_padded(&shape);
        }
        // Each axis becomes two, of which the outer stays in place. Without those of length 1, the rank is in bounds.
        let split = axes.flat_map(|(count, axis)| [(count, 0), axis]).filter(|&(len, _)| len != 1);
        let (lens, strides): (Dims, Dims<isize>) =
            (split.clone().map(|axis| axis.0).collect(), split.map(|axis| axis.1).collect());
        // SAFETY: the view has the checked length, and moves only as this tensor's own axes do.
        let repeated = unsafe {
            TensorView::<T>::from_raw_parts(self.erased().first.cast::<T>(), self.residence(), &lens, &strides)
        };
        repeated.to_owned().into_rank_padded(&shape)
    }
}

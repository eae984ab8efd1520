//! Coordinates at every point of a grid.

use crate::layout::{IntoShape, R1, Rank};
use crate::{Tensor, TensorRef};

/// For each vector, a tensor with an axis for each of them, which holds that vector's elements along its own axis.
/// The first vector runs down the rows, as with NumPy's `indexing="ij"`.
///
/// ```
/// use tensor::prelude::*;
///
/// let [y, x] = tensor::meshgrid([&tensor![1, 2], &tensor![10, 20, 30]]);
/// assert_eq!(y, tensor![[1, 1, 1], [2, 2, 2]]);
/// assert_eq!(x, tensor![[10, 20, 30], [10, 20, 30]]);
/// ```
#[must_use]
#[track_caller]
pub fn meshgrid<T: Clone, R: Rank, const N: usize>(vectors: [&TensorRef<T, R1>; N]) -> [Tensor<T, R>; N]
where
    [usize; N]: IntoShape<R>,
{
    let shape = vectors.map(|vector| vector.len());
    std::array::from_fn(|axis| {
        let mut own = [1; N];
        own[axis] = shape[axis];
        vectors[axis].reshape(own).broadcast_to(shape).to_owned()
    })
}

//! Counting the elements between edges.

use super::{check_ascending, chunks, places, vector};
use crate::base::OrPanic;
use crate::tensor::view_of;
use crate::{Error, Ordered, R1, Rank, Tensor, TensorLike, TensorRef, comprehend};

impl<T: Ordered, R: Rank> TensorRef<T, R> {
    /// How many elements lie from each edge up to the next. Only the last bin includes its upper edge. NaNs, and
    /// elements outside the edges, are not counted.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![0.5, 1.0, 1.5, 2.0, 7.0];
    /// assert_eq!(x.histogram(Tensor::linspace(0.0, 2.0, 3)), tensor![1, 3]);
    /// ```
    ///
    /// # Panics
    /// Unless the edges are a vector in ascending order.
    #[must_use]
    #[track_caller]
    pub fn histogram(&self, edges: impl TensorLike<Element = T>) -> Tensor<i64, R1> {
        self.try_histogram(edges).or_panic()
    }

    /// Like [`histogram`](Self::histogram), for edges that come from input.
    #[track_caller]
    pub fn try_histogram(&self, edges: impl TensorLike<Element = T>) -> Result<Tensor<i64, R1>, Error> {
        let edges = view_of(&edges);
        let edges = vector("histogram", "the edges", &edges, self)?;
        check_ascending("histogram", "the edges", &edges)?;
        let mut counts = Tensor::zeros_on([edges.len().saturating_sub(1)], self.device())?;
        if !counts.is_empty() {
            let elements = self.flatten();
            for part in chunks(elements.len(), edges.len()) {
                tally(&mut counts, &elements.slice_axis(0, part), &edges);
            }
        }
        Ok(counts)
    }
}

#[track_caller]
fn tally<T: Ordered>(counts: &mut TensorRef<i64, R1>, x: &TensorRef<T, R1>, edges: &TensorRef<T, R1>) {
    let (passed, last) = (places(edges, x, true), edges.len() - 1);
    comprehend!(counts[pad(passed[n] - 1 - (x[n] == edges[last]) as i64)] += 1 for n);
}

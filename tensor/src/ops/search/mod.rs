//! Binary search, and what is built on it.

mod histogram;
mod interp;
mod sets;

use std::ops::Range;

use crate::base::OrPanic;
use crate::tensor::view_of;
use crate::{Element, Error, Ordered, R1, Rank, Tensor, TensorCow, TensorLike, TensorRef, comprehend};

impl<T: Ordered, R: Rank> TensorRef<T, R> {
    /// For each of the values, the first index at which it could be inserted into this sorted vector and leave it
    /// sorted. NaN is the largest value, as in [`sort`](Self::sort). The order is not checked.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let sorted = tensor![10, 20, 20, 30];
    /// assert_eq!(sorted.searchsorted([5, 20, 35]), tensor![0, 1, 4]);
    /// assert_eq!(sorted.searchsorted_right([5, 20, 35]), tensor![0, 3, 4]);
    /// ```
    ///
    /// # Panics
    /// Unless this tensor has one axis.
    #[must_use]
    #[track_caller]
    pub fn searchsorted<S: Rank>(&self, values: impl TensorLike<Element = T, Rank = S>) -> Tensor<i64, S> {
        self.search("searchsorted", &view_of(&values), false).or_panic()
    }

    /// Like [`searchsorted`](Self::searchsorted), but the last such index: NumPy's `side="right"`.
    #[must_use]
    #[track_caller]
    pub fn searchsorted_right<S: Rank>(&self, values: impl TensorLike<Element = T, Rank = S>) -> Tensor<i64, S> {
        self.search("searchsorted_right", &view_of(&values), true).or_panic()
    }

    #[track_caller]
    fn search<S: Rank>(
        &self,
        operation: &'static str,
        values: &TensorRef<T, S>,
        right: bool,
    ) -> Result<Tensor<i64, S>, Error> {
        let sorted = vector(operation, "the sorted elements", self, self)?;
        let values = values.beside(operation, self.residence())?;
        Ok(places(&sorted, &values.flatten(), right).into_rank_padded(values.axes().0))
    }
}

/// How many of the `sorted` elements are below each value, or if `right`, not above it.
#[track_caller]
pub(crate) fn places<T: Ordered>(sorted: &TensorRef<T, R1>, values: &TensorRef<T, R1>, right: bool) -> Tensor<i64, R1> {
    if sorted.is_empty() {
        return Tensor::zeros_on(values.shape(), values.device()).or_panic();
    }
    // Each step settles one bit of the count, so every value takes as many, and no branch depends on the data.
    let (len, bits) = (sorted.len() as i64, i64::from(sorted.len().ilog2()));
    comprehend!(
        [n] = {
            let value = values[n];
            let mut count = 0i64;
            for bit in 0..=bits {
                let last = (count + (1i64 << (bits - bit))).min(len) - 1;
                let element = sorted[last];
                let is_before = if right {
                    (element <= value) | (value != value)
                } else {
                    (element < value) | ((value != value) & (element == element))
                };
                if is_before {
                    count = last + 1;
                }
            }
            count
        }
    )
}

/// The parts of that many values whose [`places`], of eight bytes each, are held at a time. Each has at `least` that many.
fn chunks(len: usize, least: usize) -> impl Iterator<Item = Range<usize>> {
    let chunk = least.max(1 << 19);
    (0..len).step_by(chunk).map(move |start| start..len.min(start + chunk))
}

/// `operand` at rank 1, on the device of `beside`. An error calls it `role`.
fn vector<'a, U: Element, S: Rank, T, R: Rank>(
    operation: &'static str,
    role: &str,
    operand: &'a TensorRef<U, S>,
    beside: &TensorRef<T, R>,
) -> Result<TensorCow<'a, U, R1>, Error> {
    let shape = operand.axes().0;
    if shape.len() != 1 {
        return Err(Error::shape(operation, format_args!("{role} have shape {shape:?}, and need one axis")));
    }
    operand.beside(operation, beside.residence())?.into_rank()
}

/// Checks that no element is NaN, or below the one before it. Only if one is are they read on the host.
#[track_caller]
fn check_ascending<T: Ordered>(operation: &'static str, role: &str, points: &TensorRef<T, R1>) -> Result<(), Error> {
    if points.is_empty() || comprehend!(all(points[clamp(n - 1)] <= points[n] for n)) {
        return Ok(());
    }
    let mut previous = T::LEAST;
    for (index, &point) in points.to_vec().iter().enumerate() {
        let detail = match point.partial_cmp(&previous) {
            None => format!("the one at index {index} is NaN"),
            Some(std::cmp::Ordering::Less) => format!("{point} at index {index} comes after {previous}"),
            Some(_) => {
                previous = point;
                continue;
            }
        };
        return Err(Error::argument(operation, format_args!("{role} are not sorted in ascending order: {detail}")));
    }
    Ok(())
}

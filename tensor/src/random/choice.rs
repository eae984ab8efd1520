//! Drawing from given items.

use super::Rng;
use crate::base::{Convert, OrPanic};
use crate::layout::{IntoShape, Rank};
use crate::ops::places;
use crate::tensor::view_of;
use crate::{DType, Device, Error, Ordered, Tensor, TensorLike, TensorRef};

impl Rng {
    /// Items that are drawn with equal chances, and may repeat. The items are the slices along the first axis, whose
    /// place `shape` takes.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let mut rng = Rng::seed(1);
    /// assert!(rng.choice([20], [2, 3, 5]).isin([2, 3, 5]).all());
    /// assert_eq!(rng.choice_weighted([2], ["never", "always"], [0, 3]), tensor!["always", "always"]);
    /// assert_eq!(rng.choice_distinct([3], [2, 3, 5]).sort(0), tensor![2, 3, 5]);
    /// ```
    ///
    /// # Panics
    /// If there are no items to draw from.
    #[track_caller]
    pub fn choice<T: Clone, R: Rank, S: Rank>(
        &mut self,
        shape: impl IntoShape<S>,
        items: impl TensorLike<Element = T, Rank = R>,
    ) -> Tensor<T, S::Spliced<R>> {
        let items = view_of(&items);
        let count = count("choice", items.axes().0, shape.numbers()).or_panic();
        pick(&items, &self.integers(shape, 0..count.max(1) as i64))
    }

    /// Like [`choice`](Self::choice), with chances in proportion to `weights`, which need not add up to 1.
    ///
    /// # Panics
    /// Unless each item has one weight, which is finite and not negative, and some weight is not zero.
    #[track_caller]
    pub fn choice_weighted<T: Clone, R: Rank, S: Rank>(
        &mut self,
        shape: impl IntoShape<S>,
        items: impl TensorLike<Element = T, Rank = R>,
        weights: impl TensorLike<Element: Ordered>,
    ) -> Tensor<T, S::Spliced<R>> {
        let (items, weights) = (view_of(&items), view_of(&weights));
        let count = count("choice_weighted", items.axes().0, shape.numbers()).or_panic();
        if weights.axes().0 != [count] {
            let detail = format_args!("weights of shape {:?} do not fit {count} items", weights.shape());
            return Err(Error::shape("choice_weighted", detail)).or_panic();
        }
        let totals = running_totals(weights.to_vec().into_iter().map(Convert::convert).collect()).or_panic();
        // A point is below the last total, and never in the empty interval of a weight of zero.
        let points = self.uniform(shape, 0.0..totals[count - 1]);
        let indices = places(&view_of(&totals), &points.flatten(), true);
        pick(&items, &indices.into_rank_padded::<S>(points.axes().0))
    }

    /// Like [`choice`](Self::choice), but no item is drawn twice: NumPy's `replace=False`. It takes a position of the
    /// stream for each of the items, and time in proportion to them.
    ///
    /// # Panics
    /// If there are too few items.
    #[track_caller]
    pub fn choice_distinct<T: Clone, R: Rank, S: Rank>(
        &mut self,
        shape: impl IntoShape<S>,
        items: impl TensorLike<Element = T, Rank = R>,
    ) -> Tensor<T, S::Spliced<R>> {
        let items = view_of(&items);
        let count = count("choice_distinct", items.axes().0, shape.numbers()).or_panic();
        let wanted = shape.numbers().iter().fold(1, |product, &len| len.saturating_mul(product));
        if wanted > count {
            let detail = format_args!("cannot draw {wanted} of {count} items without repeating one");
            return Err(Error::argument("choice_distinct", detail)).or_panic();
        }
        pick(&items, &self.first_of_permutation("choice_distinct", count, wanted).into_shape(shape))
    }
}

/// The number of items, which may be zero only if none is drawn.
fn count(operation: &'static str, items: &[usize], drawn: &[usize]) -> Result<usize, Error> {
    let count = items.first().copied().filter(|&count| count > 0 || drawn.contains(&0));
    count.ok_or_else(|| Error::shape(operation, format_args!("shape {items:?} has no items along a first axis")))
}

/// The items at the indices. Numbers in a slice go to the indices' device first, and other items stay on the host.
#[track_caller]
fn pick<T: Clone, R: Rank, S: Rank>(items: &TensorRef<T, R>, indices: &TensorRef<i64, S>) -> Tensor<T, S::Spliced<R>> {
    match (indices.mirror().filter(|_| items.mirror().is_none()), DType::of::<T>()) {
        (None, _) => items.take(0, indices),
        (Some(_), None) => items.take(0, indices.to(Device::Cpu).or_panic()),
        (Some(mirror), Some(dtype)) => {
            // SAFETY: `dtype` is that of `T`, and `assign` writes every element before one is read.
            let mut moved =
                unsafe { Tensor::<T, R>::unwritten("choice", items.axes().0, mirror.runtime(), dtype) }.or_panic();
            moved.assign(items);
            moved.take(0, indices)
        }
    }
}

/// They are added in order on the host, so they never fall, and are the same for every device.
fn running_totals(mut weights: Vec<f64>) -> Result<Vec<f64>, Error> {
    if let Some(index) = weights.iter().position(|weight| !(0.0..=f64::MAX).contains(weight)) {
        let detail = format_args!("weight {} at index {index} is negative or not finite", weights[index]);
        return Err(Error::argument("choice_weighted", detail));
    }
    let (largest, mut total) = (weights.iter().copied().fold(0.0, f64::max), 0.0);
    if largest == 0.0 {
        return Err(Error::argument("choice_weighted", "no weight is above zero"));
    }
    for weight in &mut weights {
        total += *weight / largest;
        *weight = total;
    }
    Ok(weights)
}

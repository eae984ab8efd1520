//! Medians and quantiles.

use super::key::key_of;
use super::{BATCHES, SELECT_WORK};
use crate::base::OrPanic;
use crate::exec::cpu::parallel::for_each;
use crate::layout::{Dims, resolve_axis};
use crate::plan::target::Target;
use crate::{Axis, Element, Error, Ordered, R1, R2, Rank, Summable, Tensor, TensorRef, ufunc};

ufunc! {
    /// The point at `share` of the way from `low` to `high`, or NaN if the lane's `last` value is.
    fn between<T: Ordered, U: Element>(low: T, high: T, last: T, share: f64) -> U {
        let (a, b) = (low as f64, high as f64);
        (if last != last {
            f64::NAN
        } else if share == 0.0f64 || a == b {
            a
        } else if share == 0.5f64 {
            a.midpoint(b)
        } else if !(b - a).is_finite() {
            a * (1.0f64 - share) + b * share
        } else if share < 0.5f64 {
            a + (b - a) * share
        } else {
            b - (b - a) * (1.0f64 - share)
        }) as U
    }
}

impl<T: Ordered + Summable, R: Rank> TensorRef<T, R> {
    /// The middle element in sorted order, or the mean of the middle two; NaN if any element is.
    /// It is an `f64` for `bool` and integers.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[7, 1, 3], [4, 9, 8]];
    /// assert_eq!(x.median(), 5.5);
    /// assert_eq!(x.median_axis(1), tensor![3.0, 8.0]);
    /// assert_eq!(x.quantile(0.25), 3.25);
    /// ```
    ///
    /// # Panics
    /// If there are no elements.
    #[track_caller]
    pub fn median(&self) -> T::Mean {
        self.try_median().or_panic()
    }

    /// Like [`median`](Self::median), for a tensor that may be empty.
    pub fn try_median(&self) -> Result<T::Mean, Error> {
        self.whole_quantile("median", 0.5)
    }

    /// [`median`](Self::median) along one axis, which is dropped.
    #[track_caller]
    pub fn median_axis(&self, axis: impl Axis) -> Tensor<T::Mean, R::Smaller> {
        self.lane_quantiles("median_axis", axis.position(), 0.5).or_panic()
    }

    /// The value at `q` of the way through the sorted elements, on the straight line between the nearest two, as in
    /// NumPy; NaN if any element is.
    ///
    /// # Panics
    /// If there are no elements, or `q` is not from 0 to 1.
    #[track_caller]
    pub fn quantile(&self, q: impl Into<f64>) -> T::Mean {
        self.try_quantile(q).or_panic()
    }

    /// Like [`quantile`](Self::quantile), for a tensor that may be empty, or a `q` that comes from input.
    pub fn try_quantile(&self, q: impl Into<f64>) -> Result<T::Mean, Error> {
        self.whole_quantile("quantile", q.into())
    }

    /// [`quantile`](Self::quantile) along one axis, which is dropped.
    #[track_caller]
    pub fn quantile_axis(&self, axis: impl Axis, q: impl Into<f64>) -> Tensor<T::Mean, R::Smaller> {
        self.lane_quantiles("quantile_axis", axis.position(), q.into()).or_panic()
    }

    fn whole_quantile(&self, operation: &'static str, q: f64) -> Result<T::Mean, Error> {
        check(operation, self.axes().0, self.len(), q)?;
        Ok(quantiles(self.try_to_owned()?.into_rank_padded(&[1, self.len()]), q)?.item())
    }

    fn lane_quantiles(
        &self,
        operation: &'static str,
        axis: isize,
        q: f64,
    ) -> Result<Tensor<T::Mean, R::Smaller>, Error> {
        let lens = self.axes().0;
        let axis = resolve_axis(operation, axis, lens)?;
        check(operation, lens, lens[axis], q)?;
        let kept: Dims = lens[..axis].iter().chain(&lens[axis + 1..]).copied().collect();
        let rows = self.move_axis(axis, -1).try_to_owned()?.into_rank_padded(&[self.len() / lens[axis], lens[axis]]);
        Ok(crate::driver::faults::deferring(|| quantiles(rows, q))?.into_rank_padded(&kept))
    }
}

fn check(operation: &'static str, shape: &[usize], len: usize, q: f64) -> Result<(), Error> {
    if !(0.0..=1.0).contains(&q) {
        return Err(Error::argument(operation, format_args!("q is {q}, which is not from 0 to 1")));
    }
    if len == 0 {
        let detail = format_args!("there is no element to choose, as shape {shape:?} is empty where it is reduced");
        return Err(Error::shape(operation, detail));
    }
    Ok(())
}

/// The quantile of each row.
fn quantiles<T: Ordered + Summable>(mut rows: Tensor<T, R2>, q: f64) -> Result<Tensor<T::Mean, R1>, Error> {
    let last = rows.shape()[1] - 1;
    let place = last as f64 * q;
    let low = (place as usize).min(last);
    let ranks = [low, (low + 1).min(last), last];
    if rows.mirror().is_some() {
        rows = rows.sort(1);
    } else {
        partition(&mut rows, ranks);
    }
    let [low, high, last] = ranks.map(|rank| rows.index_axis(1, rank));
    between::try_call::<T, T::Mean, _, _, _, _>(low, high, last, place.fract())
}

/// Gives each row its sorted elements at these ascending `ranks`, in linear time.
fn partition<T: Ordered>(rows: &mut Tensor<T, R2>, ranks: [usize; 3]) {
    let [count, len] = rows.shape();
    let threads = Target::cpu().threads(rows.len().saturating_mul(SELECT_WORK), rayon::current_num_threads);
    let batch = count.div_ceil(threads * BATCHES).max(1);
    for_each(threads, rows.as_mut_slice().expect("it is contiguous").chunks_mut(batch * len), |rows| {
        for row in rows.chunks_exact_mut(len) {
            let mut done = 0;
            for rank in ranks {
                if rank >= done {
                    row[done..].select_nth_unstable_by_key(rank - done, |&value| key_of(value));
                    done = rank + 1;
                }
            }
        }
    });
}

//! Linear interpolation in a table.

use super::{check_ascending, places, vector};
use crate::base::OrPanic;
use crate::tensor::view_of;
use crate::{Element, Error, Ordered, R1, Rank, Summable, Tensor, TensorLike, TensorRef, comprehend};

impl<T: Ordered, R: Rank> TensorRef<T, R> {
    /// At each element, the value of the straight lines that join the points `(xs[i], ys[i])`. Beyond the ends it
    /// is the nearest end's. It is computed in `f64`, and is one if `ys` holds integers.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![-1.0, 0.5, 3.0].interp([0.0, 2.0], [10.0, 20.0]), tensor![10.0, 12.5, 20.0]);
    /// ```
    ///
    /// # Panics
    /// Unless `xs` and `ys` are vectors of one length, which is not zero, and `xs` is in ascending order.
    #[must_use]
    #[track_caller]
    pub fn interp<U: Ordered + Summable>(
        &self,
        xs: impl TensorLike<Element = T>,
        ys: impl TensorLike<Element = U>,
    ) -> Tensor<U::Mean, R> {
        self.try_interp(xs, ys).or_panic()
    }

    /// Like [`interp`](Self::interp), for a table that comes from input.
    #[track_caller]
    pub fn try_interp<U: Ordered + Summable>(
        &self,
        xs: impl TensorLike<Element = T>,
        ys: impl TensorLike<Element = U>,
    ) -> Result<Tensor<U::Mean, R>, Error> {
        let (xs, ys) = (view_of(&xs), view_of(&ys));
        let (xs, ys) = (vector("interp", "the `xs`", &xs, self)?, vector("interp", "the `ys`", &ys, self)?);
        if xs.len() != ys.len() {
            return Err(Error::shape("interp", format_args!("there are {} `xs`, but {} `ys`", xs.len(), ys.len())));
        }
        if xs.is_empty() {
            return Err(Error::shape("interp", "`xs` and `ys` are empty"));
        }
        check_ascending("interp", "the `xs`", &xs)?;
        Ok(lines::<T, U, U::Mean>(&self.flatten(), &xs, &ys).into_rank_padded(self.axes().0))
    }
}

#[track_caller]
fn lines<T: Ordered, U: Ordered, V: Element>(
    x: &TensorRef<T, R1>,
    xs: &TensorRef<T, R1>,
    ys: &TensorRef<U, R1>,
) -> Tensor<V, R1> {
    let passed = places(xs, x, true);
    // Beyond an end, both neighbours are that end. An infinite neighbour can make one form of the line NaN.
    comprehend!(
        [n] = {
            let (at, x0, x1) = (x[n] as f64, xs[clamp(passed[n] - 1)] as f64, xs[clamp(passed[n])] as f64);
            let (y0, y1) = (ys[clamp(passed[n] - 1)] as f64, ys[clamp(passed[n])] as f64);
            let slope = (y1 - y0) / (x1 - x0);
            let forwards = slope * (at - x0) + y0;
            if at.is_nan() {
                at
            } else if at == x0 || x0 == x1 || y0 == y1 {
                y0
            } else if forwards.is_nan() {
                slope * (at - x1) + y1
            } else {
                forwards
            }
        } as V
    )
}

//! Repeating each slice along an axis.

use std::iter;

use crate::base::{Convert, OrPanic, Seal};
use crate::layout::{Axis, Dims, Rank, checked_len, resolve_axis};
use crate::storage::reserve_vec;
use crate::tensor::view_of;
use crate::{Element, Error, Int, Tensor, TensorLike, TensorRef};

/// How often [`repeat`](TensorRef::repeat) repeats: a `usize`, or a list of integers with one for each position.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how often to repeat",
    label = "expected a `usize`, or a tensor, an array, a slice or a `Vec` of integers"
)]
pub trait Repeats {
    #[doc(hidden)]
    fn counts(&self, _: Seal) -> Result<Vec<usize>, Error>;
}

#[diagnostic::do_not_recommend]
impl Repeats for usize {
    fn counts(&self, _: Seal) -> Result<Vec<usize>, Error> {
        Ok(vec![*self])
    }
}

#[diagnostic::do_not_recommend]
impl<L: TensorLike<Element: Int>> Repeats for L {
    fn counts(&self, _: Seal) -> Result<Vec<usize>, Error> {
        let counts = view_of(self);
        if counts.rank() > 1 {
            let shape = counts.shape();
            return Err(Error::shape("repeat", format_args!("the counts have shape {shape:?}, and need one axis")));
        }
        let count = |count: L::Element| match count < Element::ZERO {
            true => Err(Error::argument("repeat", format_args!("count {count} is negative"))),
            false => Ok(usize::try_from(Convert::convert::<u128>(count)).unwrap_or(usize::MAX)),
        };
        counts.to_vec().into_iter().map(count).collect()
    }
}

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// Each slice along `axis`, repeated in its place. `counts` is one number for all of them, or a list.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2], [3, 4]];
    /// assert_eq!(x.repeat(1, 2), tensor![[1, 1, 2, 2], [3, 3, 4, 4]]);
    /// assert_eq!(x.repeat(0, [0, 2]), tensor![[3, 4], [3, 4]]);
    /// ```
    ///
    /// # Panics
    /// If a count is negative, or there is neither one count nor one for each position.
    #[must_use]
    #[track_caller]
    pub fn repeat(&self, axis: impl Axis, counts: impl Repeats) -> Tensor<T, R> {
        self.try_repeat(axis.position(), &counts.counts(Seal).or_panic()).or_panic()
    }

    #[track_caller]
    fn try_repeat(&self, axis: isize, counts: &[usize]) -> Result<Tensor<T, R>, Error> {
        let lens = self.axes().0;
        let (axis, mut shape) = (resolve_axis("repeat", axis, lens)?, Dims::from(lens));
        shape[axis] = match *counts {
            [count] => count.saturating_mul(lens[axis]),
            _ if counts.len() == lens[axis] => counts.iter().fold(0, |total, &count| count.saturating_add(total)),
            _ => {
                let detail = format_args!("{} counts do not fit axis {axis} of shape {lens:?}", counts.len());
                return Err(Error::shape("repeat", detail));
            }
        };
        if checked_len("repeat", &shape, size_of::<T>())? == 0 {
            return Ok(self.slice_axis(axis, ..0).to_owned().into_rank_padded(&shape));
        }
        if let [count] = *counts {
            let (outer, inner) = (lens[..=axis].iter().product(), lens[axis + 1..].iter().product());
            let slices = self.reshape([outer, 1, inner]);
            return Ok(slices.broadcast_to([outer, count, inner]).try_to_owned()?.into_rank_padded(&shape));
        }
        let mut indices = reserve_vec(shape[axis])?;
        indices.extend(counts.iter().zip(0i64..).flat_map(|(&count, index)| iter::repeat_n(index, count)));
        Ok(self.take(axis, indices))
    }
}

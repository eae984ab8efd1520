//! Elements that are picked by their indices.

use crate::base::OrPanic;
use crate::layout::{Axis, Dims, Order, Rank, fill_dense_strides, resolve_axis};
use crate::tensor::view_of;
use crate::{Error, Int, Tensor, TensorLike, TensorRef};

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// The slices at `indices` along `axis`, whose place the axes of `indices` take. The indices have any
    /// integer type, may repeat, and count from the end if negative.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.take(1, [-1, 0]), tensor![[3, 1], [6, 4]]);
    /// assert_eq!(x.take(0, tensor![[0u8, 1], [1, 1]]).shape(), [2, 2, 3]);
    /// ```
    ///
    /// # Panics
    /// If an index is out of bounds.
    #[must_use]
    #[track_caller]
    pub fn take<S: Rank>(
        &self,
        axis: impl Axis,
        indices: impl TensorLike<Element: Int, Rank = S>,
    ) -> Tensor<T, S::Spliced<R>> {
        self.try_take(axis.position(), &view_of(&indices)).or_panic()
    }

    #[track_caller]
    fn try_take<I: Int, S: Rank, Out: Rank>(
        &self,
        axis: isize,
        indices: &TensorRef<I, S>,
    ) -> Result<Tensor<T, Out>, Error> {
        let lens = self.axes().0;
        let axis = resolve_axis("take", axis, lens)?;
        let shape: Dims = lens[..axis].iter().chain(indices.axes().0).chain(&lens[axis + 1..]).copied().collect();
        let mut leaps = Dims::from_iter(shape.iter().map(|_| 0));
        fill_dense_strides(indices.axes().0, Order::RowMajor, &mut leaps[axis..][..indices.rank()]);
        let across = |own: &[isize]| {
            own[..axis].iter().chain(indices.axes().0.iter().map(|_| &0)).chain(&own[axis + 1..]).copied().collect()
        };
        // SAFETY: the axes of the indices take the place of this one, and the others are this tensor's.
        unsafe { self.gather("take", (axis, indices), (&shape, &leaps), across) }
    }

    /// For each lane along `axis`, the elements at the indices in the matching lane of `indices`, such as
    /// [`argsort`](Self::argsort) gives. The two have the same rank, and broadcast along the other axes.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.take_along_axis(1, tensor![[2], [0]]), tensor![[3], [4]]);
    /// ```
    ///
    /// # Panics
    /// If the shapes do not fit, or an index is out of bounds. A negative one counts from the end.
    #[must_use]
    #[track_caller]
    pub fn take_along_axis(&self, axis: impl Axis, indices: impl TensorLike<Element: Int>) -> Tensor<T, R> {
        self.try_take_along_axis(axis.position(), &view_of(&indices)).or_panic()
    }

    #[track_caller]
    fn try_take_along_axis<I: Int, S: Rank>(
        &self,
        axis: isize,
        indices: &TensorRef<I, S>,
    ) -> Result<Tensor<T, R>, Error> {
        const OPERATION: &str = "take_along_axis";
        let (lens, given) = (self.axes().0, indices.axes().0);
        let axis = resolve_axis(OPERATION, axis, lens)?;
        let fits = |other: usize| other == axis || lens[other] == given[other] || lens[other] == 1 || given[other] == 1;
        if given.len() != lens.len() || !(0..lens.len()).all(fits) {
            let detail = format_args!("indices of shape {given:?} do not fit shape {lens:?} along axis {axis}");
            return Err(Error::shape(OPERATION, detail));
        }
        let from_indices = |other: usize| other == axis || lens[other] == 1;
        let shape: Dims = (0..lens.len()).map(|other| if from_indices(other) { given } else { lens }[other]).collect();
        let across = |strides: &[isize]| -> Dims<isize> {
            (0..lens.len()).map(|other| if from_indices(other) { 0 } else { strides[other] }).collect()
        };
        let mut leaps = Dims::from_iter(shape.iter().map(|_| 0));
        fill_dense_strides(given, Order::RowMajor, &mut leaps);
        leaps.iter_mut().zip(given).filter(|(_, len)| **len == 1).for_each(|(leap, _)| *leap = 0);
        // SAFETY: the two broadcast to the shape along the other axes.
        unsafe { self.gather(OPERATION, (axis, indices), (&shape, &leaps), across) }
    }
}

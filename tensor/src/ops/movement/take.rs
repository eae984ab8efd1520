//! Elements that are picked by their indices.

use std::alloc::Layout;
use std::{iter, mem, slice};

use crate::base::OrPanic;
use crate::layout::{
    Axis, Dims, Dyn, Offsets, Order, Rank, Strided, checked_len, fill_dense_strides, is_dense, resolve_axis,
};
use crate::storage::{Filling, RawBuffer};
use crate::tensor::view_of;
use crate::{Error, Int, Tensor, TensorCow, TensorLike, TensorRef};

/// The tiled copy moves about this many elements in the time of one read that misses the cache.
const COPIES_PER_MISS: usize = 4;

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
        let len = checked_len("take", &shape, size_of::<T>())?;
        if let Some(mirror) = self.mirror() {
            let (own, mut leaps) = (self.axes().1, Dims::from_iter(shape.iter().map(|_| 0)));
            fill_dense_strides(indices.axes().0, Order::RowMajor, &mut leaps[axis..][..indices.rank()]);
            let strides: Dims<isize> =
                [&own[..axis], &vec![0; indices.rank()], &own[axis + 1..]].concat().into_iter().collect();
            // SAFETY: the axes of the indices take the place of this one, and the others are this tensor's.
            return unsafe { self.gather("take", mirror, (axis, indices), &shape, [&strides, &leaps]) };
        }
        indices.beside("take", self.residence())?;
        check_indices("take", indices, axis, lens)?;
        if len == 0 {
            return Tensor::collect("take", &shape, iter::empty());
        }
        let streams = is_dense(&lens[axis + 1..], &self.axes().1[axis + 1..], Order::RowMajor)
            && (axis == 0 || self.is_contiguous());
        let source = if streams { self.into() } else { self.compacted(len) };
        let strides = source.axes().1;
        let outer = Offsets::<Dyn>::new(Strided { shape: &lens[..axis], strides: &strides[..axis] });
        let inner = Strided { shape: &lens[axis + 1..], strides: &strides[axis + 1..] };
        let (run, first) = (inner.shape.iter().product(), source.as_ptr());
        let picks = indices.copy_with(|&index| strides[axis].wrapping_mul(position(index, lens[axis])))?.into_vec();

        let buffer = RawBuffer::new(len, Layout::new::<T>())?;
        let mut taken = Filling::new(buffer.as_ptr().cast::<T>());
        // SAFETY: the three offsets add up to that of an element, as the indices are in bounds. Their
        // combinations are as many as the buffer holds, and it is dropped after `taken`.
        unsafe {
            let starts = outer.flat_map(|row| picks.iter().map(move |pick| first.offset(row + pick)));
            if run == 1 {
                starts.for_each(|start| taken.push((*start).clone()));
            } else if is_dense(inner.shape, inner.strides, Order::RowMajor) {
                starts.for_each(|start| taken.extend_from_slice(slice::from_raw_parts(start, run)));
            } else {
                let inner = Offsets::<Dyn>::new(inner);
                starts.for_each(|start| inner.clone().for_each(|offset| taken.push((*start.offset(offset)).clone())));
            }
            taken.finish();
            Ok(Tensor::from_raw_buffer(buffer, &shape))
        }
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
        let len = checked_len(OPERATION, &shape, size_of::<T>())?;
        let across = |strides: &[isize]| -> Dims<isize> {
            (0..lens.len()).map(|other| if from_indices(other) { 0 } else { strides[other] }).collect()
        };
        if let Some(mirror) = self.mirror() {
            let mut leaps = Dims::from_iter(shape.iter().map(|_| 0));
            fill_dense_strides(given, Order::RowMajor, &mut leaps);
            leaps.iter_mut().zip(given).filter(|(_, len)| **len == 1).for_each(|(leap, _)| *leap = 0);
            // SAFETY: the two broadcast to the shape along the other axes.
            return unsafe {
                self.gather(OPERATION, mirror, (axis, indices), &shape, [&across(self.axes().1), &leaps])
            };
        }
        indices.beside(OPERATION, self.residence())?;
        check_indices(OPERATION, indices, axis, lens)?;

        let source = self.compacted(len);
        let (first, strides) = (source.as_ptr(), source.axes().1);
        let across = across(strides);
        let mut lanes = Offsets::<R>::new(Strided { shape: &shape, strides: &across });
        let indices = indices.compacted(len);
        let indices = indices.try_broadcast_to(&shape)?;
        let elements = indices.iter().map(|&index| {
            let lane = lanes.next().expect("the shapes are equal");
            // SAFETY: the lane is one of the source's, and the index is in bounds.
            unsafe { &*first.offset(lane + position(index, lens[axis]) * strides[axis]) }.clone()
        });
        Tensor::collect(OPERATION, &shape, elements)
    }

    /// The tensor itself, or a row-major copy if that costs less than `reads` reads across its strides.
    pub(super) fn compacted(&self, reads: usize) -> TensorCow<'_, T, R> {
        let (shape, strides) = self.axes();
        let steps = shape.iter().zip(strides).filter(|&(&len, &stride)| len > 1 && stride != 0);
        let in_order = steps.rev().is_sorted_by_key(|(_, stride)| stride.unsigned_abs());
        let pays = !in_order && !mem::needs_drop::<T>() && self.len() / COPIES_PER_MISS <= reads;
        pays.then(|| self.duplicate_with(T::clone).ok()).flatten().map_or_else(|| self.into(), TensorCow::Owned)
    }
}

/// An index that is in bounds, counted from the start.
#[inline]
fn position<I: Int>(index: I, len: usize) -> isize {
    I::convert::<isize>(index) + if index < I::ZERO { len as isize } else { 0 }
}

fn check_indices<I: Int, S: Rank>(
    operation: &'static str,
    indices: &TensorRef<I, S>,
    axis: usize,
    shape: &[usize],
) -> Result<(), Error> {
    // The ends are brought into the type of the indices, so that the test vectorises.
    let len = shape[axis] as i128;
    let low = I::of_i128((-len).max(I::convert(I::MIN)));
    let high = I::of_u128((len as u128).saturating_sub(1).min(I::convert(I::MAX)));
    let outside = |index: I| (len == 0) | (index < low) | (index > high);
    if !indices.fold(false, |any, &index| any | outside(index)) {
        return Ok(());
    }
    let index = indices.iter().find(|&&index| outside(index)).expect("one is outside");
    Err(Error::index(operation, format_args!("index {index} is out of bounds for axis {axis} of shape {shape:?}")))
}

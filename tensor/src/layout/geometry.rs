//! What a view operation starts from, and what it gives.

use std::iter;

use super::{Order, PerAxis, Rank, fill_dense_strides};

/// The shape and the strides of an existing tensor or view. Each view operation is a method of this.
/// It is `pub` only to appear in sealed traits.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [isize],
}

impl Strided<'_> {
    /// Each axis's length and stride.
    #[inline]
    pub(super) fn axes(self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        iter::zip(self.shape.iter().copied(), self.strides.iter().copied())
    }

    /// The fewest axes that reach the same elements in the same order, last first. None has length 1.
    /// The shape must not be empty.
    #[inline]
    pub(super) fn runs(self) -> impl Iterator<Item = (usize, isize)> {
        let mut axes = self.axes().rev().filter(|&(len, _)| len != 1).peekable();
        iter::from_fn(move || {
            let (mut len, stride) = axes.next()?;
            while let Some((outer, _)) = axes.next_if(|&(_, next)| stride.checked_mul(len as isize) == Some(next)) {
                len *= outer;
            }
            Some((len, stride))
        })
    }
}

/// A new view of the elements of a [`Strided`]. Each of its positions leads to one of them.
#[derive(Clone)]
pub struct Geometry<R: Rank> {
    /// From the old first element to the new one. It means nothing if the shape is empty.
    pub(crate) offset: isize,
    pub(crate) shape: R::Shape,
    pub(crate) strides: R::Strides,
}

impl<R: Rank> Geometry<R> {
    /// `rank` axes that are yet to be [set](Self::set).
    #[inline]
    pub(super) fn blank(rank: usize) -> Self {
        Self { offset: 0, shape: PerAxis::zeroed(rank), strides: PerAxis::zeroed(rank) }
    }

    #[inline]
    pub(super) fn from_axes(rank: usize, axes: impl Iterator<Item = (usize, isize)>) -> Self {
        let mut geometry = Self::blank(rank);
        axes.enumerate().for_each(|(axis, (len, stride))| geometry.set(axis, len, stride));
        geometry
    }

    #[inline]
    pub(crate) fn unchanged(source: Strided<'_>) -> Self {
        Self { offset: 0, shape: PerAxis::copy_of(source.shape), strides: PerAxis::copy_of(source.strides) }
    }

    #[inline]
    pub(crate) fn row_major(shape: &[usize]) -> Self {
        let mut geometry = Self { shape: PerAxis::copy_of(shape), ..Self::blank(shape.len()) };
        fill_dense_strides(shape, Order::RowMajor, geometry.strides.as_mut());
        geometry
    }

    #[inline]
    pub(super) fn set(&mut self, axis: usize, len: usize, stride: isize) {
        (self.shape[axis], self.strides[axis]) = (len, stride);
    }

    /// Moves the first element. It can wrap only when the shape is empty.
    #[inline]
    pub(super) fn skip(&mut self, places: usize, stride: isize) {
        self.offset = self.offset.wrapping_add(stride.wrapping_mul(places as isize));
    }

    #[inline]
    pub(crate) fn strided(&self) -> Strided<'_> {
        Strided { shape: self.shape.as_ref(), strides: self.strides.as_ref() }
    }
}

//! Views that reorder, add, drop or repeat axes.
//!
//! Only `broadcast_to` and `windows` can lead two positions to one element.

use std::iter;

use super::axis::{from_start, no_such_axis};
use super::{Axes, Axis, Geometry, IntoShape, Position, Rank, Strided, checked_len, resolve_axis};
use crate::Error;

impl Strided<'_> {
    #[inline]
    pub(crate) fn t<R: Rank>(self) -> Result<Geometry<R>, Error> {
        if self.shape.len() < 2 { Ok(Geometry::unchanged(self)) } else { self.swap_axes(-2, -1) }
    }

    /// All the axes in reverse, which exchanges row-major and column-major order.
    #[inline]
    pub(crate) fn reversed_axes<R: Rank>(self) -> Geometry<R> {
        Geometry::from_axes(self.shape.len(), self.axes().rev())
    }

    #[inline]
    pub(crate) fn swap_axes<R: Rank>(self, first: impl Axis, second: impl Axis) -> Result<Geometry<R>, Error> {
        let first = resolve_axis("swap_axes", first.position(), self.shape)?;
        let second = resolve_axis("swap_axes", second.position(), self.shape)?;
        let mut swapped = Geometry::<R>::unchanged(self);
        swapped.shape.as_mut().swap(first, second);
        swapped.strides.as_mut().swap(first, second);
        Ok(swapped)
    }

    pub(crate) fn move_axis<R: Rank>(self, from: impl Axis, to: impl Axis) -> Result<Geometry<R>, Error> {
        let from = resolve_axis("move_axis", from.position(), self.shape)?;
        let to = resolve_axis("move_axis", to.position(), self.shape)?;
        let mut moved = Geometry::<R>::unchanged(self);
        let (between, turn) = if from < to { (from..=to, 1) } else { (to..=from, from - to) };
        moved.shape.as_mut()[between.clone()].rotate_left(turn);
        moved.strides.as_mut()[between].rotate_left(turn);
        Ok(moved)
    }

    pub(crate) fn permute<R: Rank>(self, axes: impl Axes) -> Result<Geometry<R>, Error> {
        let (axes, shape) = (axes.positions(), self.shape);
        let invalid = || Error::shape("permute", format_args!("{axes:?} must name each axis of shape {shape:?} once"));
        if axes.len() != shape.len() {
            return Err(invalid());
        }
        let mut permuted = Geometry::blank(shape.len());
        let mut seen = 0u64;
        for (new, &old) in axes.iter().enumerate() {
            let old = resolve_axis("permute", old, shape)?;
            if seen & 1 << old != 0 {
                return Err(invalid());
            }
            seen |= 1 << old;
            permuted.set(new, shape[old], self.strides[old]);
        }
        Ok(permuted)
    }

    #[inline]
    pub(crate) fn flip<R: Rank>(self, axis: impl Axis) -> Result<Geometry<R>, Error> {
        let axis = resolve_axis("flip", axis.position(), self.shape)?;
        let mut flipped = Geometry::<R>::unchanged(self);
        flipped.skip(self.shape[axis].saturating_sub(1), self.strides[axis]);
        flipped.strides[axis] = self.strides[axis].wrapping_neg();
        Ok(flipped)
    }

    /// The elements at position 0 of `axis`, which the caller must know to exist before it uses them.
    #[inline]
    pub(crate) fn without_axis<R: Rank>(self, axis: usize) -> Geometry<R> {
        let others = self.axes().enumerate().filter(|&(other, _)| other != axis).map(|(_, kept)| kept);
        Geometry::from_axes(self.shape.len() - 1, others)
    }

    #[inline]
    pub(crate) fn squeeze<R: Rank>(self, axis: impl Axis) -> Result<Geometry<R>, Error> {
        let shape = self.shape;
        let axis = resolve_axis("squeeze", axis.position(), shape)?;
        if shape[axis] != 1 {
            return Err(Error::shape("squeeze", format_args!("axis {axis} of shape {shape:?} does not have length 1")));
        }
        Ok(self.without_axis(axis))
    }

    #[inline]
    pub(crate) fn unsqueeze<R: Rank>(self, axis: impl Axis) -> Result<Geometry<R>, Error> {
        let (given, rank) = (axis.position(), self.shape.len() + 1);
        let axis = from_start(given, rank).filter(|&axis| axis < rank);
        let axis = axis.ok_or_else(|| no_such_axis("unsqueeze", given, self.shape))?;
        let axes = self.axes().take(axis).chain([(1, 1)]).chain(self.axes().skip(axis));
        let grown = Geometry::<R>::from_axes(rank, axes);
        checked_len("unsqueeze", grown.shape.as_ref(), 1)?;
        Ok(grown)
    }

    #[inline]
    pub(crate) fn diagonal<R: Rank>(self) -> Result<Geometry<R>, Error> {
        self.diagonal_at(0, 0, 1)
    }

    pub(crate) fn diagonal_at<R: Rank>(
        self,
        offset: isize,
        rows: impl Axis,
        columns: impl Axis,
    ) -> Result<Geometry<R>, Error> {
        let Self { shape, strides } = self;
        let rows = resolve_axis("diagonal", rows.position(), shape)?;
        let columns = resolve_axis("diagonal", columns.position(), shape)?;
        if rows == columns {
            return Err(Error::shape("diagonal", format_args!("axis {rows} of shape {shape:?} is named twice")));
        }
        let (shifted, whole) = if offset < 0 { (rows, columns) } else { (columns, rows) };
        let len = shape[shifted].saturating_sub(offset.unsigned_abs()).min(shape[whole]);
        let stride = if len > 1 { strides[rows].wrapping_add(strides[columns]) } else { 1 };
        let others = self.axes().enumerate().filter(|&(axis, _)| axis != rows && axis != columns);
        let mut diagonal = Geometry::from_axes(shape.len() - 1, others.map(|(_, kept)| kept).chain([(len, stride)]));
        diagonal.skip(offset.unsigned_abs(), strides[shifted]);
        Ok(diagonal)
    }

    #[inline]
    pub(crate) fn broadcast_to<R: Rank>(
        self,
        target: impl IntoShape<R>,
        element_size: usize,
    ) -> Result<Geometry<R>, Error> {
        let (shape, target) = (self.shape, target.numbers());
        let invalid = || Error::shape("broadcast_to", format_args!("cannot broadcast shape {shape:?} to {target:?}"));
        let added = target.len().checked_sub(shape.len()).ok_or_else(invalid)?;
        checked_len("broadcast_to", target, element_size)?;
        let mut broadcast = Geometry::blank(target.len());
        for (axis, (len, stride)) in iter::repeat_n((1, 0), added).chain(self.axes()).enumerate() {
            match len {
                _ if len == target[axis] => broadcast.set(axis, len, stride),
                1 => broadcast.set(axis, target[axis], 0),
                _ => return Err(invalid()),
            }
        }
        Ok(broadcast)
    }

    pub(crate) fn windows<R: Rank>(
        self,
        window: impl Position<R>,
        element_size: usize,
    ) -> Result<Geometry<R::Doubled>, Error> {
        let (shape, window) = (self.shape, window.numbers());
        if window.len() != shape.len() || iter::zip(window, shape).any(|(size, len)| size > len) {
            return Err(Error::shape("windows", format_args!("a window of shape {window:?} does not fit {shape:?}")));
        }
        let places = self.axes().zip(window).map(|((len, stride), size)| (len - size + 1, stride));
        let inside = Strided { shape: window, ..self }.axes();
        let windows = Geometry::<R::Doubled>::from_axes(2 * shape.len(), places.chain(inside));
        checked_len("windows", windows.shape.as_ref(), element_size)?;
        Ok(windows)
    }
}

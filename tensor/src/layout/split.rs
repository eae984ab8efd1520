//! Cutting an axis into parts that share no position.

use std::iter;
use std::ops::Range;

use super::axis::from_start;
use super::{Axes, Axis, Geometry, Rank, Strided, resolve_axis};
use crate::Error;

pub trait Sealed {}

/// How [`split`](crate::TensorRef::split) divides an axis: a number of equal parts, or a list of
/// the positions to cut at.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how to split an axis",
    label = "expected a number of parts, or a list of positions"
)]
pub trait Sections: Sealed {
    /// Where each part ends, in ascending order.
    #[doc(hidden)]
    fn ends(self, axis: usize, shape: &[usize]) -> Result<Vec<usize>, Error>;
}

impl Sealed for usize {}

#[diagnostic::do_not_recommend]
impl Sections for usize {
    fn ends(self, axis: usize, shape: &[usize]) -> Result<Vec<usize>, Error> {
        if shape[axis].checked_rem(self) != Some(0) {
            let detail = format_args!("axis {axis} of shape {shape:?} does not divide into {self} equal parts");
            return Err(Error::shape("split", detail));
        }
        Ok((1..=self).map(|part| part * (shape[axis] / self)).collect())
    }
}

impl<Cuts: Axes> Sealed for Cuts {}

#[diagnostic::do_not_recommend]
impl<Cuts: Axes> Sections for Cuts {
    fn ends(self, axis: usize, shape: &[usize]) -> Result<Vec<usize>, Error> {
        let cuts = self.positions();
        let ends = cuts.iter().map(|&cut| resolve_cut("split", cut, axis, shape)).chain([Ok(shape[axis])]);
        let ends = ends.collect::<Result<Vec<_>, _>>()?;
        if !ends.is_sorted() {
            let detail = format_args!("positions {cuts:?} are not in order along axis {axis} of shape {shape:?}");
            return Err(Error::index("split", detail));
        }
        Ok(ends)
    }
}

#[inline]
fn resolve_cut(operation: &'static str, position: isize, axis: usize, shape: &[usize]) -> Result<usize, Error> {
    from_start(position, shape[axis]).filter(|&cut| cut <= shape[axis]).ok_or_else(|| {
        let detail = format_args!("position {position} is out of bounds for axis {axis} of shape {shape:?}");
        Error::index(operation, detail)
    })
}

impl Strided<'_> {
    #[inline]
    fn narrow<R: Rank>(self, axis: usize, range: Range<usize>) -> Geometry<R> {
        let mut part = Geometry::<R>::unchanged(self);
        part.skip(range.start, self.strides[axis]);
        part.shape[axis] = range.len();
        part
    }

    #[inline]
    pub(crate) fn split_at<R: Rank>(self, axis: impl Axis, position: impl Axis) -> Result<[Geometry<R>; 2], Error> {
        let axis = resolve_axis("split_at", axis.position(), self.shape)?;
        let cut = resolve_cut("split_at", position.position(), axis, self.shape)?;
        Ok([self.narrow(axis, 0..cut), self.narrow(axis, cut..self.shape[axis])])
    }

    pub(crate) fn split<R: Rank>(self, axis: impl Axis, sections: impl Sections) -> Result<Vec<Geometry<R>>, Error> {
        let axis = resolve_axis("split", axis.position(), self.shape)?;
        let ends = sections.ends(axis, self.shape)?;
        let starts = iter::once(&0).chain(&ends);
        Ok(starts.zip(&ends).map(|(&start, &end)| self.narrow(axis, start..end)).collect())
    }
}

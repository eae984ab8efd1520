//! What `s![]` builds, and the views that it selects.
//!
//! The macro cannot tell an integer variable from a range, so it makes a list of typed parts,
//! `(first, (second, ()))`, and the result's rank is worked out from the list's type.

use std::fmt::{self, Debug};
use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::axis::from_start;
use super::{Axis, Geometry, Rank, Strided, checked_len, resolve_axis};
use crate::Error;
use crate::base::Seal;

/// In [`s![]`](crate::s), inserts an axis of length 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NewAxis;

/// `...`
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// One position, whose axis is dropped.
#[derive(Clone, Copy, Debug)]
pub struct At(isize);

/// A range with a step.
#[derive(Clone, Copy)]
pub struct Span {
    start: isize,
    end: Bound<isize>,
    step: isize,
}

impl Span {
    /// The ends are converted one by one, so that `i..-1` works with an unsigned `i`.
    #[inline]
    pub fn starting(start: impl Axis) -> Self {
        Self { start: start.position(), end: Bound::Unbounded, step: 1 }
    }

    /// `..end`
    #[inline]
    pub fn before(self, end: impl Axis) -> Self {
        Self { end: Bound::Excluded(end.position()), ..self }
    }

    /// `..=last`
    #[inline]
    pub fn through(self, last: impl Axis) -> Self {
        Self { end: Bound::Included(last.position()), ..self }
    }

    /// `range;step`
    #[inline]
    pub fn stepped(self, step: impl Axis) -> Self {
        Self { step: step.position(), ..self }
    }

    /// The first position, the number of positions and the new stride along `axis`.
    #[inline]
    fn resolve(self, source: Strided<'_>, axis: usize) -> Result<(usize, usize, isize), Error> {
        let (len, stride) = (source.shape[axis], source.strides[axis]);
        let start = from_start(self.start, len).filter(|&start| start <= len);
        let end = match self.end {
            Bound::Unbounded => Some(len),
            Bound::Excluded(end) => from_start(end, len),
            Bound::Included(last) => from_start(last, len).map(|last| last + 1),
        };
        let (Some(start), Some(end), true) = (start, end.filter(|&end| end <= len), self.step != 0) else {
            return Err(self.invalid(axis, source.shape));
        };
        let count = end.saturating_sub(start).div_ceil(self.step.unsigned_abs());
        let first = if self.step < 0 { end.saturating_sub(1) } else { start };
        // A step that is never taken could overflow.
        Ok((first, count, if count > 1 { stride.wrapping_mul(self.step) } else { stride }))
    }

    #[cold]
    fn invalid(self, axis: usize, shape: &[usize]) -> Error {
        let problem = if self.step == 0 { "has a step of zero" } else { "is out of bounds" };
        Error::index("slice", format_args!("range {self:?} {problem} for axis {axis} of shape {shape:?}"))
    }
}

impl Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..", self.start)?;
        match self.end {
            Bound::Unbounded => {}
            Bound::Excluded(end) => write!(f, "{end}")?,
            Bound::Included(last) => write!(f, "={last}")?,
        }
        if self.step == 1 { Ok(()) } else { write!(f, ";{}", self.step) }
    }
}

impl At {
    #[inline]
    fn resolve(self, operation: &'static str, shape: &[usize], axis: usize) -> Result<usize, Error> {
        let Self(position) = self;
        from_start(position, shape[axis]).filter(|&index| index < shape[axis]).ok_or_else(|| {
            let detail = format_args!("position {position} is out of bounds for axis {axis} of shape {shape:?}");
            Error::index(operation, detail)
        })
    }
}

/// Anything that can stand between the commas of `s![]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot slice an axis",
    label = "expected an integer, a range, `NewAxis` or `...`"
)]
// As an associated type, `Part` would make one mistake give two errors.
pub trait IntoPart<Part> {
    /// Its form in a list of [`Parts`].
    fn into_part(self) -> Part;
}

/// A Rust range of positions along an axis. Negative ends count from the end of the axis.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a range of positions", label = "expected a range")]
pub trait AxisRange: IntoPart<Span> + Sized {
    #[doc(hidden)]
    fn span(self) -> Span;
}

#[diagnostic::do_not_recommend]
impl<A: Axis> IntoPart<At> for A {
    #[inline]
    fn into_part(self) -> At {
        At(self.position())
    }
}

macro_rules! markers {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoPart<$ty> for $ty {
            #[inline]
            fn into_part(self) -> Self {
                self
            }
        }
    )*};
}

markers!(NewAxis, Ellipsis);

#[inline]
fn span_of<A: Axis>(range: impl RangeBounds<A>) -> Span {
    let start = if let Bound::Included(start) = range.start_bound() { start.position() } else { 0 };
    Span { start, end: range.end_bound().map(|end| end.position()), step: 1 }
}

macro_rules! ranges {
    ($([$($generics:tt)*] $ty:ty => $span:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AxisRange for $ty {
            #[inline]
            fn span(self) -> Span {
                $span(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> IntoPart<Span> for $ty {
            #[inline]
            fn into_part(self) -> Span {
                self.span()
            }
        }
    )*};
}

ranges! {
    [A: Axis] Range<A> => span_of;
    [A: Axis] RangeFrom<A> => span_of;
    [A: Axis] RangeTo<A> => span_of;
    [A: Axis] RangeInclusive<A> => span_of;
    [A: Axis] RangeToInclusive<A> => span_of;
    [] RangeFull => span_of::<isize>;
    [] Span => std::convert::identity;
}

/// A slice that is being applied, from the first axis on.
pub struct Slicer<'a, R: Rank> {
    source: Strided<'a>,
    result: Geometry<R>,
    read: usize,
    written: usize,
    /// The axes that no part takes, until they have been kept.
    spare: usize,
}

impl<R: Rank> Slicer<'_, R> {
    #[inline]
    fn push(&mut self, len: usize, stride: isize) {
        self.result.set(self.written, len, stride);
        self.written += 1;
    }

    #[inline]
    fn keep_spare(&mut self) {
        for _ in 0..std::mem::take(&mut self.spare) {
            self.push(self.source.shape[self.read], self.source.strides[self.read]);
            self.read += 1;
        }
    }
}

/// A list of parts.
pub trait Parts: Copy {
    #[doc(hidden)]
    const SEAL: Seal;
    /// How many axes of the input it names.
    const TAKEN: usize;
    /// How many axes of the result it names.
    const MADE: usize;
    /// `R` without the dropped axes.
    type Shrunk<R: Rank>: Rank;
    /// `R` with the new axes.
    type Grown<R: Rank>: Rank;

    /// Applies each part in turn.
    fn apply<R: Rank>(self, slicer: &mut Slicer<'_, R>) -> Result<(), Error>;
}

impl Parts for () {
    const SEAL: Seal = Seal;
    const TAKEN: usize = 0;
    const MADE: usize = 0;
    type Shrunk<R: Rank> = R;
    type Grown<R: Rank> = R;

    #[inline]
    fn apply<R: Rank>(self, slicer: &mut Slicer<'_, R>) -> Result<(), Error> {
        slicer.keep_spare();
        Ok(())
    }
}

macro_rules! parts {
    ($(
        $ty:ty: $taken:literal => $made:literal, $shrunk:ty, $grown:ty, |$part:pat_param, $slicer:ident| $body:block
    )*) => {$(
        impl<Rest: Parts> Parts for ($ty, Rest) {
            const SEAL: Seal = Seal;
            const TAKEN: usize = $taken + Rest::TAKEN;
            const MADE: usize = $made + Rest::MADE;
            type Shrunk<R: Rank> = Rest::Shrunk<$shrunk>;
            type Grown<R: Rank> = Rest::Grown<$grown>;

            #[inline]
            fn apply<R: Rank>(self, $slicer: &mut Slicer<'_, R>) -> Result<(), Error> {
                let ($part, rest) = self;
                $body
                $slicer.read += $taken;
                rest.apply($slicer)
            }
        }
    )*};
}

parts! {
    At: 1 => 0, R::Smaller, R, |at, slicer| {
        let index = at.resolve("slice", slicer.source.shape, slicer.read)?;
        slicer.result.skip(index, slicer.source.strides[slicer.read]);
    }
    Span: 1 => 1, R, R, |span, slicer| {
        let (first, len, stride) = span.resolve(slicer.source, slicer.read)?;
        slicer.result.skip(first, slicer.source.strides[slicer.read]);
        slicer.push(len, stride);
    }
    NewAxis: 0 => 1, R, R::Larger, |_, slicer| { slicer.push(1, 1); }
    Ellipsis: 0 => 0, R, R, |_, slicer| { slicer.keep_spare(); }
}

/// The value of [`s![]`](crate::s). It can be stored, and used many times.
#[derive(Clone, Copy, Debug)]
pub struct Slice<P>(P);

/// Wraps a list of parts.
#[inline]
pub fn of<P>(parts: P) -> Slice<P> {
    Slice(parts)
}

mod sealed {
    pub trait Sealed {}
}

/// The argument of [`slice`](crate::TensorRef::slice): what [`s![]`](crate::s) gives.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a slice",
    note = "write it with `s![]`, as in `s![1..3, ..]`"
)]
pub trait SliceArg: sealed::Sealed + Copy {
    /// The rank that it leaves of rank `R`.
    type Output<R: Rank>: Rank;

    #[doc(hidden)]
    fn select<R: Rank>(self, source: Strided<'_>) -> Result<Geometry<Self::Output<R>>, Error>;
}

impl<P> sealed::Sealed for Slice<P> {}

#[diagnostic::do_not_recommend]
impl<P: Parts> SliceArg for Slice<P> {
    // Dropping first keeps the rank static whenever the result has at most eight axes.
    type Output<R: Rank> = P::Grown<P::Shrunk<R>>;

    #[inline]
    fn select<R: Rank>(self, source: Strided<'_>) -> Result<Geometry<Self::Output<R>>, Error> {
        let shape = source.shape;
        let Some(spare) = shape.len().checked_sub(P::TAKEN) else {
            let detail = format_args!("{} axes are sliced, but shape {shape:?} has {}", P::TAKEN, shape.len());
            return Err(Error::shape("slice", detail));
        };
        let mut slicer = Slicer { source, result: Geometry::blank(P::MADE + spare), read: 0, written: 0, spare };
        self.0.apply::<Self::Output<R>>(&mut slicer)?;
        if P::MADE > P::TAKEN {
            checked_len("slice", slicer.result.shape.as_ref(), 1)?;
        }
        Ok(slicer.result)
    }
}

impl Strided<'_> {
    #[inline]
    pub(crate) fn slice_axis<R: Rank>(self, axis: impl Axis, range: impl AxisRange) -> Result<Geometry<R>, Error> {
        let axis = resolve_axis("slice_axis", axis.position(), self.shape)?;
        let (first, len, stride) = range.span().resolve(self, axis)?;
        let mut part = Geometry::unchanged(self);
        part.skip(first, self.strides[axis]);
        part.set(axis, len, stride);
        Ok(part)
    }

    #[inline]
    pub(crate) fn index_axis<R: Rank>(self, axis: impl Axis, position: impl Axis) -> Result<Geometry<R>, Error> {
        let axis = resolve_axis("index_axis", axis.position(), self.shape)?;
        let index = At(position.position()).resolve("index_axis", self.shape, axis)?;
        let mut rest = self.without_axis(axis);
        rest.skip(index, self.strides[axis]);
        Ok(rest)
    }
}

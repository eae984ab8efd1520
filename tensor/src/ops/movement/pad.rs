//! Copies that read past the ends of a tensor's axes: padding and rolling.

use std::iter;

use super::assign::single;
use crate::base::Mode;
use crate::base::OrPanic;
use crate::ir::boundary::Stretch;
use crate::layout::{Axis, Dims, Geometry, PerAxis, Rank, advance, resolve_axis};
use crate::tensor::Assembly;
use crate::{Error, Int, Tensor, TensorRef, TensorView};

/// What [`pad`](TensorRef::pad) puts around a tensor. Each is shown around `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pad<T> {
    /// One value: `0 0 | 1 2 3 | 0 0`.
    Constant(T),
    /// The nearest element, like `clamp` in a comprehension: `1 1 | 1 2 3 | 3 3`.
    Edge,
    /// The other end: `2 3 | 1 2 3 | 1 2`.
    Wrap,
    /// The mirror image, in which the edge is not repeated: `3 2 | 1 2 3 | 2 1`.
    Reflect,
}

pub trait Sealed {}

/// How many elements [`pad`](TensorRef::pad) adds before and after each axis.
///
/// | Argument | Adds |
/// |---|---|
/// | `1` | one at both ends of every axis |
/// | `(1, 2)` | one before and two after every axis |
/// | `[(0, 0), (1, 2)]`, or a slice or `Vec` of pairs | one pair for each axis |
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how much to pad",
    label = "expected a `usize`, a pair `(before, after)`, or one such pair for each axis"
)]
pub trait PadWidths: Sealed {
    #[doc(hidden)]
    fn widths(&self, rank: usize) -> Dims<(usize, usize)>;
}

macro_rules! widths {
    ($([$($generics:tt)*] $ty:ty => |$this:ident, $rank:pat_param| $widths:expr;)*) => {$(
        impl<$($generics)*> Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> PadWidths for $ty {
            fn widths(&self, $rank: usize) -> Dims<(usize, usize)> {
                let $this = self;
                $widths
            }
        }
    )*};
}

widths! {
    [] usize => |width, rank| (*width, *width).widths(rank);
    [] (usize, usize) => |pair, rank| iter::repeat_n(*pair, rank).collect();
    [] [(usize, usize)] => |pairs, _| pairs.into();
    [] Vec<(usize, usize)> => |pairs, _| pairs[..].into();
    [const N: usize] [(usize, usize); N] => |pairs, _| pairs[..].into();
    [W: PadWidths + ?Sized] &W => |widths, rank| W::widths(widths, rank);
}

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// A copy with more elements at the ends of its axes. The padding may be wider than the tensor.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3]];
    /// assert_eq!(x.pad([(0, 1), (1, 0)], Pad::Constant(0)), tensor![[0, 1, 2, 3], [0, 0, 0, 0]]);
    /// assert_eq!(tensor![1, 2, 3].pad(2, Pad::Reflect), tensor![3, 2, 1, 2, 3, 2, 1]);
    /// ```
    ///
    /// # Panics
    /// If a list of widths has not one pair for each axis, or an empty axis is padded with anything but a constant.
    #[must_use]
    #[track_caller]
    pub fn pad(&self, widths: impl PadWidths, with: Pad<T>) -> Tensor<T, R> {
        self.try_pad(&widths.widths(self.rank()), &with).or_panic()
    }

    fn try_pad(&self, widths: &[(usize, usize)], with: &Pad<T>) -> Result<Tensor<T, R>, Error> {
        let lens = self.axes().0;
        if widths.len() != lens.len() {
            let detail = format_args!("widths {widths:?} must have one pair for each axis of shape {lens:?}");
            return Err(Error::shape("pad", detail));
        }
        let (mode, fill) = match with {
            Pad::Constant(value) => (Mode::Pad, Some(value)),
            Pad::Edge => (Mode::Clamp, None),
            Pad::Wrap => (Mode::Wrap, None),
            Pad::Reflect => (Mode::Reflect, None),
        };
        if let Some(axis) = (0..lens.len()).find(|&axis| fill.is_none() && lens[axis] == 0 && widths[axis] != (0, 0)) {
            let detail = format_args!("axis {axis} of shape {lens:?} is empty, so only a constant can pad it");
            return Err(Error::shape("pad", detail));
        }
        let grown =
            |(len, &(before, after)): (&usize, &(usize, usize))| len.saturating_add(before).saturating_add(after);
        let shape: Dims = lens.iter().zip(widths).map(grown).collect();
        self.shifted("pad", &shape, |axis| widths[axis].0, mode, fill)
    }

    /// A copy whose elements have moved `shift` places along `axis`. Those that pass one end come in at the other.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![1, 2, 3, 4].roll(0, 1), tensor![4, 1, 2, 3]);
    /// assert_eq!(tensor![1, 2, 3, 4].roll(0, -1), tensor![2, 3, 4, 1]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn roll(&self, axis: impl Axis, shift: impl Int) -> Tensor<T, R> {
        let shape = self.axes().0;
        let rolled = resolve_axis("roll", axis.position(), shape).or_panic();
        let shift = remainder(shift, shape[rolled].max(1));
        self.shifted("roll", shape, |axis| if axis == rolled { shift } else { 0 }, Mode::Wrap, None).or_panic()
    }

    /// A tensor of `shape` in which this one starts at `origin` of each axis, and goes on both ways as `mode` says.
    /// An origin is at most the new axis's length.
    fn shifted(
        &self,
        operation: &'static str,
        shape: &[usize],
        origin: impl Fn(usize) -> usize,
        mode: Mode,
        fill: Option<&T>,
    ) -> Result<Tensor<T, R>, Error> {
        let mut whole = Assembly::new(operation, shape, self)?;
        if shape.contains(&0) {
            return Ok(whole.finish());
        }
        let ((lens, strides), rank) = (self.axes(), self.rank());
        let cuts = Vec::from_iter((0..rank).map(|axis| stretches(mode, lens[axis], origin(axis), shape[axis])));
        let counts: Dims = cuts.iter().map(Vec::len).collect();
        // One stretch from each axis makes a box, which is a view of this tensor or of the fill value.
        let (mut choice, mut corner) = (R::Shape::zeroed(rank), R::Shape::zeroed(rank));
        for _ in 0..counts.iter().product() {
            let mut piece = Geometry::<R>::row_major(lens);
            let mut inside = true;
            for axis in 0..rank {
                let (place, Stretch { start, step, count }) = cuts[axis][choice[axis]];
                (corner[axis], piece.shape[axis]) = (place, count);
                piece.strides[axis] = strides[axis].wrapping_mul(step);
                piece.offset = piece.offset.wrapping_add(strides[axis].wrapping_mul(start.unwrap_or(0)));
                inside &= start.is_some();
            }
            let piece = if inside {
                let (first, layout) = (self.erased().first.cast::<T>().wrapping_offset(piece.offset), piece.strided());
                // SAFETY: each stretch lands on its axis of this tensor, and the box is part of a checked shape.
                unsafe { TensorView::from_raw_parts(first, self.residence(), layout.shape, layout.strides) }
            } else {
                single(fill.expect("only a constant lands nowhere")).broadcast_to(piece.shape)
            };
            // SAFETY: the stretches of an axis share no position, and no choice of them comes twice.
            unsafe { whole.place(corner.as_ref(), &piece) };
            advance(choice.as_mut(), &counts);
        }
        Ok(whole.finish())
    }
}

/// Cuts a new axis of length `new_len` into stretches, each with the place where it begins.
fn stretches(mode: Mode, len: usize, origin: usize, new_len: usize) -> Vec<(usize, Stretch)> {
    let from = |place: usize| {
        let stretch = match mode {
            Mode::Clamp | Mode::Wrap | Mode::Reflect if len == 1 => Stretch { start: Some(0), step: 0, count: new_len },
            _ => mode.stretch(place as isize - origin as isize, 1, len),
        };
        (place < new_len).then(|| (place, Stretch { count: stretch.count.min(new_len - place), ..stretch }))
    };
    iter::successors(from(0), |(place, stretch)| from(place + stretch.count)).collect()
}

/// The remainder that is never negative, exactly for every integer type.
fn remainder<I: Int>(value: I, divisor: usize) -> usize {
    match value < I::ZERO {
        true => I::convert::<i128>(value).rem_euclid(divisor as i128) as usize,
        false => (I::convert::<u128>(value) % divisor as u128) as usize,
    }
}

//! Views, which share the elements of their `Var`.

use crate::autograd::graph::Link;
use crate::autograd::placement::Placement;
use crate::base::OrPanic;
use crate::layout::{Geometry, Strided, resolve_axis, resolve_shape};
use crate::{Axes, Axis, AxisRange, Error, Float, IntoShape, R1, Rank, Sections, SliceArg, Var};

/// The view of a `Var` that one method of its layout gives. The method must repeat no element.
macro_rules! view {
    ($var:ident, |$layout:ident| $geometry:expr) => {
        // SAFETY: the geometry comes from the layout that it is given, by a method that repeats no element.
        unsafe { $var.part(|$layout| $geometry) }
    };
}

impl<T: Float, R: Rank> Var<T, R> {
    /// # Safety
    /// `select` makes its geometry from the layout that it is given, and repeats no element.
    #[track_caller]
    unsafe fn part<S: Rank>(&self, select: impl Fn(Strided<'_>) -> Result<Geometry<S>, Error>) -> Var<T, S> {
        let geometry = select(self.value.layout()).or_panic();
        // SAFETY: each geometry comes from the layout that it is applied to, and repeats no element.
        let (value, node) = unsafe { (self.shared().select(geometry), self.placed(|layout| select(layout).ok())) };
        Var { value, node, slot: 0 }
    }

    /// Records a view. If this is one too, the new one is placed in the same base, where strides can express that.
    ///
    /// # Safety
    /// `select` makes its geometry from the layout that it is given, and repeats no element.
    #[track_caller]
    unsafe fn placed<S: Rank>(&self, select: impl Fn(Strided<'_>) -> Option<Geometry<S>>) -> Link {
        let edge = self.edge()?;
        // SAFETY: the geometry comes from this placement's layout, and repeats no element.
        let within = |outer: &Placement| select(outer.layout()).map(|geometry| unsafe { outer.select(geometry) });
        if let Some((base, outer)) = edge.base()
            && let Some(placement) = within(outer)
        {
            return Some(base.clone().viewed(placement));
        }
        Some(edge.viewed(within(&Placement::whole(self.value.axes().0)).expect("a row-major layout has every view")))
    }

    /// The part that [`s![]`](crate::s) selects. Like every view of a `Var`, it copies nothing and keeps all of
    /// this one's elements alive, and its backward pass costs only its own size.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1.0, 2.0], [3.0, 4.0]].require_grad();
    /// let gradients = x.slice(s![.., 1]).square().sum().backward();
    /// assert_eq!(gradients.get(&x).unwrap(), &tensor![[0.0, 4.0], [0.0, 8.0]]);
    /// ```
    #[track_caller]
    pub fn slice<S: SliceArg + Send + Sync + 'static>(&self, slice: S) -> Var<T, S::Output<R>> {
        view!(self, |layout| slice.select::<R>(layout))
    }

    /// A range of one axis.
    #[track_caller]
    pub fn slice_axis(&self, axis: impl Axis, range: impl AxisRange) -> Self {
        let range = range.span();
        view!(self, |layout| layout.slice_axis(axis, range))
    }

    /// One position of an axis, which is dropped.
    #[track_caller]
    pub fn index_axis(&self, axis: impl Axis, position: impl Axis) -> Var<T, R::Smaller> {
        view!(self, |layout| layout.index_axis(axis, position))
    }

    /// The main diagonal of the first two axes, as the last axis.
    #[track_caller]
    pub fn diagonal(&self) -> Var<T, R::Smaller> {
        view!(self, |layout| layout.diagonal())
    }

    /// [`TensorRef::diagonal_at`](crate::TensorRef::diagonal_at).
    #[track_caller]
    pub fn diagonal_at(&self, offset: isize, rows: impl Axis, columns: impl Axis) -> Var<T, R::Smaller> {
        view!(self, |layout| layout.diagonal_at(offset, rows, columns))
    }

    /// The part before `position` along `axis`, and the part from there on.
    #[track_caller]
    pub fn split_at(&self, axis: impl Axis, position: impl Axis) -> (Self, Self) {
        let (before, _) = self.shared().split_at(axis, position);
        let len = before.axes().0[resolve_axis("split_at", axis.position(), before.axes().0).or_panic()];
        (self.slice_axis(axis, ..len), self.slice_axis(axis, len..))
    }

    /// Cuts `axis` into a number of equal parts, or at each of a list of positions.
    #[track_caller]
    pub fn split(&self, axis: impl Axis, sections: impl Sections) -> Vec<Self> {
        let axis = resolve_axis("split", axis.position(), self.shared().axes().0).or_panic();
        let (parts, mut start) = (self.shared().split(axis, sections), 0);
        let ranges = parts.iter().map(|part| {
            let end = start + part.axes().0[axis];
            std::mem::replace(&mut start, end)..end
        });
        ranges.map(|range| self.slice_axis(axis, range)).collect()
    }

    /// The last two axes swapped.
    #[track_caller]
    pub fn t(&self) -> Self {
        view!(self, |layout| layout.t())
    }

    /// The axes reordered: axis `i` of the result is axis `axes[i]` of this.
    #[track_caller]
    pub fn permute(&self, axes: impl Axes) -> Self {
        let axes = axes.positions();
        view!(self, |layout| layout.permute(&axes))
    }

    /// Two axes exchanged.
    #[track_caller]
    pub fn swap_axes(&self, first: impl Axis, second: impl Axis) -> Self {
        view!(self, |layout| layout.swap_axes(first, second))
    }

    /// One axis walked from its end.
    #[track_caller]
    pub fn flip(&self, axis: impl Axis) -> Self {
        view!(self, |layout| layout.flip(axis))
    }

    /// An axis of length 1 dropped.
    #[track_caller]
    pub fn squeeze(&self, axis: impl Axis) -> Var<T, R::Smaller> {
        view!(self, |layout| layout.squeeze(axis))
    }

    /// An axis of length 1 inserted.
    #[track_caller]
    pub fn unsqueeze(&self, axis: impl Axis) -> Var<T, R::Larger> {
        view!(self, |layout| layout.unsqueeze(axis))
    }

    /// The elements repeated along new leading axes and along those of length 1.
    #[track_caller]
    pub fn broadcast_to<S: Rank>(&self, shape: impl IntoShape<S>) -> Var<T, S> {
        let geometry = self.value.layout().broadcast_to(shape, size_of::<T>()).or_panic();
        // SAFETY: the geometry comes from the value's layout.
        self.passing(unsafe { self.shared().select(geometry) })
    }

    /// The same elements under another shape, of which one length may be [`INFER`](crate::INFER). They are copied only
    /// if no strides can express it.
    #[track_caller]
    pub fn reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> Var<T, S> {
        self.clone().into_shape(shape)
    }

    /// Like [`reshape`](Self::reshape). If nothing else holds the value, the result owns it and is not a view.
    #[track_caller]
    pub fn into_shape<S: Rank>(mut self, shape: impl IntoShape<S>) -> Var<T, S> {
        let shape = resolve_shape::<S>("reshape", self.value.axes().0, shape.numbers(), size_of::<T>()).or_panic();
        let select = |layout: Strided<'_>| layout.reshape::<S>(shape.as_ref());
        // SAFETY: a reshape of a layout reaches each of its elements once.
        let node = unsafe { self.placed(select) };
        let value = match select(self.value.layout()) {
            _ if self.unshared().is_some() => self.into_value().into_shape(shape).into(),
            // SAFETY: the geometry comes from the value's layout.
            Some(geometry) => unsafe { self.shared().select(geometry) },
            None => self.shared().reshape(shape).into_owned().into(),
        };
        Var { value, node, slot: 0 }
    }

    /// The elements along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Var<T, R1> {
        self.reshape([self.len()])
    }
}

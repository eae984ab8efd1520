//! What are views of a tensor. A `Var` owns its value, so here each is a copy.

use crate::autograd::var::Gradient;
use crate::base::OrPanic;
use crate::layout::resolve_axis;
use crate::{Axes, Axis, AxisRange, Dims, Float, IntoShape, R1, Rank, Sections, SliceArg};
use crate::{Tensor, TensorView, Var};

impl<T: Float, R: Rank> Var<T, R> {
    /// A part of this. `place` copies the part's gradient to where it belongs among zeros.
    fn part<S: Rank>(
        &self,
        part: TensorView<'_, T, S>,
        place: impl Fn(&mut Gradient<T>, &Gradient<T>) + Send + Sync + 'static,
    ) -> Var<T, S> {
        self.derive(part.to_owned(), || {
            let shape = Dims::from(self.value().axes().0);
            move |gradient: Gradient<T>| {
                let mut whole = Tensor::zeros_on(&shape, gradient.device()).or_panic();
                place(&mut whole, &gradient);
                whole
            }
        })
    }

    /// The part that [`s![]`](crate::s) selects.
    #[track_caller]
    pub fn slice<S: SliceArg + Send + Sync + 'static>(&self, slice: S) -> Var<T, S::Output<R>> {
        self.part(self.value().slice(slice), move |whole, part| whole.slice_mut(slice).assign(part))
    }

    /// A range of one axis.
    #[track_caller]
    pub fn slice_axis(&self, axis: impl Axis, range: impl AxisRange) -> Self {
        let (axis, range) = (axis.position(), range.span());
        self.part(self.value().slice_axis(axis, range), move |whole, part| {
            whole.slice_axis_mut(axis, range).assign(part)
        })
    }

    /// One position of an axis, which is dropped.
    #[track_caller]
    pub fn index_axis(&self, axis: impl Axis, position: impl Axis) -> Var<T, R::Smaller> {
        let (axis, at) = (axis.position(), position.position());
        self.part(self.value().index_axis(axis, at), move |whole, part| whole.index_axis_mut(axis, at).assign(part))
    }

    /// The main diagonal of the first two axes, as the last axis.
    #[track_caller]
    pub fn diagonal(&self) -> Var<T, R::Smaller> {
        self.part(self.value().diagonal(), |whole, part| whole.diagonal_mut().assign(part))
    }

    /// [`TensorRef::diagonal_at`](crate::TensorRef::diagonal_at).
    #[track_caller]
    pub fn diagonal_at(&self, offset: isize, rows: impl Axis, columns: impl Axis) -> Var<T, R::Smaller> {
        let (rows, columns) = (rows.position(), columns.position());
        let diagonal = self.value().diagonal_at(offset, rows, columns);
        self.part(diagonal, move |whole, part| whole.diagonal_at_mut(offset, rows, columns).assign(part))
    }

    /// The part before `position` along `axis`, and the part from there on.
    #[track_caller]
    pub fn split_at(&self, axis: impl Axis, position: impl Axis) -> (Self, Self) {
        let (before, _) = self.value().split_at(axis, position);
        let len = before.axes().0[resolve_axis("split_at", axis.position(), before.axes().0).or_panic()];
        (self.slice_axis(axis, ..len), self.slice_axis(axis, len..))
    }

    /// Cuts `axis` into a number of equal parts, or at each of a list of positions.
    #[track_caller]
    pub fn split(&self, axis: impl Axis, sections: impl Sections) -> Vec<Self> {
        let axis = resolve_axis("split", axis.position(), self.value().axes().0).or_panic();
        let (parts, mut start) = (self.value().split(axis, sections), 0);
        let ranges = parts.iter().map(|part| {
            let end = start + part.axes().0[axis];
            std::mem::replace(&mut start, end)..end
        });
        ranges.map(|range| self.slice_axis(axis, range)).collect()
    }

    /// The last two axes swapped.
    #[track_caller]
    pub fn t(&self) -> Self {
        self.derive(self.value().t().to_owned(), || |gradient: Gradient<T>| gradient.t().to_owned())
    }

    /// The axes reordered: axis `i` of the result is axis `axes[i]` of this.
    #[track_caller]
    pub fn permute(&self, axes: impl Axes) -> Self {
        let axes = axes.positions();
        self.derive(self.value().permute(&axes).to_owned(), || {
            let mut back = vec![0; axes.len()];
            axes.iter().enumerate().for_each(|(n, axis)| back[axis.rem_euclid(axes.len() as isize) as usize] = n);
            move |gradient: Gradient<T>| gradient.permute(&back).to_owned()
        })
    }

    /// Two axes exchanged.
    #[track_caller]
    pub fn swap_axes(&self, first: impl Axis, second: impl Axis) -> Self {
        let (first, second) = (first.position(), second.position());
        let value = self.value().swap_axes(first, second).to_owned();
        self.derive(value, || move |gradient: Gradient<T>| gradient.swap_axes(first, second).to_owned())
    }

    /// One axis walked from its end.
    #[track_caller]
    pub fn flip(&self, axis: impl Axis) -> Self {
        let axis = axis.position();
        self.derive(self.value().flip(axis).to_owned(), || move |gradient: Gradient<T>| gradient.flip(axis).to_owned())
    }

    /// An axis of length 1 dropped.
    #[track_caller]
    pub fn squeeze(&self, axis: impl Axis) -> Var<T, R::Smaller> {
        self.passing(self.value().squeeze(axis).to_owned())
    }

    /// An axis of length 1 inserted.
    #[track_caller]
    pub fn unsqueeze(&self, axis: impl Axis) -> Var<T, R::Larger> {
        self.passing(self.value().unsqueeze(axis).to_owned())
    }

    /// The elements repeated along new leading axes and along those of length 1.
    #[track_caller]
    pub fn broadcast_to<S: Rank>(&self, shape: impl IntoShape<S>) -> Var<T, S> {
        self.passing(self.value().broadcast_to(shape).to_owned())
    }

    /// The same elements under another shape, of which one length may be [`INFER`](crate::INFER).
    #[track_caller]
    pub fn reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> Var<T, S> {
        self.passing(self.value().reshape(shape).into_owned())
    }

    /// Like [`reshape`](Self::reshape), with no copy unless a clone or a graph holds the value.
    #[track_caller]
    pub fn into_shape<S: Rank>(self, shape: impl IntoShape<S>) -> Var<T, S> {
        let shape = self.value().try_reshape(shape).or_panic().shape();
        self.rearranged(|value: Tensor<T, R>| Ok(value.into_shape(shape))).or_panic()
    }

    /// The elements along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Var<T, R1> {
        self.reshape([self.len()])
    }
}

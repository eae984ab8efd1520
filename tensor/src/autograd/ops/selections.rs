//! Operations that copy elements, some perhaps more than once.
//!
//! Doing the same to a tensor of positions shows where each element came from, and the gradient is scattered there.

use crate::autograd::var::Gradient;
use crate::base::OrPanic;
use crate::ops::over::around;
use crate::tensor::view_of;
use crate::{Axis, Broadcast, Device, Dims, Float, Int, IntoShape, Pad, PadWidths, Position, R1, Rank};
use crate::{Tensor, TensorLike, TensorRef, Var, comprehend, fuse};

fn positions(len: usize, device: Device) -> Tensor<i64, R1> {
    comprehend!(#[on(device)] [i] = i for i in 0..len)
}

/// Adds each of the slices that were taken along the middle one of three `axes` to the one that it came from.
/// A negative source is none.
fn scatter<C: Float>(total: &mut Tensor<C>, axes: [usize; 3], gradient: &TensorRef<C>, sources: &TensorRef<i64, R1>) {
    let mut total = total.reshape_mut(axes).expect("a total is row-major");
    let gradient = gradient.reshape([axes[0], sources.len(), axes[2]]);
    comprehend!(total[n, pad(sources[k]), m] += gradient[n, k, m] for n, k, m);
}

/// Indices into an axis of `len`, all counted from its start.
fn from_start(indices: &TensorRef<i64, R1>, len: i64) -> Tensor<i64, R1> {
    fuse!(if indices < 0 { indices + len } else { indices })
}

impl<T: Float, R: Rank> Var<T, R> {
    /// A result that `select` makes from the positions of the elements as it was made from them.
    fn selection<S: Rank>(
        &self,
        value: Tensor<T, S>,
        select: impl FnOnce(Tensor<i64, R>) -> Tensor<i64, S>,
    ) -> Var<T, S> {
        self.derive_adding(value, || {
            let (len, sources) = (self.len(), select(positions(self.len(), self.device()).into_shape(self.shape())));
            move |total: &mut Gradient<T>, gradient: &TensorRef<T::Compute>| {
                scatter(total, [1, len, 1], gradient, &sources.flatten())
            }
        })
    }

    /// [`TensorRef::take`].
    #[track_caller]
    pub fn take<S: Rank>(
        &self,
        axis: impl Axis,
        indices: impl TensorLike<Element: Int, Rank = S>,
    ) -> Var<T, S::Spliced<R>> {
        self.derive_adding(self.shared().take(axis, &indices), || {
            let axes = around("take", self.shared().axes().0, axis.position());
            let indices = view_of(&indices).cast::<i64>().to(self.device()).or_panic();
            let sources = from_start(&indices.flatten(), axes[1] as i64);
            move |total: &mut Gradient<T>, gradient: &TensorRef<T::Compute>| scatter(total, axes, gradient, &sources)
        })
    }

    /// [`TensorRef::take_along_axis`].
    #[track_caller]
    pub fn take_along_axis(&self, axis: impl Axis, indices: impl TensorLike<Element: Int>) -> Self {
        self.selection(self.shared().take_along_axis(axis, &indices), |all| all.take_along_axis(axis, &indices))
    }

    /// The elements where `mask` is true, in logical order.
    #[track_caller]
    pub fn masked_select(&self, mask: impl TensorLike<Element = bool>) -> Var<T, R1> {
        self.selection(self.shared().masked_select(&mask), |all| all.masked_select(&mask))
    }

    /// Makes this stand for a copy that has `value` where `mask` is true. Its clones keep the old elements.
    #[track_caller]
    pub fn masked_fill(&mut self, mask: impl TensorLike<Element = bool>, value: T) {
        let mut filled = self.shared().clone().into_tensor();
        filled.masked_fill(&mask, value);
        let result = self.selection(filled, |mut all| {
            all.masked_fill(&mask, -1);
            all
        });
        self.replace(result);
    }

    /// [`TensorRef::pad`].
    #[track_caller]
    pub fn pad(&self, widths: impl PadWidths, with: Pad<T>) -> Self {
        let source = match with {
            Pad::Constant(_) => Pad::Constant(-1),
            Pad::Edge => Pad::Edge,
            Pad::Wrap => Pad::Wrap,
            Pad::Reflect => Pad::Reflect,
        };
        self.selection(self.shared().pad(&widths, with), |all| all.pad(&widths, source))
    }

    /// [`TensorRef::roll`].
    #[track_caller]
    pub fn roll(&self, axis: impl Axis, shift: impl Int) -> Self {
        self.selection(self.shared().roll(axis, shift), |all| all.roll(axis, shift))
    }

    /// [`TensorRef::tile`].
    #[track_caller]
    pub fn tile<S: Rank>(&self, counts: impl IntoShape<S> + Clone) -> Var<T, <R as Broadcast<S>>::Output>
    where
        R: Broadcast<S>,
    {
        self.selection(self.shared().tile(counts.clone()), |all| all.tile(counts))
    }

    /// [`TensorRef::windows`]. Nothing is copied.
    #[track_caller]
    pub fn windows(&self, window: impl Position<R> + Clone) -> Var<T, R::Doubled> {
        let geometry = self.value.layout().windows::<R>(window.clone(), size_of::<T>()).or_panic();
        // SAFETY: the geometry comes from the value's layout.
        let value = unsafe { self.shared().select(geometry) };
        self.derive_adding(value, || {
            let window = Dims::from(window.numbers());
            move |total: &mut Gradient<T>, gradient: &TensorRef<T::Compute>| {
                let (len, all) = (total.len(), positions(total.len(), total.device()).into_shape(total.shape()));
                scatter(total, [1, len, 1], gradient, &all.windows(&window[..]).flatten());
            }
        })
    }

    /// [`TensorRef::sort`].
    #[track_caller]
    pub fn sort(&self, axis: impl Axis) -> Self {
        self.take_along_axis(axis, self.shared().argsort(axis))
    }

    /// [`TensorRef::top_k`].
    #[track_caller]
    pub fn top_k(&self, axis: impl Axis, k: usize) -> (Self, Tensor<i64, R>) {
        let (values, indices) = self.shared().top_k(axis, k);
        (self.selection(values, |all| all.take_along_axis(axis, &indices)), indices)
    }
}

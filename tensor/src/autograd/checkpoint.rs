//! Running part of a forward pass again, in place of storing its graph.

use std::panic::Location;

use super::Var;
use super::captured::Captured;
use super::graph::{Edge, Link, record_deferred};
use super::replay::{replayed, watched};
use crate::base::recording::is_recording;
use crate::{Device, Dims, Float, Rank};

/// One `Var` among the results, without its types.
pub struct Output<'a> {
    shape: &'a [usize],
    device: Device,
    node: &'a mut Link,
    slot: &'a mut usize,
}

impl Output<'_> {
    #[track_caller]
    fn edge(&self) -> Option<Edge> {
        Edge::new(self.node, *self.slot, self.shape, self.device)
    }
}

pub trait Outputs {
    /// Lists the `Var`s, in order.
    fn list<'a>(&'a mut self, all: &mut Vec<Output<'a>>);
}

/// What a [`checkpoint`] can give: a [`Var`], or a tuple, an array or a `Vec` of such results.
///
/// This trait is sealed.
///
/// ```
/// use tensor::autograd::checkpoint;
/// use tensor::prelude::*;
///
/// let x = tensor![1.0, 2.0].require_grad();
/// let (squares, total) = checkpoint(move || (x.square(), x.sum()));
/// assert!(squares.requires_grad() && total.requires_grad());
/// ```
#[diagnostic::on_unimplemented(
    message = "a checkpoint cannot give `{Self}`",
    label = "expected a `Var`, or a tuple, an array or a `Vec` of them"
)]
pub trait CheckpointOutputs: Outputs + 'static {}

#[diagnostic::do_not_recommend]
impl<O: Outputs + 'static> CheckpointOutputs for O {}

impl<T: Float, R: Rank> Outputs for Var<T, R> {
    fn list<'a>(&'a mut self, all: &mut Vec<Output<'a>>) {
        let Self { value, node, slot } = self;
        all.push(Output { shape: value.axes().0, device: value.device(), node, slot });
    }
}

impl<O: Outputs> Outputs for Vec<O> {
    fn list<'a>(&'a mut self, all: &mut Vec<Output<'a>>) {
        self.iter_mut().for_each(|item| item.list(all));
    }
}

impl<O: Outputs, const N: usize> Outputs for [O; N] {
    fn list<'a>(&'a mut self, all: &mut Vec<Output<'a>>) {
        self.iter_mut().for_each(|item| item.list(all));
    }
}

macro_rules! tuples {
    () => {};
    ($($item:ident $ty:ident),+) => {
        impl<$($ty: Outputs),+> Outputs for ($($ty,)+) {
            fn list<'a>(&'a mut self, all: &mut Vec<Output<'a>>) {
                let ($($item,)+) = self;
                $($item.list(all);)+
            }
        }
        tuples!(@shorter $($item $ty),+);
    };
    (@shorter $first:ident $own:ident $(, $item:ident $ty:ident)*) => { tuples!($($item $ty),*); };
}

tuples!(a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);

fn listed(outputs: &mut impl Outputs) -> Vec<Output<'_>> {
    let mut all = Vec::new();
    outputs.list(&mut all);
    all
}

/// Runs `compute` without recording it, and runs it again, recorded, when a backward pass reaches its results. So the
/// graph holds what the closure captures, and none of the values in between.
///
/// Gradients reach every `Var` that it uses, whether a leaf or computed. Checkpoints nest. Under
/// [`no_grad`](crate::no_grad), this only calls `compute`.
///
/// The closure outlives the call, so it owns what it uses: clones of `Var`s or of a struct of them, which copy no
/// elements, or an `Arc`. It has to compute the same each time. For random numbers, capture an [`Rng`](crate::Rng) and
/// draw from a clone of it.
///
/// ```
/// use tensor::autograd::checkpoint;
/// use tensor::prelude::*;
///
/// let (w, x) = (tensor![[2.0]].require_grad(), tensor![[3.0]].constant());
/// let y = checkpoint({
///     let w = w.clone();
///     move || x.matmul(&w).square()
/// });
/// assert_eq!(y.backward().get(&w).unwrap(), &tensor![[36.0]]);
/// ```
///
/// # Panics
/// The backward pass does, if the second run gives another number of `Var`s, or one of another shape or device.
#[track_caller]
pub fn checkpoint<O: CheckpointOutputs>(compute: impl Fn() -> O + Send + Sync + 'static) -> O {
    if !is_recording() {
        return compute();
    }
    let (mut results, needs_gradient) = watched(&compute);
    let outputs = listed(&mut results);
    // A captured `Var` may be a result as it is.
    let mut is_needed = needs_gradient;
    for output in &outputs {
        is_needed |= output.edge().is_some();
    }
    if is_needed {
        let first = Vec::from_iter(outputs.iter().map(|output| (Dims::from(output.shape), output.device)));
        let (compute, call) = (Captured::new(compute), Location::caller());
        let node = record_deferred(move |pass| {
            replayed(|| {
                let mut results = compute();
                let second = listed(&mut results);
                expect_same(&first, &second, call);
                for (n, output) in second.iter().enumerate() {
                    output.edge().inspect(|edge| pass.resume(n, edge));
                }
            });
        });
        for (n, output) in outputs.into_iter().enumerate() {
            (*output.node, *output.slot) = (Some(node.clone()), n);
        }
    }
    results
}

fn expect_same(first: &[(Dims, Device)], second: &[Output<'_>], call: &Location<'_>) {
    let (before, now) = (first.len(), second.len());
    assert!(before == now, "checkpoint at {call}: the closure gave {before} `Var`s, and {now} when it ran again");
    for (n, ((shape, device), again)) in first.iter().zip(second).enumerate() {
        assert!(
            (&shape[..], *device) == (again.shape, again.device),
            "checkpoint at {call}: result {n} had shape {shape:?} on {device}, and shape {:?} on {} when the closure ran \
             again",
            again.shape,
            again.device
        );
    }
}

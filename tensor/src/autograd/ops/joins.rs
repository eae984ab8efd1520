//! One `Var` from several.

use std::borrow::Borrow;

use crate::autograd::graph::record;
use crate::base::OrPanic;
use crate::layout::resolve_axis;
use crate::{Axis, Element, Float, Rank, Tensor, Var, concat, stack};

/// The result of a join, in which each part has so many positions of `axis`.
fn joined<T: Float, R: Rank, S: Rank>(
    value: Tensor<T, S>,
    axis: isize,
    parts: &[&Var<T, R>],
    len: impl Fn(&Var<T, R>, usize) -> usize,
) -> Var<T, S> {
    let axis = resolve_axis("concat", axis, value.axes().0).or_panic();
    let lens: Vec<usize> = parts.iter().map(|part| len(part, axis)).collect();
    let node = record(parts.iter().map(|part| part.edge()), move |pass| {
        let (gradient, mut start) = (pass.take(0, &[], T::Compute::ONE), 0);
        for (part, len) in lens.iter().enumerate() {
            if pass.wants(part) {
                pass.give(part, gradient.slice_axis(axis, start..start + len).to_owned());
            }
            start += len;
        }
    });
    Var { value: value.into(), node, slot: 0 }
}

impl<T: Float, R: Rank> Var<T, R> {
    /// [`concat`](crate::concat()), of `Var`s or references to them.
    #[track_caller]
    pub fn concat(axis: impl Axis, parts: impl IntoIterator<Item: Borrow<Self>>) -> Self {
        let parts = Vec::from_iter(parts);
        let parts: Vec<&Self> = parts.iter().map(Borrow::borrow).collect();
        joined(concat(axis, parts.iter().map(|part| part.shared().view())), axis.position(), &parts, |part, axis| {
            part.shape()[axis]
        })
    }

    /// [`stack`](crate::stack()), of `Var`s or references to them.
    #[track_caller]
    pub fn stack(axis: impl Axis, parts: impl IntoIterator<Item: Borrow<Self>>) -> Var<T, R::Larger> {
        let parts = Vec::from_iter(parts);
        let parts: Vec<&Self> = parts.iter().map(Borrow::borrow).collect();
        joined(stack(axis, parts.iter().map(|part| part.shared().view())), axis.position(), &parts, |_, _| 1)
    }
}

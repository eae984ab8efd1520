//! Matrix products.

use crate::autograd::flow::viewed_as;
use crate::autograd::graph::{Pass, record};
use crate::autograd::operand::GradOperand;
use crate::tensor::Shared;
use crate::{Float, MatmulRank, R0, R1, Rank, Tensor, TensorRef, TensorView, Var};

/// `left.matmul(right)`, summed along the batch axes that a factor of this shape lacks. Those join the summed axis, so
/// the whole batch of products never exists.
fn product_for<C: Float>(shape: &[usize], left: TensorView<'_, C>, right: TensorView<'_, C>) -> Tensor<C> {
    let rank = left.rank().max(right.rank());
    let len = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let batch = Vec::from_iter((0..rank - 2).map(|axis| match len(left.axes().0, axis) {
        1 => len(right.axes().0, axis),
        own => own,
    }));
    let (summed, kept): (Vec<_>, Vec<_>) = (0..rank - 2).partition(|&axis| len(shape, axis) == 1);
    if summed.iter().all(|&axis| batch[axis] == 1) {
        return left.matmul(&right);
    }
    // Each has the kept batch, one side of its matrices, and then all that is summed.
    let [left, right] = [left, right.t()].map(|factor| {
        let [side, inner] = [rank - 2, rank - 1].map(|axis| len(factor.axes().0, axis));
        let order = [&kept[..], &[rank - 2], &summed, &[rank - 1]].concat();
        let steps = summed.iter().map(|&axis| batch[axis]).product::<usize>() * inner;
        let shape = Vec::from_iter(kept.iter().map(|&axis| batch[axis]).chain([side, steps]));
        (factor.broadcast_to(&[&batch[..], &[side, inner]].concat()[..]).permute(&order[..]), shape)
    });
    left.0.reshape(&left.1[..]).matmul(&right.0.reshape(&right.1[..]).t())
}

/// Gives a factor of this shape a product as its gradient. A transposed view gets the product's transpose, which is
/// the product of the transposes, so that its base needs no transposing copy.
fn give_product<C: Float>(
    pass: &mut Pass<'_>,
    factor: usize,
    shape: &[usize],
    left: TensorView<'_, C>,
    right: TensorView<'_, C>,
) {
    // `product_for` reads only the batch axes of the shape, which a transpose leaves alone.
    pass.give_matrices(factor, |is_transposed| {
        if is_transposed { product_for(shape, right.t(), left.t()) } else { product_for(shape, left, right) }
    });
}

/// Each factor is there if the other needs a gradient.
fn backward<C: Float>(pass: &mut Pass<'_>, shapes: &[Vec<usize>; 2], [a, b]: [Option<TensorView<'_, C>>; 2]) {
    // A vector is a row on the left and a column on the right.
    let (gradient, vectors) = (pass.read(0, &[], C::ONE), shapes.each_ref().map(|shape| shape.len() == 1));
    let g = if vectors[1] { gradient.unsqueeze(-1) } else { gradient.view() };
    let g = if vectors[0] { g.unsqueeze(-2) } else { g };
    if let Some(b) = b {
        give_product(pass, 0, &shapes[0], g.view(), if vectors[1] { b.unsqueeze(0) } else { b.t() });
    }
    if let Some(a) = a.map(|a| if vectors[0] { a.unsqueeze(0) } else { a }) {
        give_product(pass, 1, &shapes[1], a.t(), g);
    }
}

impl<T: Float, R: Rank> Var<T, R> {
    /// [`TensorRef::matmul`], by a `Var` or a tensor. For a tensor on the left, use [`constant`](Tensor::constant).
    #[track_caller]
    pub fn matmul<S: Rank, B>(&self, right: &B) -> Var<T, R::Product>
    where
        R: MatmulRank<S>,
        B: GradOperand<Plain = TensorRef<T, S>, Kept = Shared<T, S>> + ?Sized,
    {
        let (value, edges) = (self.shared().matmul(right.plain()), [self.edge(), right.edge()]);
        let (a, b) = (edges[1].as_ref().map(|_| self.keep()), edges[0].as_ref().map(|_| right.keep()));
        let shapes = [self.shared().axes().0, right.plain().axes().0].map(<[usize]>::to_vec);
        let node = record(edges, move |pass| {
            let a = a.as_ref().map(|a| viewed_as::<T, T::Compute, R>(a).into_dyn());
            let b = b.as_ref().map(|b| viewed_as::<T, T::Compute, S>(b).into_dyn());
            backward(pass, &shapes, [&a, &b].map(|factor| factor.as_ref().map(|factor| factor.view())));
        });
        Var { value: value.into(), node, slot: 0 }
    }
}

impl<T: Float> Var<T, R1> {
    /// The sum of the products of two vectors.
    #[track_caller]
    pub fn dot<B>(&self, right: &B) -> Var<T, R0>
    where
        B: GradOperand<Plain = TensorRef<T, R1>, Kept = Shared<T, R1>> + ?Sized,
    {
        self.matmul(right)
    }
}

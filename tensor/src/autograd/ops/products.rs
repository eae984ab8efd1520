//! Matrix products.

use std::sync::Arc;

use crate::autograd::flow::viewed_as;
use crate::autograd::graph::{Pass, record};
use crate::autograd::operand::GradOperand;
use crate::{Float, MatmulRank, R0, R1, Rank, Tensor, TensorRef, TensorView, Var};

/// Each factor is there if the other needs a gradient.
fn backward<C: Float>(pass: &mut Pass<'_>, ranks: [usize; 2], factors: [Option<TensorView<'_, C>>; 2]) {
    let (gradient, [a, b], vectors) = (pass.take(0, &[], C::ONE), factors, ranks.map(|rank| rank == 1));
    // A vector is a row on the left and a column on the right.
    let g = if vectors[1] { gradient.unsqueeze(-1) } else { gradient.view() };
    let g = if vectors[0] { g.unsqueeze(-2) } else { g };
    if let Some(b) = b {
        pass.give(0, g.matmul(&if vectors[1] { b.unsqueeze(0) } else { b.t() }));
    }
    let Some(a) = a.map(|a| if vectors[0] { a.unsqueeze(0) } else { a }) else { return };
    if ranks[1] <= 2 {
        // The whole batch shares the right factor, so one product sums over it.
        let (rows, last) = (a.axes().0[..a.rank() - 1].iter().product(), |x: &TensorRef<C>| x.axes().0[x.rank() - 1]);
        pass.give(1, a.reshape([rows, last(&a)]).t().matmul(&g.reshape([rows, last(&g)])));
    } else {
        pass.give(1, a.t().matmul(&g));
    }
}

impl<T: Float, R: Rank> Var<T, R> {
    /// [`TensorRef::matmul`], by a `Var` or a tensor. For a tensor on the left, use [`constant`](Tensor::constant).
    #[track_caller]
    pub fn matmul<S: Rank, B>(&self, right: &B) -> Var<T, R::Product>
    where
        R: MatmulRank<S>,
        B: GradOperand<Plain = TensorRef<T, S>, Kept = Arc<Tensor<T, S>>> + ?Sized,
    {
        let (value, edges) = (self.value().matmul(right.plain()), [self.edge(), right.edge()]);
        let (a, b) = (edges[1].as_ref().map(|_| self.keep()), edges[0].as_ref().map(|_| right.keep()));
        let ranks = [self.rank(), right.plain().rank()];
        let node = record(edges, move |pass| {
            let a = a.as_ref().map(|a| viewed_as::<T, T::Compute, R>(a).into_dyn());
            let b = b.as_ref().map(|b| viewed_as::<T, T::Compute, S>(b).into_dyn());
            backward(pass, ranks, [&a, &b].map(|factor| factor.as_ref().map(|factor| factor.view())));
        });
        Var { value: Arc::new(value), node, slot: 0 }
    }
}

impl<T: Float> Var<T, R1> {
    /// The sum of the products of two vectors.
    #[track_caller]
    pub fn dot<B>(&self, right: &B) -> Var<T, R0>
    where
        B: GradOperand<Plain = TensorRef<T, R1>, Kept = Arc<Tensor<T, R1>>> + ?Sized,
    {
        self.matmul(right)
    }
}

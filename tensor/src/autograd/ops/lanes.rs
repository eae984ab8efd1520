//! Operations along one axis that keep the shape. Their gradients are cheapest in terms of their results.

use std::sync::Arc;

use crate::autograd::flow::viewed_as;
use crate::autograd::var::Gradient;
use crate::launch::reduction::around;
use crate::{Axis, Element, Float, R3, Rank, Tensor, TensorRef, Var, comprehend, fuse};

/// A tensor in the compute type, whose second axis is the one that is worked along.
type Lanes<T> = TensorRef<<T as Element>::Compute, R3>;
type Kernel<T> = fn(&Lanes<T>, &Lanes<T>) -> Tensor<<T as Element>::Compute, R3>;

fn through_softmax<T: Float>(g: &Lanes<T>, y: &Lanes<T>) -> Tensor<T::Compute, R3> {
    comprehend! {
        let total[n, m] = sum(g[n, d, m] * y[n, d, m] for d);
        [n, d, m] = y[n, d, m] * (g[n, d, m] - total[n, m])
    }
}

fn through_log_softmax<T: Float>(g: &Lanes<T>, y: &Lanes<T>) -> Tensor<T::Compute, R3> {
    comprehend! {
        let total[n, m] = sum(g[n, d, m] for d);
        [n, d, m] = g[n, d, m] - y[n, d, m].exp() * total[n, m]
    }
}

/// The sum of each element and those after it.
fn remaining<T: Float>(x: &Lanes<T>) -> Tensor<T::Compute, R3> {
    x.flip(1).cumsum(1).flip(1).to_owned()
}

/// Dividing a product by one factor gives the others, but not at the first zero, and after that nothing has an effect.
fn through_cumprod<T: Float>(g: &Lanes<T>, x: &Lanes<T>) -> Tensor<T::Compute, R3> {
    let zeros = fuse!((x == 0.0 as T) as i64).cumsum(1);
    let factors = fuse!(if zeros == 1 && x == 0.0 as T { 1.0 as T } else { x });
    let (actual, without_zero) = (x.cumprod(1), factors.cumprod(1));
    let (before, at) = (remaining::<T>(&fuse!(g * actual)), remaining::<T>(&fuse!(g * without_zero)));
    fuse!(if zeros == 0 {
        before / x
    } else if zeros == 1 && x == 0.0 as T {
        at
    } else {
        0.0 as T
    })
}

impl<T: Float, R: Rank> Var<T, R> {
    /// A result whose backward kernel reads its gradient and `saved`.
    #[track_caller]
    fn along(&self, axis: isize, value: Arc<Tensor<T, R>>, saved: &Arc<Tensor<T, R>>, kernel: Kernel<T>) -> Self {
        let lanes = around("backward", self.value().axes().0, axis);
        self.derive(value, || {
            let saved = saved.clone();
            move |gradient: Gradient<T>| kernel(&gradient.reshape(lanes), &viewed_as(&saved).reshape(lanes)).into_dyn()
        })
    }

    /// [`TensorRef::softmax`].
    #[track_caller]
    pub fn softmax(&self, axis: impl Axis) -> Self {
        let value = Arc::new(self.value().softmax(axis));
        self.along(axis.position(), value.clone(), &value, through_softmax::<T>)
    }

    /// [`TensorRef::log_softmax`].
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Self {
        let value = Arc::new(self.value().log_softmax(axis));
        self.along(axis.position(), value.clone(), &value, through_log_softmax::<T>)
    }

    /// The running sums along an axis.
    #[track_caller]
    pub fn cumsum(&self, axis: impl Axis) -> Self {
        let (value, lanes) = (self.value().cumsum(axis), around("cumsum", self.value().axes().0, axis.position()));
        self.derive(value, || move |gradient: Gradient<T>| remaining::<T>(&gradient.reshape(lanes)).into_dyn())
    }

    /// The running products along an axis.
    #[track_caller]
    pub fn cumprod(&self, axis: impl Axis) -> Self {
        self.along(axis.position(), Arc::new(self.value().cumprod(axis)), &self.value, through_cumprod::<T>)
    }
}

//! Operations along one axis that keep the shape. Their gradients are cheapest in terms of their results.

use crate::autograd::flow::viewed_as;
use crate::autograd::scalar::{chain, extended_product, extended_sum};
use crate::autograd::var::Gradient;
use crate::ops::over::around;
use crate::tensor::Shared;
use crate::{Axis, Element, Float, R3, Rank, Tensor, TensorRef, Var, comprehend, fuse, ufunc};

/// A tensor in the compute type, whose second axis is the one that is worked along.
type Lanes<T> = TensorRef<<T as Element>::Compute, R3>;
type Kernel<T> = fn(&Lanes<T>, &Lanes<T>) -> Tensor<<T as Element>::Compute, R3>;

ufunc! {
    fn through_softmax<C: Float>(g: [C; N, D, M], y: [C; N, D, M]) -> [C; N, D, M] {
        let total[n, m] = sum(chain(g[n, d, m], y[n, d, m]) for d);
        [n, d, m] = chain(y[n, d, m], g[n, d, m] - total[n, m])
    }

    fn through_log_softmax<C: Float>(g: [C; N, D, M], y: [C; N, D, M]) -> [C; N, D, M] {
        let total[n, m] = sum(g[n, d, m] for d);
        [n, d, m] = g[n, d, m] - chain(y[n, d, m].exp(), total[n, m])
    }
}

/// The sum of each element and those after it.
fn remaining<T: Float>(x: &Lanes<T>) -> Tensor<T::Compute, R3> {
    x.flip(1).cumsum(1).flip(1).to_owned()
}

/// Dividing a product by one factor gives the others, but not at the first zero, and after that nothing has an effect.
/// The products are in extended range, since the others' can be in range where the whole one is not.
fn through_cumprod<T: Float>(g: &Lanes<T>, x: &Lanes<T>) -> Tensor<T::Compute, R3> {
    let zeros = fuse!((x == 0.0 as T) as i64).cumsum(1);
    let products = extended_product::scan(&fuse!((if x == 0.0 as T { 1.0 as T } else { x }).__extended()), 1);
    let terms = |after: i64| fuse!(products.__times((if zeros == after { g } else { 0.0 as T }).__extended()));
    let (before, at) = (extended_sum::scan(&terms(0).flip(1), 1), terms(1));
    let before = before.flip(1);
    comprehend! {
        let first[n, m] = extended_sum(at[n, d, m] for d).__narrowed();
        [n, d, m] = if zeros[n, d, m] == 0 {
            before[n, d, m].__over(x[n, d, m].__extended()).__narrowed()
        } else if zeros[n, d, m] == 1 && x[n, d, m] == 0.0 as T {
            first[n, m]
        } else {
            0.0 as T
        }
    }
}

impl<T: Float, R: Rank> Var<T, R> {
    /// A result whose backward kernel reads its gradient and `saved`.
    #[track_caller]
    fn along(&self, axis: isize, value: Shared<T, R>, saved: &Shared<T, R>, kernel: Kernel<T>) -> Self {
        let lanes = around("backward", self.shared().axes().0, axis);
        self.derive(value, || {
            let saved = saved.clone();
            move |gradient: Gradient<T>| kernel(&gradient.reshape(lanes), &viewed_as(&saved).reshape(lanes)).into_dyn()
        })
    }

    /// [`TensorRef::softmax`].
    #[track_caller]
    pub fn softmax(&self, axis: impl Axis) -> Self {
        let value = Shared::from(self.shared().softmax(axis));
        self.along(axis.position(), value.clone(), &value, |g, y| through_softmax(g, y))
    }

    /// [`TensorRef::log_softmax`].
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Self {
        let value = Shared::from(self.shared().log_softmax(axis));
        self.along(axis.position(), value.clone(), &value, |g, y| through_log_softmax(g, y))
    }

    /// The running sums along an axis.
    #[track_caller]
    pub fn cumsum(&self, axis: impl Axis) -> Self {
        let (value, lanes) = (self.shared().cumsum(axis), around("cumsum", self.shared().axes().0, axis.position()));
        self.derive(value, || move |gradient: Gradient<T>| remaining::<T>(&gradient.reshape(lanes)).into_dyn())
    }

    /// The running products along an axis.
    #[track_caller]
    pub fn cumprod(&self, axis: impl Axis) -> Self {
        self.along(axis.position(), Shared::from(self.shared().cumprod(axis)), &self.value, through_cumprod::<T>)
    }
}

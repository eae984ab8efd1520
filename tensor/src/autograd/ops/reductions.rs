//! Reductions of a whole `Var`, of one axis, and of several.

use crate::autograd::flow::viewed_as;
use crate::autograd::scalar::{chain3, quotient};
use crate::autograd::var::Gradient;
use crate::layout::PerAxis;
use crate::ops::over::Over;
use crate::{Axes, Axis, Dims, Float, R0, R1, R2, Rank, Tensor, TensorRef, Var, comprehend, fuse};

/// The axes that are kept, and those that are reduced.
fn partition(over: Over<'_>) -> (Vec<usize>, Vec<usize>) {
    (0..over.shape.len()).partition(|&axis| !over.has(axis))
}

#[track_caller]
fn sum<T: Float, R: Rank, S: Rank>(over: Over<'_>, x: &Var<T, R>) -> Var<T, S> {
    x.derive(x.shared().sum_axes(partition(over).1).into_rank_padded::<S>(&over.result(over.keeps)), || {
        spreading::<T>(over, 1)
    })
}

#[track_caller]
fn mean<T: Float, R: Rank, S: Rank>(over: Over<'_>, x: &Var<T, R>) -> Var<T, S> {
    let value = x.shared().mean_axes(partition(over).1).into_rank_padded::<S>(&over.result(over.keeps));
    x.derive(value, || spreading::<T>(over, over.count()))
}

/// Gives each element the gradient of its result, over `count`.
fn spreading<T: Float>(over: Over<'_>, count: usize) -> impl Fn(Gradient<T>) -> Gradient<T> + use<T> {
    let (shape, kept, count) = (Dims::from(over.shape), over.result(true), count as i64);
    move |gradient| {
        let spread = gradient.reshape(&kept[..]);
        let spread = spread.broadcast_to(&shape);
        fuse!(spread / count as T::Compute)
    }
}

/// Reduces by a kernel that sees the values of each result as one row.
#[track_caller]
fn by_rows<T: Float, R: Rank, S: Rank>(
    over: Over<'_>,
    x: &Var<T, R>,
    kernel: impl FnOnce(&Var<T, R2>) -> Var<T, R1>,
) -> Var<T, S> {
    let ((kept, reduced), shape) = (partition(over), over.result(over.keeps));
    let rows = x.permute([kept, reduced].concat()).into_shape([shape.iter().product(), over.count()]);
    kernel(&rows).into_shape(S::Shape::copy_of(&shape))
}

fn products<T: Float>(x: &Var<T, R2>) -> Var<T, R1> {
    comprehend!(#[grad] [n] = prod(x[n, d] for d) as T)
}

fn minima<T: Float>(x: &Var<T, R2>) -> Var<T, R1> {
    comprehend!(#[grad] [n] = min(x[n, d] for d) as T)
}

fn maxima<T: Float>(x: &Var<T, R2>) -> Var<T, R1> {
    comprehend!(#[grad] [n] = max(x[n, d] for d) as T)
}

/// The variance of each row, or its square root.
fn spreads<T: Float>(x: &Var<T, R2>, ddof: usize, root: bool) -> Var<T, R1> {
    let (value, count) = (
        if root { x.shared().std_axis(1, ddof) } else { x.shared().var_axis(1, ddof) },
        x.shape()[1].saturating_sub(ddof),
    );
    x.derive(value, || {
        let x = x.value.clone();
        move |gradient: Gradient<T>| {
            through_spread::<T::Compute>(&gradient.reshape([x.shape()[0]]), &viewed_as(&x), count as i64, root)
                .into_dyn()
        }
    })
}

/// Distances are from a row's first element, which is exact in a row with a large offset. They are scaled by the largest,
/// so that their squares are in range.
fn through_spread<C: Float>(g: &TensorRef<C, R1>, x: &TensorRef<C, R2>, count: i64, root: bool) -> Tensor<C, R2> {
    comprehend! {
        let first[n] = x[n, pad(0)];
        let centre[n] = mean(x[n, d] - first[n] for d);
        let distance[n, d] = x[n, d] - first[n] - centre[n];
        let largest[n] = max(distance[n, d].abs() for d);
        let squares[n] = sum(quotient(distance[n, d], largest[n]).powi(2) for d);
        let slope[n] = if root { (count as C * squares[n]).sqrt().recip() } else { 2.0 as C * (largest[n] / count as C) };
        [n, d] = chain3(g[n], slope[n], quotient(distance[n, d], largest[n])) as C
    }
}

/// Defines the three forms of each reduction.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        [$whole:ident $axis:ident $axes:ident]($($ddof:ident)?) = |$over:ident, $x:ident| $body:expr;
    )*) => {
        impl<T: Float, R: Rank> Var<T, R> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $whole(&self $(, $ddof: usize)?) -> Var<T, R0> {
                let ($over, $x) = (Over::all(stringify!($whole), self.shared().axes().0), self);
                $body
            }

            #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole),
                ") along one axis, which is dropped.")]
            #[track_caller]
            pub fn $axis(&self, axis: impl Axis $(, $ddof: usize)?) -> Var<T, R::Smaller> {
                let ($over, $x) = (Over::axis(stringify!($axis), self.shared().axes().0, axis.position()), self);
                $body
            }

            #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole),
                ") over several axes, which are kept at length 1.")]
            #[track_caller]
            pub fn $axes(&self, axes: impl Axes $(, $ddof: usize)?) -> Self {
                let ($over, $x) = (Over::axes(stringify!($axes), self.shared().axes().0, &axes.positions()), self);
                $body
            }
        )*}
    };
}

reductions! {
    /// The sum of the elements.
    [sum sum_axis sum_axes]() = |over, x| sum(over, x);

    /// The mean of the elements, or NaN if there are none.
    [mean mean_axis mean_axes]() = |over, x| mean(over, x);

    /// The product of the elements.
    [prod prod_axis prod_axes]() = |over, x| by_rows(over, x, products);

    /// The variance: the squared distances from the mean, summed and divided by their count less `ddof`.
    [var var_axis var_axes](ddof) = |over, x| by_rows(over, x, |rows| spreads(rows, ddof, false));

    /// The standard deviation, which is the square root of [`var`](Self::var).
    [std std_axis std_axes](ddof) = |over, x| by_rows(over, x, |rows| spreads(rows, ddof, true));

    /// The smallest element. The first of ties gets the gradient. Panics if there are none.
    [min min_axis min_axes]() = |over, x| {
        over.expect_elements();
        by_rows(over, x, minima)
    };

    /// The largest element. The first of ties gets the gradient. Panics if there are none.
    [max max_axis max_axes]() = |over, x| {
        over.expect_elements();
        by_rows(over, x, maxima)
    };
}

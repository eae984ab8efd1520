//! Reductions of a whole tensor, of one axis, and of several.

use super::moments::{double, single};
use super::over::{Over, stored};
use crate::base::Convert;
use crate::math::monoid::{Extreme, Max, Min, Monoid, Prod, Sum};
use crate::{Axes, Axis, Complex, DType, Element, Num, Ordered, R0, Rank, Summable, Tensor, TensorRef, TensorViewMut};

/// The type of a variance.
type Spread<T> = <<T as Summable>::Mean as Num>::Real;
type Compute<T> = <T as Element>::Compute;

/// Combines the elements as values of type `U`.
#[track_caller]
fn combine<M: Monoid<U::Compute>, U: Element, T: Element, R: Rank, S: Rank>(
    over: Over<'_>,
    x: &TensorRef<T, R>,
) -> Tensor<U, S> {
    stored(over.name, over.fold::<M, U::Compute, T, R, S>(x))
}

#[track_caller]
fn extreme<M: Monoid<T::Compute>, T: Ordered, R: Rank, S: Rank>(over: Over<'_>, x: &TensorRef<T, R>) -> Tensor<T, S> {
    over.expect_elements();
    combine::<M, T, T, R, S>(over, x)
}

/// Whether a mean of `T` is of singles, and a device that has no doubles may be asked for one.
const fn may_lack_doubles<T: Summable>() -> bool {
    cfg!(feature = "opencl") && matches!(Compute::<T::Mean>::DTYPE, DType::F32 | DType::Complex32)
}

/// The sum over `count`, rounded to `U`.
#[track_caller]
fn share<U: Element, T: Summable, R: Rank, S: Rank>(over: Over<'_>, x: &TensorRef<T, R>, count: usize) -> Tensor<U, S> {
    let total = over.fold::<Sum, Compute<T::Mean>, T, R, S>(x);
    if const { may_lack_doubles::<T>() } && !x.device().has_f64() {
        return single::share::<Compute<T::Mean>, U, _, _>(total, count as f32);
    }
    double::share::<Compute<T::Mean>, U, _, _>(total, count as f64)
}

/// The mean, rounded to `U`.
#[track_caller]
fn mean<U: Element, T: Summable, R: Rank, S: Rank>(over: Over<'_>, x: &TensorRef<T, R>) -> Tensor<U, S> {
    share(over, x, over.count())
}

/// Calls a form of `variance` in the best precision that the device of `x` has. The degrees of freedom follow the
/// other arguments.
macro_rules! variance {
    ($x:ident, $(:: $form:ident)? <$($inferred:tt),*> ($($argument:expr),*), $freedom:expr) => {
        if const { may_lack_doubles::<T>() } && !$x.device().has_f64() {
            variance!(single, f32, $(:: $form)? <$($inferred),*> ($($argument),*), $freedom)
        } else {
            variance!(double, f64, $(:: $form)? <$($inferred),*> ($($argument),*), $freedom)
        }
    };
    ($precision:ident, $real:ident, $(:: $form:ident)? <$($inferred:tt),*> ($($argument:expr),*), $freedom:expr) => {
        if const { matches!(T::DTYPE, DType::Complex32 | DType::Complex64) } {
            $precision::variance$(::$form)?::<Complex<$real>, T, Spread<T>, $($inferred),*>(
                $($argument,)* $freedom as $real, ROOT,
            )
        } else {
            $precision::variance$(::$form)?::<$real, T, Spread<T>, $($inferred),*>($($argument,)* $freedom as $real, ROOT)
        }
    };
}

#[track_caller]
fn spread<const ROOT: bool, T: Summable, R: Rank, S: Rank>(
    over: Over<'_>,
    x: &TensorRef<T, R>,
    ddof: usize,
) -> Tensor<Spread<T>, S> {
    if x.is_empty() {
        return share(over, x, 0);
    }
    let freedom = over.count().saturating_sub(ddof);
    variance!(x, <_>(over.lanes(x, 2)), freedom).into_rank_padded(&over.result(over.keeps))
}

/// The same for a whole tensor, with no tensor for its result.
#[inline]
#[track_caller]
fn whole_spread<const ROOT: bool, T: Summable, R: Rank>(over: Over<'_>, x: &TensorRef<T, R>, ddof: usize) -> Spread<T> {
    let (mut value, freedom) = ([f64::convert(f64::NAN)], x.len().saturating_sub(ddof));
    if !x.is_empty() {
        let mut out = TensorViewMut::from_slice([1, 1], &mut value).expect("it has one element").travelling();
        variance!(x, ::call_into < _, _ > (&mut out, over.lanes(x, 2)), freedom);
    }
    value[0]
}

/// The extreme's row-major position among the reduced axes.
#[track_caller]
fn position<M: Extreme<T::Compute>, T: Ordered, R: Rank, S: Rank>(
    over: Over<'_>,
    x: &TensorRef<T, R>,
) -> Tensor<i64, S> {
    let over = Over { shape: x.axes().0, ..over };
    over.expect_elements();
    if over.rank() <= 1 {
        return over.find::<M, T, R, S>(x);
    }
    let lanes = over.lanes(x, 1);
    let found: Tensor<i64, crate::R3> = Over::axis(over.name, lanes.axes().0, 3).find::<M, T, _, _>(&lanes);
    found.reinterpret(&over.result(over.keeps), crate::Order::RowMajor)
}

/// Defines the three forms of each reduction. The whole tensor's result is converted to the type after `as`, or comes
/// from the function after `or`.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        [$whole:ident $axis:ident $axes:ident]<$bound:ident>($($ddof:ident)?)
            -> $out:ty $(as $scalar:ty)? = $function:expr $(, or $scalar_function:expr)?;
    )*) => {$(
        impl<T: $bound, R: Rank> TensorRef<T, R> {
            $(#[$doc])*
            #[track_caller]
            pub fn $whole(&self $(, $ddof: usize)?) -> reductions!(@first $($scalar,)? $out,) {
                let over = Over::all(stringify!($whole), self.axes().0);
                reductions!(@whole [$($scalar_function)?] $function, (over, self $(, $ddof)?)) $(as $scalar)?
            }

            #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole),
                ") along one axis, which is dropped.")]
            #[track_caller]
            pub fn $axis(&self, axis: impl Axis $(, $ddof: usize)?) -> Tensor<$out, R::Smaller> {
                $function(Over::axis(stringify!($axis), self.axes().0, axis.position()), self $(, $ddof)?)
            }

            #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole),
                ") over several axes, which are kept at length 1.")]
            #[track_caller]
            pub fn $axes(&self, axes: impl Axes $(, $ddof: usize)?) -> Tensor<$out, R> {
                $function(Over::axes(stringify!($axes), self.axes().0, &axes.positions()), self $(, $ddof)?)
            }
        }
    )*};
    (@whole [] $function:expr, $arguments:tt) => { std::convert::identity::<Tensor<_, R0>>($function $arguments).item() };
    (@whole [$function:expr] $other:expr, $arguments:tt) => { $function $arguments };
    (@first $first:ty, $($rest:ty,)?) => { $first };
}

reductions! {
    /// The sum of the elements. `bool` and small integers are widened to 64 bits, and integers wrap.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[100u8, 200], [3, 4]];
    /// assert_eq!(x.sum(), 307u64);
    /// assert_eq!(x.sum_axis(0), tensor![103, 204]);
    /// assert_eq!(x.sum_axes([-1]), tensor![[300], [7]]);
    /// ```
    [sum sum_axis sum_axes]<Summable>() -> T::Sum = combine::<Sum, T::Sum, T, R, _>;

    /// The product of the elements, which has the type of their [`sum`](Self::sum). Floats are multiplied in
    /// row-major order.
    [prod prod_axis prod_axes]<Summable>() -> T::Sum = combine::<Prod, T::Sum, T, R, _>;

    /// The mean of the elements, or NaN if there are none. It is an `f64` for `bool` and integers.
    [mean mean_axis mean_axes]<Summable>() -> T::Mean = mean::<T::Mean, T, R, _>;

    /// The variance: the squared distances from the mean, summed and divided by their count less `ddof`.
    ///
    /// `ddof` is 0 for a population and 1 for a sample. With no more elements than that, it is NaN or infinite.
    [var var_axis var_axes]<Summable>(ddof) -> Spread<T> = spread::<false, T, R, _>, or whole_spread::<false, T, R>;

    /// The standard deviation, which is the square root of [`var`](Self::var).
    [std std_axis std_axes]<Summable>(ddof) -> Spread<T> = spread::<true, T, R, _>, or whole_spread::<true, T, R>;

    /// The smallest element, or NaN if any is. Panics if there are none.
    [min min_axis min_axes]<Ordered>() -> T = extreme::<Min, T, R, _>;

    /// The largest element, or NaN if any is. Panics if there are none.
    [max max_axis max_axes]<Ordered>() -> T = extreme::<Max, T, R, _>;

    /// The row-major position of the first smallest element, or of the first NaN. Panics if there are none.
    [argmin argmin_axis argmin_axes]<Ordered>() -> i64 as usize = position::<Min, T, R, _>;

    /// The row-major position of the first largest element, or of the first NaN. Panics if there are none.
    [argmax argmax_axis argmax_axes]<Ordered>() -> i64 as usize = position::<Max, T, R, _>;

    /// Whether any element is `true`, or is not zero.
    [any any_axis any_axes]<Element>() -> bool = combine::<Max, bool, T, R, _>;

    /// Whether every element is `true`, or is not zero.
    [all all_axis all_axes]<Element>() -> bool = combine::<Min, bool, T, R, _>;
}

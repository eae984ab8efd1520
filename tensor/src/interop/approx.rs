//! Approximate equality, between the same types as `==`.
//!
//! There is a set of traits for each of two versions of approx: the latest, and 0.5, which ndarray uses.

use crate::layout::Rank;
use crate::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

fn all_pairs<T, R: Rank, S: Rank>(
    left: &TensorRef<T, R>,
    right: &TensorRef<T, S>,
    close: impl Fn(&T, &T) -> bool,
) -> bool {
    left.axes().0 == right.axes().0 && left.iter().zip(right).all(|(left, right)| close(left, right))
}

/// Takes the crate, and the defaults of its `RelativeEq`.
macro_rules! comparisons {
    ($approx:ident $defaults:tt) => {
        comparisons!($approx $defaults: TensorRef<T, R>, Tensor<T, R>, TensorCow<'_, T, R>);
        comparisons!($approx $defaults: TensorView<'_, T, R>, TensorViewMut<'_, T, R>);
    };
    ($approx:ident $defaults:tt: $($left:ty),*) => {$(
        comparisons!($approx $defaults: $left => TensorRef<T, S>);
        comparisons!($approx $defaults: $left => Tensor<T, S>);
        comparisons!($approx $defaults: $left => TensorCow<'_, T, S>);
        comparisons!($approx $defaults: $left => TensorView<'_, T, S>);
        comparisons!($approx $defaults: $left => TensorViewMut<'_, T, S>);
    )*};
    ($approx:ident [$($default:ident)*]: $left:ty => $right:ty) => {
        impl<T: $approx::AbsDiffEq<Epsilon: Clone>, R: Rank, S: Rank> $approx::AbsDiffEq<$right> for $left {
            type Epsilon = T::Epsilon;

            fn default_epsilon() -> T::Epsilon {
                T::default_epsilon()
            }

            fn abs_diff_eq(&self, other: &$right, epsilon: T::Epsilon) -> bool {
                all_pairs::<T, R, S>(self, other, |a, b| a.abs_diff_eq(b, epsilon.clone()))
            }
        }

        impl<T: $approx::RelativeEq<Epsilon: Clone>, R: Rank, S: Rank> $approx::RelativeEq<$right> for $left {
            $(fn $default() -> T::Epsilon {
                T::$default()
            })*

            fn relative_eq(&self, other: &$right, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
                all_pairs::<T, R, S>(self, other, |a, b| a.relative_eq(b, epsilon.clone(), max_relative.clone()))
            }
        }

        impl<T: $approx::UlpsEq<Epsilon: Clone>, R: Rank, S: Rank> $approx::UlpsEq<$right> for $left {
            fn default_max_ulps() -> u32 {
                T::default_max_ulps()
            }

            fn ulps_eq(&self, other: &$right, epsilon: T::Epsilon, max_ulps: u32) -> bool {
                all_pairs::<T, R, S>(self, other, |a, b| a.ulps_eq(b, epsilon.clone(), max_ulps))
            }
        }
    };
}

comparisons!(approx [default_relative_epsilon default_max_relative]);
comparisons!(approx_0_5[default_max_relative]);

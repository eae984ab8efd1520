//! Equality of shapes and values, whatever the ownership, the rank type and the strides.

use std::hash::{Hash, Hasher};

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::layout::Rank;

fn equal<T: PartialEq, R: Rank, S: Rank>(left: &TensorRef<T, R>, right: &TensorRef<T, S>) -> bool {
    left.axes().0 == right.axes().0
        && match (left.as_slice(), right.as_slice()) {
            (Some(left), Some(right)) => left == right,
            _ => left.iter().eq(right),
        }
}

macro_rules! equality {
    ($($left:ty),*) => {$(
        equality!($left => TensorRef<T, S>, Tensor<T, S>, TensorCow<'_, T, S>);
        equality!($left => TensorView<'_, T, S>, TensorViewMut<'_, T, S>);

        impl<T: Eq, R: Rank> Eq for $left {}

        impl<T: Hash, R: Rank> Hash for $left {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.axes().0.hash(state);
                self.iter().for_each(|element| element.hash(state));
            }
        }
    )*};
    ($left:ty => $($right:ty),*) => {$(
        impl<T: PartialEq, R: Rank, S: Rank> PartialEq<$right> for $left {
            fn eq(&self, other: &$right) -> bool {
                equal::<T, R, S>(self, other)
            }
        }
    )*};
}

equality!(TensorRef<T, R>, Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);

// A `TensorRef` is only ever held by reference, as a `str` is.
equality!(&TensorRef<T, R> => Tensor<T, S>, TensorView<'_, T, S>, TensorViewMut<'_, T, S>, TensorCow<'_, T, S>);
equality!(Tensor<T, R> => &TensorRef<T, S>);
equality!(TensorView<'_, T, R> => &TensorRef<T, S>);
equality!(TensorViewMut<'_, T, R> => &TensorRef<T, S>);
equality!(TensorCow<'_, T, R> => &TensorRef<T, S>);

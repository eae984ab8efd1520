//! The standard conversion traits.

use std::iter;

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::base::OrPanic;
use crate::layout::{PerAxis, R1, Rank};

impl<T: Default, R: Rank> Default for Tensor<T, R> {
    /// Every axis has length 0, and `Dyn` has one axis. Rank 0 holds the default element.
    fn default() -> Self {
        let shape = R::Shape::zeroed(R::AXES.unwrap_or(1));
        Self::collect("default", shape.as_ref(), iter::repeat_with(T::default)).or_panic()
    }
}

impl<T> From<Vec<T>> for Tensor<T, R1> {
    /// Takes over the elements without copying them.
    #[track_caller]
    fn from(elements: Vec<T>) -> Self {
        Self::from_vec([elements.len()], elements).or_panic()
    }
}

impl<T, const N: usize> From<[T; N]> for Tensor<T, R1> {
    #[track_caller]
    fn from(elements: [T; N]) -> Self {
        Self::collect("from", &[N], elements.into_iter()).or_panic()
    }
}

impl<T> FromIterator<T> for Tensor<T, R1> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<'a, T> From<&'a [T]> for TensorView<'a, T, R1> {
    #[track_caller]
    fn from(elements: &'a [T]) -> Self {
        Self::from_slice([elements.len()], elements).or_panic()
    }
}

impl<'a, T> From<&'a mut [T]> for TensorViewMut<'a, T, R1> {
    #[track_caller]
    fn from(elements: &'a mut [T]) -> Self {
        Self::from_slice([elements.len()], elements).or_panic()
    }
}

impl<T, R: Rank> From<Tensor<T, R>> for TensorCow<'_, T, R> {
    fn from(tensor: Tensor<T, R>) -> Self {
        Self::Owned(tensor)
    }
}

impl<'a, T, R: Rank> From<TensorView<'a, T, R>> for TensorCow<'a, T, R> {
    fn from(view: TensorView<'a, T, R>) -> Self {
        Self::Borrowed(view)
    }
}

macro_rules! borrowed {
    ($($ty:ty),*) => {$(
        impl<'a, T, R: Rank> From<&'a $ty> for TensorCow<'a, T, R> {
            fn from(tensor: &'a $ty) -> Self {
                Self::Borrowed(tensor.view())
            }
        }
    )*};
}

borrowed!(TensorRef<T, R>, Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);

macro_rules! references {
    ($trait:ident, $method:ident, [$($mut:tt)?]:) => {};
    ($trait:ident, $method:ident, [$($mut:tt)?]: $ty:ty $(, $rest:ty)*) => {
        impl<T, R: Rank> $trait<TensorRef<T, R>> for $ty {
            #[inline]
            fn $method(&$($mut)? self) -> &$($mut)? TensorRef<T, R> {
                self
            }
        }

        references!($trait, $method, [$($mut)?]: $($rest),*);
    };
}

references!(AsRef, as_ref, []: TensorRef<T, R>, Tensor<T, R>, TensorCow<'_, T, R>);
references!(AsRef, as_ref, []: TensorView<'_, T, R>, TensorViewMut<'_, T, R>);
references!(AsMut, as_mut, [mut]: TensorRef<T, R>, Tensor<T, R>, TensorViewMut<'_, T, R>);

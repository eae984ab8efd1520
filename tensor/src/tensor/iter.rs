//! Iteration over elements, in logical row-major order.

use std::fmt::{self, Debug};
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::layout::{Dyn, Offsets, PerAxis, Rank, advance};

macro_rules! iterators {
    (
        $(#[$doc:meta])* $iter:ident, $(#[$indexed_doc:meta])* $indexed:ident,
        $view:ident, $pointer:ident, $send:ident, $($mut:tt)?
    ) => {
        $(#[$doc])*
        #[must_use = "iterators are lazy"]
        pub struct $iter<'a, T, R: Rank = Dyn> {
            first: *const T,
            offsets: Offsets<R>,
            borrow: PhantomData<&'a $($mut)? T>,
        }

        // SAFETY: the iterator stands for the references that it gives.
        unsafe impl<T: $send, R: Rank> Send for $iter<'_, T, R> {}
        // SAFETY: a shared iterator leads at most to shared elements.
        unsafe impl<T: Sync, R: Rank> Sync for $iter<'_, T, R> {}

        impl<'a, T, R: Rank> IntoIterator for $view<'a, T, R> {
            type Item = &'a $($mut)? T;
            type IntoIter = $iter<'a, T, R>;

            #[inline]
            fn into_iter($($mut)? self) -> Self::IntoIter {
                $iter { first: self.$pointer(), offsets: Offsets::new(self.header.layout()), borrow: PhantomData }
            }
        }

        impl<'a, T, R: Rank> $iter<'a, T, R> {
            /// # Safety
            /// The offset has just been taken from the iterator that `first` belongs to.
            #[inline]
            unsafe fn element(first: *const T, offset: isize) -> &'a $($mut)? T {
                // SAFETY: each offset comes once, and those of a mutable view are distinct.
                unsafe { &$($mut)? *first.offset(offset).cast_mut() }
            }
        }

        impl<'a, T, R: Rank> Iterator for $iter<'a, T, R> {
            type Item = &'a $($mut)? T;

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                // SAFETY: the offset has just been taken.
                self.offsets.next().map(|offset| unsafe { Self::element(self.first, offset) })
            }

            #[inline]
            fn nth(&mut self, n: usize) -> Option<Self::Item> {
                // SAFETY: the offset has just been taken.
                self.offsets.nth(n).map(|offset| unsafe { Self::element(self.first, offset) })
            }

            #[inline]
            fn fold<B, F: FnMut(B, Self::Item) -> B>(self, state: B, mut f: F) -> B {
                let first = self.first;
                // SAFETY: the offset has just been taken.
                self.offsets.fold(state, move |state, offset| f(state, unsafe { Self::element(first, offset) }))
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                self.offsets.size_hint()
            }

            #[inline]
            fn count(self) -> usize {
                self.len()
            }

            #[inline]
            fn last(mut self) -> Option<Self::Item> {
                self.next_back()
            }
        }

        impl<T, R: Rank> DoubleEndedIterator for $iter<'_, T, R> {
            #[inline]
            fn next_back(&mut self) -> Option<Self::Item> {
                // SAFETY: the offset has just been taken.
                self.offsets.next_back().map(|offset| unsafe { Self::element(self.first, offset) })
            }
        }

        $(#[$indexed_doc])*
        #[must_use = "iterators are lazy"]
        pub struct $indexed<'a, T, R: Rank = Dyn> {
            elements: $iter<'a, T, R>,
            shape: R::Shape,
            position: R::Shape,
        }

        impl<'a, T, R: Rank> $indexed<'a, T, R> {
            #[inline]
            fn new(view: $view<'a, T, R>) -> Self {
                Self { shape: view.shape(), position: PerAxis::zeroed(view.rank()), elements: view.into_iter() }
            }
        }

        impl<'a, T, R: Rank> Iterator for $indexed<'a, T, R> {
            type Item = (R::Shape, &'a $($mut)? T);

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                let element = self.elements.next()?;
                let position = self.position.clone();
                advance(self.position.as_mut(), self.shape.as_ref());
                Some((position, element))
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                self.elements.size_hint()
            }
        }

        exact_size!($iter, $indexed);
    };
}

/// The traits that follow from an exact `size_hint`.
macro_rules! exact_size {
    ($($iter:ident),*) => {$(
        impl<T, R: Rank> ExactSizeIterator for $iter<'_, T, R> {}
        impl<T, R: Rank> FusedIterator for $iter<'_, T, R> {}

        impl<T, R: Rank> Debug for $iter<'_, T, R> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($iter)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    )*};
}

pub(super) use exact_size;

iterators! {
    /// The elements, from [`TensorRef::iter`].
    Iter,
    /// The positions and elements, from [`TensorRef::indexed_iter`].
    IndexedIter,
    TensorView, as_ptr, Sync,
}

iterators! {
    /// The elements, from [`TensorRef::iter_mut`].
    IterMut,
    /// The positions and elements, from [`TensorRef::indexed_iter_mut`].
    IndexedIterMut,
    TensorViewMut, as_mut_ptr, Send, mut
}

impl<T, R: Rank> Clone for Iter<'_, T, R> {
    fn clone(&self) -> Self {
        Self { offsets: self.offsets.clone(), ..*self }
    }
}

impl<T, R: Rank> Clone for IndexedIter<'_, T, R> {
    fn clone(&self) -> Self {
        Self { elements: self.elements.clone(), shape: self.shape.clone(), position: self.position.clone() }
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// The elements in logical row-major order, whatever the strides.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert!(tensor![[1, 2], [3, 4]].t().iter().eq(&[1, 3, 2, 4]));
    /// ```
    #[inline]
    pub fn iter(&self) -> Iter<'_, T, R> {
        self.view().into_iter()
    }

    /// Like [`iter`](Self::iter), for writing.
    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, T, R> {
        self.view_mut().into_iter()
    }

    /// Like [`iter`](Self::iter), with each element's position: `for ([i, j], value) in x.indexed_iter()`.
    #[inline]
    pub fn indexed_iter(&self) -> IndexedIter<'_, T, R> {
        IndexedIter::new(self.view())
    }

    /// Like [`indexed_iter`](Self::indexed_iter), for writing.
    #[inline]
    pub fn indexed_iter_mut(&mut self) -> IndexedIterMut<'_, T, R> {
        IndexedIterMut::new(self.view_mut())
    }
}

impl<'a, T, R: Rank> TensorView<'a, T, R> {
    /// [`TensorRef::iter`], for the view's own lifetime.
    #[inline]
    pub fn iter(&self) -> Iter<'a, T, R> {
        self.view().into_iter()
    }

    /// [`TensorRef::indexed_iter`], for the view's own lifetime.
    #[inline]
    pub fn indexed_iter(&self) -> IndexedIter<'a, T, R> {
        IndexedIter::new(self.view())
    }
}

macro_rules! by_reference {
    ($iter:ident, $method:ident, $item:ty: $($ty:ty),*) => {$(
        impl<'a, T, R: Rank> IntoIterator for $ty {
            type Item = $item;
            type IntoIter = $iter<'a, T, R>;

            #[inline]
            fn into_iter(self) -> Self::IntoIter {
                self.$method()
            }
        }
    )*};
}

by_reference!(Iter, iter, &'a T: &'a TensorRef<T, R>, &'a Tensor<T, R>, &'a TensorCow<'_, T, R>);
by_reference!(Iter, iter, &'a T: &'a TensorView<'_, T, R>, &'a TensorViewMut<'_, T, R>);
by_reference!(IterMut, iter_mut, &'a mut T: &'a mut TensorRef<T, R>, &'a mut Tensor<T, R>);
by_reference!(IterMut, iter_mut, &'a mut T: &'a mut TensorViewMut<'_, T, R>);

/// The elements of an owned tensor, in logical row-major order.
#[derive(Clone, Debug)]
pub struct IntoIter<T>(std::vec::IntoIter<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.0.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for IntoIter<T> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        self.0.next_back()
    }
}

impl<T> ExactSizeIterator for IntoIter<T> {}
impl<T> std::iter::FusedIterator for IntoIter<T> {}

impl<T, R: Rank> IntoIterator for Tensor<T, R> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self.into_vec().into_iter())
    }
}

//! Parallel iteration over the views along one axis.

use std::fmt::{self, Debug};

use rayon::iter::plumbing::{Consumer, Producer, ProducerCallback, UnindexedConsumer, bridge};
use rayon::iter::{IndexedParallelIterator, IntoParallelIterator, ParallelIterator};

use crate::layout::{Dyn, Rank};
use crate::tensor::{AxisIter, AxisIterMut, TensorView, TensorViewMut};

/// Keeps rayon's plumbing out of the public types.
struct Views<I>(I);

macro_rules! parallel {
    ($(#[$doc:meta])* $parallel:ident, $serial:ident, $view:ident, $bound:ident) => {
        $(#[$doc])*
        #[must_use = "iterators are lazy"]
        pub struct $parallel<'a, T, R: Rank = Dyn>($serial<'a, T, R>);

        impl<'a, T: $bound, R: Rank> IntoParallelIterator for $serial<'a, T, R> {
            type Item = $view<'a, T, R::Smaller>;
            type Iter = $parallel<'a, T, R>;

            fn into_par_iter(self) -> Self::Iter {
                $parallel(self)
            }
        }

        impl<'a, T: $bound, R: Rank> ParallelIterator for $parallel<'a, T, R> {
            type Item = $view<'a, T, R::Smaller>;

            fn drive_unindexed<C: UnindexedConsumer<Self::Item>>(self, consumer: C) -> C::Result {
                bridge(self, consumer)
            }

            fn opt_len(&self) -> Option<usize> {
                Some(self.len())
            }
        }

        impl<T: $bound, R: Rank> IndexedParallelIterator for $parallel<'_, T, R> {
            fn len(&self) -> usize {
                self.0.len()
            }

            fn drive<C: Consumer<Self::Item>>(self, consumer: C) -> C::Result {
                bridge(self, consumer)
            }

            fn with_producer<C: ProducerCallback<Self::Item>>(self, callback: C) -> C::Output {
                callback.callback(Views(self.0))
            }
        }

        impl<'a, T: $bound, R: Rank> Producer for Views<$serial<'a, T, R>> {
            type Item = $view<'a, T, R::Smaller>;
            type IntoIter = $serial<'a, T, R>;

            fn into_iter(self) -> Self::IntoIter {
                self.0
            }

            fn split_at(self, count: usize) -> (Self, Self) {
                self.0.split_after(count).map(Views).into()
            }
        }

        impl<T, R: Rank> Debug for $parallel<'_, T, R> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($parallel)).field(&self.0).finish()
            }
        }
    };
}

parallel! {
    /// The views along an axis as an indexed parallel iterator, from `x.axis_iter(axis).into_par_iter()`.
    ///
    /// ```
    /// use rayon::prelude::*;
    /// use tensor::prelude::*;
    ///
    /// let words = tensor![["a", "b"], ["c", "d"]];
    /// let columns: Vec<_> = words.axis_iter(1).into_par_iter().map(|column| column.to_vec().concat()).collect();
    /// assert_eq!(columns, ["ac", "bd"]);
    /// ```
    ParAxisIter, AxisIter, TensorView, Sync
}

parallel! {
    /// Like [`ParAxisIter`], for writing: from `x.axis_iter_mut(axis).into_par_iter()`.
    ParAxisIterMut, AxisIterMut, TensorViewMut, Send
}

impl<T, R: Rank> Clone for ParAxisIter<'_, T, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

//! Views of the same elements. The arithmetic of each is a method of `Strided`; this file gives it
//! its public forms.

use super::{TensorRef, TensorView, TensorViewMut};
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Axes, Axis, AxisRange, IntoShape, Position, Rank, SliceArg};

/// Defines a view's shared forms and, if it leads no two positions to one element, its mutable ones.
/// A `try fn` returns its error, and a `fn` panics with it.
macro_rules! view {
    ($(#[$doc:meta])* fn $name:ident $($rest:tt)*) => {
        view!(@forms [$(#[$doc])*] panicking $name $($rest)*);
    };
    ($(#[$doc:meta])* try fn $name:ident $($rest:tt)*) => {
        view!(@forms [$(#[$doc])*] fallible $name $($rest)*);
    };
    (@type panicking $view:ty) => { $view };
    (@type fallible $view:ty) => { Result<$view, Error> };
    (@value panicking $result:expr) => { $result.or_panic() };
    (@value fallible $result:expr) => { $result };

    (
        @forms [$($doc:tt)*] $errors:ident $name:ident $(<$generic:ident: $bound:path>)?
        ($($arg:ident: $ty:ty),*) -> $rank:ty = |$layout:ident| $geometry:expr;
    ) => {
        impl<T, R: Rank> TensorRef<T, R> {
            $($doc)*
            #[inline]
            #[track_caller]
            pub fn $name $(<$generic: $bound>)? (&self, $($arg: $ty),*)
                -> view!(@type $errors TensorView<'_, T, $rank>)
            {
                self.view().$name($($arg),*)
            }
        }

        impl<'a, T, R: Rank> TensorView<'a, T, R> {
            #[doc = concat!("[`TensorRef::", stringify!($name), "`], for the view's own lifetime.")]
            #[inline]
            #[track_caller]
            pub fn $name $(<$generic: $bound>)? (&self, $($arg: $ty),*)
                -> view!(@type $errors TensorView<'a, T, $rank>)
            {
                let $layout = self.header.layout();
                // SAFETY: the geometry comes from this layout, whose elements are shared for `'a`.
                let view = $geometry.map(|geometry| unsafe { TensorView::new(self.header.select(geometry)) });
                view!(@value $errors view)
            }
        }
    };
    (
        @forms $doc:tt $errors:ident $name:ident $(<$generic:ident: $bound:path>)?
        ($($arg:ident: $ty:ty),*) -> $rank:ty = |$layout:ident| $geometry:expr;
        also $mutable:ident, $consuming:ident;
    ) => {
        view!(@forms $doc $errors $name $(<$generic: $bound>)? ($($arg: $ty),*) -> $rank = |$layout| $geometry;);

        impl<T, R: Rank> TensorRef<T, R> {
            #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), for writing.")]
            #[inline]
            #[track_caller]
            pub fn $mutable $(<$generic: $bound>)? (&mut self, $($arg: $ty),*)
                -> view!(@type $errors TensorViewMut<'_, T, $rank>)
            {
                self.view_mut().$consuming($($arg),*)
            }
        }

        impl<'a, T, R: Rank> TensorViewMut<'a, T, R> {
            #[doc = concat!("[`TensorRef::", stringify!($mutable), "`], for the view's own lifetime.")]
            #[inline]
            #[track_caller]
            pub fn $consuming $(<$generic: $bound>)? (self, $($arg: $ty),*)
                -> view!(@type $errors TensorViewMut<'a, T, $rank>)
            {
                let $layout = self.header.layout();
                // SAFETY: the geometry comes from this layout and repeats no element, and `self` is consumed.
                let view = $geometry.map(|geometry| unsafe { TensorViewMut::new(self.header.select(geometry)) });
                view!(@value $errors view)
            }
        }
    };
}

view! {
    /// The part that [`s![]`](crate::s) selects. Its rank is static when this one's is.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.slice(s![.., 1..]), tensor![[2, 3], [5, 6]]);
    /// assert_eq!(x.slice(s![-1, ..;-2]), tensor![6, 4]);
    /// ```
    ///
    /// # Panics
    /// If a position is out of bounds, a step is zero, or more axes are sliced than there are.
    fn slice<S: SliceArg>(slice: S) -> S::Output<R> = |layout| slice.select::<R>(layout);
    also slice_mut, into_slice;
}

view! {
    /// Like [`slice`](Self::slice), for positions that come from input.
    try fn try_slice<S: SliceArg>(slice: S) -> S::Output<R> = |layout| slice.select::<R>(layout);
    also try_slice_mut, try_into_slice;
}

view! {
    /// A range of one axis, which can be chosen at run time: `x.slice_axis(-1, 2..)` is `x.slice(s![..., 2..])`.
    fn slice_axis(axis: impl Axis, range: impl AxisRange) -> R = |layout| layout.slice_axis(axis, range);
    also slice_axis_mut, into_slice_axis;
}

view! {
    /// One position of an axis, which is dropped: `x.index_axis(1, 2)` is `x.slice(s![.., 2, ...])`.
    fn index_axis(axis: impl Axis, position: impl Axis) -> R::Smaller = |layout| layout.index_axis(axis, position);
    also index_axis_mut, into_index_axis;
}

view! {
    /// The last two axes swapped: the transpose of a matrix, or of each in a batch. Below rank 2, nothing changes.
    fn t() -> R = |layout| layout.t();
    also t_mut, into_t;
}

view! {
    /// The axes reordered: axis `i` of the result is axis `axes[i]` of this tensor.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let image = Tensor::<u8, R3>::zeros([480, 640, 3]);
    /// assert_eq!(image.permute([2, 0, 1]).shape(), [3, 480, 640]);
    /// ```
    ///
    /// # Panics
    /// Unless `axes` names each axis once.
    fn permute(axes: impl Axes) -> R = |layout| layout.permute(axes);
    also permute_mut, into_permuted;
}

view! {
    /// Two axes exchanged.
    fn swap_axes(first: impl Axis, second: impl Axis) -> R = |layout| layout.swap_axes(first, second);
    also swap_axes_mut, into_swap_axes;
}

view! {
    /// One axis moved to another place, with the others in their order.
    fn move_axis(from: impl Axis, to: impl Axis) -> R = |layout| layout.move_axis(from, to);
    also move_axis_mut, into_move_axis;
}

view! {
    /// One axis walked from its end.
    fn flip(axis: impl Axis) -> R = |layout| layout.flip(axis);
    also flip_mut, into_flip;
}

view! {
    /// An axis dropped.
    ///
    /// # Panics
    /// Unless it has length 1.
    fn squeeze(axis: impl Axis) -> R::Smaller = |layout| layout.squeeze(axis);
    also squeeze_mut, into_squeeze;
}

view! {
    /// An axis of length 1 inserted. `axis` is its place in the result, so -1 appends it.
    fn unsqueeze(axis: impl Axis) -> R::Larger = |layout| layout.unsqueeze(axis);
    also unsqueeze_mut, into_unsqueeze;
}

view! {
    /// The main diagonal of a matrix, which need not be square. Above rank 2 it is
    /// [`diagonal_at(0, 0, 1)`](Self::diagonal_at), as in NumPy.
    fn diagonal() -> R::Smaller = |layout| layout.diagonal();
    also diagonal_mut, into_diagonal;
}

view! {
    /// The diagonal of the axes `rows` and `columns` that lies `offset` places above the main one, or
    /// below if that is negative. Both axes are dropped, and the diagonal becomes the last.
    fn diagonal_at(offset: isize, rows: impl Axis, columns: impl Axis) -> R::Smaller
        = |layout| layout.diagonal_at(offset, rows, columns);
    also diagonal_at_mut, into_diagonal_at;
}

view! {
    /// The elements repeated along new leading axes and along those of length 1. There is no mutable form.
    ///
    /// # Panics
    /// If an axis has neither length 1 nor the length asked for.
    fn broadcast_to<S: Rank>(shape: impl IntoShape<S>) -> S = |layout| layout.broadcast_to(shape, size_of::<T>());
}

view! {
    /// Like [`broadcast_to`](Self::broadcast_to), for a shape that comes from input.
    try fn try_broadcast_to<S: Rank>(shape: impl IntoShape<S>) -> S
        = |layout| layout.broadcast_to(shape, size_of::<T>());
}

view! {
    /// Every window of the given shape, like NumPy's `sliding_window_view`. The first half of the
    /// result's axes picks a window, and the second half moves inside it. There is no mutable form.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![1, 2, 3, 4].windows([3]), tensor![[1, 2, 3], [2, 3, 4]]);
    /// ```
    ///
    /// # Panics
    /// Unless the window has one length for each axis, and fits.
    fn windows(window: impl Position<R>) -> R::Doubled = |layout| layout.windows::<R>(window, size_of::<T>());
}

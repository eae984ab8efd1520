//! Arguments that can be read as a tensor.

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::base::Seal;
use crate::layout::{R1, Rank};

pub trait Sealed {}

/// Any tensor or view; an array, a slice or a `Vec`, which have rank 1; or a reference to any of those.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read as a tensor",
    label = "expected a tensor, a view, an array, a slice or a `Vec`",
    note = "`Var::concat` and `Var::stack` join `Var`s"
)]
pub trait TensorLike: Sealed {
    /// The type of its elements.
    type Element;
    /// Its rank.
    type Rank: Rank;

    #[doc(hidden)]
    fn view_of(this: &Self, _: Seal) -> TensorView<'_, Self::Element, Self::Rank>;
}

/// Its elements. Those of a slice travel, so they must stay dense, and only the library may ask.
#[inline]
pub(crate) fn view_of<L: TensorLike + ?Sized>(like: &L) -> TensorView<'_, L::Element, L::Rank> {
    L::view_of(like, Seal)
}

macro_rules! likes {
    ($([$($generics:tt)*] $ty:ty => $element:ty, $rank:ty, |$this:ident| $view:expr;)*) => {$(
        impl<$($generics)*> Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> TensorLike for $ty {
            type Element = $element;
            type Rank = $rank;

            #[inline]
            fn view_of($this: &Self, _: Seal) -> TensorView<'_, $element, $rank> {
                $view
            }
        }
    )*};
}

likes! {
    [T, R: Rank] TensorRef<T, R> => T, R, |this| this.view();
    [T, R: Rank] Tensor<T, R> => T, R, |this| this.view();
    [T, R: Rank] TensorView<'_, T, R> => T, R, |this| this.view();
    [T, R: Rank] TensorViewMut<'_, T, R> => T, R, |this| this.view();
    [T, R: Rank] TensorCow<'_, T, R> => T, R, |this| this.view();
    [T] [T] => T, R1, |this| TensorView::from(this).travelling();
    [T] Vec<T> => T, R1, |this| view_of(&this[..]);
    [T, const N: usize] [T; N] => T, R1, |this| view_of(&this[..]);
    [L: TensorLike + ?Sized] &L => L::Element, L::Rank, |this| view_of::<L>(this);
    [L: TensorLike + ?Sized] &mut L => L::Element, L::Rank, |this| view_of::<L>(this);
}

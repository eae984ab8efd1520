//! Conversions to and from faer's views of matrices, columns and rows.

use faer::{ColMut, ColRef, MatMut, MatRef, RowMut, RowRef, Stride};

use crate::layout::{R1, R2};
use crate::{TensorView, TensorViewMut};

/// Takes faer's two views, then for each axis its methods for the length and the stride, and the stride's type.
macro_rules! conversions {
    ($rank:ident, $shared:ident, $exclusive:ident, $($len:ident $stride:ident $step:ident: $index:ty),*) => {
        impl<'a, T> From<TensorView<'a, T, $rank>> for $shared<'a, T> {
            /// Copies nothing.
            fn from(view: TensorView<'a, T, $rank>) -> Self {
                let ([$($len),*], [$($stride),*]) = (view.shape(), view.foreign_strides());
                // SAFETY: these are the view's elements, which are shared for `'a`.
                unsafe { Self::from_raw_parts(view.as_ptr(), $($len,)* $($stride),*) }
            }
        }

        impl<'a, T> From<TensorViewMut<'a, T, $rank>> for $exclusive<'a, T> {
            /// Copies nothing.
            fn from(mut view: TensorViewMut<'a, T, $rank>) -> Self {
                let ([$($len),*], [$($stride),*]) = (view.shape(), view.foreign_strides());
                // SAFETY: these are the view's elements, which are distinct, and it is consumed.
                unsafe { Self::from_raw_parts_mut(view.as_mut_ptr(), $($len,)* $($stride),*) }
            }
        }

        impl<'a, T, $($step: Stride),*> From<$shared<'a, T, $($index,)* $($step),*>> for TensorView<'a, T, $rank> {
            /// Copies nothing. Panics if a broadcast size in bytes overflows.
            #[track_caller]
            fn from(view: $shared<'a, T, $($index,)* $($step),*>) -> Self {
                let (shape, strides) = ([$(view.$len()),*], [$(view.$stride().element_stride()),*]);
                // SAFETY: these are the view's elements, which are shared for `'a`.
                unsafe { Self::from_foreign(view.as_ptr(), &shape, &strides) }
            }
        }

        impl<'a, T, $($step: Stride),*> From<$exclusive<'a, T, $($index,)* $($step),*>> for TensorViewMut<'a, T, $rank> {
            /// Copies nothing.
            #[track_caller]
            fn from(view: $exclusive<'a, T, $($index,)* $($step),*>) -> Self {
                let (shape, strides) = ([$(view.$len()),*], [$(view.$stride().element_stride()),*]);
                // SAFETY: these are the view's elements, which are distinct, and it is consumed.
                unsafe { Self::from_foreign(view.as_ptr_mut(), &shape, &strides) }
            }
        }
    };
}

conversions!(R2, MatRef, MatMut, nrows row_stride Down: usize, ncols col_stride Along: usize);
conversions!(R1, ColRef, ColMut, nrows row_stride Down: usize);
conversions!(R1, RowRef, RowMut, ncols col_stride Along: usize);

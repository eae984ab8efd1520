//! Views of lists of arrays, such as points, as tensors with an axis for each level.

use super::header::Header;
use super::{TensorRef, TensorView, TensorViewMut};
use crate::base::OrPanic;
use crate::glue::capture::Source;
use crate::layout::{R1, R2, R3, R4, Rank, checked_len};

/// An array that makes a list of them a tensor of rank `N`.
///
/// # Safety
/// It is its elements in row-major order, and `LENS` has its lengths after a first entry for the list.
pub unsafe trait Row<const N: usize> {
    /// What is innermost.
    type Element;
    /// The rank `N`.
    type Rank: Rank;
    /// Its lengths.
    const LENS: [usize; N];
}

macro_rules! rows {
    ($($count:literal $rank:ident: $ty:ty, $($len:ident)*;)*) => {$(
        // SAFETY: An array is its elements, in order.
        unsafe impl<T, $(const $len: usize),*> Row<$count> for $ty {
            type Element = T;
            type Rank = $rank;
            const LENS: [usize; $count] = [1, $($len),*];
        }
    )*};
}

rows! {
    2 R2: [T; A], A;
    3 R3: [[T; B]; A], A B;
    4 R4: [[[T; C]; B]; A], A B C;
}

/// The header of the elements of a list's arrays. Only elements of no size can be too many.
#[track_caller]
fn unfolded<const N: usize, A: Row<N>>(list: &TensorRef<A, R1>) -> Header<A::Element, A::Rank> {
    let (mut shape, mut strides) = (A::LENS, [1; N]);
    shape[0] = list.len();
    checked_len("from_rows", &shape, size_of::<A::Element>()).or_panic();
    (1..N).rev().for_each(|axis| strides[axis - 1] = strides[axis] * shape[axis] as isize);
    strides[0] = strides[0].wrapping_mul(list.strides()[0]);
    Header::strided(list.header.first.cast(), &shape, &strides).residing(list.residence())
}

impl<'a, T> TensorView<'a, T, R2> {
    /// Views a list of arrays as a matrix.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let points = vec![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    /// assert_eq!(TensorView::from_rows(&points).sum_axis(0), tensor![5.0, 7.0, 9.0]);
    /// ```
    #[track_caller]
    pub fn from_rows<const N: usize>(rows: &'a [[T; N]]) -> Self {
        Self::from_slice([rows.len(), N], rows.as_flattened()).or_panic()
    }
}

impl<'a, T> TensorViewMut<'a, T, R2> {
    /// Like [`TensorView::from_rows`], for writing.
    #[track_caller]
    pub fn from_rows<const N: usize>(rows: &'a mut [[T; N]]) -> Self {
        Self::from_slice([rows.len(), N], rows.as_flattened_mut()).or_panic()
    }
}

/// An operand that is given `N` subscripts.
pub struct Subscripted<V, const N: usize>(pub V);

impl<'a, S: Source<Rank = R1, Element: Row<N>> + ?Sized, const N: usize> Subscripted<&'a S, N> {
    /// The elements of its arrays.
    #[track_caller]
    pub fn rows(self) -> TensorView<'a, <S::Element as Row<N>>::Element, <S::Element as Row<N>>::Rank> {
        // SAFETY: These are the list's own elements, which are shared for `'a`.
        unsafe { TensorView::new(unfolded(&self.0.source())) }
    }
}

impl<'a, A: Row<N>, const N: usize> Subscripted<&'a mut TensorViewMut<'_, A, R1>, N> {
    /// The same, for writing.
    #[track_caller]
    pub fn rows(self) -> TensorViewMut<'a, A::Element, A::Rank> {
        // SAFETY: These are the list's own elements, which are borrowed exclusively for `'a`.
        unsafe { TensorViewMut::new(unfolded(self.0)) }
    }
}

/// Leaves any other operand as it is.
pub trait Flat<V> {
    /// The operand.
    fn rows(self) -> V;
}

impl<V, const N: usize> Flat<V> for Subscripted<V, N> {
    #[inline(always)]
    fn rows(self) -> V {
        self.0
    }
}

//! Views of memory that something else owns.

use std::ptr::NonNull;

use super::construct::check_fills;
use super::header::Header;
use super::{TensorView, TensorViewMut};
use crate::Error;
use crate::layout::{IntoShape, Order, Rank, Strided, place_in_slice};

impl<T, R: Rank> Header<T, R> {
    fn over(shape: &[usize], elements: NonNull<[T]>) -> Result<Self, Error> {
        check_fills("from_slice", shape, size_of::<T>(), elements.len())?;
        Ok(Self::dense(elements.cast(), shape, Order::RowMajor))
    }

    /// # Safety
    /// `elements` is a live slice.
    unsafe fn within(layout: Strided<'_>, elements: NonNull<[T]>, exclusive: bool) -> Result<Self, Error> {
        let geometry = place_in_slice(layout, elements.len(), size_of::<T>(), exclusive)?;
        // SAFETY: every position has been checked to lie in the slice.
        Ok(unsafe { Self::placed(elements.cast(), geometry) })
    }
}

impl<'a, T, R: Rank> TensorView<'a, T, R> {
    /// Views `elements` in row-major order. It fails unless they fill the shape exactly.
    pub fn from_slice(shape: impl IntoShape<R>, elements: &'a [T]) -> Result<Self, Error> {
        // SAFETY: the header covers the slice, which is shared for `'a`.
        Header::over(shape.numbers(), elements.into()).map(|header| unsafe { Self::new(header) })
    }

    /// Views `elements` through `strides`, which count elements and may be zero or negative. The
    /// view's lowest address is the start of the slice. It fails if the view would reach past the end.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let padded_rows = [1, 2, 0, 3, 4, 0];
    /// let bottom_up = TensorView::from_slice_strided([2, 2], [-3, 1], &padded_rows)?;
    /// assert_eq!(bottom_up, tensor![[3, 4], [1, 2]]);
    /// # Ok::<(), tensor::Error>(())
    /// ```
    pub fn from_slice_strided(
        shape: impl IntoShape<R>,
        strides: impl AsRef<[isize]>,
        elements: &'a [T],
    ) -> Result<Self, Error> {
        let layout = Strided { shape: shape.numbers(), strides: strides.as_ref() };
        // SAFETY: the header stays in the slice, which is shared for `'a`.
        Ok(unsafe { Self::new(Header::within(layout, elements.into(), false)?) })
    }
}

impl<'a, T, R: Rank> TensorViewMut<'a, T, R> {
    /// Like [`TensorView::from_slice`], for writing.
    pub fn from_slice(shape: impl IntoShape<R>, elements: &'a mut [T]) -> Result<Self, Error> {
        // SAFETY: the header covers the slice, which is borrowed exclusively for `'a`.
        Header::over(shape.numbers(), elements.into()).map(|header| unsafe { Self::new(header) })
    }

    /// Like [`TensorView::from_slice_strided`], for writing. It also fails unless each stride steps past
    /// all that the smaller ones reach, which ensures that no two positions share an element.
    pub fn from_slice_strided(
        shape: impl IntoShape<R>,
        strides: impl AsRef<[isize]>,
        elements: &'a mut [T],
    ) -> Result<Self, Error> {
        let layout = Strided { shape: shape.numbers(), strides: strides.as_ref() };
        // SAFETY: the header repeats no element and stays in the slice, which is borrowed exclusively for `'a`.
        Ok(unsafe { Self::new(Header::within(layout, elements.into(), true)?) })
    }
}

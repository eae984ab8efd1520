//! Dense copies of any layout.

use std::alloc::Layout;
use std::{mem, ptr, slice};

use super::header::Header;
use super::transfer::{copy, row, write_along};
use super::{Tensor, TensorCow, TensorRef, TensorView};
use crate::Error;
use crate::base::OrPanic;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Geometry, Order, Rank, Route, Strided, checked_len, is_dense};
use crate::plan::cost::is_one_row;
use crate::storage::{RawBuffer, Residence, reserve_vec};

/// Writes `make` of each element to `target` in row-major order, calling it in whatever order suits
/// the cache. If it panics, what it has made is dropped.
///
/// # Safety
/// `source` and `layout` describe shared elements, and `target` is other memory with room for as many.
#[inline]
unsafe fn copy_to<T, U>(source: *const T, layout: Strided<'_>, target: *mut U, make: impl Fn(&T) -> U) {
    if mem::needs_drop::<U>() || !is_dense(layout.shape, layout.strides, Order::RowMajor) {
        // SAFETY: the route leads to the shared elements, and once to each place in `target`, which is other memory.
        return unsafe { write_along(source, Route::dense(layout), target, make).keep() };
    }
    let len = layout.shape.iter().product();
    // SAFETY: both sides are dense, and have this length.
    let (from, to) = unsafe { (slice::from_raw_parts(source, len), slice::from_raw_parts_mut(target.cast(), len)) };
    row(from, to, &mut |slot, element| _ = slot.write(make(element)));
}

impl<T, R: Rank> TensorRef<T, R> {
    /// A row-major tensor, on the host, of `make` of each element, called in any order.
    pub(crate) fn copy_with<U>(&self, make: impl Fn(&T) -> U) -> Result<Tensor<U, R>, Error> {
        let shape = self.axes().0;
        let buffer = RawBuffer::new(checked_len("copy", shape, size_of::<U>())?, Layout::new::<U>())?;
        // SAFETY: the room is new, and the copy fills it.
        unsafe {
            copy_to(self.as_ptr(), self.header.layout(), buffer.as_ptr().cast(), make);
            Ok(Tensor::from_raw_buffer(buffer, shape))
        }
    }

    /// A row-major copy on the same device, if it holds numbers.
    #[track_caller]
    pub(super) fn copy_bits(&self) -> Option<Result<Tensor<T, R>, Error>> {
        let source = self.bits()?;
        let stage = Broadcasting { shape: source.shape, ..Broadcasting::default() };
        // SAFETY: the launch fills a new buffer with the bits of these elements.
        let copied = unsafe { copy("copy", &stage, &[source, View::fresh(source.dtype())]) };
        // SAFETY: the launch has filled the buffer, and a tensor's shape has passed `checked_len`.
        Some(copied.map(|outcome| unsafe { Tensor::from_raw_buffer(outcome.into_buffer(), source.shape) }))
    }

    /// Whether a copy is one row on the host, which is best left to `memcpy`.
    #[inline]
    fn is_one_row(&self) -> bool {
        self.mirror().is_none() && self.is_contiguous() && is_one_row(self.len(), 0, 2)
    }

    /// A row-major copy on the same device, where `make` clones or moves an element. Numbers do without it.
    #[track_caller]
    pub(crate) fn duplicate_with(&self, make: impl Fn(&T) -> T) -> Result<Tensor<T, R>, Error> {
        if !self.is_one_row()
            && let Some(copied) = self.copy_bits()
        {
            return copied;
        }
        self.copy_with(make)
    }

    /// Like [`duplicate_with`](Self::duplicate_with), into a `Vec`.
    fn vec_with(&self, make: impl Fn(&T) -> T) -> Result<Vec<T>, Error> {
        let (mut elements, first, layout) = (reserve_vec::<T>(self.len())?, self.as_ptr(), self.header.layout());
        // SAFETY: the `Vec` is new and has room for every element, and the copy fills it. They are on the host now.
        unsafe {
            if let Some(source) = self.bits().filter(|_| !self.is_one_row()) {
                let dense = Header::<T, R>::dense(self.header.first, layout.shape, Order::RowMajor);
                let source = View { residence: Residence::HOST, ..source };
                let target = View {
                    first: elements.as_mut_ptr().cast(),
                    strides: dense.layout().strides,
                    usage: Usage::Write,
                    ..source
                };
                copy(
                    "copy",
                    &Broadcasting { shape: layout.shape, allocates: true, ..Broadcasting::default() },
                    &[source, target],
                )?;
            } else {
                copy_to(first, layout, elements.as_mut_ptr(), make);
            }
            elements.set_len(self.len());
        }
        Ok(elements)
    }
}

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// A row-major copy, on the same device.
    #[track_caller]
    pub fn to_owned(&self) -> Tensor<T, R> {
        self.try_to_owned().or_panic()
    }

    #[track_caller]
    pub(crate) fn try_to_owned(&self) -> Result<Tensor<T, R>, Error> {
        self.duplicate_with(T::clone)
    }

    /// A copy that is laid out in `order`. Its shape and the element at each position are the same.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[1, 2, 3], [4, 5, 6]];
    /// let y = x.to_order(Order::ColumnMajor);
    /// assert_eq!(y.strides(), [1, 2]);
    /// assert_eq!(y, x);
    /// ```
    #[track_caller]
    pub fn to_order(&self, order: Order) -> Tensor<T, R> {
        let layout = self.header.layout();
        match order {
            Order::RowMajor => self.to_owned(),
            Order::ColumnMajor => {
                // SAFETY: the geometry comes from this layout, and the view ends before the borrow.
                let reversed = unsafe { TensorView::<T, R>::new(self.header.select(layout.reversed_axes())) };
                reversed.to_owned().reinterpret(layout.shape, order)
            }
        }
    }

    /// Copies of the elements, in logical row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<T> {
        self.fetched().map_or_else(|| self.vec_with(T::clone), Ok).or_panic()
    }
}

/// Without these, `ToOwned` would be found before [`TensorRef::to_owned`], and a view would give a view.
macro_rules! to_owned {
    ($($ty:ty),*) => {$(
        impl<T: Clone, R: Rank> $ty {
            /// A row-major copy.
            #[track_caller]
            pub fn to_owned(&self) -> Tensor<T, R> {
                TensorRef::to_owned(self)
            }
        }
    )*};
}

to_owned!(Tensor<T, R>, TensorView<'_, T, R>, TensorCow<'_, T, R>);

impl<T: Clone, R: Rank> Clone for Tensor<T, R> {
    /// Copies the elements, and keeps their [`Order`].
    #[track_caller]
    fn clone(&self) -> Self {
        self.to_order(if self.is_contiguous() { Order::RowMajor } else { Order::ColumnMajor })
    }
}

impl<T: Clone, R: Rank> Clone for TensorCow<'_, T, R> {
    fn clone(&self) -> Self {
        match self {
            Self::Borrowed(view) => Self::Borrowed(view.clone()),
            Self::Owned(tensor) => Self::Owned(tensor.clone()),
        }
    }
}

impl<T, R: Rank> Tensor<T, R> {
    /// The elements in logical row-major order. A row-major tensor that was made from a `Vec` gives that
    /// `Vec` back; otherwise they move to a new one.
    #[track_caller]
    pub fn into_vec(self) -> Vec<T> {
        if self.was_vec() && self.is_contiguous() {
            let len = self.len();
            // SAFETY: the buffer suits a `Vec`, and the tensor gives up its elements.
            return unsafe { self.into_buffer().into_vec(len) };
        }
        // SAFETY: each element is read once, nothing can panic after the first, and the old ones are not dropped.
        let elements = self.vec_with(|element| unsafe { ptr::read(element) }).or_panic();
        drop(self.into_buffer());
        elements
    }

    /// The tensor in row-major order, moving its elements if it is not.
    #[track_caller]
    pub(crate) fn into_row_major(self) -> Self {
        if self.is_contiguous() {
            return self;
        }
        let geometry = Geometry::unchanged(self.header.layout());
        // SAFETY: the tensor's own layout reaches each element once.
        unsafe { self.move_through(geometry) }
    }

    /// Moves the elements to a row-major tensor that equals the view `geometry`.
    ///
    /// # Safety
    /// `geometry` comes from this tensor's layout, and reaches each of its elements once.
    #[track_caller]
    pub(super) unsafe fn move_through<S: Rank>(self, geometry: Geometry<S>) -> Tensor<T, S> {
        // SAFETY: each element is read once, nothing can panic after the first, and the old ones are not dropped.
        let moved =
            unsafe { TensorView::new(self.header.select(geometry)).duplicate_with(|element| ptr::read(element)) };
        let moved = moved.or_panic();
        drop(self.into_buffer());
        moved
    }
}

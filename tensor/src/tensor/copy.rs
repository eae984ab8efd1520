//! Dense copies of any layout.

use std::ptr;

use super::header::Header;
use super::transfer::copy;
use super::{Tensor, TensorCow, TensorRef, TensorView};
use crate::Error;
use crate::base::OrPanic;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Geometry, Order, Rank};
use crate::storage::{Residence, reserve_vec};

impl<T, R: Rank> TensorRef<T, R> {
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

    /// A row-major copy on the same device, where `make` clones or moves an element. Numbers do without it.
    #[track_caller]
    pub(crate) fn duplicate_with(&self, make: impl Fn(&T) -> T) -> Result<Tensor<T, R>, Error> {
        self.copy_bits().unwrap_or_else(|| self.try_map("copy", make))
    }

    /// Like [`duplicate_with`](Self::duplicate_with), into a `Vec`.
    #[track_caller]
    fn vec_with(&self, make: impl Fn(&T) -> T) -> Result<Vec<T>, Error> {
        let (mut elements, shape) = (reserve_vec::<T>(self.len())?, self.axes().0);
        let Some(source) = self.bits() else {
            self.iter().for_each(|element| elements.push(make(element)));
            return Ok(elements);
        };
        let source = View { first: self.as_ptr().cast_mut().cast(), residence: Residence::HOST, ..source };
        let dense = Header::<T, R>::dense(self.header.first, shape, Order::RowMajor);
        let (first, strides) = (elements.as_mut_ptr().cast(), dense.layout().strides);
        let operands = [source, View { first, strides, usage: Usage::Write, ..source }];
        // SAFETY: `as_ptr` has brought the elements to the host. The `Vec` has room for them, and the copy fills it.
        unsafe {
            copy("copy", &Broadcasting { shape, allocates: true, ..Broadcasting::default() }, &operands)?;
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
        match self.fetched() {
            Some(elements) => elements,
            None => self.vec_with(T::clone).or_panic(),
        }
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

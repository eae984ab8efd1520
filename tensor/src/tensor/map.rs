//! Closures over the elements. They run on the calling thread, in logical row-major order.

use std::alloc::Layout;

use super::{Tensor, TensorRef};
use crate::base::{Error, OrPanic};
use crate::layout::{Rank, checked_len};
use crate::storage::{Filling, RawBuffer};

impl<T, R: Rank> TensorRef<T, R> {
    /// A row-major tensor of `f` of each element. `f` runs on the calling thread, in logical order.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor!["a", "bcd"].map(|word| word.len()), tensor![1, 3]);
    /// ```
    #[track_caller]
    pub fn map<'a, U>(&'a self, f: impl FnMut(&'a T) -> U) -> Tensor<U, R> {
        self.try_map("map", f).or_panic()
    }

    pub(crate) fn try_map<'a, U>(
        &'a self,
        operation: &'static str,
        mut f: impl FnMut(&'a T) -> U,
    ) -> Result<Tensor<U, R>, Error> {
        let shape = self.axes().0;
        let buffer = RawBuffer::new(checked_len(operation, shape, size_of::<U>())?, Layout::new::<U>())?;
        let filling = self.fold(Filling::new(buffer.as_ptr().cast()), |mut filling, element| {
            // SAFETY: the buffer has room for one result for each element, and is dropped after `filling`.
            unsafe { filling.push(f(element)) };
            filling
        });
        filling.finish();
        // SAFETY: every element has been written.
        Ok(unsafe { Tensor::from_raw_buffer(buffer, shape) })
    }

    /// Lets `f` change each element, in logical order.
    #[inline]
    pub fn map_inplace(&mut self, f: impl FnMut(&mut T)) {
        self.iter_mut().for_each(f);
    }

    /// Combines the elements in logical order, like [`Iterator::fold`].
    #[inline]
    pub fn fold<'a, B>(&'a self, initial: B, f: impl FnMut(B, &'a T) -> B) -> B {
        self.iter().fold(initial, f)
    }
}

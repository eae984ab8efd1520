//! Initialising memory one element at a time, safely across panics.

use std::{mem, ptr};

/// The elements written so far to fresh memory. It drops them unless it is [finished](Self::finish).
pub(crate) struct Filling<T> {
    first: *mut T,
    len: usize,
}

impl<T> Filling<T> {
    #[inline]
    pub(crate) fn new(first: *mut T) -> Self {
        Self { first, len: 0 }
    }

    /// # Safety
    /// The memory has room for one more element, and outlives `self`.
    #[inline]
    pub(crate) unsafe fn push(&mut self, value: T) {
        // SAFETY: the memory has room for an element after the `len` that are written.
        unsafe { self.first.add(self.len).write(value) };
        self.len += 1;
    }

    /// Leaves the elements to the memory's owner, and counts them.
    #[inline]
    pub(crate) fn finish(self) -> usize {
        mem::ManuallyDrop::new(self).len
    }
}

impl<T> Drop for Filling<T> {
    fn drop(&mut self) {
        if self.len != 0 {
            // SAFETY: `push` wrote these elements, and nothing else owns them yet.
            unsafe { ptr::slice_from_raw_parts_mut(self.first, self.len).drop_in_place() }
        }
    }
}

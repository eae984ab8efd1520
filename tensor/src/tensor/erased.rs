//! Tensors without their element types, as the operands of a launch.

use super::header::Header;
use super::{TensorRef, TensorViewMut};
use crate::base::DType;
use crate::ir::view::{Usage, View};
use crate::layout::Rank;

impl<T, R: Rank> TensorRef<T, R> {
    /// For reading. Nothing is brought back from a device.
    #[inline]
    pub(crate) fn erased(&self) -> View<'_> {
        let ((shape, strides), first, residence) = (self.axes(), self.header.first.as_ptr().cast(), self.residence());
        View { first, shape, strides, size: size_of::<T>(), usage: Usage::Read, residence, dtype: None }
    }

    /// For reading and writing.
    #[inline]
    pub(crate) fn erased_mut(&mut self) -> View<'_> {
        View { usage: Usage::Update, ..self.erased() }
    }

    /// For reading, if it holds numbers, as a type of their size whose values are moved without changing a bit.
    #[inline]
    pub(crate) fn bits(&self) -> Option<View<'_>> {
        let words = [DType::U8, DType::U16, DType::U32, DType::U64, DType::Complex64];
        Some(self.erased().of_type(words[DType::of::<T>()?.size().ilog2() as usize]))
    }

    /// Its elements as another type, where they are.
    ///
    /// # Safety
    /// The two types have one layout. Each element is a valid `W`, and is left a valid `T`.
    pub(crate) unsafe fn reinterpreted<W>(&mut self) -> TensorViewMut<'_, W> {
        let (shape, strides) = self.axes();
        // SAFETY: The header leads to this tensor's elements, which are borrowed exclusively.
        unsafe {
            TensorViewMut::new(Header::strided(self.header.first.cast(), shape, strides).residing(self.residence()))
        }
    }
}

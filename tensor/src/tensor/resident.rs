//! Tensors on devices: moving them there and back.

use std::any::Any;

use super::transfer::copy;
use super::{Tensor, TensorRef};
use crate::base::{DType, OrPanic};
use crate::driver::Runtime;
use crate::exec::device::common_device;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Order, Rank, checked_len};
use crate::storage::{Mirror, RawBuffer, Residence};
use crate::{Device, Element, Error, TensorCow, TensorView};

impl<T, R: Rank> TensorRef<T, R> {
    #[inline]
    pub(crate) fn residence(&self) -> Residence {
        self.header.residence
    }

    /// Only a tensor of an [`Element`] type can have one.
    #[inline]
    pub(crate) fn mirror(&self) -> Option<&Mirror> {
        self.header.residence.mirror()
    }

    /// The elements of a device's view in logical order, without touching the host's copy of its buffer.
    #[track_caller]
    pub(super) fn fetch(&self, mirror: &Mirror) -> Result<Vec<T>, Error> {
        if !self.is_contiguous() {
            let dense = self.copy_bits().expect("a device holds numbers")?;
            return dense.fetch(dense.mirror().expect("the copy is on the device"));
        }
        let (mut elements, len) = (crate::storage::reserve_vec::<T>(self.len())?, self.len());
        let start = if len == 0 { 0 } else { self.header.first.addr().get() - mirror.start().addr() };
        // SAFETY: The view is borrowed, and its elements, which are plain data, fill the room.
        unsafe {
            mirror.copy_out(start..start + len * size_of::<T>(), elements.as_mut_ptr().cast())?;
            elements.set_len(len);
        }
        Ok(elements)
    }

    /// Its elements in logical order, if it is on a device and should not bring its whole buffer to the host.
    #[inline]
    #[track_caller]
    pub(crate) fn fetched(&self) -> Option<Vec<T>> {
        let mirror = self.mirror()?;
        let is_small_part = !mirror.is_on_host() && self.len() * size_of::<T>() < mirror.bytes / 2;
        if self.residence().is_parted() || is_small_part || mirror.memory.dependents.has_writer() {
            return Some(self.fetch(mirror).or_panic());
        }
        None
    }
}

impl<T, R: Rank> Tensor<T, R> {
    /// A row-major tensor on a device.
    ///
    /// # Safety
    /// `T` is `dtype`, and every element is written before one is read.
    pub(crate) unsafe fn unwritten(
        operation: &'static str,
        shape: &[usize],
        runtime: &'static Runtime,
        dtype: DType,
    ) -> Result<Self, Error> {
        let buffer = RawBuffer::on(Some(runtime), checked_len(operation, shape, dtype.size())? * dtype.size())?;
        // SAFETY: The buffer fits the shape. Its elements are written before they are read, and need no drop.
        Ok(unsafe { Self::from_raw_buffer(buffer, shape) })
    }
}

/// The error of a move to `device`, with the tensor that has stayed where it was.
fn unmoved(error: Error, device: Device, tensor: Box<dyn Any + Send + Sync>) -> Error {
    match error {
        Error::Device { detail, .. } => Error::Device { detail, unmoved: Some(tensor) },
        full @ Error::OutOfMemory { .. } => {
            let detail = format!("{device}: {full} on the host; move the tensor in parts");
            Error::Device { detail, unmoved: Some(tensor) }
        }
        // The kernel that made the elements has faulted, so they mean nothing.
        fault => fault,
    }
}

impl<T: Element, R: Rank> Tensor<T, R> {
    /// Moves the tensor to `device`, and keeps its [`Order`]. It reserves the memory now, and the elements
    /// are copied when a kernel first uses them. Nothing happens if it is there already.
    /// If the device is missing or full, [`Error::into_tensor`] gives the tensor back.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![1.0f32, 4.0].to(Device::best())?;
    /// assert_eq!(x.sqrt().to(Device::Cpu)?, tensor![1.0, 2.0]);
    /// # Ok::<(), tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn to(self, device: Device) -> Result<Self, Error> {
        if device == self.device() {
            return Ok(self);
        }
        let (shape, bytes) = (self.shape(), self.len() * size_of::<T>());
        let order = if self.is_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        // SAFETY: The buffer starts with the tensor's elements.
        let (buffer, outcome) = unsafe { self.into_buffer().move_to(device, bytes) };
        // SAFETY: Whether or not it has moved, the buffer still starts with the elements.
        let tensor = unsafe { Self::from_raw_buffer(buffer, shape.as_ref()) }.reinterpret(shape.as_ref(), order);
        match outcome {
            Ok(()) => Ok(tensor),
            Err(error) => Err(unmoved(error, device, Box::new(tensor))),
        }
    }

    /// Copies of `value`, written by the device itself.
    pub(super) fn filled_on(
        operation: &'static str,
        shape: &[usize],
        value: T,
        runtime: &'static Runtime,
    ) -> Result<Self, Error> {
        // SAFETY: It is filled before it is returned, and the value has its type.
        unsafe {
            let filled = Self::unwritten(operation, shape, runtime, T::DTYPE)?;
            let target = View { usage: Usage::Write, ..filled.bits().expect("elements are numbers") };
            let operands = [View::single(&value, Usage::Scalar).of_type(target.dtype()), target];
            copy(operation, &Broadcasting { shape, ..Broadcasting::default() }, &operands)?;
            Ok(filled)
        }
    }
}

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// A row-major copy of the elements on `device`.
    pub fn to(&self, device: Device) -> Result<Tensor<T, R>, Error> {
        self.try_to_owned()?.to(device)
    }
}

impl<T, R: Rank> TensorView<'_, T, R> {
    /// The same slice or scalar, as one that goes wherever its kernel runs.
    #[inline]
    pub(crate) fn travelling(mut self) -> Self {
        debug_assert!(self.is_contiguous() && self.mirror().is_none());
        self.header.residence = Residence::TRAVELLING;
        self
    }
}

impl<T, R: Rank> crate::TensorViewMut<'_, T, R> {
    /// Like [`TensorView::travelling`].
    #[inline]
    pub(crate) fn travelling(mut self) -> Self {
        debug_assert!(self.is_contiguous() && self.mirror().is_none());
        self.header.residence = Residence::TRAVELLING;
        self
    }
}

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// It, or if it travels, a copy on the device of `other`. A tensor has to be there already.
    pub(crate) fn beside(&self, operation: &'static str, other: Residence) -> Result<TensorCow<'_, T, R>, Error> {
        match common_device(operation, [other, self.residence()].into_iter(), None)? {
            Some(runtime) if self.mirror().is_none() => self.to(runtime.device).map(TensorCow::Owned),
            _ => Ok(self.into()),
        }
    }
}

//! Tensors on devices: moving them there and back, and copying their elements without the host.

use super::{Tensor, TensorRef};
use crate::backend::device::{Launcher, Task, Typing, Work, venue};
use crate::base::formula::Formula;
use crate::base::{DType, OrPanic};
use crate::driver::Runtime;
use crate::kernel::nest::{Flow, Nest};
use crate::layout::{Order, Rank, checked_len};
use crate::storage::{Mirror, RawBuffer, Residence};
use crate::{Device, Element, Error, TensorCow, TensorView};

/// Elements with the shape of a kernel, and no type.
#[derive(Clone, Copy)]
pub(crate) struct Lattice<'a> {
    pub residence: Residence,
    pub first: *mut u8,
    pub strides: &'a [isize],
    pub dtype: DType,
}

/// A type whose values are moved without changing a bit, in place of any of its size.
pub(crate) fn bits(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::Complex64][dtype.size().ilog2() as usize]
}

/// Admits the operands, and gives the work of a map over them. The last is written, and read if it `updates`.
/// A source that travels is passed as a scalar if it has one element.
///
/// # Safety
/// Each has an element of its type at every position, and outlives the launcher. The last is exclusive.
pub(crate) unsafe fn map_work(
    launcher: &mut Launcher,
    shape: &[usize],
    operands: &[Lattice<'_>],
    formula: Formula,
    updates: bool,
) -> Result<Work, Error> {
    let mut nest = Nest::default();
    shape.iter().for_each(|&len| nest.push_axis(len, false));
    for (n, &Lattice { residence, first, strides, dtype }) in operands.iter().enumerate() {
        let step = |axis: usize| if shape[axis] > 1 { strides[axis].wrapping_mul(dtype.size() as isize) } else { 0 };
        let reach =
            (0..shape.len()).map(|axis| step(axis).unsigned_abs() * shape[axis].saturating_sub(1)).sum::<usize>();
        let flow = match n + 1 == operands.len() {
            true => {
                if updates {
                    Flow::Update
                } else {
                    Flow::Write
                }
            }
            false => {
                if residence == Residence::TRAVELLING && reach == 0 {
                    Flow::Fixed
                } else {
                    Flow::Read
                }
            }
        };
        if flow != Flow::Fixed {
            // SAFETY: The caller's promise, and what travels is a slice, with any axes broadcast.
            unsafe { launcher.admit(residence, first, reach + dtype.size(), flow.writes()) }?;
        }
        nest.push_port(flow, first, dtype.size(), step);
    }
    Ok(Work {
        nest,
        types: operands.iter().map(|operand| Typing::Element(operand.dtype)).collect(),
        formula,
        task: Task::Map,
    })
}

/// Copies elements on a device.
///
/// # Safety
/// Both have an element at every position, of one size. The target is exclusive.
#[track_caller]
pub(super) unsafe fn copy(operation: &'static str, shape: &[usize], sides: [Lattice<'_>; 2]) -> Result<(), Error> {
    let runtime = venue(operation, sides.iter().map(|side| side.residence), None)?.expect("one side is on a device");
    if shape.contains(&0) {
        return Ok(());
    }
    let (mut launcher, sides) =
        (Launcher::new(runtime, operation), sides.map(|side| Lattice { dtype: bits(side.dtype), ..side }));
    // SAFETY: The caller's promise.
    unsafe { map_work(&mut launcher, shape, &sides, Formula::copy(), false).and_then(|work| launcher.run(work)) }?;
    launcher.finish(false)
}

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

    pub(crate) fn lattice(&self, dtype: DType) -> Lattice<'_> {
        Lattice { residence: self.residence(), first: self.header.first.as_ptr().cast(), strides: self.axes().1, dtype }
    }

    /// A row-major copy, on the device of `mirror`, which is this tensor's.
    #[track_caller]
    pub(super) fn copy_on_device(&self, mirror: &Mirror) -> Result<Tensor<T, R>, Error> {
        // SAFETY: It is filled before it is returned.
        unsafe {
            let copied = Tensor::<T, R>::unwritten("copy", self.axes().0, mirror.runtime(), mirror.dtype)?;
            copy("copy", self.axes().0, [self.lattice(mirror.dtype), copied.lattice(mirror.dtype)]).map(|()| copied)
        }
    }

    /// The elements of a device's view in logical order, without touching the host's copy of its buffer.
    #[track_caller]
    pub(super) fn fetch(&self, mirror: &Mirror) -> Result<Vec<T>, Error> {
        if !self.is_contiguous() {
            let dense = self.copy_on_device(mirror)?;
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
        (self.residence().is_parted() || is_small_part).then(|| self.fetch(mirror).or_panic())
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
        let buffer = RawBuffer::on(Some(runtime), dtype, checked_len(operation, shape, dtype.size())? * dtype.size())?;
        // SAFETY: The caller's promise, and such elements are not dropped.
        Ok(unsafe { Self::from_raw_buffer(buffer, shape) })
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
    pub fn to(self, device: Device) -> Result<Self, Error> {
        if device == self.device() {
            return Ok(self);
        }
        let (shape, bytes) = (self.shape(), self.len() * size_of::<T>());
        let order = if self.is_contiguous() { Order::RowMajor } else { Order::ColumnMajor };
        let buffer = self.into_buffer();
        let (buffer, outcome) = match device.runtime().and_then(|runtime| buffer.prepare_move(runtime, bytes)) {
            // SAFETY: The buffer starts with the tensor's elements, and this is its own move.
            Ok(prepared) => (unsafe { buffer.moved(prepared, T::DTYPE, bytes) }, Ok(())),
            Err(error) => (buffer, Err(error)),
        };
        // SAFETY: Whether or not it has moved, the buffer still starts with the elements.
        let tensor = unsafe { Self::from_raw_buffer(buffer, shape.as_ref()) }.reinterpret(shape.as_ref(), order);
        match outcome {
            Ok(()) => Ok(tensor),
            Err(Error::Device { detail, .. }) => Err(Error::Device { detail, unmoved: Some(Box::new(tensor)) }),
            // The kernel that made the elements has faulted, so they mean nothing.
            Err(fault) => Err(fault),
        }
    }

    /// Copies of `value`, written by the device itself.
    pub(super) fn filled_on(
        operation: &'static str,
        shape: &[usize],
        value: T,
        runtime: &'static Runtime,
    ) -> Result<Self, Error> {
        let everywhere = vec![0; shape.len()];
        let source = Lattice {
            residence: Residence::TRAVELLING,
            first: (&raw const value).cast_mut().cast(),
            strides: &everywhere,
            dtype: T::DTYPE,
        };
        // SAFETY: It is filled before it is returned.
        unsafe {
            let filled = Self::unwritten(operation, shape, runtime, T::DTYPE)?;
            copy(operation, shape, [source, filled.lattice(T::DTYPE)]).map(|()| filled)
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
        match venue(operation, [other, self.residence()].into_iter(), None)? {
            Some(runtime) if self.mirror().is_none() => self.to(runtime.device).map(TensorCow::Owned),
            _ => Ok(self.into()),
        }
    }
}

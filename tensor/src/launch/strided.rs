//! Operands with their types erased, and how their shapes broadcast.

use std::any::TypeId;

use smallvec::SmallVec;

use super::capture::Types;
use crate::backend::device::{Launcher, Typing};
use crate::base::{DType, Element, Error};
use crate::kernel::nest::{Flow, Nest};
use crate::layout::Rank;
use crate::storage::Residence;
use crate::tensor::TensorRef;

pub(crate) type Shape = SmallVec<[usize; 8]>;

/// What a kernel does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    /// It is one value, for every position.
    Scalar,
    Read,
    /// It is read, and then dropped, so its buffer may hold a result of this type.
    Spare(DType),
    Update,
    Write,
    /// It is a result that has yet to be allocated.
    New(DType),
}

/// A tensor's memory, for as long as the tensor is borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    pub(crate) first: *mut u8,
    pub(crate) shape: &'a [usize],
    /// In elements.
    pub(crate) strides: &'a [isize],
    pub(crate) size: usize,
    pub(crate) usage: Usage,
    pub(crate) residence: Residence,
    /// The stored type, once a kernel's argument or result has given it.
    pub(crate) dtype: Option<DType>,
}

impl<'a> Strided<'a> {
    /// For reading.
    #[inline]
    pub(crate) fn read<T, R: Rank>(tensor: &'a TensorRef<T, R>) -> Self {
        let ((first, shape, strides), residence) = (tensor.raw_parts(), tensor.residence());
        Self { first: first.cast(), shape, strides, size: size_of::<T>(), usage: Usage::Read, residence, dtype: None }
    }

    /// For reading and writing.
    #[inline]
    pub(crate) fn update<T, R: Rank>(tensor: &'a mut TensorRef<T, R>) -> Self {
        Self { usage: Usage::Update, ..Self::read(tensor) }
    }

    /// For reading as the given types. Were rustc to check them, a wrong element type would give several errors.
    #[inline]
    pub fn read_as<T: 'static, S: 'static, C, R: Rank>(tensor: &'a TensorRef<T, R>, _: Types<S, C>) -> Self {
        assert!(TypeId::of::<T>() == TypeId::of::<S>(), "a trait in scope has taken over a kernel's call of `types`");
        Self::read(tensor)
    }

    /// Likewise, for reading and writing.
    #[inline]
    pub fn update_as<T: 'static, S: 'static, C, R: Rank>(tensor: &'a mut TensorRef<T, R>, types: Types<S, C>) -> Self {
        Self { usage: Usage::Update, ..Self::read_as(tensor, types) }
    }

    /// One value, or the place for one.
    #[inline]
    pub(crate) fn single<T>(value: *const T, usage: Usage) -> Self {
        let (first, residence) = (value.cast_mut().cast(), Residence::TRAVELLING);
        Self { first, shape: &[], strides: &[], size: size_of::<T>(), usage, residence, dtype: None }
    }

    /// Memory that is about to be filled with elements of this type.
    pub(crate) fn unwritten(
        first: *mut u8,
        residence: Residence,
        shape: &'a [usize],
        strides: &'a [isize],
        dtype: DType,
    ) -> Self {
        Self { first, shape, strides, size: dtype.size(), usage: Usage::Write, residence, dtype: Some(dtype) }
    }

    #[inline]
    pub(crate) fn typed<S: Element>(self) -> Self {
        Self { dtype: Some(S::DTYPE), ..self }
    }

    pub(crate) fn typing(&self) -> Typing {
        Typing::Element(self.dtype.expect("a kernel's operand has been given its type"))
    }

    /// Brings it to the launcher's device, unless it is a scalar or has yet to be allocated.
    ///
    /// # Safety
    /// It is on that device or travels, and outlives the launcher.
    pub(crate) unsafe fn admit(&self, launcher: &mut Launcher) -> Result<(), Error> {
        let bytes = self.shape.iter().product::<usize>() * self.size;
        if self.has_shape() {
            assert!(self.residence.is_mirrored() || self.is_dense_as(self.shape), "only dense elements travel");
            // SAFETY: The caller's promise, and what travels is dense.
            unsafe { launcher.admit(self.residence, self.first, bytes, self.is_written()) }
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn has_shape(&self) -> bool {
        !matches!(self.usage, Usage::Scalar | Usage::New(_))
    }

    #[inline]
    pub(crate) fn is_written(&self) -> bool {
        matches!(self.usage, Usage::Update | Usage::Write)
    }

    /// Whether it has this shape, and is row-major without gaps.
    #[inline]
    pub(crate) fn is_dense_as(&self, shape: &[usize]) -> bool {
        self.dense_len(shape).is_some()
    }

    /// The number of elements, if so.
    #[inline(always)]
    pub(crate) fn dense_len(&self, shape: &[usize]) -> Option<usize> {
        if self.shape.len() != shape.len() || self.strides.len() != shape.len() {
            return None;
        }
        (0..shape.len()).try_rfold(1usize, |dense, axis| {
            let len = self.shape[axis];
            (len == shape[axis] && (self.strides[axis] as usize == dense || len <= 1)).then(|| dense.wrapping_mul(len))
        })
    }

    /// Its step in bytes along the axis that is `back` from the last, which is zero if it is broadcast there.
    #[inline]
    pub(crate) fn step(&self, back: usize) -> isize {
        let axis = self.shape.len().checked_sub(back + 1).filter(|&axis| self.shape[axis] > 1);
        axis.map_or(0, |axis| self.strides[axis].wrapping_mul(self.size as isize))
    }
}

/// The shape that the operands broadcast to, which each written one must already have.
pub(crate) fn broadcast(operation: &'static str, operands: &[Strided<'_>]) -> Result<Shape, Error> {
    let rank = operands.iter().map(|operand| operand.shape.len()).max().unwrap_or(0);
    let mut shape = Shape::from_elem(1, rank);
    for (n, operand) in operands.iter().enumerate() {
        for (back, (len, &own)) in shape.iter_mut().rev().zip(operand.shape.iter().rev()).enumerate() {
            if *len == 1 {
                *len = own;
            } else if own != 1 && own != *len {
                let clashes = |other: &&Strided<'_>| other.shape.iter().rev().nth(back) == Some(&*len);
                let other = operands[..n].iter().find(clashes).expect("an earlier operand gave the length").shape;
                return Err(Error::shape(
                    operation,
                    format_args!("shapes {other:?} and {:?} do not broadcast", operand.shape),
                ));
            }
        }
    }
    if let Some(written) = operands.iter().find(|operand| operand.is_written() && operand.shape != &shape[..]) {
        let fits = |other: &Strided<'_>| {
            other.shape.len() <= written.shape.len()
                && other.shape.iter().rev().zip(written.shape.iter().rev()).all(|(a, b)| a == b || *a == 1)
        };
        let other = operands.iter().find(|other| !fits(other)).map_or(&shape[..], |other| other.shape);
        let detail = format_args!(
            "shape {other:?} does not fit shape {:?}, which is written and so cannot be broadcast",
            written.shape
        );
        return Err(Error::shape(operation, detail));
    }
    Ok(shape)
}

/// Fills an empty nest with the axes of `shape`, last first, and a port for each operand. New ones are row-major.
pub(crate) fn fill_nest<'a, 'b: 'a>(
    nest: &mut Nest,
    shape: &[usize],
    operands: impl IntoIterator<Item = &'a Strided<'b>>,
) {
    shape.iter().rev().for_each(|&len| nest.push_axis(len, false));
    for operand in operands {
        let flow = match operand.usage {
            Usage::Scalar => Flow::Fixed,
            Usage::Read | Usage::Spare(_) => Flow::Read,
            Usage::Update => Flow::Update,
            Usage::Write | Usage::New(_) => Flow::Write,
        };
        let mut dense = operand.size;
        nest.push_port(flow, operand.first, operand.size, |back| match operand.usage {
            Usage::New(_) => {
                let step = dense;
                dense = dense.wrapping_mul(shape[shape.len() - 1 - back]);
                step as isize
            }
            _ => operand.step(back),
        });
    }
}

//! Operands with their types erased, and how their shapes broadcast.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::base::{DType, Element, Error};
use crate::storage::Residence;

pub(crate) type Shape = SmallVec<[usize; 8]>;

/// What a kernel does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Usage {
    /// It is one value, for every position.
    Scalar,
    Read,
    /// It is read, and then dropped, so its buffer may hold a result.
    Spare,
    Update,
    Write,
    /// It is a result that has yet to be allocated.
    New,
}

/// A tensor's memory, for as long as the tensor is borrowed.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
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

/// Everything but where it is, which no plan may depend on.
impl Hash for View<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape.len(), self.usage, self.dtype).hash(state);
        self.shape.iter().zip(self.strides).for_each(|axis| axis.hash(state));
    }
}

impl<'a> View<'a> {
    /// One value, or the place for one.
    #[inline]
    pub(crate) fn single<T>(value: *const T, usage: Usage) -> Self {
        let (first, residence) = (value.cast_mut().cast(), Residence::TRAVELLING);
        Self { first, shape: &[], strides: &[], size: size_of::<T>(), usage, residence, dtype: None }
    }

    /// A shape with no elements behind it.
    #[inline]
    pub(crate) fn of_shape(shape: &'a [usize]) -> Self {
        Self { shape, ..Self::single(std::ptr::null::<u8>(), Usage::Read) }
    }

    /// A result that the launch is to allocate: row-major, over the axes that are not reduced.
    #[inline]
    pub(crate) fn fresh(dtype: DType) -> Self {
        Self { size: dtype.size(), dtype: Some(dtype), ..Self::single(std::ptr::null::<u8>(), Usage::New) }
    }

    /// It, with elements of this type.
    #[inline]
    pub(crate) fn of_type(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    #[inline]
    pub(crate) fn typed<S: Element>(self) -> Self {
        self.of_type(S::DTYPE)
    }

    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.dtype.expect("a kernel's operand has been given its type")
    }

    #[inline]
    pub(crate) fn has_shape(&self) -> bool {
        !matches!(self.usage, Usage::Scalar | Usage::New)
    }

    /// Whether it is a slice, or a scalar, that has one value everywhere.
    pub(crate) fn is_travelling_value(&self) -> bool {
        self.residence == Residence::TRAVELLING
            && (0..self.shape.len()).all(|back| self.stride(back) == 0)
            && !self.shape.contains(&0)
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

    /// Its stride along the axis that is `back` from the last, which is zero if it is broadcast there.
    #[inline(always)]
    pub(crate) fn stride(&self, back: usize) -> isize {
        let axis = self.shape.len().wrapping_sub(back + 1);
        if axis < self.shape.len() && self.shape[axis] > 1 { self.strides[axis] } else { 0 }
    }

    /// The same, in bytes.
    #[inline(always)]
    pub(crate) fn step(&self, back: usize) -> isize {
        self.stride(back).wrapping_mul(self.size as isize)
    }
}

/// Fills an empty `shape` with the one that the operands broadcast to, which each written one must already have.
#[inline(always)]
pub(crate) fn broadcast(operation: &'static str, operands: &[View<'_>], shape: &mut Shape) -> Result<(), Error> {
    let rank = operands.iter().map(|operand| operand.shape.len()).max().unwrap_or(0);
    (0..rank).for_each(|_| shape.push(1));
    let shape = &mut shape[..];
    for (n, operand) in operands.iter().enumerate() {
        for (back, (len, &own)) in shape.iter_mut().rev().zip(operand.shape.iter().rev()).enumerate() {
            if *len == 1 {
                *len = own;
            } else if own != 1 && own != *len {
                let clashes = |other: &&View<'_>| other.shape.iter().rev().nth(back) == Some(&*len);
                let other = operands[..n].iter().find(clashes).expect("an earlier operand gave the length").shape;
                return Err(Error::shape(
                    operation,
                    format_args!("shapes {other:?} and {:?} do not broadcast", operand.shape),
                ));
            }
        }
    }
    if let Some(written) = operands.iter().find(|operand| operand.is_written() && operand.shape != shape) {
        let fits = |other: &View<'_>| {
            other.shape.len() <= written.shape.len()
                && other.shape.iter().rev().zip(written.shape.iter().rev()).all(|(a, b)| a == b || *a == 1)
        };
        let other = operands.iter().find(|other| !fits(other)).map_or(&*shape, |other| other.shape);
        let detail = format_args!(
            "shape {other:?} does not fit shape {:?}, which is written and so cannot be broadcast",
            written.shape
        );
        return Err(Error::shape(operation, detail));
    }
    Ok(())
}

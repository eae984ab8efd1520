//! Matrix products, with NumPy's rules for vectors and batches.

use std::marker::PhantomData;

use smallvec::SmallVec;

use super::over::{is_half, try_stored};
use crate::base::{DType, Element, Error};
use crate::exec::cpu::code::Code;
use crate::exec::cpu::contract::products::Products;
use crate::exec::cpu::direct::plane::DirectProduct;
use crate::exec::cpu::memory::scratch::with_small_scratch;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Shape, Usage, View};
use crate::layout::MAX_RANK;
use crate::layout::{Order, Rank, checked_len, fill_dense_strides};
use crate::math::bounds::Num;
use crate::storage::Residence;
use crate::tensor::{Tensor, TensorRef, TensorView};
use arrayvec::ArrayVec;

/// Two factors whose shapes fit.
struct Factors<'a> {
    name: &'static str,
    left: View<'a>,
    right: View<'a>,
}

/// Something for each axis of a product's stage. It is filled where it stays, as it is too large to move.
type PerAxis<T> = ArrayVec<T, { MAX_RANK + 1 }>;

impl Factors<'_> {
    #[inline(always)]
    fn check(name: &'static str, a: &[usize], b: &[usize]) -> Result<(), Error> {
        let refuse = |why: std::fmt::Arguments<'_>| {
            Err(Error::shape(name, format_args!("shapes {a:?} and {b:?} cannot be multiplied: {why}")))
        };
        if a.is_empty() || b.is_empty() {
            return refuse(format_args!("one has no axes, so use `*`"));
        }
        let ((first, matrix), (second, other)) =
            (a.split_at(a.len().saturating_sub(2)), b.split_at(b.len().saturating_sub(2)));
        let inner = matrix[matrix.len() - 1];
        if inner != other[0] {
            return refuse(format_args!("the inner lengths are {inner} and {}", other[0]));
        }
        if first.iter().rev().zip(second.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1) {
            return refuse(format_args!("the batches {first:?} and {second:?} do not broadcast"));
        }
        Ok(())
    }

    /// Has `user` take the product's shape: the batch, then the rows and the columns of the factors that are not vectors.
    #[inline(always)]
    fn with_shape<V>(&self, user: impl FnOnce(&[usize]) -> V) -> V {
        let (a, b) = (self.left.shape, self.right.shape);
        let mut shape = PerAxis::new();
        for back in (2..a.len().max(b.len())).rev() {
            let [first, second] = [a, b].map(|own| own.len().checked_sub(back + 1).map_or(1, |axis| own[axis]));
            shape.push(if first == 1 { second } else { first });
        }
        if let [.., rows, _] = *a {
            shape.push(rows);
        }
        if let [.., _, columns] = *b {
            shape.push(columns);
        }
        user(&shape)
    }

    /// Multiplies, into a new result or else one that has the product's shape.
    ///
    /// # Safety
    /// The factors hold `T`, `shape` is the product's, and `result` holds its compute type. It is exclusive.
    /// On a device, a new one may hold `T` instead.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    unsafe fn run<T: Num>(&self, shape: &[usize], result: View<'_>, accumulates: bool) -> Result<Outcome, Error> {
        let Self { name, ref left, ref right } = *self;
        let (rows, columns) = (usize::from(left.shape.len() > 1), usize::from(right.shape.len() > 1));
        // The stage's axes are the result's, and then the summed one. Each operand is given a step along all of them.
        let mut lens = PerAxis::new();
        let mut first = PerAxis::new();
        let mut second = PerAxis::new();
        let mut third = PerAxis::new();
        let strides = [&mut first, &mut second, &mut third];
        shape.iter().for_each(|&len| lens.push(len));
        lens.push(left.shape[left.shape.len() - 1]);
        for back in (0..lens.len()).rev() {
            strides[0].push(match back {
                0 => left.stride(0),
                _ if back <= columns => 0,
                _ => left.stride(back - columns),
            });
            strides[1].push(match back {
                0 => right.stride(columns),
                _ if back <= columns => right.stride(0),
                _ if back <= columns + rows => 0,
                _ => right.stride(back - rows),
            });
            strides[2].push(back.checked_sub(1).map_or(0, |back| result.stride(back)));
        }
        let spread = |view: View<'_>, n: usize| View { shape: &lens, strides: strides[n], ..view };
        let result = if result.usage == Usage::New { result } else { spread(result.typed::<T::Compute>(), 2) };
        let operands = [spread(left.typed::<T>(), 0), spread(right.typed::<T>(), 1), result];
        let stage = Broadcasting { shape: &lens, reduced: 1 << shape.len(), accumulates, ..Broadcasting::default() };
        let (code, mut outcome) = (Code::Product(Products::of::<T::Compute>()), [Outcome::EMPTY]);
        // SAFETY: `check` has seen that each factor covers the stage, and the loops have these types.
        unsafe { Launch::stage(name, &stage, &operands, &code, &DirectProduct::<T>(PhantomData)).run(&mut outcome) }?;
        let [outcome] = outcome;
        Ok(outcome)
    }

    #[inline(always)]
    fn bytes(&self, shape: &[usize], dtype: DType) -> Result<usize, Error> {
        checked_len(self.name, shape, dtype.size()).map(|len| len * dtype.size())
    }

    fn check_result(&self, shape: &[usize]) -> Result<(), Error> {
        if self.with_shape(|own| own.iter().eq(shape)) {
            return Ok(());
        }
        let (a, b, product) = (self.left.shape, self.right.shape, self.with_shape(<[usize]>::to_vec));
        let detail = format_args!("shapes {a:?} and {b:?} give {product:?}, but the destination has shape {shape:?}");
        Err(Error::shape(self.name, detail))
    }
}

/// A product of two tensors of `T`, yet to be computed.
pub(crate) struct MatrixProduct<'a, T>(Factors<'a>, PhantomData<&'a T>);

impl<'a, T: Num> MatrixProduct<'a, T> {
    #[inline(always)]
    pub fn new<R: Rank, S: Rank>(
        name: &'static str,
        left: &'a TensorRef<T, R>,
        right: &'a TensorRef<T, S>,
    ) -> Result<Self, Error> {
        Factors::check(name, left.axes().0, right.axes().0)?;
        Ok(Self(Factors { name, left: left.erased(), right: right.erased() }, PhantomData))
    }

    /// As a new tensor, before any rounding to `T`.
    #[inline(always)]
    pub fn compute<R: Rank>(&self) -> Result<Tensor<T::Compute, R>, Error> {
        self.0.with_shape(|shape| {
            self.0.bytes(shape, T::Compute::DTYPE)?;
            // SAFETY: These are the factors' types, and the launch fills the result.
            unsafe {
                let outcome = self.0.run::<T>(shape, View::fresh(T::Compute::DTYPE), false)?;
                Ok(Tensor::from_raw_buffer(outcome.into_buffer(), shape))
            }
        })
    }

    /// As a new tensor of `T`. A device rounds each sum as it stores it.
    #[inline(always)]
    pub fn stored<R: Rank>(&self) -> Result<Tensor<T, R>, Error> {
        if !(const { is_half::<T>() } && self.0.left.residence.is_mirrored()) {
            return try_stored(self.0.name, self.compute()?);
        }
        self.0.with_shape(|shape| {
            self.0.bytes(shape, T::Compute::DTYPE)?;
            // SAFETY: These are the factors' types, one is on a device, and the launch fills the result.
            unsafe {
                let outcome = self.0.run::<T>(shape, View::fresh(T::DTYPE), false)?;
                Ok(Tensor::from_raw_buffer(outcome.into_buffer(), shape))
            }
        })
    }

    /// Computes it in working memory, and has `store` move it to `result`.
    pub fn stage<R: Rank>(
        &self,
        result: &mut TensorRef<T, R>,
        store: impl Fn(&mut TensorRef<T, R>, &TensorRef<T::Compute, R>),
    ) -> Result<(), Error> {
        self.0.check_result(result.axes().0)?;
        if self.0.left.residence.is_mirrored() || self.0.right.residence.is_mirrored() {
            return self.compute().map(|product| store(result, &product));
        }
        let (shape, mut outcome) = (Shape::from_slice(result.axes().0), Ok(()));
        let shape = &shape[..];
        let mut strides = SmallVec::<[isize; 8]>::from_elem(0, shape.len());
        fill_dense_strides(shape, Order::RowMajor, &mut strides);
        with_small_scratch(self.0.bytes(shape, T::Compute::DTYPE)?, &mut |first| {
            let sums = View { shape, strides: &strides, ..View::single(first.cast::<T::Compute>(), Usage::Write) };
            // SAFETY: These are the factors' types, and the view is of memory that has been filled.
            outcome = unsafe {
                self.0
                    .run::<T>(shape, sums, false)
                    .map(|_| store(result, &TensorView::from_raw_parts(first.cast(), Residence::HOST, shape, &strides)))
            };
            Ok(())
        })
        .map_or_else(|fault| Err(fault.into_error(self.0.name)), |()| outcome)
    }

    /// The product of two vectors.
    pub fn scalar(&self) -> Result<T, Error> {
        let mut value = T::Compute::ZERO;
        self.0.check_result(&[])?;
        let result = View::single(&raw mut value, Usage::Write);
        // SAFETY: These are the factors' types, and the shape has been checked.
        unsafe { self.0.run::<T>(&[], result, false) }?;
        Ok(T::from_compute(value))
    }

    /// Overwrites `result`, or adds to it. `T` has to be its own compute type.
    pub fn write<R: Rank>(&self, result: &mut TensorRef<T, R>, accumulate: bool) -> Result<(), Error> {
        assert_eq!(T::DTYPE, T::Compute::DTYPE);
        self.0.check_result(result.axes().0)?;
        let result = result.erased_mut();
        // SAFETY: The type and the shape have been checked, and `result` is borrowed mutably.
        unsafe { self.0.run::<T>(result.shape, result, accumulate) }.map(drop)
    }
}

//! Matrix products, with NumPy's rules for vectors and batches.

use std::marker::PhantomData;

use smallvec::SmallVec;

use super::strided::{Shape, Strided, Usage};
use crate::backend::cpu::product::{self, Products};
use crate::backend::cpu::scratch::with_small_scratch;
use crate::backend::cpu::{Cpu, Matrices};
use crate::backend::device::{Launcher, Task, Typing, Work, venue};
use crate::base::formula::Formula;
use crate::base::{DType, Element, Error};
use crate::driver::Runtime;
use crate::kernel::nest::{Flow, Nest};
use crate::layout::{Order, Rank, checked_len, fill_dense_strides};
use crate::math::bounds::Num;
use crate::storage::{RawBuffer, Residence};
use crate::tensor::{Tensor, TensorRef, TensorView};

/// Two factors whose shapes fit.
struct Factors<'a> {
    name: &'static str,
    left: Strided<'a>,
    right: Strided<'a>,
    /// The product's: the batch, then the rows and the columns of those factors that are not vectors.
    shape: Shape,
    /// The device that they are on, unless that is the CPU.
    runtime: Option<&'static Runtime>,
}

impl<'a> Factors<'a> {
    fn new(name: &'static str, left: Strided<'a>, right: Strided<'a>) -> Result<Self, Error> {
        let (a, b) = (left.shape, right.shape);
        let refuse = |why: std::fmt::Arguments<'_>| {
            Err(Error::shape(name, format_args!("shapes {a:?} and {b:?} cannot be multiplied: {why}")))
        };
        if a.is_empty() || b.is_empty() {
            return refuse(format_args!("one has no axes, so use `*`"));
        }
        let ((first, matrix), (second, other)) =
            (a.split_at(a.len().saturating_sub(2)), b.split_at(b.len().saturating_sub(2)));
        let (rows, inner, columns) = (&matrix[..matrix.len() - 1], matrix[matrix.len() - 1], &other[1..]);
        if inner != other[0] {
            return refuse(format_args!("the inner lengths are {inner} and {}", other[0]));
        }
        let (longer, shorter) = if first.len() < second.len() { (second, first) } else { (first, second) };
        let mut shape: Shape = longer.iter().copied().collect();
        for (len, &own) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            if *len == 1 {
                *len = own;
            } else if own != 1 && own != *len {
                return refuse(format_args!("the batches {first:?} and {second:?} do not broadcast"));
            }
        }
        rows.iter().chain(columns).for_each(|&len| shape.push(len));
        Ok(Self {
            name,
            left,
            right,
            shape,
            runtime: venue(name, [left.residence, right.residence].into_iter(), None)?,
        })
    }

    /// # Safety
    /// The factors have the type `dtype`, and `products` has its compute type. So has `result`,
    /// which has the product's shape, and is exclusive.
    unsafe fn run(&self, result: Strided<'_>, dtype: DType, products: Products, accumulate: bool) -> Result<(), Error> {
        let Self { left, right, .. } = self;
        let operands = [left, right, &result];
        let is_plain = |operand: &&Strided<'_>| operand.shape.len() == 2 && !operand.residence.is_mirrored();
        if dtype == products.dtype && operands.iter().all(is_plain) {
            let placements = operands.map(|operand| (operand.first, [operand.step(1), operand.step(0)]));
            let matrices = Matrices::new([left.shape[0], right.shape[1], right.shape[0]], placements);
            // SAFETY: The caller's promise, and `new` has checked the shapes.
            let outcome = unsafe { product::run_unplanned(Cpu::current().level, &matrices, products, accumulate) };
            if let Some(outcome) = outcome {
                return outcome.map_err(|fault| fault.into_error(self.name));
            }
        }
        let (rows, columns) = (usize::from(left.shape.len() > 1), usize::from(right.shape.len() > 1));
        // The nest's axes are the summed one, and then the result's from its last.
        let mut nest = Nest::default();
        nest.push_axis(left.shape[left.shape.len() - 1], true);
        self.shape.iter().rev().for_each(|&len| nest.push_axis(len, false));
        nest.push_port(Flow::Read, left.first, left.size, |axis| match axis {
            0 => left.step(0),
            _ if axis <= columns => 0,
            _ => left.step(axis - columns),
        });
        nest.push_port(Flow::Read, right.first, right.size, |axis| match axis {
            0 => right.step(columns),
            _ if axis <= columns => right.step(0),
            _ if axis <= columns + rows => 0,
            _ => right.step(axis - rows),
        });
        nest.ports
            .iter_mut()
            .for_each(|port| port.widen = (dtype != products.dtype).then_some((dtype, products.dtype)));
        let flow = if accumulate { Flow::Update } else { Flow::Write };
        nest.push_port(flow, result.first, result.size, |axis| axis.checked_sub(1).map_or(0, |back| result.step(back)));
        // SAFETY: The caller's promise, and `new` has checked that each factor covers the nest.
        unsafe {
            let Some(runtime) = venue(self.name, operands.iter().map(|operand| operand.residence), None)? else {
                return product::run(Cpu::current(), &mut nest, products, accumulate)
                    .map_err(|fault| fault.into_error(self.name));
            };
            let (mut launcher, task) = (
                Launcher::new(runtime, self.name),
                Task::Product { dtype: products.dtype, accumulate, checked: false },
            );
            operands.iter().try_for_each(|operand| operand.admit(&mut launcher))?;
            let types = [dtype, dtype, products.dtype].map(Typing::Element).into_iter().collect();
            launcher.run(Work { nest, types, formula: Formula::pair(), task }).and_then(|()| launcher.finish(false))
        }
    }

    fn bytes(&self, dtype: DType) -> Result<usize, Error> {
        checked_len(self.name, &self.shape, dtype.size()).map(|len| len * dtype.size())
    }

    /// Writes the product at `first`, row-major, and gives its strides.
    ///
    /// # Safety
    /// The types are as for [`run`](Self::run), and `first` has room for the product.
    unsafe fn fill(
        &self,
        first: *mut u8,
        residence: Residence,
        dtype: DType,
        products: Products,
    ) -> Result<SmallVec<[isize; 8]>, Error> {
        let (shape, mut strides) = (&self.shape[..], SmallVec::from_elem(0, self.shape.len()));
        fill_dense_strides(shape, Order::RowMajor, &mut strides);
        let result = Strided::unwritten(first, residence, shape, &strides, products.dtype);
        // SAFETY: The caller's promise.
        unsafe { self.run(result, dtype, products, false) }.map(|()| strides)
    }

    fn check_result(&self, shape: &[usize]) -> Result<(), Error> {
        if shape == &self.shape[..] {
            return Ok(());
        }
        let (a, b, product) = (self.left.shape, self.right.shape, &self.shape);
        let detail = format_args!("shapes {a:?} and {b:?} give {product:?}, but the destination has shape {shape:?}");
        Err(Error::shape(self.name, detail))
    }
}

/// A product of two tensors of `T`, yet to be computed.
pub(crate) struct Product<'a, T>(Factors<'a>, PhantomData<&'a T>);

impl<'a, T: Num> Product<'a, T> {
    #[inline]
    pub fn new<R: Rank, S: Rank>(
        name: &'static str,
        left: &'a TensorRef<T, R>,
        right: &'a TensorRef<T, S>,
    ) -> Result<Self, Error> {
        Factors::new(name, Strided::read(left), Strided::read(right)).map(|factors| Self(factors, PhantomData))
    }

    /// As a new tensor, before any rounding to `T`.
    pub fn compute<R: Rank>(&self) -> Result<Tensor<T::Compute, R>, Error> {
        let buffer = RawBuffer::on(self.0.runtime, T::Compute::DTYPE, self.0.bytes(T::Compute::DTYPE)?)?;
        // SAFETY: These are the factors' types, and the buffer is filled before it becomes a tensor.
        unsafe {
            self.0.fill(buffer.as_ptr(), buffer.residence(), T::DTYPE, Products::of::<T::Compute>())?;
            Ok(Tensor::from_raw_buffer(buffer, &self.0.shape))
        }
    }

    /// Computes it in working memory, and has `store` move it to `result`.
    pub fn stage<R: Rank>(
        &self,
        result: &mut TensorRef<T, R>,
        store: impl Fn(&mut TensorRef<T, R>, &TensorRef<T::Compute, R>),
    ) -> Result<(), Error> {
        self.0.check_result(result.axes().0)?;
        if self.0.runtime.is_some() {
            return self.compute().map(|product| store(result, &product));
        }
        let mut outcome = Ok(());
        with_small_scratch(self.0.bytes(T::Compute::DTYPE)?, &mut |first| {
            // SAFETY: These are the factors' types, and the view is of memory that has been filled.
            outcome = unsafe {
                let strides = self.0.fill(first, Residence::HOST, T::DTYPE, Products::of::<T::Compute>());
                strides.map(|strides| {
                    store(result, &TensorView::from_raw_parts(first.cast(), Residence::HOST, &self.0.shape, &strides))
                })
            };
            Ok(())
        })
        .map_or_else(|fault| Err(fault.into_error(self.0.name)), |()| outcome)
    }

    /// The product of two vectors.
    pub fn scalar(&self) -> Result<T, Error> {
        let mut value = T::Compute::ZERO;
        self.0.check_result(&[])?;
        let result = Strided::single(&raw mut value, Usage::Write);
        // SAFETY: These are the factors' types, and the shape has been checked.
        unsafe { self.0.run(result, T::DTYPE, Products::of::<T::Compute>(), false) }?;
        Ok(T::from_compute(value))
    }

    /// Overwrites `result`, or adds to it. `T` has to be its own compute type.
    pub fn write<R: Rank>(&self, result: &mut TensorRef<T, R>, accumulate: bool) -> Result<(), Error> {
        assert_eq!(T::DTYPE, T::Compute::DTYPE);
        self.0.check_result(result.axes().0)?;
        // SAFETY: The type and the shape have been checked, and `result` is borrowed mutably.
        unsafe { self.0.run(Strided::update(result), T::DTYPE, Products::of::<T::Compute>(), accumulate) }
    }
}

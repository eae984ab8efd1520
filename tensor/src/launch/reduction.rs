//! Reductions, scans and conversions of operands whose rank is known only at run time.

use std::marker::PhantomData;

use super::capture::declared;
use super::elementwise::Site;
use super::in_body::cast;
use super::operand::{Operand, Shaped};
use super::strided::{Shape, Strided, fill_nest};
use super::ufunc::{Arguments, Fresh, List, Whole, call, closure, or_panic};
use crate::backend::cpu::fold::{Fold, folder};
use crate::backend::cpu::reduce::{self, Reduction};
use crate::backend::cpu::row::{Body, Rows};
use crate::backend::cpu::stream::{Inputs, Put};
use crate::backend::cpu::{Cpu, position, scan};
use crate::backend::device::{Launcher, Task, Work, venue};
use crate::base::formula::Formula;
use crate::base::{Convert, DType, Element, Error};
use crate::kernel::context::Context;
use crate::kernel::nest::Nest;
use crate::layout::{Axis, Order, Rank, checked_len, resolve_axis};
use crate::math::methods::{Arithmetic, Compare};
use crate::math::monoid::{Extreme, Monoid, Sum};
use crate::storage::{Mirror, RawBuffer};
use crate::tensor::{Tensor, TensorRef};

/// The axes of a shape that are reduced.
#[derive(Clone, Copy)]
pub(crate) struct Over<'a> {
    pub name: &'static str,
    pub shape: &'a [usize],
    /// As bits.
    pub axes: u64,
    /// Whether the result has them still, with length 1.
    pub keeps: bool,
}

impl<'a> Over<'a> {
    pub fn all(name: &'static str, shape: &'a [usize]) -> Self {
        Self { name, shape, axes: u64::MAX, keeps: false }
    }

    #[track_caller]
    pub fn axis(name: &'static str, shape: &'a [usize], axis: isize) -> Self {
        Self { name, shape, axes: 1 << or_panic(resolve_axis(name, axis, shape)), keeps: false }
    }

    #[track_caller]
    pub fn axes(name: &'static str, shape: &'a [usize], axes: &[isize]) -> Self {
        let mut set = 0;
        for &axis in axes {
            let bit = Self::axis(name, shape, axis).axes;
            assert!(set & bit == 0, "{name}: axis {axis} of shape {shape:?} is named twice");
            set |= bit;
        }
        Self { name, shape, axes: set, keeps: true }
    }

    pub fn has(&self, axis: usize) -> bool {
        self.axes >> axis & 1 == 1
    }

    /// How many values each result has.
    pub fn count(&self) -> usize {
        self.shape.iter().enumerate().filter(|(axis, _)| self.has(*axis)).map(|(_, len)| len).product()
    }

    /// Refuses a reduction of nothing, for those that have no identity.
    #[track_caller]
    pub fn expect_elements(&self) {
        let Self { name, shape, .. } = self;
        assert!(
            self.count() > 0,
            "{name}: there is no element to choose, as shape {shape:?} is empty where it is reduced"
        );
    }

    /// The result's shape.
    pub fn result(&self, keeps: bool) -> Shape {
        self.shape
            .iter()
            .enumerate()
            .filter_map(|(axis, &len)| if self.has(axis) { keeps.then_some(1) } else { Some(len) })
            .collect()
    }

    /// Reduces the values of a body, with its formula, or else the one source as it is.
    ///
    /// # Safety
    /// The sources broadcast to the shape, and are the body's. `fold` takes those values and gives a `T`.
    #[track_caller]
    unsafe fn reduce<T: Element, R: Rank>(
        &self,
        sources: &[Strided<'_>],
        body: Option<(&dyn Rows, &dyn Fn() -> Formula)>,
        fold: &dyn Fold,
    ) -> Tensor<T, R> {
        // SAFETY: The caller's promise, and the buffer has been filled.
        unsafe { Tensor::from_raw_buffer(or_panic(self.fill(sources, body, fold, T::DTYPE)), &self.result(self.keeps)) }
    }

    #[track_caller]
    unsafe fn fill(
        &self,
        sources: &[Strided<'_>],
        body: Option<(&dyn Rows, &dyn Fn() -> Formula)>,
        fold: &dyn Fold,
        dtype: DType,
    ) -> Result<RawBuffer, Error> {
        let (shape, mut nest) = (self.result(true), Nest::default());
        let runtime = venue(self.name, sources.iter().map(|source| source.residence), None)?;
        let buffer = RawBuffer::on(runtime, dtype, checked_len(self.name, &shape, dtype.size())? * dtype.size())?;
        let mut strides = smallvec::SmallVec::<[isize; 8]>::from_elem(0, shape.len());
        crate::layout::fill_dense_strides(&shape, Order::RowMajor, &mut strides);
        let result = Strided::unwritten(buffer.as_ptr(), buffer.residence(), &shape, &strides, dtype);
        let mut operands = sources.iter().chain([&result]);
        fill_nest(&mut nest, self.shape, operands.clone());
        nest.axes.iter_mut().rev().enumerate().for_each(|(n, axis)| axis.reduced = self.has(n));
        // SAFETY: The caller's promise, and the result has an element for each kept position.
        unsafe {
            let Some(runtime) = runtime else {
                let half = sources[0].dtype.filter(|&stored| body.is_none() && stored != stored.compute());
                nest.ports[0].widen = half.map(|half| (half, DType::F32));
                let job = Reduction { body: body.map(|(rows, _)| rows), fold, accumulate: false, start: 0, cost: 2 };
                return reduce::run(Cpu::current(), &mut nest, job)
                    .map(|()| buffer)
                    .map_err(|fault| fault.into_error(self.name));
            };
            let (mut launcher, types) =
                (Launcher::new(runtime, self.name), operands.clone().map(Strided::typing).collect());
            operands.try_for_each(|operand| operand.admit(&mut launcher))?;
            let task = Task::Reduce { reducer: fold.reducer(), wide: None, accumulate: false, start: 0 };
            launcher.run(Work {
                nest,
                types,
                formula: body.map_or_else(Formula::copy, |(_, formula)| formula()),
                task,
            })?;
            launcher.finish(false).map(|()| buffer)
        }
    }

    /// # Safety
    /// `fold` takes `T::Compute` and gives `U`.
    #[track_caller]
    unsafe fn plainly<T: Element, R: Rank, U: Element, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
        fold: &dyn Fold,
    ) -> Tensor<U, S> {
        assert_eq!(x.axes().0, self.shape);
        // SAFETY: The caller's promise, and the source has the nest's shape.
        unsafe { self.reduce(&[Strided::read(x).typed::<T>()], None, fold) }
    }

    /// Reduces the elements of `x`, converted to `C`, by `M`.
    #[track_caller]
    pub fn fold<M: Monoid<C>, C: Element<Compute = C>, T: Element, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
    ) -> Tensor<C, S> {
        if const { same::<T::Compute, C>() } {
            // SAFETY: A monoid gives what it takes.
            unsafe { self.plainly(x, folder::<C, M>()) }
        } else {
            let argument = (Whole::<_, T, T::Compute>::new(x), ());
            self.fold_with::<M, _, C, S, _>(argument, casting::<T::Compute, C>(), &|| Formula::cast(C::DTYPE))
        }
    }

    /// Sums `x - centre`, in the type `C`. The centre broadcasts to the shape of `x`.
    #[track_caller]
    pub fn distance<T: Element, U: Element, C: Arithmetic, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
        centre: &TensorRef<U, R>,
    ) -> Tensor<C, S> {
        let arguments = (Whole::<_, T, T::Compute>::new(x), (Whole::<_, U, U::Compute>::new(centre), ()));
        self.fold_with::<Sum, _, C, S, _>(arguments, subtracting::<T::Compute, U::Compute, C>(), &|| {
            Formula::distance(C::DTYPE, false)
        })
    }

    /// Sums the squared magnitudes of the same.
    #[track_caller]
    pub fn squared_distance<T: Element, C: Arithmetic, P: Arithmetic, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
        centre: &TensorRef<C, R>,
    ) -> Tensor<P, S> {
        let arguments = (Whole::<_, T, T::Compute>::new(x), (Whole::<_, C, C>::new(centre), ()));
        self.fold_with::<Sum, _, P, S, _>(arguments, squaring::<T::Compute, C, P>(), &|| {
            Formula::distance(C::DTYPE, true)
        })
    }

    /// Finds the extreme along the one reduced axis.
    #[track_caller]
    pub fn find<M: Extreme<T::Compute>, T: Element<Compute: Compare>, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
    ) -> Tensor<i64, S> {
        assert_eq!(self.axes.count_ones(), 1);
        // SAFETY: A position is an `i64`.
        unsafe { self.plainly(x, position::finder::<T::Compute, M>()) }
    }

    /// Reduces the values of `function`, an `#[inline(always)]` closure, by `M`.
    #[track_caller]
    fn fold_with<M: Monoid<C>, A: Arguments, C: Element, S: Rank, F>(
        &self,
        arguments: A,
        function: F,
        formula: &dyn Fn() -> Formula,
    ) -> Tensor<C, S>
    where
        F: Fn(&Context, <A::Streams as Inputs>::Values, Unread) -> (C, ()) + Copy + Sync,
    {
        let (body, list) = (Body::<A::Streams, (Put<C, C>, ()), F>::new(PhantomData, function), List::of(&arguments));
        assert_eq!(&or_panic(super::strided::broadcast(self.name, &list.0))[..], self.shape);
        // SAFETY: The arguments are the body's, and broadcast to the nest's shape.
        unsafe { self.reduce(&list.0, Some((&body, formula)), folder::<C, M>()) }
    }
}

const fn same<A: Element, B: Element>() -> bool {
    A::DTYPE as u8 == B::DTYPE as u8
}

/// Whether `T` is computed in a wider type.
pub(crate) const fn is_half<T: Element>() -> bool {
    !same::<T, T::Compute>()
}

/// What a body gets of the previous value of its one result.
type Unread = ((), ());
type Two<A, B> = (A, (B, ()));

// Bodies are made outside the functions that are generic over rank, so that every rank shares their loops.

fn casting<V: Element, U: Element>() -> impl Fn(&Context, (V, ()), Unread) -> (U::Compute, ()) + Copy + Sync {
    closure(
        #[inline(always)]
        |_, (value, ()), _| (cast::<V, U>(value), ()),
    )
}

fn subtracting<V: Element, W: Element, C: Arithmetic>() -> impl Fn(&Context, Two<V, W>, Unread) -> (C, ()) + Copy + Sync
{
    closure(
        #[inline(always)]
        |_, (value, (centre, ())), _| (V::convert::<C>(value) - W::convert::<C>(centre), ()),
    )
}

fn squaring<V: Element, C: Arithmetic, P: Element>() -> impl Fn(&Context, Two<V, C>, Unread) -> (P, ()) + Copy + Sync {
    closure(
        #[inline(always)]
        |context, (value, (centre, ())), _| {
            (Convert::convert(C::norm_sqr(context.isa, V::convert::<C>(value) - centre)), ())
        },
    )
}

fn try_convert<T: Element, U: Element, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
) -> Result<Tensor<U, R>, Error> {
    let (argument, sink) =
        (Whole::<_, T, T::Compute>::new(x), Fresh::new(PhantomData::<(Shaped<R>, ())>, declared::<U>()));
    let (site, body) = (Site { name, cost: 2, waits: false }, casting::<T::Compute, U>());
    call(site, (argument, ()), (sink, ()), body, &|| Formula::cast(U::DTYPE)).map(|(result, ())| result)
}

/// A row-major copy of `x` with elements of type `U`.
#[track_caller]
pub(crate) fn convert<T: Element, U: Element, R: Rank>(name: &'static str, x: &TensorRef<T, R>) -> Tensor<U, R> {
    or_panic(try_convert(name, x))
}

/// Rounds computed values to the stored type, with no copy if that is the same.
#[inline]
pub(crate) fn try_stored<T: Element, R: Rank>(
    name: &'static str,
    x: Tensor<T::Compute, R>,
) -> Result<Tensor<T, R>, Error> {
    if const { is_half::<T>() } {
        try_convert(name, &x)
    } else {
        // SAFETY: The two types are one, and the original is not dropped.
        Ok(unsafe { std::mem::transmute_copy(&std::mem::ManuallyDrop::new(x)) })
    }
}

/// The panicking form of [`try_stored`].
#[track_caller]
pub(crate) fn stored<T: Element, R: Rank>(name: &'static str, x: Tensor<T::Compute, R>) -> Tensor<T, R> {
    or_panic(try_stored(name, x))
}

/// `shape` with the axes before `axis` merged, and those after it.
#[track_caller]
pub(crate) fn around(name: &'static str, shape: &[usize], axis: isize) -> [usize; 3] {
    let axis = or_panic(resolve_axis(name, axis, shape));
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// A ufunc's `reduce`.
#[track_caller]
pub fn reduce<M: Monoid<T::Compute>, T: Element, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
    axis: impl Axis,
) -> Tensor<T, R::Smaller> {
    stored(name, Over::axis(name, x.axes().0, axis.position()).fold::<M, T::Compute, T, R, _>(x))
}

/// A ufunc's `scan`.
#[track_caller]
pub fn scan<M: Monoid<T::Compute>, T: Element, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
    axis: impl Axis,
) -> Tensor<T, R> {
    scan_as::<M, T, T, R>(name, x, axis.position())
}

/// The running results of the elements as values of type `U`.
#[track_caller]
pub(crate) fn scan_as<M: Monoid<U::Compute>, U: Element, T: Element, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
    axis: isize,
) -> Tensor<U, R> {
    let shape = x.axes().0;
    let lens = around(name, shape, axis);
    let copy =
        if same::<T, U::Compute>() && x.is_contiguous() { None } else { Some(convert::<T, U::Compute, R>(name, x)) };
    let (source, runtime) =
        (copy.as_ref().map_or(Strided::read(x), |copy| Strided::read(copy)), x.mirror().map(Mirror::runtime));
    let buffer = or_panic(RawBuffer::on(runtime, U::Compute::DTYPE, x.len() * size_of::<U::Compute>()));
    // SAFETY: Without a copy, `x` is dense and of the compute type. The scan fills the buffer.
    unsafe {
        if let Some(runtime) = runtime {
            let mut launcher = Launcher::new(runtime, name);
            or_panic(
                source.admit(&mut launcher).and_then(|()| launcher.admit(buffer.residence(), buffer.as_ptr(), 0, true)),
            );
            or_panic(
                launcher
                    .run(Work::scan(M::reducer(), lens, source.first, buffer.as_ptr()))
                    .and_then(|()| launcher.finish(false)),
            );
        } else {
            let source = std::slice::from_raw_parts(source.first.cast(), x.len());
            scan::run::<U::Compute, M>(Cpu::current(), source, buffer.as_ptr().cast(), lens);
        }
        stored(name, Tensor::from_raw_buffer(buffer, shape))
    }
}

/// Any operand as a view.
pub fn view<A: Operand>(operand: &A) -> crate::TensorView<'_, A::Element, super::ufunc::RankOf<A>> {
    let Strided { first, shape, strides, residence, .. } = operand.strided();
    // SAFETY: These are the operand's own elements.
    unsafe { crate::TensorView::from_raw_parts(first.cast(), residence, shape, strides) }
}

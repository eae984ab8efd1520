//! Reductions, scans and conversions of operands whose rank is known only at run time.

use std::marker::PhantomData;

use crate::base::{Element, Error};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::body::row::Body;
use crate::exec::cpu::body::stream::{Each, Put};
use crate::exec::cpu::code::Code;
use crate::exec::cpu::direct::any_rank::Planar;
use crate::exec::cpu::direct::plane::{DirectFind, DirectFold, DirectScan};
use crate::exec::cpu::reduce::arg_reduce::finder;
use crate::exec::cpu::reduce::fold::shared_folder;
use crate::exec::cpu::reduce::scan::Scanner;
use crate::exec::launch::{Launch, Outcome};
use crate::glue::capture::declared;
use crate::glue::elementwise::Site;
use crate::glue::in_body::cast;
use crate::glue::operand::{Operand, Shaped};
use crate::glue::ufunc::{Fresh, RankOf, Whole, call, closure, or_panic};
use crate::ir::formula::Formula;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Shape, View};
use crate::layout::{Axis, R4, Rank, checked_len, resolve_axis};
use crate::math::methods::Compare;
use crate::math::monoid::{Extreme, Monoid};
use crate::tensor::{Tensor, TensorCow, TensorRef, TensorView};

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
    #[inline]
    pub fn all(name: &'static str, shape: &'a [usize]) -> Self {
        Self { name, shape, axes: u64::MAX, keeps: false }
    }

    #[inline]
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

    #[inline]
    pub fn has(&self, axis: usize) -> bool {
        self.axes >> axis & 1 == 1
    }

    /// How many values each result has.
    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().enumerate().filter(|(axis, _)| self.has(*axis)).map(|(_, len)| len).product()
    }

    /// Refuses a reduction of nothing, for those that have no identity.
    #[inline]
    #[track_caller]
    pub fn expect_elements(&self) {
        let Self { name, shape, .. } = self;
        assert!(
            self.count() > 0,
            "{name}: there is no element to choose, as shape {shape:?} is empty where it is reduced"
        );
    }

    /// The result's shape.
    #[inline(always)]
    pub fn result(&self, keeps: bool) -> Shape {
        let mut shape = Shape::new();
        for (axis, &len) in self.shape.iter().enumerate().filter(|&(axis, _)| keeps || !self.has(axis)) {
            shape.push(if self.has(axis) { 1 } else { len });
        }
        shape
    }

    /// Reduces the elements of `x`, or with a body, its values.
    ///
    /// # Safety
    /// The loops take the elements of `x`, and give a `U`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    unsafe fn reduce<T: Element, R: Rank, U: Element, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
        code: Code<'_>,
        planar: &dyn Planar,
    ) -> Tensor<U, S> {
        assert!(std::ptr::eq(x.axes().0, self.shape) || x.axes().0 == self.shape);
        // The tensor's own shape has a length that is known here, so the loops over it are unrolled.
        let over = Over { shape: x.axes().0, ..*self };
        let shape = over.result(self.keeps);
        or_panic(checked_len(self.name, &shape, size_of::<U>()));
        let reduced = u128::from(self.axes) | 1 << over.shape.len();
        let stage = Broadcasting { shape: over.shape, reduced, cost: 2, ..Broadcasting::default() };
        let (operands, mut outcome) = ([x.erased().typed::<T>(), View::fresh(U::DTYPE)], [Outcome::EMPTY]);
        let formulas = &|| vec![if code.body().is_some() { Formula::cast(U::DTYPE) } else { Formula::copy() }];
        // SAFETY: The source has the stage's shape, and the launch fills the result.
        unsafe {
            or_panic(
                Launch { formulas, ..Launch::stage(self.name, &stage, &operands, &code, planar) }.run(&mut outcome),
            );
            let [outcome] = outcome;
            Tensor::from_raw_buffer(outcome.into_buffer(), &shape)
        }
    }

    /// Reduces the elements of `x`, converted to `C`, by `M`.
    #[inline]
    #[track_caller]
    pub fn fold<M: Monoid<C>, C: Element<Compute = C>, T: Element, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
    ) -> Tensor<C, S> {
        let (fold, planar) = (shared_folder::<C, M>(), &DirectFold::<T, C, M>(PhantomData));
        // SAFETY: A monoid gives what it takes, which is the compute type of `T` or else what the body gives.
        unsafe {
            if const { same::<T::Compute, C>() } {
                return self.reduce(x, Code::Reduce(None, fold, None), planar);
            }
            let body =
                Body::<(Each<T, T::Compute>, ()), (Put<C, C>, ()), _>::new(PhantomData, casting::<T::Compute, C>());
            self.reduce(x, Code::Reduce(Some(&body), fold, None), planar)
        }
    }

    /// Finds the extreme along the one reduced axis.
    #[inline]
    #[track_caller]
    pub fn find<M: Extreme<T::Compute>, T: Element<Compute: Compare>, R: Rank, S: Rank>(
        &self,
        x: &TensorRef<T, R>,
    ) -> Tensor<i64, S> {
        assert!(self.rank() <= 1);
        // SAFETY: A position is an `i64`.
        unsafe { self.reduce(x, Code::Reduce(None, finder::<T::Compute, M>(), None), &DirectFind::<T, M>(PhantomData)) }
    }

    /// The number of axes that are reduced.
    #[inline]
    pub fn rank(&self) -> usize {
        (0..self.shape.len()).filter(|&axis| self.has(axis)).count()
    }

    /// `x` with two kept axes and then two reduced ones, of which only the last `runs` are longer than 1. Each pair is
    /// in row-major order. It is a copy only if the strides allow no view.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn lanes<'x, T: Element, R: Rank>(&self, x: &'x TensorRef<T, R>, runs: usize) -> TensorCow<'x, T, R4> {
        let (mut shape, mut strides, mut next) = ([1; 4], [0isize; 4], [1, 3]);
        for (axis, (&len, &stride)) in
            x.axes().0.iter().zip(x.axes().1).enumerate().rev().filter(|(_, (len, _))| **len != 1)
        {
            let (slot, first) = if self.has(axis) { (&mut next[1], 4 - runs) } else { (&mut next[0], 0) };
            if shape[*slot] != 1 && strides[*slot].wrapping_mul(shape[*slot] as isize) != stride {
                if *slot == first {
                    let (reduced, kept): (Vec<_>, Vec<_>) = (0..x.rank()).partition(|&axis| self.has(axis));
                    let shape = [1, self.result(false).iter().product(), 1, self.count()];
                    return x.permute([kept, reduced].concat()).to_owned().into_shape(shape).into();
                }
                *slot -= 1;
            }
            (strides[*slot], shape[*slot]) =
                (if shape[*slot] == 1 { stride } else { strides[*slot] }, shape[*slot] * len);
        }
        // SAFETY: Axes were joined only where their strides run on, so these are the elements of `x`.
        unsafe { TensorView::from_raw_parts(x.erased().first.cast(), x.residence(), &shape, &strides) }.into()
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

// Bodies are made outside the functions that are generic over rank, so that every rank shares their loops.

fn casting<V: Element, U: Element>() -> impl Fn(&Context, (V, ()), Unread) -> (U::Compute, ()) + Copy + Sync {
    closure(
        #[inline(always)]
        |_, (value, ()), _| (cast::<V, U>(value), ()),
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
#[inline]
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
    let strides = [lens[1] * lens[2], lens[2], 1].map(|stride| stride as isize);
    let source = View { shape: &lens, strides: &strides, ..copy.as_ref().map_or(x.erased(), |copy| copy.erased()) };
    let (operands, mut outcome) = ([source.typed::<U::Compute>(), View::fresh(U::Compute::DTYPE)], [Outcome::EMPTY]);
    let (stage, code) = (
        Broadcasting { shape: &lens, serial: 0b10, ..Broadcasting::default() },
        Code::Scan(&Scanner::<U::Compute, M>(PhantomData)),
    );
    // SAFETY: Without a copy, `x` is dense and of the compute type. The launch fills the result.
    unsafe {
        or_panic(
            Launch::stage(name, &stage, &operands, &code, &DirectScan::<U::Compute, M>(PhantomData)).run(&mut outcome),
        );
        let [outcome] = outcome;
        stored(name, Tensor::from_raw_buffer(outcome.into_buffer(), shape))
    }
}

/// Any operand as a view.
pub fn view<A: Operand>(operand: &A) -> TensorView<'_, A::Element, RankOf<A>> {
    let View { first, shape, strides, residence, .. } = operand.erase();
    // SAFETY: These are the operand's own elements.
    unsafe { TensorView::from_raw_parts(first.cast(), residence, shape, strides) }
}

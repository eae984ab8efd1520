//! The direct loops of the operations that take any rank.

use std::marker::PhantomData;

use super::any_rank::{Planar, Plane, offset_along};
use super::frame::inlined;
use super::totals::{absorb, add_factors, advance, begin, result, totals};
use crate::base::{Convert, Element};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::body::row::Body;
use crate::exec::cpu::body::store_barrier::StoreBarrier;
use crate::exec::cpu::body::stream::{Inputs, Outputs};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::reduce::scan::scan_lane;
use crate::exec::cpu::stage::copy::{Transfer, by_size};
use crate::exec::cpu::stage::map::Verbatim;
use crate::ir::fault::Fault;
use crate::math::methods::{Arithmetic, Compare};
use crate::math::monoid::{Extreme, Monoid, Sum};
use crate::plan::cost::DIRECT_PORTS;
use crate::plan::target::Level;

impl Plane<'_> {
    /// A port's element at a position of the two outer loops.
    #[inline(always)]
    fn lane<T>(&self, port: usize, [layer, lane]: [isize; 2]) -> *mut T {
        self.ports[port].wrapping_offset(self.layers.steps[port] * layer + self.outer.steps[port] * lane).cast()
    }

    /// The start of a run of the first port's elements that go to one result. Runs are in their logical order.
    #[inline(always)]
    fn run<T>(&self, position: [isize; 2], run: usize) -> *mut T {
        self.lane::<T>(0, position).wrapping_byte_offset(if run == 0 { 0 } else { offset_along(self.further, 0, run) })
    }
}

/// From this length on, a run of floats is added in fours, since each addition to its total waits for the last.
const LONG_RUN: isize = 16;

/// A result may overwrite the very elements of an argument, since each is read before it is written.
impl<I: Inputs, O: Outputs, F> Planar for Body<I, O, F>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    unsafe fn plane(&self, level: Level, plane: &Plane<'_>) -> Result<(), Fault> {
        if const { I::COUNT + O::COUNT > DIRECT_PORTS } {
            unreachable!("a direct loop has fewer ports");
        }
        let body = *self;
        // SAFETY: The ports are the body's, and the cursors stay at positions of the plane when they are read.
        unsafe {
            inlined(
                level,
                &closure_of(
                    #[inline(always)]
                    move |context, plane: &Plane<'_>| {
                        let (inner, outer, ports) = (*plane.inner, *plane.outer, plane.ports.as_ptr());
                        let mut row = (I::open(ports), O::open(ports.add(I::COUNT), [std::ptr::null_mut(); 4], 0));
                        for _ in 0..outer.len {
                            let (mut inputs, mut outputs) = row;
                            for _ in 0..inner.len {
                                let values =
                                    body.apply(context, I::get::<false>(inputs, 0), O::olds::<false>(outputs, 0));
                                O::set::<false>(outputs, 0, values, StoreBarrier::NONE);
                                (inputs, outputs) =
                                    (I::moved(inputs, &inner.steps), O::moved(outputs, &inner.steps[I::COUNT..]));
                            }
                            row = (I::moved(row.0, &outer.steps), O::moved(row.1, &outer.steps[I::COUNT..]));
                        }
                    },
                ),
                plane,
            )
        }
    }
}

/// Gives a closure the signature of a plane's loops, in a place where it can be marked `#[inline(always)]`.
#[inline(always)]
fn closure_of<F: Fn(&Context, &Plane<'_>)>(function: F) -> F {
    function
}

impl Planar for Verbatim {
    unsafe fn plane(&self, _: Level, plane: &Plane<'_>) -> Result<(), Fault> {
        let Plane { ports, inner, outer, .. } = *plane;
        let [source, target] =
            [0, 1].map(|port| Grid { first: ports[port], col: inner.steps[port], row: outer.steps[port] });
        // SAFETY: Both grids hold the plane's elements, which have this size.
        unsafe {
            by_size!(self.0, Word => Transfer { source, target, cols: inner.len, rows: outer.len }.plain::<Word>())
        };
        Ok(())
    }
}

/// Defines loops that give one result for each position of the outer ones.
macro_rules! lane_loops {
    ($($(#[$doc:meta])* $name:ident<$($ty:ident),*> where [$($bounds:tt)*] |$context:ident, $plane:ident, $lane:ident| $code:block)*) => {$(
        $(#[$doc])*
        pub(crate) struct $name<$($ty),*>(pub PhantomData<fn() -> ($($ty,)*)>);

        impl<$($ty),*> Planar for $name<$($ty),*> where $($bounds)* {
            unsafe fn plane(&self, level: Level, plane: &Plane<'_>) -> Result<(), Fault> {
                // SAFETY: The ports have these types, and each is read or written only at positions of the plane.
                unsafe {
                    inlined(level, &closure_of(#[inline(always)] |$context, $plane: &Plane<'_>| {
                        // Copies are known to stay as they are while results are stored.
                        let [inner, outer, layers] = [*$plane.inner, *$plane.outer, *$plane.layers];
                        let $plane = &Plane { inner: &inner, outer: &outer, layers: &layers, ..*$plane };
                        for layer in 0..$plane.layers.len as isize {
                            for lane in 0..$plane.outer.len as isize {
                                let $lane = [layer, lane];
                                $code
                            }
                        }
                    }), plane)
                }
            }
        }
    )*};
}

lane_loops! {
    /// Reduces elements of type `T`, converted to `C`, by `M`.
    DirectFold<T, C, M> where [T: Element, C: Element, M: Monoid<C>] |context, plane, lane| {
        let (mut total, len, step) = (totals::<M, C, 1>(1), plane.inner.len as isize, plane.inner.steps[0]);
        begin(&mut total);
        for run in 0..plane.runs {
            let (first, mut n) = (plane.run::<T>(lane, run), 0);
            let at = |n: isize| <T::Compute as Convert>::convert::<C>(T::to_compute(*first.byte_offset(n * step)));
            while const { M::OPERATOR.drifts(C::DTYPE) && !M::TRANSFORMS } && len >= LONG_RUN && n + 4 <= len {
                let pairs = (M::combine(context.isa, at(n), at(n + 1)), M::combine(context.isa, at(n + 2), at(n + 3)));
                advance(&mut total);
                absorb(context, false, (&mut total, 0), M::combine(context.isa, pairs.0, pairs.1));
                n += 4;
            }
            for n in n..len {
                advance(&mut total);
                absorb(context, false, (&mut total, 0), at(n));
            }
        }
        *plane.lane::<C>(1, lane) = result(&total, 0);
    }

    /// Finds the position of the extreme.
    DirectFind<T, M> where [T: Element<Compute: Compare>, M: Extreme<T::Compute>] |context, plane, lane| {
        let (mut best, mut found, mut position) = (T::to_compute(*plane.lane::<T>(0, lane)), 0, 0i64);
        for run in 0..plane.runs {
            for n in 0..plane.inner.len as isize {
                let value = T::to_compute(*plane.run::<T>(lane, run).byte_offset(n * plane.inner.steps[0]));
                if M::displaces(context.isa, best, value) {
                    (best, found) = (value, position);
                }
                position += 1;
            }
        }
        *plane.lane::<i64>(1, lane) = found;
    }

    /// Sums the products of two factors of type `T` along one axis.
    DirectProduct<T> where [T: Element<Compute: Arithmetic>] |context, plane, lane| {
        let (mut total, target) = (totals::<Sum, T::Compute, 1>(1), plane.lane::<T::Compute>(2, lane));
        begin(&mut total);
        let (mut factors, [left, right, ..]) = ([plane.lane::<T>(0, lane), plane.lane::<T>(1, lane)], plane.inner.steps);
        for _ in 0..plane.inner.len {
            advance(&mut total);
            add_factors(context, false, (&mut total, 0), [T::to_compute(*factors[0]), T::to_compute(*factors[1])]);
            factors = [factors[0].wrapping_byte_offset(left), factors[1].wrapping_byte_offset(right)];
        }
        let sum = result(&total, 0);
        *target = if plane.accumulates { Sum::combine(context.isa, *target, sum) } else { sum };
    }

    /// The running results of `C` by `M`.
    DirectScan<C, M> where [C: Element, M: Monoid<C>] |context, plane, lane| {
        let steps = [plane.inner.steps[0], plane.inner.steps[1]];
        scan_lane::<C, M>(context.isa, plane.lane(0, lane), plane.lane(1, lane), plane.inner.len, steps);
    }
}

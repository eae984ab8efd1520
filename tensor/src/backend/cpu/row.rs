//! The one loop that is compiled around every body: dense, and one-dimensional.

use std::marker::PhantomData;
use std::slice;

use super::level::{Exclusive, Lanes, Level, Loop};
use super::stream::{Inputs, Outputs};
use crate::kernel::context::{Context, Report};

/// A compiled body, with its types erased.
pub trait Rows: Sync {
    /// Runs the body at `len` positions.
    ///
    /// # Safety
    /// `ports` holds the address of each argument, then each result, with the types of the body's
    /// streams and `len` elements each. No result overlaps anything else.
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report);
}

/// A body with the types of its streams.
pub struct Body<I, O, F> {
    pub(super) function: F,
    streams: PhantomData<fn() -> (I, O)>,
}

impl<I: Inputs, O: Outputs, F> Body<I, O, F>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    /// `function` must be an `#[inline(always)]` closure, or it will not vectorise.
    #[inline(always)]
    pub fn new(_: PhantomData<(I, O)>, function: F) -> Self {
        Self { function, streams: PhantomData }
    }
}

struct Row<'a, B> {
    body: &'a B,
    ports: *const *mut u8,
    len: usize,
    report: *mut Report,
}

impl<I: Inputs, O: Outputs, F> Loop for Row<'_, Body<I, O, F>>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy,
{
    #[inline(always)]
    unsafe fn run<L: Lanes>(&self, exclusive: [*mut u8; 4]) {
        let (function, len, context) = (self.body.function, self.len, Context::new(L::ISA));
        // SAFETY: `row`'s caller vouches for the ports, and `row` lends the report.
        unsafe {
            let inputs = I::open(self.ports);
            let outputs = O::open(self.ports.add(I::COUNT), exclusive, 4);
            let mut n = 0;
            while n < len {
                O::set(outputs, n, function(&context, I::get(inputs, n), O::olds(outputs, n)));
                n += 1;
            }
            context.close(&mut *self.report);
        }
    }
}

impl<I: Inputs, O: Outputs, F> Rows for Body<I, O, F>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    #[inline]
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report) {
        // SAFETY: The caller's promise.
        unsafe {
            let output = |n: usize| exclusive(ports.add(I::COUNT), n, O::COUNT, len * O::SIZES[n]);
            level.run_into(&Row { body: self, ports, len, report }, [output(0), output(1), output(2), output(3)]);
        }
    }
}

/// # Safety
/// If there is an `n`th of the `count` results, it has that many bytes, which nothing else uses.
#[inline(always)]
unsafe fn exclusive<'a>(results: *const *mut u8, n: usize, count: usize, bytes: usize) -> Exclusive<'a> {
    // SAFETY: The caller's promise.
    if n < count { unsafe { slice::from_raw_parts_mut((*results.add(n)).cast(), bytes) } } else { &mut [] }
}

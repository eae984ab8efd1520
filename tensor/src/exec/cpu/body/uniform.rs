//! A second loop around a body, for rows along which some arguments stay the same, as a mean and a scale do.
//!
//! Those stay in registers, and so does what is computed from them alone.

use super::context::{Context, Report};
use super::dispatch::{Compiled, Simd, shared};
use super::row::{Body, Pieces, Rows, results};
use super::store_barrier::StoreBarrier;
use super::stream::{Inputs, Outputs};
use crate::plan::target::Level;

/// A body, with such a loop for the arguments that are the bits of `SAME`.
pub struct WithUniform<'a, B, const SAME: u64>(Uniform<'a, B, SAME>);

struct Uniform<'a, B, const SAME: u64>(&'a B);

impl<'a, B, const SAME: u64> WithUniform<'a, B, SAME> {
    /// The loop is compiled where this is used.
    #[inline(always)]
    pub fn new(body: &'a B) -> Self {
        Self(Uniform(body))
    }
}

impl<I: Inputs, O: Outputs, F, const SAME: u64> Rows for WithUniform<'_, Body<I, O, F>, SAME>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report) {
        // SAFETY: The ports are the body's.
        unsafe { self.0.0.row(level, ports, len, report) }
    }

    unsafe fn pieces(&self, level: Level, ports: *const *mut u8, pieces: &Pieces<'_>, report: &mut Report) {
        // SAFETY: The ports are the body's, with these pieces.
        unsafe { self.0.0.pieces(level, ports, pieces, report) }
    }

    fn uniform(&self) -> Option<(u64, &dyn Rows)> {
        // Halves are converted in pieces of their own.
        if const { I::HALVES | O::HALVES == 0 } { Some((SAME, &self.0)) } else { None }
    }
}

impl<I: Inputs, O: Outputs, F, const SAME: u64> Rows for Uniform<'_, Body<I, O, F>, SAME>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report) {
        let own = Loop::<_, SAME> { level, body: self.0, ports, len, report };
        // SAFETY: The ports are the body's. Those in `SAME` have one element, and the others have `len`.
        unsafe { level.run_alike(&own, results::<I, O>(ports, len)) }
    }
}

struct Loop<'a, B, const SAME: u64> {
    level: Level,
    body: &'a B,
    ports: *const *mut u8,
    len: usize,
    report: *mut Report,
}

impl<I: Inputs, O: Outputs, F, const SAME: u64> Compiled for Loop<'_, Body<I, O, F>, SAME>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy,
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, exclusive: [*mut u8; 4]) {
        let Self { level, body, ports, len, report } = *self;
        // SAFETY: Every port has a first element, and those that are not in `SAME` have `len`. `row` lends the report.
        unsafe {
            let (context, function) = (Context::after(level.isa::<L>(), &*report), body.function);
            let (inputs, outputs) = (I::open(ports), O::open(ports.add(I::COUNT), exclusive, 4));
            let barrier = if const { O::READ != 0 } { StoreBarrier::new::<L>() } else { StoreBarrier::NONE };
            let (first, mut n) = (I::get::<false>(inputs, 0), 0);
            while n < len {
                let values =
                    shared(&function, &context, I::beside(first, SAME, inputs, n), O::olds::<false>(outputs, n));
                O::set::<false>(outputs, n, values, barrier);
                n += 1;
            }
            context.close(&mut *report);
        }
    }
}

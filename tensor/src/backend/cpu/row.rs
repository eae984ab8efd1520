//! The one loop that is compiled around every body: dense, and one-dimensional.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use half::f16;

use super::halves;
use super::level::{Exclusive, Lanes, Level, Loop};
use super::scratch::Aligned;
use super::stream::{Inputs, Outputs};
use super::veil::Veil;
use crate::kernel::context::{Context, Report};

/// The most ports of a body whose `f16` elements are converted apart from it, and how many are at a time.
const WIDENED_PORTS: usize = 8;
const PIECE: usize = 512;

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
        let context = Context::new(L::ISA);
        // SAFETY: `row`'s caller vouches for the ports, and `row` lends the report.
        unsafe {
            if const { halves::are_native::<L>() && I::HALVES | O::HALVES != 0 && I::COUNT + O::COUNT <= WIDENED_PORTS }
            {
                self.widened::<L>(&context, exclusive);
            } else {
                self.part::<L, false>(
                    &context,
                    self.ports,
                    O::open(self.ports.add(I::COUNT), exclusive, 4),
                    0,
                    self.len,
                );
            }
            context.close(&mut *self.report);
        }
    }
}

impl<I: Inputs, O: Outputs, F> Row<'_, Body<I, O, F>>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy,
{
    #[inline(always)]
    unsafe fn part<L: Lanes, const WIDENED: bool>(
        &self,
        context: &Context,
        ports: *const *mut u8,
        outputs: O::Cursors,
        mut n: usize,
        end: usize,
    ) {
        // SAFETY: The caller's promise.
        unsafe {
            let (function, inputs) = (self.body.function, I::open(ports));
            let veil = if const { O::READ != 0 } { Veil::new::<L>() } else { Veil::NONE };
            while n < end {
                let values = function(context, I::get::<WIDENED>(inputs, n), O::olds::<WIDENED>(outputs, n));
                O::set::<WIDENED>(outputs, n, values, veil);
                n += 1;
            }
        }
    }

    /// Runs the row in pieces, with a copy as `f32` in place of each port of `f16`.
    #[inline(always)]
    unsafe fn widened<L: Lanes>(&self, context: &Context, exclusive: [*mut u8; 4]) {
        let mut copies = MaybeUninit::<Aligned<[[f32; PIECE]; WIDENED_PORTS]>>::uninit();
        let copies = copies.as_mut_ptr().cast::<f32>();
        let (count, is_half) =
            (I::COUNT + O::COUNT, |port: usize| (I::HALVES | O::HALVES << I::COUNT) >> port & 1 == 1);
        // SAFETY: The caller's promise. A copy's address is moved back, so that its elements keep their positions.
        unsafe {
            let own =
                |port: usize| exclusive.get(port.wrapping_sub(I::COUNT)).copied().unwrap_or(*self.ports.add(port));
            let (mut ports, mut start) = ([std::ptr::null_mut(); WIDENED_PORTS], 0);
            while start < self.len {
                let len = PIECE.min(self.len - start);
                for (port, address) in ports[..count].iter_mut().enumerate() {
                    let copy = copies.add(port * PIECE);
                    *address = if is_half(port) { copy.wrapping_sub(start).cast() } else { own(port) };
                    if is_half(port) && (port < I::COUNT || O::READ >> (port - I::COUNT) & 1 == 1) {
                        halves::widen::<L>(own(port).cast::<f16>().add(start), copy, len);
                    }
                }
                let outputs = O::open(ports.as_ptr().add(I::COUNT), exclusive, 0);
                self.part::<L, true>(context, ports.as_ptr(), outputs, start, start + len);
                for port in I::COUNT..count {
                    if is_half(port) {
                        halves::narrow::<L>(copies.add(port * PIECE), own(port).cast::<f16>().add(start), len);
                    }
                }
                start += len;
            }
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

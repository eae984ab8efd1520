//! The vector loop that is compiled around every body: dense, and one-dimensional.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use half::f16;
use smallvec::SmallVec;

use super::context::{Context, Report};
use super::dispatch::{Compiled, Exclusive, Simd};
use super::halves;
use super::store_barrier::StoreBarrier;
use super::stream::{Inputs, Outputs};
use crate::exec::cpu::memory::scratch::Aligned;
use crate::plan::target::Level;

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

    /// The same, where the ports move on by their steps after each piece of the positions.
    ///
    /// # Safety
    /// As for [`row`](Self::row), with a step for each port. An argument whose step is zero needs only a piece's
    /// elements. Any other's step is the size of that many.
    unsafe fn pieces(&self, level: Level, ports: *const *mut u8, pieces: &Pieces<'_>, report: &mut Report) {
        // SAFETY: The ports are the body's, with these pieces.
        unsafe { pieces.one_by_one(self, level, ports, report) }
    }

    /// The bits of some arguments, and a form of the body whose [`row`](Self::row) needs just one element of each of those,
    /// and at least one position.
    fn uniform(&self) -> Option<(u64, &dyn Rows)> {
        None
    }
}

/// Some positions, how many of them make a piece, and the bytes that each port moves between pieces.
#[derive(Clone, Copy)]
pub struct Pieces<'a> {
    pub(crate) len: usize,
    pub(crate) piece: usize,
    pub(crate) steps: &'a [isize],
}

impl Pieces<'_> {
    /// # Safety
    /// As for [`Rows::pieces`].
    unsafe fn one_by_one<B: Rows + ?Sized>(self, body: &B, level: Level, ports: *const *mut u8, report: &mut Report) {
        // SAFETY: There is a port for each step, and each has a piece's elements wherever it has moved to.
        unsafe {
            let mut ports = SmallVec::<[*mut u8; 24]>::from_slice(slice::from_raw_parts(ports, self.steps.len()));
            for start in (0..self.len).step_by(self.piece) {
                body.row(level, ports.as_ptr(), self.piece.min(self.len - start), report);
                ports.iter_mut().zip(self.steps).for_each(|(port, &step)| *port = port.wrapping_offset(step));
            }
        }
    }
}

/// A body with the types of its streams.
pub struct Body<I, O, F> {
    pub(crate) function: F,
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

    /// Runs it at one position.
    #[inline(always)]
    pub fn apply(&self, context: &Context, arguments: I::Values, olds: O::Olds) -> O::Values {
        (self.function)(context, arguments, olds)
    }
}

impl<I, O, F: Copy> Clone for Body<I, O, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, O, F: Copy> Copy for Body<I, O, F> {}

struct Row<'a, B> {
    level: Level,
    body: &'a B,
    ports: *const *mut u8,
    pieces: &'a Pieces<'a>,
    report: *mut Report,
}

impl<I: Inputs, O: Outputs, F> Compiled for Row<'_, Body<I, O, F>>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy,
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, exclusive: [*mut u8; 4]) {
        // SAFETY: The ports have the streams' types and `len` elements each, and `row` lends the report.
        unsafe {
            let context = Context::after(self.level.isa::<L>(), &*self.report);
            if const { halves::are_native::<L>() && I::HALVES | O::HALVES != 0 && I::COUNT + O::COUNT <= WIDENED_PORTS }
            {
                self.widened::<L>(&context, exclusive);
            } else {
                let Pieces { len: mut left, piece, steps } = *self.pieces;
                let (mut inputs, mut outputs) = (I::open(self.ports), O::open(self.ports.add(I::COUNT), exclusive, 4));
                loop {
                    self.part::<L, false>(&context, inputs, outputs, 0, if left < piece { left } else { piece });
                    if left <= piece {
                        break;
                    }
                    let steps = slice::from_raw_parts(steps.as_ptr(), I::COUNT + O::COUNT);
                    (inputs, outputs) = (I::moved(inputs, steps), O::moved(outputs, &steps[I::COUNT..]));
                    left -= piece;
                }
            }
            context.close(&mut *self.report);
        }
    }
}

impl<I: Inputs, O: Outputs, F> Row<'_, Body<I, O, F>>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy,
{
    /// # Safety
    /// The arguments and the results have elements `n..end`, as [`Inputs::get`] reads them.
    #[inline(always)]
    unsafe fn part<L: Simd, const WIDENED: bool>(
        &self,
        context: &Context,
        inputs: I::Cursors,
        outputs: O::Cursors,
        mut n: usize,
        end: usize,
    ) {
        // SAFETY: Each port has its stream's type, and an element at every position from `n` to `end`.
        unsafe {
            let function = self.body.function;
            let barrier = if const { O::READ != 0 } { StoreBarrier::new::<L>() } else { StoreBarrier::NONE };
            while n < end {
                let values = function(context, I::get::<WIDENED>(inputs, n), O::olds::<WIDENED>(outputs, n));
                O::set::<WIDENED>(outputs, n, values, barrier);
                n += 1;
            }
        }
    }

    /// Runs the row in pieces, with a copy as `f32` in place of each port of `f16`.
    ///
    /// # Safety
    /// As for [`Rows::row`], and the processor has `L`. There are at most [`WIDENED_PORTS`] ports, and the first four
    /// results are at `exclusive`.
    #[inline(always)]
    unsafe fn widened<L: Simd>(&self, context: &Context, exclusive: [*mut u8; 4]) {
        let mut copies = MaybeUninit::<Aligned<[[f32; PIECE]; WIDENED_PORTS]>>::uninit();
        let copies = copies.as_mut_ptr().cast::<f32>();
        let (count, is_half) =
            (I::COUNT + O::COUNT, |port: usize| (I::HALVES | O::HALVES << I::COUNT) >> port & 1 == 1);
        // SAFETY: Each port has the row's elements, and a copy has room for a piece. A copy's address is moved back,
        // so that its elements keep their positions.
        unsafe {
            let own =
                |port: usize| exclusive.get(port.wrapping_sub(I::COUNT)).copied().unwrap_or(*self.ports.add(port));
            let (mut ports, mut start) = ([std::ptr::null_mut(); WIDENED_PORTS], 0);
            while start < self.pieces.len {
                let len = PIECE.min(self.pieces.len - start);
                for (port, address) in ports[..count].iter_mut().enumerate() {
                    let copy = copies.add(port * PIECE);
                    *address = if is_half(port) { copy.wrapping_sub(start).cast() } else { own(port) };
                    if is_half(port) && (port < I::COUNT || O::READ >> (port - I::COUNT) & 1 == 1) {
                        halves::widen::<L>(own(port).cast::<f16>().add(start), copy, len);
                    }
                }
                let outputs = O::open(ports.as_ptr().add(I::COUNT), exclusive, 0);
                self.part::<L, true>(context, I::open(ports.as_ptr()), outputs, start, start + len);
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
        // SAFETY: The one piece has every position.
        unsafe { self.run(level, ports, &Pieces { len, piece: len, steps: &[] }, report) }
    }

    unsafe fn pieces(&self, level: Level, ports: *const *mut u8, pieces: &Pieces<'_>, report: &mut Report) {
        // SAFETY: The ports are the body's, with these pieces.
        unsafe {
            if const { I::HALVES | O::HALVES == 0 } {
                self.run(level, ports, pieces, report)
            } else {
                pieces.one_by_one(self, level, ports, report)
            }
        }
    }
}

impl<I: Inputs, O: Outputs, F> Body<I, O, F>
where
    F: Fn(&Context, I::Values, O::Olds) -> O::Values + Copy + Sync,
{
    /// # Safety
    /// As for [`Rows::pieces`], except that a single piece needs no steps. There is only one if any port is of `f16`.
    #[inline(always)]
    unsafe fn run(&self, level: Level, ports: *const *mut u8, pieces: &Pieces<'_>, report: &mut Report) {
        // SAFETY: `ports` lists the arguments and then the results, which are dense. No result overlaps.
        unsafe {
            let (row, outputs) = (Row { level, body: self, ports, pieces, report }, results::<I, O>(ports, pieces.len));
            if const { I::HALVES | O::HALVES == 0 } {
                level.run_alike(&row, outputs)
            } else {
                level.run_into(&row, outputs)
            }
        }
    }
}

/// The memory of a body's first four results.
///
/// # Safety
/// The ports are the body's, and each result has `len` elements, which nothing else uses.
#[inline(always)]
pub(super) unsafe fn results<'a, I: Inputs, O: Outputs>(ports: *const *mut u8, len: usize) -> [Exclusive<'a>; 4] {
    // SAFETY: Each result has that many bytes, and nothing else uses them.
    let result = |n: usize| unsafe {
        if n < O::COUNT {
            slice::from_raw_parts_mut((*ports.add(I::COUNT + n)).cast(), len * O::SIZES[n])
        } else {
            &mut []
        }
    };
    [result(0), result(1), result(2), result(3)]
}

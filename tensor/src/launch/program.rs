//! Runs a comprehension.

use std::alloc::Layout;
use std::cell::Cell;

use smallvec::SmallVec;

use super::capture::Types;
use super::schedule::{Home, Schedule};
use super::stage::Code;
use super::strided::{Shape, Strided};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::threads::share;
use crate::backend::device::{Launcher, venue};
use crate::base::formula::Formula;
use crate::base::scoped::with_setting;
use crate::base::{DType, Device, Element, Error};
use crate::driver::Runtime;
use crate::kernel::bind::Binder;
use crate::kernel::collisions;
use crate::kernel::context::{Context, Fault, Report};
use crate::kernel::fusion::Group;
use crate::kernel::nest::{Flow, Nest};
use crate::kernel::program::{Kind, Operand, Position, Program, Role, Stage};
use crate::kernel::ranges::{OPERATION, Sized};
use crate::layout::Rank;
use crate::math::Isa;
use crate::storage::RawBuffer;
use crate::tensor::Tensor;

thread_local! {
    static UNCHECKED: Cell<bool> = const { Cell::new(false) };
}

/// Runs the stages that `work` launches as without overflow checks, so that a debug build tests the loops that an
/// optimised one runs.
pub fn unchecked<R>(work: impl FnOnce() -> R) -> R {
    with_setting(&UNCHECKED, true, work)
}

/// A program with what its call site supplies.
pub struct Call<'a> {
    /// The description.
    pub program: &'static Program,
    /// The borrowed operands.
    pub operands: &'a [Strided<'a>],
    /// The element type of every operand.
    pub types: &'a [DType],
    /// The integers in subscripts and ranges.
    pub values: &'a [i64],
    /// The fill values of `pad`, each of its operand's element type.
    pub fills: &'a [*const u8],
    /// The loops of each stage.
    pub code: &'a [Code<'a>],
    /// Gives the body of each stage, for a device.
    pub formulas: &'a dyn Fn() -> Vec<Formula>,
    /// What `#[on]` says.
    pub on: Option<Device>,
    /// Whether a fault on a device is waited for.
    pub waits: bool,
    /// Whether the calling crate has overflow checks on.
    pub overflow_checks: bool,
}

// SAFETY: Elements and fill values are `Sync`, threads write only to their own elements, and only the
// calling thread asks for the formulas.
unsafe impl Sync for Call<'_> {}

/// Computes the values of a call, or says why they cannot be.
#[inline]
pub fn prepare<V>(values: impl FnOnce(&Context) -> V) -> Result<V, Error> {
    let (context, mut report) = (Context::new(Isa::BASELINE), Report::default());
    let values = values(&context);
    context.close(&mut report);
    report.check().map(|()| values).map_err(|fault| fault.into_error(OPERATION))
}

/// The tensors that a program made.
#[derive(Default)]
pub struct Results(pub(super) SmallVec<[(usize, DType, RawBuffer, Shape); 2]>);

impl Results {
    /// Takes one out.
    pub fn tensor<R: Rank, S: Element, C>(&mut self, operand: usize, _: Types<S, C>) -> Tensor<S, R> {
        let (buffer, shape) = self.take(operand, S::DTYPE);
        // SAFETY: The program has written all these elements, and they have this type.
        unsafe { Tensor::from_raw_buffer(buffer, &shape) }
    }

    /// Takes out the element of one of rank 0.
    #[track_caller]
    pub fn scalar<S: Element, C>(&mut self, operand: usize, types: Types<S, C>) -> S {
        self.tensor::<crate::R0, S, C>(operand, types)[[]]
    }

    fn take(&mut self, operand: usize, dtype: DType) -> (RawBuffer, Shape) {
        let position = self.0.iter().position(|result| (result.0, result.1) == (operand, dtype));
        let (_, _, buffer, shape) = self.0.swap_remove(position.expect("each result is taken once"));
        (buffer, shape)
    }
}

/// Whether only the diagonal of an operand is written, so that the rest has to be zeroed.
pub(super) fn is_diagonal(operand: &Operand) -> bool {
    (1..operand.axes.len()).any(|axis| operand.axes[..axis].contains(&operand.axes[axis]))
}

impl<'a> Call<'a> {
    pub(super) fn shapes(&self) -> SmallVec<[&'a [usize]; 16]> {
        self.operands.iter().map(|operand| operand.shape).collect()
    }

    /// Whether it is a fault for a sum or a product of integers to overflow.
    #[inline]
    pub(super) fn checks(&self) -> bool {
        self.overflow_checks && !UNCHECKED.get()
    }

    /// The device that it runs on, unless that is the CPU.
    #[inline]
    pub(super) fn venue(&self) -> Result<Option<&'static Runtime>, Error> {
        venue(OPERATION, self.operands.iter().map(|operand| operand.residence), self.on)
    }

    /// Checks everything that can be checked first, and then runs each stage.
    ///
    /// # Safety
    /// The call is as a macro wrote it: the code and the types are those of the description, the operands
    /// that it writes are exclusive, and each stage of kind `Map` stores every element at most once.
    #[track_caller]
    pub unsafe fn run(&self) -> Result<Results, Error> {
        let shapes = self.shapes();
        let (mut sized, mut schedule, mut results) =
            (Sized::new(self.program, self.values, &shapes), Schedule::default(), Results::default());
        sized.solve()?;
        if let Some(runtime) = self.venue()? {
            let mut launcher = Launcher::new(runtime, OPERATION);
            // SAFETY: The caller's promise.
            unsafe { self.queue(&mut launcher, &sized, &mut results) }?;
            return launcher.finish(self.waits).map(|()| results);
        }
        self.schedule(&mut schedule, &sized, true)?;
        for (operand, buffer) in
            self.program.operands.iter().zip(&mut schedule.buffers).filter(|(operand, _)| operand.role == Role::Result)
        {
            let allocate = if is_diagonal(operand) { RawBuffer::zeroed } else { RawBuffer::new };
            let memory = allocate(buffer.pack(), Layout::new::<u8>())?;
            buffer.base = memory.as_ptr();
            results.0.push((buffer.operand, buffer.dtype, memory, sized.shape(buffer.operand)));
        }
        let cpu = Cpu { may_allocate: !results.0.is_empty(), checks: self.checks(), ..Cpu::current() };
        let mut outcome = Ok(());
        let lent = with_scratch(schedule.bytes, &mut |memory| {
            for ((buffer, home), operand) in schedule.buffers.iter_mut().zip(&schedule.homes).zip(self.program.operands)
            {
                if let &Home::Whole(offset) = home {
                    buffer.base = memory.wrapping_add(offset);
                    if is_diagonal(operand) {
                        // SAFETY: The schedule set this many bytes aside.
                        unsafe { buffer.base.write_bytes(0, buffer.pack()) };
                    }
                }
            }
            // SAFETY: The caller's promise; every operand now has its memory.
            outcome =
                schedule.groups.iter().try_for_each(|group| unsafe { self.run_group(cpu, &sized, &schedule, group) });
            Ok(())
        });
        lent.map_err(|fault| sized.error(fault)).and(outcome).map(|()| results)
    }

    /// Plans the stages, and refuses each assignment that can already be seen to write an element twice.
    pub(super) fn schedule(&self, schedule: &mut Schedule, sized: &Sized<'_>, chunks: bool) -> Result<(), Error> {
        schedule.plan(self, sized, chunks)?;
        let binder = Binder { sized, spans: &sized.spans, buffers: &schedule.buffers, fills: self.fills };
        for stage in self.program.stages.iter().filter(|stage| stage.kind == Kind::CheckedMap && !gathers(stage)) {
            // SAFETY: The destination has no tables.
            unsafe { check_collisions(binder, stage) }?;
        }
        Ok(())
    }

    unsafe fn run_group(&self, cpu: Cpu, sized: &Sized<'_>, schedule: &Schedule, group: &Group) -> Result<(), Error> {
        if group.cuts.is_empty() {
            let binder = Binder { sized, spans: &sized.spans, buffers: &schedule.buffers, fills: self.fills };
            // SAFETY: The caller's promise, and a `CheckedMap` is checked before it runs.
            return schedule.jobs(self, group, binder).try_for_each(|job| unsafe {
                if job.stage.kind == Kind::CheckedMap && gathers(job.stage) {
                    check_collisions(binder, job.stage)?;
                }
                job.run(cpu).map_err(|fault| sized.error(fault))
            });
        }
        let (chunks, threads) = (group.chunks(&sized.spans), Schedule::threads(cpu, sized, group));
        let inner = if threads > 1 { cpu.serial() } else { cpu };
        let outcome = share(threads, chunks, &|tasks| {
            let (mut spans, mut buffers) = (sized.spans.clone(), schedule.buffers.clone());
            // The first chunk is as large as any.
            group.narrow(&mut spans, 0);
            with_scratch(
                schedule.place_chunks(sized, group, &spans, &mut buffers, std::ptr::null_mut()),
                &mut |memory| {
                    tasks.try_for_each(|chunk| {
                        spans.copy_from_slice(&sized.spans);
                        group.narrow(&mut spans, chunk);
                        schedule.place_chunks(sized, group, &spans, &mut buffers, memory);
                        let binder = Binder { sized, spans: &spans, buffers: &buffers, fills: self.fills };
                        // SAFETY: The caller's promise, and chunks share nothing that is written.
                        schedule.jobs(self, group, binder).try_for_each(|job| unsafe { job.run(inner) })
                    })
                },
            )
        });
        outcome.map_err(|fault: Fault| sized.error(fault))
    }
}

/// Whether what a stage writes depends on the values of earlier ones.
pub(super) fn gathers(stage: &Stage) -> bool {
    stage.store.subscripts.iter().any(|subscript| matches!(subscript.position, Position::Gathered(_)))
}

/// # Safety
/// The tables of the stage's destination have been written.
unsafe fn check_collisions(binder: Binder<'_>, stage: &Stage) -> Result<(), Error> {
    let (sized, buffer, mut nest) = (binder.sized, &binder.buffers[stage.store.operand], Nest::default());
    binder.bind(&mut nest, stage, &stage.store, Flow::Write);
    // SAFETY: The caller's promise.
    match unsafe { collisions::repeated(&nest, buffer.reach()) }.map_err(|fault| sized.error(fault))? {
        None => Ok(()),
        Some(offset) => Err(sized.collision(stage.store.text, buffer.operand, &buffer.position(offset))),
    }
}

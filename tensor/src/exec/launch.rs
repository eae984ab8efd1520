//! The one way in, for every operation on every device.

use std::mem::MaybeUninit;
use std::panic::Location;

use smallvec::SmallVec;

use super::device::common_device;
use super::device::launcher::allocations;
use crate::base::{Device, Error};
use crate::driver::Runtime;
use crate::exec::cpu::code::Code;
use crate::exec::cpu::direct::any_rank::Planar;
use crate::exec::cpu::direct::frame::DirectNest;
use crate::exec::cpu::steps::{Addresses, Executor};
use crate::exec::device::kernels::source_of;
use crate::exec::device::launcher::Launcher;
use crate::ir::fault::Fault;
use crate::ir::formula::Formula;
use crate::ir::problem::{Broadcasting, Loops, Problem, Task};
use crate::ir::program::Role;
use crate::ir::view::{Usage, View};
use crate::plan::buffer::Buffer;
use crate::plan::cache::cached;
use crate::plan::cost::SMALL_OPERANDS;
use crate::plan::cost::{is_small_program, is_small_stage};
use crate::plan::device::recipe::Recipe;
use crate::plan::display::{Plan, describe};
use crate::plan::schedule::Schedule;
use crate::plan::tally;
use crate::plan::target::{Level, Overrides, Target};
use crate::storage::RawBuffer;
use arrayvec::ArrayVec;

/// Where a launch leaves a new result.
pub struct Outcome {
    pub(crate) buffer: Option<RawBuffer>,
    /// A scalar that the CPU has computed needs no buffer.
    pub(crate) value: MaybeUninit<u128>,
}

impl Outcome {
    /// One that is yet to be filled.
    pub const EMPTY: Self = Self { buffer: None, value: MaybeUninit::uninit() };

    /// Gives it a buffer, and gives that one's address. Only the CPU's comes `zeroed`.
    #[inline(always)]
    fn allocate(&mut self, runtime: Option<&'static Runtime>, bytes: usize, zeroed: bool) -> Result<*mut u8, Error> {
        let buffer = match runtime {
            None if zeroed => RawBuffer::sparse(bytes),
            _ => RawBuffer::on(runtime, bytes),
        }?;
        let first = buffer.as_ptr();
        self.buffer = Some(buffer);
        Ok(first)
    }

    #[inline]
    pub(crate) fn into_buffer(self) -> RawBuffer {
        self.buffer.expect("the launch has allocated each new tensor")
    }
}

/// One call of an operation.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    /// What errors call it.
    pub name: &'static str,
    pub loops: Loops<'a>,
    pub operands: &'a [View<'a>],
    /// The elements of each of a program's operands that is supplied, in order.
    pub supplied: &'a [View<'a>],
    /// The fill values of `pad`, each of its operand's element type.
    pub fills: &'a [*const u8],
    /// The staged form of each stage.
    pub code: &'a [Code<'a>],
    /// The direct form that ends in each stage of a program, or that of a stage of any rank.
    pub nests: &'a [Option<&'a dyn DirectNest>],
    pub planar: Option<&'a dyn Planar>,
    /// Gives the body of each stage, for a device.
    pub formulas: &'a dyn Fn() -> Vec<Formula>,
    /// What `#[on]` says.
    pub on: Option<Device>,
    /// Whether a fault on a device is waited for.
    pub waits: bool,
    /// Whether it is a fault for a sum or a product of integers to overflow.
    pub checks: bool,
}

impl<'a> Launch<'a> {
    /// One stage of any rank. If it has a body, it still needs its `formulas`.
    #[inline]
    pub fn stage(
        name: &'static str,
        stage: &'a Broadcasting<'a>,
        operands: &'a [View<'a>],
        code: &'a Code<'a>,
        planar: &'a dyn Planar,
    ) -> Self {
        let (loops, code, planar) = (Loops::Broadcast(stage), std::slice::from_ref(code), Some(planar));
        let formulas = &|| vec![Formula::copy()];
        Self {
            name,
            loops,
            operands,
            supplied: &[],
            fills: &[],
            code,
            nests: &[],
            planar,
            formulas,
            on: None,
            waits: false,
            checks: false,
        }
    }

    /// Allocates the new results, in the order of their operands, and writes them and the other destinations.
    ///
    /// # Safety
    /// The code, the direct forms and the formulas are those of the loops, with the types of the operands. Each
    /// operand of a stage of any rank broadcasts to its shape. One that is written is exclusive, and has an element of
    /// its own for each position that the loops do not reduce or scatter.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn run(&self, outcomes: &mut [Outcome]) -> Result<(), Error> {
        // SAFETY: The code is that of the loops and the operands' types, and what is written is exclusive.
        unsafe { self.run_at(Location::caller(), outcomes, || ()) }
    }

    /// [`run`](Self::run), for a caller at this place, which a fault on a device names. It tells `if_small`
    /// that it needs no plan.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    pub unsafe fn run_at(
        &self,
        location: &'static Location<'static>,
        outcomes: &mut [Outcome],
        if_small: impl FnOnce(),
    ) -> Result<(), Error> {
        let (runtime, overrides) = (self.device()?, Overrides::current());
        let is_small = match self.loops {
            _ if runtime.is_some() => false,
            Loops::Program(ranges, types) => is_small_program(ranges, types, overrides),
            Loops::Broadcast(stage) => is_small_stage(stage, self.operands, overrides),
        };
        if !is_small {
            // SAFETY: The code is that of the loops, what is written is exclusive, and `runtime` is the call's device.
            return unsafe { self.run_planned(runtime, location, outcomes) };
        }
        if_small();
        // SAFETY: The call is small, and on the CPU.
        unsafe { self.run_small(outcomes) }
    }

    /// Runs the direct forms.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the call is small and on the CPU.
    #[inline(always)]
    pub unsafe fn run_small(&self, outcomes: &mut [Outcome]) -> Result<(), Error> {
        let (mut addresses, Self { name, loops, .. }) = (ArrayVec::<_, SMALL_OPERANDS>::new(), *self);
        self.allocate(None, outcomes, |address| addresses.push(address))?;
        // SAFETY: The call is small, and its results have their memory.
        unsafe { self.executor(Level::current()).run_small(&mut addresses) }
            .map_err(|fault| error(name, loops, fault, &[]))
    }

    /// # Safety
    /// As for [`run`](Self::run), and `runtime` is what [`device`](Self::device) gives.
    #[inline(never)]
    unsafe fn run_planned(
        &self,
        runtime: Option<&'static Runtime>,
        location: &'static Location<'static>,
        outcomes: &mut [Outcome],
    ) -> Result<(), Error> {
        let mut addresses = Addresses::new();
        self.with_schedule(runtime, |problem, target, schedule| {
            self.allocate(runtime, outcomes, |address| addresses.push(address))?;
            let Some(runtime) = runtime else {
                // SAFETY: The schedule is this problem's, and its results have their memory.
                let outcome = unsafe { self.executor(target.level).run(schedule, &addresses) };
                return outcome.map_err(|fault| error(self.name, self.loops, fault, &schedule.buffers));
            };
            let results = self.results().zip(outcomes.iter().flat_map(|own| &own.buffer));
            let results = results.map(|(n, buffer)| (n, buffer.residence(), buffer.as_ptr(), true));
            let supplied = self.with_role(|role| role == Role::Supplied).zip(self.supplied);
            let own = Vec::from_iter(results.chain(supplied.map(|(n, view)| (n, view.residence, view.first, false))));
            let launcher = Launcher { runtime, operation: self.name, location, problem, fills: self.fills };
            // SAFETY: The schedule is this problem's, and every operand has been seen to be on the device or to travel.
            unsafe { launcher.run(schedule, &own, self.waits) }
        })
    }

    /// The schedule that [`run`](Self::run) would follow. It touches no element.
    pub fn explain(&self) -> Result<Plan, Error> {
        let runtime = self.device()?;
        self.with_schedule(runtime, |problem, target, schedule| {
            let place = runtime.map_or_else(|| format!("cpu ({})", target.level.name()), |own| own.device.to_string());
            let source = |recipe: &Recipe| source_of(self.name, runtime.expect("a recipe is a device's"), recipe);
            describe(self.name, &place, problem, schedule, &source)
        })
    }

    #[inline(always)]
    fn device(&self) -> Result<Option<&'static Runtime>, Error> {
        common_device(self.name, self.operands.iter().chain(self.supplied).map(|own| own.residence), self.on)
    }

    #[inline]
    fn with_schedule<R>(
        &self,
        runtime: Option<&'static Runtime>,
        user: impl FnOnce(&Problem<'_>, Target, &Schedule) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let device = runtime.map(|own| own.driver.capabilities());
        let (formulas, allocations) =
            device.map(|_| ((self.formulas)(), allocations(self.operands))).unwrap_or_default();
        let (mut tasks, Self { loops, operands, checks, .. }) = (SmallVec::<[Task; 8]>::new(), *self);
        self.code.iter().for_each(|code| tasks.push(code.task()));
        let problem =
            Problem { loops, operands, tasks: &tasks, formulas: &formulas, allocations: &allocations, checks };
        let target = Target { device, ..Target::cpu() };
        let schedule = cached(&problem, target)?;
        tally::note(loops, &schedule);
        user(&problem, target, &schedule)
    }

    #[inline(always)]
    fn executor(&self, level: Level) -> Executor<'a> {
        let Self { loops, operands, fills, code, nests, planar, checks, .. } = *self;
        Executor { level, loops, operands, fills, code, nests, planar, checks }
    }

    /// The operands of a program that have some roles.
    fn with_role(&self, test: impl Fn(Role) -> bool) -> impl Iterator<Item = usize> {
        let own = if let Loops::Program(ranges, _) = self.loops { ranges.program.operands } else { &[] };
        (0..own.len()).filter(move |&n| test(own[n].role))
    }

    /// The operands that are new results.
    fn results(&self) -> impl Iterator<Item = usize> {
        let new = (0..self.operands.len()).filter(|&n| self.operands[n].usage == Usage::New);
        self.with_role(|role| matches!(role, Role::Result | Role::Scalar)).chain(new)
    }

    /// Gives the results their memory, and lists the address of every operand that has one so far.
    #[inline(always)]
    fn allocate(
        &self,
        runtime: Option<&'static Runtime>,
        outcomes: &mut [Outcome],
        mut list: impl FnMut(*mut u8),
    ) -> Result<(), Error> {
        let mut outcomes = outcomes.iter_mut();
        let mut next = || outcomes.next().expect("there is an outcome for each result");
        for operand in self.operands {
            list(match (self.loops, operand.usage) {
                (Loops::Broadcast(stage), Usage::New) => {
                    next().allocate(runtime, stage.kept().fold(operand.size, usize::saturating_mul), false)?
                }
                _ => operand.first,
            });
        }
        let Loops::Program(ranges, types) = self.loops else { return Ok(()) };
        let (given, mut supplied) = (self.operands.len(), self.supplied.iter());
        for (own, dtype) in ranges.program.operands[given..].iter().zip(&types[given..]) {
            list(match own.role {
                Role::Scalar if runtime.is_none() => next().value.as_mut_ptr().cast(),
                Role::Scalar | Role::Result => next().allocate(runtime, ranges.bytes(own, *dtype), own.zeroed)?,
                Role::Supplied => supplied.next().expect("there is a view for each").first,
                _ => std::ptr::null_mut(),
            });
        }
        Ok(())
    }
}

#[cold]
fn error(name: &'static str, loops: Loops<'_>, fault: Fault, buffers: &[Buffer]) -> Error {
    match (loops, fault) {
        (Loops::Program(ranges, _), Fault::Repeated { text, operand, offset }) => {
            ranges.collision(text, operand, &buffers[operand].position(offset))
        }
        (Loops::Program(ranges, _), _) => ranges.error(fault),
        (Loops::Broadcast(_), _) => fault.into_error(name),
    }
}

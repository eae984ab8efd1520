//! The typed side of a comprehension.

use smallvec::SmallVec;

use crate::base::{DType, Device, Error};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::stream::Types;
use crate::exec::cpu::code::Code;
use crate::exec::cpu::direct::frame::DirectNest;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::formula::Formula;
use crate::ir::problem::Loops;
use crate::ir::program::{Program, Role};
use crate::ir::pruning::{Excused, Pruned, pruned};
use crate::ir::ranges::{OPERATION, Ranges, Span};
use crate::ir::run::{Merging, Run, views};
use crate::ir::view::View;
use crate::layout::{R0, Rank};
use crate::math::Isa;
use crate::plan::display::Plan;
use crate::plan::recent::Sizes;
use crate::plan::target::Overrides;
use crate::tensor::Tensor;

/// A program with what its call site supplies.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The description.
    pub program: &'static Program,
    /// The borrowed operands.
    pub operands: &'a [View<'a>],
    /// The element type of every operand.
    pub types: &'a [DType],
    /// The integers in subscripts and ranges.
    pub values: &'a [i64],
    /// The fill values of `pad`, each of its operand's element type.
    pub fills: &'a [*const u8],
    /// The loops of each stage.
    pub code: &'a [Code<'a>],
    /// The direct form that ends in each stage, if one does.
    pub nests: &'a [Option<&'a dyn DirectNest>],
    /// Gives the body of each stage, for a device.
    pub formulas: &'a dyn Fn() -> Vec<Formula>,
    /// What `#[on]` says.
    pub on: Option<Device>,
    /// Whether a fault on a device is waited for.
    pub waits: bool,
    /// Whether the calling crate has overflow checks on.
    pub overflow_checks: bool,
}

/// Computes the values of a call, or says why they cannot be.
#[inline]
pub fn prepare<V>(values: impl FnOnce(&Context) -> V) -> Result<V, Error> {
    let (context, mut report) = (Context::new(Isa::BASELINE), Report::default());
    let values = values(&context);
    context.close(&mut report);
    report.check().map(|()| values).map_err(|fault| fault.into_error(OPERATION))
}

impl Call<'_> {
    /// Has `user` take the launch. Unless `spans` are `solved` already, that is done first.
    #[inline(always)]
    fn with_launch<R>(
        &self,
        spans: &mut [Span],
        solved: bool,
        user: impl FnOnce(Launch<'_>, &[Span]) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let Self { program, operands, types, values, fills, code, nests, formulas, on, waits, .. } = *self;
        let mut ranges = Ranges { program, values, operands, spans };
        if !solved {
            ranges.solve()?;
        }
        let (loops, checks) = (Loops::Program(&ranges, types), self.overflow_checks && !Overrides::current().unchecked);
        let (name, supplied, planar) = (OPERATION, &[], None);
        let launch =
            Launch { name, loops, operands, supplied, fills, code, nests, planar, formulas, on, waits, checks };
        user(launch, ranges.spans)
    }

    #[inline(always)]
    fn sizes(&self) -> Sizes<'_> {
        Sizes { program: self.program, operands: self.operands, types: self.types, values: self.values }
    }

    /// Checks everything that can be checked first, and then runs the program. Each result goes to an outcome.
    ///
    /// # Safety
    /// The call is as a macro wrote it: the code and the types are those of the description, the operands
    /// that it writes are exclusive, and each stage of kind `Map` stores every element at most once.
    #[track_caller]
    pub unsafe fn run(&self, spans: &mut [Span], outcomes: &mut [Outcome]) -> Result<(), Error> {
        if self.on.is_some() || Overrides::current().wants_plans() || !self.sizes().recall(spans) {
            // SAFETY: The call is as a macro wrote it.
            return unsafe { self.run_afresh(spans, outcomes) };
        }
        self.with_launch(
            spans,
            true,
            #[inline(always)]
            |launch, _| {
                // SAFETY: An earlier call with these sizes had these ranges, passed its checks, and was small.
                unsafe { launch.run_small(outcomes) }
            },
        )
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    #[track_caller]
    unsafe fn run_afresh(&self, spans: &mut [Span], outcomes: &mut [Outcome]) -> Result<(), Error> {
        let location = std::panic::Location::caller();
        self.with_launch(spans, false, |launch, spans| {
            // SAFETY: The macro wrote the loops for this description, whose ranges have been solved.
            unsafe { launch.run_at(location, outcomes, || self.sizes().remember(spans)) }
        })
    }

    /// Has `user` take the call with the axes of `...` merged. If that makes several, it has other ranges, which are solved.
    fn merged<R>(
        &self,
        spans: &mut [Span],
        user: impl FnOnce(&Call<'_>, &mut [Span], bool) -> Result<R, Error>,
    ) -> Result<(R, Run), Error> {
        let (merging, Self { program, operands, values, .. }) = (Merging::of(self.program, self.operands)?, *self);
        let layouts = merging.layouts(program, operands, true);
        let as_one = &views(operands, &layouts);
        let value = if merging.is_one_axis() {
            user(&Call { operands: as_one, ..*self }, spans, false)
        } else {
            Ranges { program, values, operands: as_one, spans }.solve()?;
            let (layouts, (program, mut spans)) =
                (merging.layouts(program, operands, false), merging.expand(program, spans));
            user(&Call { program, operands: &views(operands, &layouts), ..*self }, &mut spans, true)
        };
        Ok((value?, merging.run))
    }

    /// [`run`](Self::run), for a program with `...`.
    ///
    /// # Safety
    /// As for that. If a body counts along `...`, the axes of that can be merged in each operand.
    #[track_caller]
    pub unsafe fn run_spread(&self, spans: &mut [Span], outcomes: &mut [Outcome]) -> Result<Run, Error> {
        let location = std::panic::Location::caller();
        // SAFETY: The views reach the same elements, and a rewritten program has the same bodies and no direct form.
        let run = |call: &Call<'_>, spans: &mut [Span], solved| unsafe {
            call.with_launch(spans, solved, |launch, _| launch.run_at(location, outcomes, || ()))
        };
        self.merged(spans, run).map(|((), run)| run)
    }

    /// [`run_spread`](Self::run_spread), with or without `...`, for only the results that are `wanted`. The outcomes of
    /// the others stay empty. `saved` has temporaries, in order, each perhaps with the elements that it would be given.
    ///
    /// # Safety
    /// As for that. Each saved tensor is dense and row-major, with as many elements as its temporary.
    #[track_caller]
    pub unsafe fn run_pruned(
        &self,
        spans: &mut [Span],
        outcomes: &mut [Outcome],
        wanted: &[bool],
        saved: &[(usize, Option<View<'_>>)],
    ) -> Result<Run, Error> {
        let (location, operands) = (std::panic::Location::caller(), self.program.operands);
        let results = (0..operands.len()).filter(|&own| matches!(operands[own].role, Role::Result | Role::Scalar));
        let mut excused = Excused::from_iter(results.zip(wanted).filter(|own| !own.1).map(|own| own.0 as u32));
        let mut supplied = SmallVec::<[View<'_>; 4]>::new();
        for &(operand, view) in saved {
            let view = view.filter(|own| own.dtype() == self.types[operand]);
            excused.extend(view.map(|_| operand as u32));
            supplied.extend(view);
        }
        let Pruned { program, is_dropped } = match excused.is_empty() {
            true => Pruned { program: self.program, is_dropped: &[] },
            false => pruned(self.program, excused),
        };
        let nests = self.nests.iter().enumerate().map(|(n, nest)| nest.filter(|_| is_dropped.get(n) != Some(&true)));
        let nests = SmallVec::<[_; 32]>::from_iter(nests);
        let (call, supplied) = (Call { program, nests: &nests, ..*self }, &supplied[..]);
        // SAFETY: What is left of the program has its own loops, and reads only what it makes, borrows or is supplied with.
        let mut run = |call: &Call<'_>, spans: &mut [Span], solved| unsafe {
            call.with_launch(spans, solved, |own, _| Launch { supplied, ..own }.run_at(location, outcomes, || ()))
        };
        let run = match operands.iter().any(|own| !own.runs.is_empty()) {
            true => call.merged(spans, run)?.1,
            false => run(&call, spans, false).map(|()| Run::default())?,
        };
        // The launch has filled the first outcomes.
        let places = (0..wanted.len()).rev().filter(|&n| wanted[n]);
        places.zip((0..wanted.iter().filter(|own| **own).count()).rev()).for_each(|(to, from)| outcomes.swap(to, from));
        Ok(run)
    }

    /// Plans the call, and runs nothing.
    pub fn explain(&self, spans: &mut [Span]) -> Result<Plan, Error> {
        let explain =
            |call: &Call<'_>, spans: &mut [Span], solved| call.with_launch(spans, solved, |launch, _| launch.explain());
        self.merged(spans, explain).map(|own| own.0)
    }
}

impl Outcome {
    /// # Safety
    /// A call has run, and left here a result with these types and lengths, which have rank `R`.
    #[inline(always)]
    pub unsafe fn tensor<R: Rank, S, C>(self, _: R, shape: &[usize], _: Types<S, C>) -> Tensor<S, R> {
        // SAFETY: The call has written every element.
        unsafe { Tensor::from_raw_buffer(self.into_buffer(), shape) }
    }

    /// The same, if the result was wanted.
    ///
    /// # Safety
    /// As for [`tensor`](Self::tensor), unless the outcome is empty.
    #[inline]
    pub unsafe fn optional<R: Rank, S, C>(self, rank: R, shape: &[usize], types: Types<S, C>) -> Option<Tensor<S, R>> {
        // SAFETY: The outcome has a buffer, so the call has written every element of that.
        self.buffer.is_some().then(|| unsafe { self.tensor(rank, shape, types) })
    }

    /// # Safety
    /// A call has run, and left here a scalar with these types.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn scalar<S: Copy, C>(self, types: Types<S, C>) -> S {
        // SAFETY: The call has written the element: to a buffer on a device, or else in place.
        unsafe { if self.buffer.is_some() { self.tensor(R0, &[], types)[[]] } else { *self.value.as_ptr().cast() } }
    }
}

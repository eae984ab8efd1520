//! The typed side of a comprehension.

use crate::base::{DType, Device, Error};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::stream::Types;
use crate::exec::cpu::code::Code;
use crate::exec::cpu::direct::frame::DirectNest;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::formula::Formula;
use crate::ir::problem::Loops;
use crate::ir::program::Program;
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
        let launch =
            Launch { name: OPERATION, loops, operands, fills, code, nests, planar: None, formulas, on, waits, checks };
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
        if self.on.is_some() || Overrides::current().strategy.is_some() || !self.sizes().recall(spans) {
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

    /// # Safety
    /// A call has run, and left here a scalar with these types.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn scalar<S: Copy, C>(self, types: Types<S, C>) -> S {
        // SAFETY: The call has written the element: to a buffer on a device, or else in place.
        unsafe { if self.buffer.is_some() { self.tensor(R0, &[], types)[[]] } else { *self.value.as_ptr().cast() } }
    }
}

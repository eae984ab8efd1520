//! The planner: a pure function from a [`Problem`] and a [`Target`] to a [`Schedule`], which holds no address.
//!
//! The passes, in order:
//!
//! 1. [`cost`] sends a small call to its direct form. The launch asks that first, and such a call needs no plan.
//!    [`recent`] keeps its ranges.
//! 2. [`program`] gives each statement its direct form or its stages, and so recomputes or stores its temporaries.
//!    [`decoding`] replaces the sums whose weights are better not stored. [`direct`] chooses among the variants of the first. [`recurrence`] puts the ordered loops around some, or runs
//!    them as one direct form, [`batches`] shares out their lanes, and [`sliding`] keeps only the last steps of what they make.
//! 3. [`fusion`] finds the stages that can share a loop, so that only a chunk of each temporary exists.
//!    [`summed`] does that along reduced indices, and [`traversal`] along all the axes of a large temporary.
//!    [`lasting`] keeps a scatter's rounding errors across them. [`masked`] leaves out a filter that changes nothing.
//! 4. [`bind`] turns each stage into a nest, and [`split`] makes two axes of an index that a subscript divides.
//! 5. [`work`] rewrites the nests that every target takes in several steps, with [`pairing`] for many factors.
//! 6. [`cpu`] or [`device`] chooses each nest's method, and sizes its blocks.
//!
//! [`cache`] keeps the result, and [`display`] prints it. What changes rounding depends on sizes, strides and the
//! processor, and never on the number of threads.

#![forbid(unsafe_code)]

pub(crate) mod arena;
mod batches;
pub(crate) mod bind;
pub(crate) mod buffer;
pub(crate) mod cache;
pub(crate) mod cost;
pub(crate) mod cpu;
mod decoding;
pub(crate) mod device;
pub(crate) mod direct;
pub(crate) mod display;
mod fusion;
mod interior;
pub(crate) mod lasting;
mod masked;
mod pairing;
mod program;
pub(crate) mod recent;
mod recurrence;
pub(crate) mod roles;
pub(crate) mod schedule;
mod sliding;
mod split;
mod summed;
pub(crate) mod tally;
pub(crate) mod target;
pub(crate) mod traversal;
mod work;

use std::mem::{replace, take};

use self::arena::Arena;
use self::buffer::Buffer;
use self::direct::DirectLoop;
use self::lasting::Lasting;
use self::schedule::{Epilogue, Label, Loop, LoopAxis, Method, Run, Schedule, Step, Uses};
use self::target::Target;
use self::work::Work;
use crate::base::{DType, Error};
use crate::ir::problem::{Broadcasting, Loops, Problem};
use crate::ir::view::Usage;

/// A schedule in the making.
struct Planner<'a> {
    problem: &'a Problem<'a>,
    target: Target,
    /// Gives the number of threads in the pool. It is asked only about work that is worth sharing.
    pool: &'a dyn Fn() -> usize,
    /// False inside a loop whose chunks the threads share.
    parallel: bool,
    /// Whether it is a fault for a total of integers to overflow. It never is while forms are weighed.
    checks: bool,
    /// Whether a method may take memory from the heap only to be faster, because the call allocates anyway.
    may_allocate: bool,
    /// A stage that has been left out, as a pair of its factors has too many positions.
    uncountable: Option<usize>,
    /// While it plans a step of a recurrence: any lanes that are cut into batches, and then the ordered indices.
    serial: Vec<LoopAxis>,
    /// The errors of the scatters whose chunks it is planning.
    lasting: Vec<Lasting>,
    /// The tables of subscripts that nothing reads.
    unread: Vec<usize>,
    buffers: Vec<Buffer>,
    /// Those of the innermost loop so far.
    steps: Vec<Step>,
    arena: Arena,
}

/// Plans a call, or says why it cannot run.
pub(crate) fn plan(problem: &Problem<'_>, target: Target, pool: &dyn Fn() -> usize) -> Result<Schedule, Error> {
    let (may_allocate, uncountable, serial, lasting, unread, buffers, steps, arena) = Default::default();
    let mut planner = Planner {
        problem,
        target,
        pool,
        parallel: true,
        checks: problem.checks,
        may_allocate,
        uncountable,
        serial,
        lasting,
        unread,
        buffers,
        steps,
        arena,
    };
    match problem.loops {
        Loops::Program(ranges, types) => planner.program(ranges, types)?,
        Loops::Broadcast(stage) => planner.broadcast(stage),
    }
    Ok(Schedule { buffers: planner.buffers, arena: planner.arena, steps: planner.steps })
}

impl Planner<'_> {
    fn broadcast(&mut self, stage: &Broadcasting<'_>) {
        let Problem { operands, tasks, .. } = *self.problem;
        for (n, operand) in operands.iter().enumerate() {
            let len = if operand.usage == Usage::New { stage.kept().product() } else { 0 };
            self.buffers.push(Buffer::flat(n, operand.dtype(), len));
        }
        self.may_allocate = stage.allocates || operands.iter().any(|operand| operand.usage == Usage::New);
        let epilogue = if stage.accumulates { Epilogue::Accumulate } else { Epilogue::Store };
        let work = Work { epilogue, ..Work::new(0, tasks[0], stage.nest(operands), stage.cost) };
        if self.target.device.is_none() && cost::is_small_stage(stage, operands, self.target.overrides) {
            return self.emit(work, Label::Kernel("direct"), Method::Direct(DirectLoop::PLAIN), 1);
        }
        self.work(work);
    }

    /// How many threads some work is worth.
    fn threads(&self, work: usize) -> usize {
        if self.parallel { self.target.threads(work, self.pool) } else { 1 }
    }

    fn emit(&mut self, Work { stage, uses, nest, .. }: Work, label: Label, method: Method, threads: usize) {
        let label = if uses == Uses::Stage || uses == Uses::Checked { label } else { Label::Part(label.name()) };
        self.steps.push(Step::Run(Run { stage, uses, nest, label, method, threads }));
    }

    /// Adds an operand of that many elements, which lasts as long as the current loop's chunk.
    fn temporary(&mut self, dtype: DType, len: usize) -> usize {
        self.flat(dtype, len, false)
    }

    /// The same, where the CPU starts it as zeros if it is `zeroed`.
    fn flat(&mut self, dtype: DType, len: usize, zeroed: bool) -> usize {
        let operand = self.buffers.len();
        self.buffers.push(Buffer::flat(operand, dtype, len));
        self.arena.add(operand, len.saturating_mul(dtype.size()), zeroed);
        operand
    }

    /// The steps and the temporaries that `build` plans, apart from those so far.
    fn apart(&mut self, build: impl FnOnce(&mut Self)) -> (Vec<Step>, Arena) {
        let (steps, arena) = (take(&mut self.steps), take(&mut self.arena));
        build(self);
        (replace(&mut self.steps, steps), replace(&mut self.arena, arena))
    }

    /// Frees the temporaries of `build` after its steps. A device keeps them until the call is queued.
    fn scoped(&mut self, build: impl FnOnce(&mut Self)) {
        if self.target.device.is_some() {
            return build(self);
        }
        let (steps, arena) = self.apart(build);
        self.steps.push(Step::Loop(Loop { arena, bodies: vec![steps], ..Loop::over(Vec::new()) }));
    }
}

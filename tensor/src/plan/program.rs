//! Plans a comprehension: the form of each statement, the loops that stages share, and where temporaries live.

use std::mem::replace;

use super::Planner;
use super::arena::{Arena, Temporary};
use super::bind::Binder;
use super::buffer::Buffer;
use super::fusion::{Group, Job};
use super::schedule::{Epilogue, Loop, Method, Run, Step};
use super::target::Strategy;
use super::traversal::Route;
use super::work::Work;
use super::{cost, decoding, fusion};
use crate::base::{DType, Error};
use crate::ir::collisions::Writes;
use crate::ir::nest::{AxisKind, Edge, Source};
use crate::ir::problem::Task;
use crate::ir::program::{IndexRange, Program, Role, Stage, StageKind, Unit};
use crate::ir::ranges::{OPERATION, Ranges};
use crate::layout::checked_len;

/// A statement's temporaries are recomputed rather than stored if they take more than this many bytes...
const STORED_BYTES: usize = 4 << 20;
/// ...unless that is slower by more than their size over that. It may never be slower by more than the first of these
/// while they are smaller than the operands and the results, nor by the second, as it is where storing lowers the order
/// of the cost.
const RECOMPUTED_TIMES: [usize; 2] = [2, 64];
/// A direct form is never much slower than its estimate, and stages can be, but for plain maps. So they have to gain
/// this much.
pub(super) const MARGIN: f64 = 1.6;

impl Planner<'_> {
    pub(super) fn program(&mut self, ranges: &Ranges<'_>, types: &[DType]) -> Result<(), Error> {
        let stages = ranges.program.stages;
        for stage in stages {
            // Many factors are run in pairs, which are counted once they have been chosen.
            if stage.kind == StageKind::Product && stage.loads.len() > 2 && ranges.volume(stage.indices()) > 0 {
                stage.reads().try_for_each(|factor| ranges.check_volume(stage, fusion::indices_of(ranges, factor)))?;
            } else {
                ranges.check_volume(stage, stage.indices())?;
            }
        }
        for (n, own) in ranges.program.recurrences.iter().enumerate() {
            ranges
                .program
                .steps(n)
                .take(1)
                .try_for_each(|stage| ranges.check_volume(stage, own.ordered.iter().map(|own| own.0)))?;
        }
        self.statements(ranges, types)?;
        self.uncountable.map_or(Ok(()), |stage| ranges.check_volume(&stages[stage], stages[stage].indices()))
    }

    fn statements(&mut self, ranges: &Ranges<'_>, types: &[DType]) -> Result<(), Error> {
        let program = ranges.program;
        for (operand, &dtype) in types.iter().enumerate() {
            let borrowed = self.problem.operands.get(operand);
            if borrowed.is_none() {
                checked_len(OPERATION, &ranges.shape(operand), dtype.size())?;
            }
            self.buffers.push(Buffer::whole(ranges, operand, dtype, borrowed.map(|view| view.strides)));
        }
        self.may_allocate = program.operands.iter().any(|operand| operand.role == Role::Result);
        let once = program
            .units
            .iter()
            .filter(|unit| unit.recurrence.is_none())
            .flat_map(|unit| &program.stages[unit.stages.clone()]);
        for stage in once.filter(|stage| stage.kind == StageKind::CheckedMap) {
            self.refuse_collisions(ranges, stage)?;
        }
        let is_small = self.target.device.is_none() && cost::is_small_program(ranges, types, self.target.overrides);
        let decodings = if is_small { Vec::new() } else { self.decodings(ranges) };
        let jobs = |direct: &[bool]| decoding::substitute(ranges, jobs(ranges, types, direct), &decodings);
        if self.target.device.is_some() {
            let jobs = jobs(&vec![false; program.units.len()]);
            self.launch_program(ranges, &jobs);
            return Ok(());
        }

        let costs = Vec::from_iter(program.units.iter().map(|own| match () {
            () if is_small => Some([0.0, 1.0]),
            () if decodings.iter().any(|decoding| own.stages.contains(&decoding.replaces)) => None,
            () => self.costs(ranges, types, own),
        }));
        let wins =
            |n: usize, times: usize| costs[n].is_some_and(|[direct, staged]| direct < MARGIN * times as f64 * staged);
        let fused = Vec::from_iter((0..program.recurrences.len()).map(|own| self.fused(ranges, types, own, &costs)));
        let is_fused = |n: usize| program.units[n].recurrence.is_some_and(|own| fused[own].is_some());
        let mut direct = Vec::from_iter((0..costs.len()).map(|n| wins(n, 1) || is_fused(n)));
        let mut staged = vec![false; direct.len()];
        let (jobs, groups, routes) = loop {
            let group = |jobs: &[Job]| {
                fusion::groups(ranges, &self.buffers, jobs, 1, |start| self.summed_group(ranges, jobs, start, 1))
            };
            let (mut jobs, mut routes) = (jobs(&direct), Vec::new());
            let mut groups = group(&jobs);
            match self.traversals(ranges, &jobs, &groups, 1) {
                Ok(Some(passes)) => (groups, (jobs, routes)) = (group(&passes.0), passes),
                Ok(None) => {}
                Err(stage) => {
                    let unit = program.units.iter().position(|own| own.stages.contains(&stage)).expect("it runs");
                    (direct[unit], staged[unit]) = (false, true);
                    continue;
                }
            }
            // A recurrence's direct form has its temporaries whole.
            let is_one = |group: &&mut Group| jobs[group.jobs.start].recurrence.is_some_and(|own| fused[own].is_some());
            groups.iter_mut().filter(is_one).for_each(|group| group.chunked.clear());
            self.unread = self.unread_tables(ranges, &jobs, &groups);
            self.reserve(ranges, &jobs, &groups, &routes);
            let recomputes =
                |&n: &usize| !direct[n] && !staged[n] && wins(n, self.worth_of_memory(ranges, &program.units[n]));
            match (0..direct.len()).find(recomputes) {
                Some(unit) => direct[unit] = true,
                None => break (jobs, groups, routes),
            }
        };
        let mut left = &groups[..];
        let around = |group: &Group| (jobs[group.jobs.start].recurrence, jobs[group.jobs.start].pass);
        while let Some((recurrence, pass)) = left.first().map(around) {
            let groups;
            (groups, left) = left.split_at(left.iter().take_while(|own| around(own) == (recurrence, pass)).count());
            let each = |planner: &mut Self| groups.iter().for_each(|group| planner.group(ranges, &jobs, group));
            let own = groups[0].jobs.start..groups[groups.len() - 1].jobs.end;
            match (recurrence, pass) {
                (Some(recurrence), _) => match fused[recurrence] {
                    Some(variant) => left = &left[self.as_one(ranges, &jobs, own, left, variant)..],
                    None => {
                        let is_whole = groups.iter().all(|group| group.axes.is_empty());
                        self.in_batches(ranges, &jobs[own], is_whole, &each)
                    }
                },
                (None, Some(pass)) => self.traverse(ranges, &jobs[own], &routes[pass]),
                (None, None) => each(self),
            }
        }
        Ok(())
    }

    /// Refuses an assignment that can already be seen to write an element twice.
    fn refuse_collisions(&self, ranges: &Ranges<'_>, stage: &Stage) -> Result<(), Error> {
        if stage.store.tables().next().is_some() {
            return Ok(());
        }
        let (nest, operand) = (self.whole(ranges).nest(&self.buffers, stage, &stage.store), stage.store.operand);
        let writes = Writes { nest: &nest, origin: &nest.origin, position: |_: &Edge, value| value as i64 };
        match writes.repeated(&self.buffers[operand].reach()).map_err(|fault| ranges.error(fault))? {
            None => Ok(()),
            Some(offset) => Err(ranges.collision(stage.store.text, operand, &self.buffers[operand].position(offset))),
        }
    }

    /// The costs of a unit's direct form and of its stages, if it can run as the first.
    fn costs(&mut self, ranges: &Ranges<'_>, types: &[DType], unit: &Unit) -> Option<[f64; 2]> {
        let (program, stages) = (ranges.program, &ranges.program.stages[unit.stages.clone()]);
        let is_empty =
            |index: usize| ranges.spans[index].len == 0 && !matches!(program.indices[index].range, IndexRange::Varying);
        let mut indices = unit.indices.clone().chain(stages.iter().flat_map(Stage::indices));
        (!stages[stages.len() - 1].direct.is_empty() && !indices.any(is_empty)).then_some(())?;
        let binder = self.in_typical_step(ranges, unit.recurrence, |planner| planner.whole(ranges))?;
        let roots = unit.stages.clone().filter(|&n| !program.stages[n].direct.is_empty());
        let direct = roots.map(|n| Some(self.direct_loop(&binder, n)?.1)).sum::<Option<f64>>()?;
        if let Some(strategy) = self.target.overrides.strategy {
            return (strategy == Strategy::Direct).then_some([0.0, 1.0]);
        }
        // Threads and overflow checks must not change which form runs, so the stages are weighed without them.
        let (known, before) =
            (self.buffers.len(), (replace(&mut self.parallel, false), replace(&mut self.checks, false)));
        let own = unit_jobs(ranges, types, unit, false);
        let (steps, _) = self.apart(|planner| planner.jobs(&binder, &own));
        (self.parallel, self.checks) = before;
        self.buffers.truncate(known);
        // Either form starts one step. The others take longer where they are not repeated.
        let starts = if unit.recurrence.is_some() { steps.len() } else { 3 * steps.len().saturating_sub(1) };
        let is_sure = |step: &Step| match step {
            Step::Run(Run { method: Method::Staged(_), nest, .. }) => {
                nest.edges.is_empty() && !nest.ports.iter().any(|port| matches!(port.source, Source::Table(_)))
            }
            _ => false,
        };
        let margin = if unit.recurrence.is_none() && steps.iter().all(is_sure) { MARGIN } else { 1.0 };
        Some([direct, (cost::staged(program, &steps) + starts as f64 * cost::BLOCK) / margin])
    }

    /// How many times slower a statement's direct form may be, for doing without the temporaries that its stages store.
    fn worth_of_memory(&self, ranges: &Ranges<'_>, statement: &Unit) -> usize {
        let Program { operands, stages, .. } = ranges.program;
        let is_own = |temporary: &&Temporary| {
            operands[temporary.operand].role == Role::Inlined
                && stages[statement.stages.clone()].iter().any(|stage| stage.store.operand == temporary.operand)
        };
        let stored = self.arena.0.iter().filter(is_own).fold(0, |sum: usize, own| sum.saturating_add(own.bytes));
        let given =
            operands.iter().zip(&self.buffers).filter(|(own, _)| matches!(own.role, Role::Borrowed | Role::Result));
        let is_larger = given.map(|(_, buffer)| buffer.bytes()).fold(0, usize::saturating_add) < stored;
        // A scatter is not cut into chunks, and with no reduction, its direct form is the loop that it stands for.
        let own = &stages[statement.stages.clone()];
        let only_scatters =
            own[own.len() - 1].kind == StageKind::Scatter && own.iter().all(|own| own.reduced.is_empty());
        if only_scatters && stored > STORED_BYTES {
            return RECOMPUTED_TIMES[1];
        }
        (stored / STORED_BYTES).min(RECOMPUTED_TIMES[usize::from(is_larger)])
    }

    /// Makes room for each temporary that is stored whole.
    pub(super) fn reserve(&mut self, ranges: &Ranges<'_>, jobs: &[Job], groups: &[Group], routes: &[Route]) {
        self.arena = Arena::default();
        for operand in jobs.iter().map(|job| job.store.operand) {
            let own = &ranges.program.operands[operand];
            let mut chunked = groups.iter().map(|own| &own.chunked).chain(routes.iter().map(|own| &own.members));
            if own.role.is_temporary() && !self.unread.contains(&operand) && !chunked.any(|own| own.contains(&operand))
            {
                self.arena.add(operand, self.buffers[operand].bytes(), own.zeroed);
            }
        }
    }

    fn group(&mut self, ranges: &Ranges<'_>, jobs: &[Job], group @ Group { jobs: members, axes, chunked }: &Group) {
        let jobs = &jobs[members.clone()];
        if axes.is_empty() {
            return self.jobs(&self.whole(ranges), jobs);
        }
        if axes[0].kind == AxisKind::Reduce {
            return self.summed(ranges, jobs, group);
        }
        let mut own = Loop::over(axes.clone());
        // With too few chunks for the threads, they share each stage instead.
        let threads = self.threads(jobs.iter().map(|job| job.work(ranges)).fold(0, usize::saturating_add));
        if own.chunks() >= 4 * threads || own.chunks().is_multiple_of(threads) {
            own.threads = threads;
        }
        self.parallel = own.threads == 1;
        for covered in Loop::coverage(axes) {
            let binder = self.chunk(ranges, axes, &covered);
            self.hold_chunks(&binder, chunked, &mut own.arena);
            own.bodies.push(self.apart(|planner| planner.jobs(&binder, jobs)).0);
        }
        self.parallel = true;
        self.steps.push(Step::Loop(own));
    }

    /// Lays temporaries out for one chunk, in a loop's arena.
    pub(super) fn hold_chunks(&mut self, binder: &Binder<'_>, chunked: &[usize], arena: &mut Arena) {
        for &operand in chunked {
            binder.hold_chunk(&mut self.buffers[operand]);
            arena.add(operand, self.buffers[operand].bytes(), false);
        }
    }

    /// A stage's work, with its values going to the job's destination.
    pub(super) fn bind(&self, binder: &Binder<'_>, job: &Job) -> Work {
        let (stage, nest) = (job.stage, binder.nest(&self.buffers, job.stage, job.store));
        let mut work = Work::new(job.number, self.problem.tasks[job.number], nest, stage.cost);
        work.epilogue = job.epilogue;
        work.start = stage.reduced.first().map_or(0, |&index| binder.ranges.spans[index].start);
        let varies = job.recurrence.is_some() || job.store.tables().next().is_some();
        work.distinct = (stage.kind == StageKind::CheckedMap && varies).then_some(job.store.text);
        if stage.kind == StageKind::Scatter {
            work.crowding = binder.crowding(stage, &self.buffers[job.store.operand]);
            work.crowding.lasting = self.lasting_errors(job.store.operand);
        }
        // A position, and values that are taken in order, need an index to be one axis.
        let is_ordered = match (work.task, work.reducer()) {
            (Task::Scatter(operator, dtype), _) => operator.keeps_order(dtype, self.checks),
            (_, reducer) => {
                reducer.is_some_and(|own| own.finds || own.operator.keeps_order(own.identity.dtype, self.checks))
            }
        };
        if self.target.device.is_none() && self.decoding_of(&work).is_none() {
            let is_apart = |index: usize| stage.kind != StageKind::Scatter && stage.kept.contains(&index);
            binder.split(&mut work.nest, stage, |index| !is_ordered || is_apart(index));
        }
        work
    }

    fn jobs(&mut self, binder: &Binder<'_>, jobs: &[Job]) {
        for (n, job) in jobs.iter().enumerate() {
            let operand = job.store.operand;
            if !self.unread.contains(&operand) && !self.is_split_away(binder, operand, &jobs[n + 1..]) {
                self.job(binder, job);
            }
        }
    }

    pub(super) fn job(&mut self, binder: &Binder<'_>, job: &Job) {
        let operand = job.store.operand;
        if job.is_direct {
            return self.direct(binder, job);
        }
        if job.stage.mask.is_some_and(|mask| self.unmasked(binder, job, mask)) {
            return;
        }
        if job.stage.kind == StageKind::Fill {
            let parallel = replace(&mut self.parallel, false);
            self.work(self.bind(binder, job));
            self.parallel = parallel;
            return;
        }
        if job.stage.kind != StageKind::Scatter || self.buffers[operand].dtype == self.buffers[operand].dtype.compute()
        {
            return self.work(self.bind(binder, job));
        }
        // Halves are scattered in an `f32` copy of what this chunk may write, so that each element rounds once.
        self.scoped(|planner| {
            let narrow = planner.buffers[operand].clone();
            let mut wide = binder.written_part(job.store, &narrow, DType::F32);
            wide.operand = planner.temporary(DType::F32, wide.bytes() / DType::F32.size());
            planner.convert(job.number, binder.copying(job.store, &wide, [&narrow, &wide]));
            planner.buffers[operand] = wide.clone();
            let work = planner.bind(binder, job);
            planner.buffers[operand] = narrow.clone();
            planner.work(work);
            planner.convert(job.number, binder.copying(job.store, &wide, [&wide, &narrow]));
        });
    }
}

/// What a unit runs: the stages that end its direct forms, or else all. A stage whose values the next would
/// only move takes that one's destination.
pub(super) fn unit_jobs(ranges: &Ranges<'_>, types: &[DType], unit: &Unit, is_direct: bool) -> Vec<Job> {
    let (program, mut jobs) = (ranges.program, Vec::<Job>::new());
    for number in unit.stages.clone() {
        let stage = &program.stages[number];
        match (stage.kind, jobs.last_mut()) {
            _ if is_direct && stage.direct.is_empty() => {}
            (StageKind::Forward { add }, Some(last))
                if !is_direct && types[last.store.operand] == types[stage.store.operand] =>
            {
                (last.store, last.epilogue) = (&stage.store, if add { Epilogue::Accumulate } else { Epilogue::Store });
            }
            _ => jobs.push(Job { is_direct, recurrence: unit.recurrence, ..Job::spare(program, number) }),
        }
    }
    jobs
}

/// The jobs of every unit, given which are direct.
fn jobs(ranges: &Ranges<'_>, types: &[DType], direct: &[bool]) -> Vec<Job> {
    let units = ranges.program.units.iter().zip(direct);
    let mut jobs: Vec<Job> = units.flat_map(|(own, &direct)| unit_jobs(ranges, types, own, direct)).collect();
    // A part that was lifted out of an empty loop would never have run, so it must not be able to fail.
    let ordered =
        |job: &Job| job.recurrence.into_iter().flat_map(|own| ranges.program.recurrences[own].ordered).map(|own| own.0);
    let mut idle = vec![false; jobs.len()];
    for n in (0..jobs.len()).rev().filter(|_| ranges.spans.iter().any(|span| span.len == 0)) {
        let operand = jobs[n].store.operand;
        let mut users = (n + 1..jobs.len()).filter(|&later| jobs[later].uses(ranges, operand)).peekable();
        idle[n] = matches!(ranges.program.operands[operand].role, Role::Lifted | Role::Inlined)
            && users.peek().is_some()
            && users.all(|later| {
                idle[later] || ranges.volume(jobs[later].stage.indices().chain(ordered(&jobs[later]))) == 0
            });
    }
    let mut idle = idle.into_iter();
    jobs.retain(|_| idle.next() == Some(false));
    jobs
}

//! Takes a reduction in parts: in chunks of its reduced indices, so that only a chunk of each temporary that it reads
//! exists, or along the axes that one factor has to itself first.

use super::Planner;
use super::fusion::{Group, Job};
use super::pairing::NEGLIGIBLE;
use super::schedule::{Epilogue, Loop, LoopAxis, Step, Totals, Uses};
use super::work::Work;
use crate::base::{DType, Few};
use crate::ir::formula::{Operator, Reducer};
use crate::ir::nest::{AxisKind, Flow, Nest, Port, Source};
use crate::ir::problem::Task;
use crate::ir::program::Role;
use crate::ir::ranges::Ranges;

/// Temporaries of more than twice this many bytes are cut down to it, unless the results take more.
pub(super) const CHUNK_BYTES: usize = 512 << 10;
/// The most indices that are cut. Each may double the bodies of the loop.
const MOST_AXES: usize = 3;

impl Planner<'_> {
    /// The group in which the jobs from `start` on make temporaries for one reduction, if those are large. Its chunks
    /// are `scale` times the CPU's. On a device, where a scatter has no direct form, that counts as a reduction.
    pub(super) fn summed_group(&self, ranges: &Ranges<'_>, jobs: &[Job], start: usize, scale: usize) -> Option<Group> {
        let is_inner = |job: &&Job| !job.is_direct && ranges.program.operands[job.store.operand].role == Role::Inlined;
        let is_used = |made: &Job, users: &[Job]| users.iter().any(|user| user.uses(ranges, made.store.operand));
        // The last job of all makes nothing for another, though it may make a temporary that nothing reads.
        let makers = jobs[start..jobs.len() - 1].iter().take_while(is_inner).count();
        let end = (start + 1..=start + makers)
            .find(|&end| !jobs[start..end].iter().any(|job| is_used(job, &jobs[end + 1..])))?;
        let (makers, last) = (&jobs[start..end], &jobs[end]);
        jobs[start..=end].iter().all(|job| job.pass.is_none() && job.stage.mask.is_none()).then_some(())?;
        let (task, chunk_bytes) = (self.problem.tasks[last.number], CHUNK_BYTES * scale);
        let (operator, dtype, indices) = match task {
            Task::Scatter(operator, dtype) if self.target.device.is_some() => (operator, dtype, last.stage.kept),
            _ => {
                let reducer = Work::new(last.number, task, Nest::default(), 0).reducer().filter(|own| !own.finds)?;
                let results =
                    ranges.volume(last.stage.kept.iter().copied()).saturating_mul(reducer.identity.dtype.size());
                (1..=chunk_bytes).contains(&results).then_some((
                    reducer.operator,
                    reducer.identity.dtype,
                    last.stage.reduced,
                ))?
            }
        };
        // A device adds each chunk's results to the destination.
        let would_round = self.target.device.is_some() && self.buffers[last.store.operand].dtype != dtype;
        if would_round || operator.keeps_order(dtype, self.checks) {
            return None;
        }
        let mut sizes = Vec::from_iter(makers.iter().map(|job| self.buffers[job.store.operand].bytes()));
        let (mut axes, total) = (Vec::new(), |sizes: &[usize]| sizes.iter().copied().fold(0, usize::saturating_add));
        for &index in indices.iter().filter(|own| !makers.iter().any(|job| job.stage.reduced.contains(own))) {
            let (len, keeps) = (ranges.spans[index].len, |job: &Job| job.stage.kept.contains(&index));
            let cut = Vec::from_iter(makers.iter().zip(&sizes).filter(|own| keeps(own.0)).map(|own| *own.1));
            // What lacks the index would be made again for each chunk.
            if total(&cut) > 2 * chunk_bytes && total(&sizes) - total(&cut) <= chunk_bytes && axes.len() < MOST_AXES {
                let chunk = len.div_ceil(total(&cut) / chunk_bytes);
                makers.iter().zip(&mut sizes).filter(|own| keeps(own.0)).for_each(|own| *own.1 = *own.1 / len * chunk);
                axes.push(LoopAxis::new(AxisKind::Reduce, len, chunk, vec![index]));
            }
        }
        let is_cheap = |job: &Job| {
            axes.iter().all(|axis| job.stage.kept.contains(&axis.indices[0]))
                || ranges.volume(job.stage.indices()) <= chunk_bytes / 64
        };
        let chunked = makers.iter().map(|job| job.store.operand).collect();
        (!axes.is_empty() && makers.iter().all(is_cheap)).then_some(Group { jobs: start..end + 1, axes, chunked })
    }

    /// Plans such a group. Its last job gives a list of totals for each chunk.
    pub(super) fn summed(&mut self, ranges: &Ranges<'_>, jobs: &[Job], Group { axes, chunked, .. }: &Group) {
        let (last, makers) = jobs.split_last().expect("a group has a job");
        self.scoped(|planner| {
            let mut own = Loop::over(axes.clone());
            let whole = planner.bind(&planner.whole(ranges), last);
            let (partial, kept, count) = planner.totals(&whole, None, None);
            let operand = partial.destination().operand();
            for covered in Loop::coverage(axes) {
                let binder = planner.chunk(ranges, axes, &covered);
                planner.hold_chunks(&binder, chunked, &mut own.arena);
                let body = |planner: &mut Self| {
                    makers.iter().for_each(|job| planner.job(&binder, job));
                    let work = planner.bind(&binder, last);
                    let nest = planner.totals(&work, None, Some(operand)).0;
                    planner.work(Work { epilogue: Epilogue::Store, ..work.over(nest) });
                };
                own.bodies.push(planner.apart(body).0);
            }
            own.totals = Some(Totals { stage: last.number, operand, count });
            planner.steps.push(Step::Loop(own));
            planner.add_up(&whole, partial, &kept, 1);
        });
    }

    /// A work's nest with a dense temporary for its destination, which is new unless `operand` gives it. With that come
    /// its axes, densest first, which follow the destination's unless there is an `order`, and its length.
    pub(super) fn totals(
        &mut self,
        work: &Work,
        order: Option<Vec<usize>>,
        operand: Option<usize>,
    ) -> (Nest, Vec<usize>, usize) {
        let (mut nest, dtype) = (work.nest.clone(), work.reducer().expect("it reduces").identity.dtype);
        let axes = order.unwrap_or_else(|| {
            let mut kept = Vec::from_iter((0..nest.axes.len()).filter(|&axis| !nest.axes[axis].is_reduced()));
            kept.sort_few_by_key(|&axis| nest.pace(nest.destination(), &nest.axes[axis]).unsigned_abs());
            kept
        });
        let mut steps = vec![0; nest.axes.len()];
        let count = axes.iter().fold(1, |count, &axis| {
            steps[axis] = (count * dtype.size()) as isize;
            count * nest.axes[axis].len
        });
        let operand = operand.unwrap_or_else(|| self.temporary(dtype, count));
        nest.ports.pop();
        nest.push_port(Flow::Write, Source::Elements(operand), dtype.size(), |axis| steps[axis]);
        (nest, axes, count)
    }

    /// Sums such totals into the work's own destination. There are `parts` lists of them, one after another.
    pub(super) fn add_up(&mut self, work: &Work, mut partial: Nest, kept: &[usize], parts: usize) {
        let source = Port { flow: Flow::Read, ..partial.destination().clone() };
        let bytes = self.buffers[source.operand()].bytes();
        self.arena.add(source.operand(), bytes.saturating_mul(parts), false);
        partial.axes = kept.iter().map(|&axis| partial.axes[axis].clone()).collect();
        partial.push_axis(parts, AxisKind::Reduce);
        partial.axes[kept.len()].steps[source.form] = bytes as isize;
        (partial.ports, partial.edges) = (vec![source, work.nest.destination().clone()], Vec::new());
        self.plain_sum(work.over(partial));
    }

    /// Plans a work's reduction alone, on its one source.
    pub(super) fn plain_sum(&mut self, work: Work) {
        let reducer = Reducer { operator: Operator::Sum, ..work.reducer().expect("it reduces") };
        let mut work =
            Work { uses: Uses::Totals, task: Task::Reduce { reducer, has_body: false, wide: None }, cost: 1, ..work };
        self.widen_sources(&mut work);
        self.reduce(work, "totals");
    }

    /// The first factor of a product that is worth summing alone, and the reduced axes that only it has.
    pub(super) fn lone_factor(&self, nest: &Nest, dtype: DType) -> Option<(usize, Vec<usize>)> {
        let (factors, is_checked) = (nest.sources(), self.checks && dtype.is_integer());
        factors.iter().enumerate().filter(|_| self.target.device.is_none() && !is_checked).find_map(|(n, factor)| {
            let owns = |&axis: &usize| {
                let users = factors.iter().filter(|other| nest.varies(other, &nest.axes[axis])).count();
                nest.axes[axis].is_reduced() && users == 1 && nest.varies(factor, &nest.axes[axis])
            };
            let volume = |test: &dyn Fn(usize) -> bool| {
                (0..nest.axes.len()).filter(|&axis| test(axis)).map(|axis| nest.axes[axis].len as f64).product::<f64>()
            };
            let apart = volume(&|axis| nest.varies(factor, &nest.axes[axis])) + 16.0 * volume(&|axis| !owns(&axis));
            let pays =
                volume(&|_| true) > 2.0 * apart + NEGLIGIBLE && self.buffers[factor.operand()].dtype.compute() == dtype;
            pays.then(|| (n, (0..nest.axes.len()).filter(owns).collect()))
        })
    }

    /// Sums that factor along those axes, and then plans the product with the sums in its place.
    pub(super) fn sum_alone(&mut self, mut work: Work, (factor, axes): (usize, Vec<usize>)) {
        let mut alone = work.nest.clone();
        for (n, axis) in alone.axes.iter_mut().enumerate() {
            axis.kind = AxisKind::reduced_if(axes.contains(&n));
            axis.len = if work.nest.varies(&work.nest.ports[factor], axis) { axis.len } else { 1 };
        }
        alone.ports = vec![alone.ports[factor].clone(); 2];
        let (sums, ..) = self.totals(&work.over(alone), None, None);
        let port = sums.destination();
        let step = |n: usize| if sums.axes[n].len > 1 { sums.axes[n].steps[port.form] } else { 0 };
        work.nest.push_port(Flow::Read, port.source, port.size, step);
        work.nest.ports.swap_remove(factor);
        axes.iter().for_each(|&axis| work.nest.axes[axis].len = 1);
        self.plain_sum(Work { epilogue: Epilogue::Store, ..work.over(sums) });
        self.work(work);
    }
}

//! Fuses stages that share rows into one kernel, in which some threads of a group take each row.

use super::draft::AxisGroup;
use super::recipe::Ending;
use super::schemes::arrange_map;
use crate::driver::THREADS;
use crate::ir::problem::Task;
use crate::ir::program::StageKind;
use crate::ir::ranges::Ranges;
use crate::plan::Planner;
use crate::plan::bind::{Binder, axis_of, axis_order};
use crate::plan::fusion::{Job, common_axes};
use crate::plan::roles::is_matrix_product;
use crate::plan::schedule::Epilogue;
use crate::plan::work::Work;

/// A fused row has at least this many positions, or most of its group would idle.
const SHORTEST_ROW: usize = 64;
/// With few rows, fusing pays only if they are as short as this.
const FEW_ROWS: usize = 128;
const SHORT_ROW: usize = 1 << 14;

/// A work, and the positions of the axes that its rows are along.
type RowStep = (Work, Vec<usize>);

fn fusing_pays(steps: &[RowStep]) -> bool {
    let (Work { nest, .. }, along) = &steps[0];
    let rows = along.iter().map(|&axis| nest.axes[axis].len).product::<usize>();
    let volumes = || steps.iter().map(|(work, _)| work.nest.volume());
    let longest = volumes().max().unwrap_or(0) / rows.max(1);
    let densest =
        (0..nest.axes.len()).filter(|&axis| nest.axes[axis].len > 1).min_by_key(|&axis| nest.spread(&nest.axes[axis]));
    let results =
        |work: &Work| work.nest.axes.iter().filter(|axis| !axis.is_reduced()).map(|axis| axis.len).product::<usize>();
    volumes().all(|volume| volume > 0)
        && steps.iter().all(|(work, _)| work.reducer().is_none() || results(work) / rows <= THREADS)
        && densest.is_some_and(|axis| !along.contains(&axis))
        && longest >= SHORTEST_ROW
        && (rows >= FEW_ROWS || longest <= SHORT_ROW)
}

/// Whether anything but some jobs may use an operand.
pub(super) fn is_used_elsewhere(ranges: &Ranges<'_>, jobs: &[Job], operand: usize) -> bool {
    let program = ranges.program;
    let mut others = (0..program.stages.len()).filter(|&number| jobs.iter().all(|job| job.number != number));
    // Such a stage has no job if the one before has taken its destination.
    let is_taken = |job: &Job| jobs.iter().any(|own| std::ptr::eq(own.store, job.store));
    // Another pass may run some of the same stages.
    jobs[0].pass.is_some()
        || !program.operands[operand].role.is_temporary()
        || others.any(|number| {
            let job = Job::spare(program, number);
            !is_taken(&job) && job.uses(ranges, operand)
        })
}

impl Planner<'_> {
    /// Plans some jobs, fused where that pays.
    pub(super) fn launch_all(&mut self, binder: &Binder<'_>, mut jobs: &[Job]) {
        while !jobs.is_empty() {
            jobs = &jobs[self.launch_first(binder, jobs)..];
        }
    }

    /// Plans the first job, with those that can share its kernel. Gives how many it has taken.
    fn launch_first(&mut self, binder: &Binder<'_>, jobs: &[Job]) -> usize {
        if let Some(steps) = self.longest_fusion(binder, jobs).filter(|steps| fusing_pays(steps)) {
            let count = steps.len();
            self.launch_rows(steps, &|operand| is_used_elsewhere(binder.ranges, &jobs[..count], operand));
            return count;
        }
        if let Some(count) = self.launch_pointwise(binder, jobs) {
            return count;
        }
        if let Some(work) = self.rounded_product(binder, jobs) {
            self.work(work);
            return 2;
        }
        self.job(binder, &jobs[0]);
        1
    }

    /// The first two jobs as one, if they are a product and the rounding of its sums to halves.
    fn rounded_product(&self, binder: &Binder<'_>, jobs: &[Job]) -> Option<Work> {
        let [product, rounding, ..] = jobs else { return None };
        let [sums, halves] = [product, rounding].map(|job| self.buffers[job.store.operand].dtype);
        let is_plain = |job: &Job| job.epilogue == Epilogue::Store && job.pass.is_none() && job.stage.mask.is_none();
        let is_rounding =
            rounding.stage.kind == StageKind::Forward { add: false } && rounding.number == product.number + 1;
        (is_rounding && halves.compute() == sums && is_plain(product) && is_plain(rounding))
            .then(|| self.bind(binder, &Job { store: rounding.store, ..*product }))
            .filter(|work| matches!(work.task, Task::Product(_)) && work.nest.ports.len() == 3)
    }

    /// The most of the first jobs that share rows, can be steps of one kernel, and would not be faster in tiles.
    fn longest_fusion(&self, binder: &Binder<'_>, jobs: &[Job]) -> Option<Vec<RowStep>> {
        let can_fuse = |work: &Work| match work.task {
            Task::Map => work.distinct.is_none(),
            Task::Reduce { .. } => self.wide(work).is_none(),
            Task::Product(_) => work.nest.ports.len() == 3 && !is_matrix_product(&work.nest),
            _ => false,
        };
        let works = Vec::from_iter(
            jobs.iter().filter(|_| jobs.len() > 1).map(|job| self.bind(binder, job)).take_while(can_fuse),
        );
        let common = (2..=works.len()).rev().find_map(|count| common_axes(binder.ranges, &jobs[..count]))?;
        let step = |(n, mut work): (usize, Work)| {
            self.widen_sources(&mut work);
            (work, common.iter().map(|indices| axis_of(&axis_order(jobs[n].stage), indices[n])).collect())
        };
        Some(works.into_iter().take(common[0].len()).enumerate().map(step).collect())
    }

    fn launch_rows(&mut self, steps: Vec<RowStep>, is_used_elsewhere: &dyn Fn(usize) -> bool) {
        let mut rows = Vec::from_iter(steps.into_iter().map(|(mut work, along)| {
            let around = Vec::from_iter(along.iter().rev().map(|&axis| work.nest.axes[axis].clone()));
            along.iter().for_each(|&axis| work.nest.axes[axis].len = 1);
            (work, around)
        }));
        if self.launch_in_registers(rows.clone(), is_used_elsewhere) {
            return;
        }
        // Each row has a group, and passes through memory.
        let drafts = Vec::from_iter(rows.iter_mut().map(|(work, around)| {
            if work.reducer().is_some() {
                return self.reduction(work, &[AxisGroup::of(around)]).0;
            }
            arrange_map(&mut work.nest);
            self.strided(work, Ending::Store, &[AxisGroup::of(around)]).0
        }));
        let (work, around) = &rows[rows.len() - 1];
        self.launch(work, "rows", &drafts, AxisGroup::of(around).len())
    }
}

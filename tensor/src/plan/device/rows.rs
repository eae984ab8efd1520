//! Fuses stages that share rows into one kernel, in which each group of threads takes a row.

use super::draft::AxisGroup;
use super::recipe::Ending;
use super::schemes::arrange_map;
use crate::driver::THREADS;
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::bind::{Binder, axis_of, axis_order};
use crate::plan::fusion::{Job, common_axes};
use crate::plan::roles::is_matrix_product;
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

impl Planner<'_> {
    /// Plans some jobs, fused where that pays.
    pub(super) fn launch_all(&mut self, binder: &Binder<'_>, mut jobs: &[Job]) {
        while let [first, ..] = jobs {
            match self.longest_fusion(binder, jobs).filter(|steps| fusing_pays(steps)) {
                Some(steps) => {
                    jobs = &jobs[steps.len()..];
                    self.launch_rows(steps);
                }
                None => {
                    jobs = &jobs[1..];
                    self.job(binder, first);
                }
            }
        }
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

    fn launch_rows(&mut self, mut steps: Vec<RowStep>) {
        let (mut drafts, mut rows) = (Vec::new(), 0);
        for (work, along) in &mut steps {
            let axes = Vec::from_iter(along.iter().rev().map(|&axis| work.nest.axes[axis].clone()));
            along.iter().for_each(|&axis| work.nest.axes[axis].len = 1);
            let row = AxisGroup::of(&axes);
            rows = row.len();
            drafts.push(if work.reducer().is_some() {
                self.reduction(work, &[row]).0
            } else {
                arrange_map(&mut work.nest);
                self.strided(work, Ending::Store, &[row]).0
            });
        }
        self.launch(&steps[steps.len() - 1].0, "rows", &drafts, rows)
    }
}

//! Runs all the steps of a recurrence in one launch, where a thread or a group can take each of its lanes.

use super::draft::AxisGroup;
use super::recipe::{Ending, Scheme, Stepping};
use super::schemes::arrange_map;
use crate::driver::THREADS;
use crate::ir::nest::{Axis, advance};
use crate::ir::problem::Task;
use crate::ir::program::Position;
use crate::ir::ranges::Ranges;
use crate::plan::Planner;
use crate::plan::bind::{axis_of, axis_order};
use crate::plan::fusion::{Job, lanes};
use crate::plan::recurrence::serial;
use crate::plan::work::Work;

/// A group takes no more than this many positions in each step. Beyond that, launching each step pays for its cost by using
/// the whole card, and tiles.
const LONGEST_STEP: usize = 1 << 15;

/// The work of one job in one lane and one step, with the axes of the lanes and those of the ordered indices.
struct Point {
    work: Work,
    lanes: Vec<Axis>,
    /// Innermost first, each in the order that it runs.
    ordered: Vec<Axis>,
}

impl Planner<'_> {
    /// Plans the recurrence that has these jobs, if it can.
    pub(super) fn launch_steps(&mut self, ranges: &Ranges<'_>, jobs: &[Job]) -> bool {
        let (recurrence, lanes) = (jobs[0].recurrence.expect("they are a recurrence's"), lanes(ranges, jobs));
        let (own, axes) = (&ranges.program.recurrences[recurrence], serial(ranges, recurrence, None));
        let Some(binder) = self.inside(axes.clone(), |planner| planner.whole(ranges)) else { return true };
        let mut points = Vec::from_iter(jobs.iter().enumerate().map(|(n, job)| {
            let mut work = self.bind(&binder, job);
            self.widen_sources(&mut work);
            let (nest, mut ordered) = (&mut work.nest, Vec::new());
            for (mut axis, own) in std::mem::take(&mut nest.outer).into_iter().zip(&axes).rev() {
                if own.reversed {
                    advance(&mut nest.origin, &axis, axis.len - 1);
                    axis.steps.iter_mut().for_each(|step| *step = step.wrapping_neg());
                }
                ordered.push(axis);
            }
            let lanes = lanes.iter().rev().map(|own| {
                let axis = &mut nest.axes[axis_of(&axis_order(job.stage), own[n])];
                Axis { len: std::mem::replace(&mut axis.len, 1), ..axis.clone() }
            });
            Point { lanes: lanes.collect(), work, ordered }
        }));
        let suits = |Point { work, lanes, .. }: &Point| {
            let results =
                work.nest.axes.iter().filter(|axis| !axis.is_reduced()).map(|axis| axis.len).product::<usize>();
            let has_scheme = match work.task {
                Task::Map => work.distinct.is_none(),
                Task::Reduce { .. } | Task::Product(_) => {
                    results <= THREADS && (work.nest.ports.len() == 3 || !matches!(work.task, Task::Product(_)))
                }
                _ => false,
            };
            has_scheme && (1..=LONGEST_STEP).contains(&work.nest.volume()) && lanes.iter().all(|axis| axis.len > 0)
        };
        if !points.iter().all(suits) {
            return false;
        }
        // The threads of a wavefront would share a temporary that lasts for one step.
        let has_own_elements = |job: &Job| {
            let has = |index| {
                job.store
                    .subscripts
                    .iter()
                    .any(|own| matches!(own.position, Position::Affine(own) if own.mentions(index)))
            };
            own.ordered.iter().rev().take(2).all(|own| has(own.0))
        };
        let count = AxisGroup::of(&points[0].lanes).len();
        let stepping = match points.iter().all(|own| own.work.nest.volume() == 1 && matches!(own.work.task, Task::Map))
        {
            true if own.skew > 0 && jobs.iter().all(has_own_elements) => Stepping::Wavefront(own.skew),
            true => Stepping::ByThread,
            false => Stepping::ByGroup,
        };
        let drafts = Vec::from_iter(points.iter_mut().map(|Point { work, lanes, ordered }| {
            let (inner, outer) = ordered.split_at(if matches!(stepping, Stepping::Wavefront(_)) { 2 } else { 0 });
            let around = [AxisGroup::of(lanes), AxisGroup::tight(outer)]
                .into_iter()
                .chain(inner.iter().rev().map(AxisGroup::one));
            let around = Vec::from_iter(around);
            match stepping {
                Stepping::ByGroup if work.reducer().is_some() => self.reduction(work, &around).0,
                Stepping::ByGroup => {
                    arrange_map(&mut work.nest);
                    self.strided(work, Ending::Store, &around).0
                }
                _ => self.draft(work, Scheme::Point, &around),
            }
        }));
        let groups = if stepping == Stepping::ByThread { count.div_ceil(THREADS) } else { count };
        let mut launch = self.assemble(&drafts, groups);
        launch.recipe.stepping = Some(stepping);
        self.queue(&points[0].work, "recurrence", launch);
        true
    }
}

//! Runs the jobs around a large temporary a chunk at a time along all its axes, so that it never exists whole.
//!
//! That is how a matrix of scores or of distances costs linear memory. [`region`] finds what is cut along with it,
//! [`passes`] orders the jobs, [`route`] sizes the chunks of each pass, and [`itinerary`] gives them to threads.

pub(crate) mod itinerary;
mod passes;
mod region;
mod route;
mod steps;

use self::region::Obstacle;
pub(super) use self::route::{Route, half_space};
use super::Planner;
use super::buffer::Buffer;
use super::fusion::{Group, Job, Touch};
use crate::base::Few;
use crate::ir::problem::Task;
use crate::ir::program::StageKind;
use crate::ir::ranges::Ranges;

/// A chunk of rows may hold this many bytes of a temporary, or as many as the operands and the results have.
const HELD_BYTES: usize = 4 << 20;
/// A scatter takes its staged form in a pass, which is many times slower for short rows. So what a direct one reads may be
/// this many times as large as the operands and the results.
const SCATTERED_TIMES: usize = 4;
/// One that has a mask or a running maximum gains from a traversal at this many.
const GAINFUL_BYTES: usize = 256 << 10;

/// Jobs in their new order, and the route of each pass.
type Passes = (Vec<Job>, Vec<Route>);

/// A job, or all those of a pass.
#[derive(Clone)]
struct Item {
    jobs: Vec<Job>,
    touches: Vec<Touch>,
    route: Option<Route>,
}

impl Item {
    fn new(ranges: &Ranges<'_>, jobs: Vec<Job>, route: Option<Route>) -> Self {
        Self { touches: jobs.iter().flat_map(|job| job.touches(ranges)).collect(), jobs, route }
    }
}

/// What the decisions are made from.
struct Survey<'a> {
    ranges: &'a Ranges<'a>,
    buffers: &'a [Buffer],
    tasks: &'a [Task],
    checks: bool,
    /// How many times the CPU's a chunk is.
    scale: usize,
    /// Whether a test has asked for tiny ones.
    is_fine: bool,
}

impl Survey<'_> {
    /// The bytes of the operands and the results.
    fn given(&self) -> usize {
        let given = self.ranges.program.operands.iter().zip(self.buffers).filter(|own| !own.0.role.is_temporary());
        given.fold(0, |sum, (_, buffer)| sum.saturating_add(buffer.bytes()))
    }

    /// The most bytes of a temporary that may exist at once.
    fn allowance(&self, operand: usize) -> usize {
        let given = if self.ranges.program.operands[operand].is_recomputed { 0 } else { self.given() };
        given.max(HELD_BYTES * self.scale)
    }

    fn is_too_large(&self, operand: usize) -> bool {
        self.buffers[operand].bytes() > self.allowance(operand)
    }

    /// Whether a temporary should be traversed, where these groups would run otherwise.
    fn is_seed(&self, jobs: &[Job], groups: &[Group], operand: usize) -> bool {
        let (program, bytes) = (self.ranges.program, self.buffers[operand].bytes());
        let own = &program.operands[operand];
        let is_matrix = own.role.is_temporary() && !own.zeroed && own.axes.len() > 1 && bytes > 0;
        if !is_matrix || self.is_fine || bytes <= GAINFUL_BYTES * self.scale {
            return is_matrix && self.is_fine;
        }
        let scatters =
            |job: &Job| job.is_direct && job.stage.kind == StageKind::Scatter && job.uses(self.ranges, operand);
        if !own.is_recomputed && bytes / SCATTERED_TIMES <= self.given() && jobs.iter().any(scatters) {
            return false;
        }
        let gains = |job: &Job| {
            let is_running = program.maxima.iter().flat_map(|own| own.totals).any(|own| own.0 == job.store.operand);
            let skips = job.stage.mask.is_some_and(|own| own.skips && !own.limits.is_empty());
            let reads = |own: &Touch| {
                own.operand == operand && job.stage.reduced.iter().all(|&index| own.axis_of(index).is_some())
            };
            (is_running || skips) && job.touches(self.ranges).iter().any(|own| !own.writes && reads(own))
        };
        let group = groups.iter().find(|group| group.chunked.contains(&operand));
        let cut = group
            .iter()
            .flat_map(|group| &group.axes)
            .filter(|axis| axis.indices.iter().any(|index| own.axes.contains(index)));
        let held = cut.fold(bytes, |bytes, axis| bytes / axis.len * axis.chunk);
        held > self.allowance(operand) || (own.is_recomputed && group.is_none()) || jobs.iter().any(gains)
    }
}

impl Planner<'_> {
    /// Reorders jobs into passes, where `groups` would hold too much or a pass does less, and gives the route of each.
    /// The error is a stage whose unit has to take its staged form first.
    pub(super) fn traversals(
        &self,
        ranges: &Ranges<'_>,
        jobs: &[Job],
        groups: &[Group],
        scale: usize,
    ) -> Result<Option<Passes>, usize> {
        let survey = Survey {
            ranges,
            buffers: &self.buffers,
            tasks: self.problem.tasks,
            checks: self.checks,
            scale,
            is_fine: self.target.overrides.fine,
        };
        let mut seeds =
            Vec::from_iter(jobs.iter().map(|job| job.store.operand).filter(|&own| survey.is_seed(jobs, groups, own)));
        if seeds.is_empty() || !ranges.program.recurrences.is_empty() {
            return Ok(None);
        }
        seeds.sort_few_by_key(|&own| std::cmp::Reverse(self.buffers[own].bytes()));
        let mut items = Vec::from_iter(jobs.iter().map(|&job| Item::new(ranges, vec![job], None)));
        for seed in seeds {
            match survey.region(&items, seed) {
                Ok(region) => items = survey.passes(&items, &region).unwrap_or(items),
                Err(Obstacle::Direct(stage)) => return Err(stage),
                Err(_) => {}
            }
        }
        let (mut ordered, mut routes) = (Vec::new(), Vec::new());
        for Item { jobs, route, .. } in items {
            let pass = route.as_ref().map(|_| routes.len());
            ordered.extend(jobs.into_iter().map(|job| Job { pass, ..job }));
            routes.extend(route);
        }
        Ok((!routes.is_empty()).then_some((ordered, routes)))
    }
}

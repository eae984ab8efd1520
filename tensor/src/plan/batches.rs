//! Cuts the lanes of a recurrence that runs a step at a time into batches, each of which takes all its steps in turn.
//!
//! Threads that shared a step would meet several times in it, and pass its values between their caches. With a batch each,
//! they meet once. The batches change rounding, so they follow from the sizes alone.

use std::mem::replace;

use super::Planner;
use super::fusion::{Job, indices_of};
use super::schedule::{Loop, LoopAxis, Step};
use super::sliding::Sliding;
use crate::ir::ranges::Ranges;

/// This many lanes repay fetching what they share. Half as many nearly do, and are worth it to make two batches.
const LANES: usize = 32;
const MOST_BATCHES: usize = 8;
/// What they share is at most this many times the room that blocks have in the second cache. More would not repay it.
const SHARED_CACHES: usize = 3;
/// Its lanes are at least this many bytes apart, so they are rows and not parts of vectors.
const ROW_BYTES: usize = 128;
/// Each of its steps has this much work, beside which starting that hardly counts.
const LEAST_WORK: usize = 1 << 19;

impl Planner<'_> {
    /// Plans the recurrence that has these jobs around what `step` plans, in batches if that `may_cut`.
    pub(super) fn in_batches(&mut self, ranges: &Ranges<'_>, jobs: &[Job], may_cut: bool, step: &dyn Fn(&mut Self)) {
        let recurrence = jobs[0].recurrence.expect("they are a recurrence's");
        let windows = self.windows(ranges, recurrence, 1, &[]);
        self.shrink(&windows);
        let work = jobs.iter().map(|job| job.work(ranges)).fold(0, usize::saturating_add);
        // Each thread slides its own windows, so nothing may read those afterwards.
        let is_private = |window: &Sliding| {
            let mut later = ranges.program.units.iter().filter(|unit| unit.recurrence != Some(recurrence));
            !later.any(|unit| unit.stages.clone().any(|n| Job::spare(ranges.program, n).uses(ranges, window.operand)))
        };
        let axis = (may_cut && windows.iter().all(is_private)).then(|| self.batches(ranges, jobs, work)).flatten();
        let Some(axis) = axis else { return self.step_by_step(ranges, recurrence, &windows, step) };

        let steps = ranges.volume(ranges.program.recurrences[recurrence].ordered.iter().map(|own| own.0));
        let mut own = Loop::over(vec![axis.clone()]);
        // With too few batches for the threads that a step is worth, they share each step instead.
        if 2 * axis.chunks() >= self.threads(work / axis.chunks()) {
            own.threads = self.threads(work.saturating_mul(steps)).min(axis.chunks());
        }
        let is_window = |operand: usize| windows.iter().any(|window| window.operand == operand);
        own.arena.0.extend(self.arena.0.extract_if(.., |temporary| is_window(temporary.operand)));
        let parallel = replace(&mut self.parallel, own.threads == 1);
        for covered in Loop::coverage(&own.axes) {
            let lanes = LoopAxis { first: covered[0].start, len: covered[0].len(), ..axis.clone() };
            let (body, arena) = self.apart(|planner| {
                planner.inside(vec![lanes], |planner| planner.step_by_step(ranges, recurrence, &windows, step));
            });
            arena.0.iter().for_each(|temporary| own.arena.add(temporary.operand, temporary.bytes, temporary.zeroed));
            own.bodies.push(body);
        }
        self.parallel = parallel;
        self.steps.push(Step::Loop(own));
    }

    /// The batches of some jobs, which have that much work in a step, if what they share stays in cache.
    fn batches(&self, ranges: &Ranges<'_>, jobs: &[Job], work: usize) -> Option<LoopAxis> {
        let lane = self
            .lanes(ranges, jobs)
            .into_iter()
            .next()
            .filter(|own| own.pace >= ROW_BYTES || self.target.overrides.fine)?
            .axis;
        let shared = jobs.iter().zip(&lane.indices).flat_map(|(job, index)| {
            let all = job.accesses(ranges).map(move |access| (access, indices_of(ranges, access)));
            all.filter(move |own| !own.1.contains(index)).map(move |(access, mut indices)| {
                indices.retain(|own| job.has_index(ranges, *own));
                ranges.volume(indices).saturating_mul(self.buffers[access.operand].dtype.size())
            })
        });
        let is_cached = shared.fold(0, usize::saturating_add) <= SHARED_CACHES * self.target.caches.second;
        let count = match self.target.overrides.fine {
            true => lane.len,
            false if lane.len < LANES => 1,
            false => (lane.len / LANES).max(2).min(work / LEAST_WORK),
        };
        // A power of two suits most numbers of threads.
        let count = 1 << count.min(MOST_BATCHES).checked_ilog2()?;
        (is_cached && count > 1).then(|| LoopAxis { chunk: lane.len.div_ceil(count), ..lane })
    }
}

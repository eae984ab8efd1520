//! Keeps the rounding errors of a scatter of floats from its first chunk to its last.
//!
//! Errors that lasted for one chunk would leave an element rounded once for each chunk that reaches it.

use std::ops::RangeInclusive;

use super::Planner;
use super::fusion::Job;
use super::schedule::Uses;
use super::work::Work;
use crate::ir::problem::Task;
use crate::ir::ranges::Ranges;

/// An element may be rounded this many times, which is half of a scatter's bound.
const FEW_CHUNKS: usize = 32;

/// The errors of a destination, in a temporary with its layout.
#[derive(Clone)]
pub(crate) struct Lasting {
    pub destination: usize,
    pub operand: usize,
    /// The byte offsets of the destination's elements.
    pub offsets: RangeInclusive<isize>,
}

impl Planner<'_> {
    /// Has `build` plan the chunks of some jobs, each of which is given with the number that may write one element.
    pub(super) fn with_lasting_errors<'j>(
        &mut self,
        ranges: &Ranges<'_>,
        jobs: impl IntoIterator<Item = (&'j Job, usize)>,
        build: impl FnOnce(&mut Self),
    ) {
        let (whole, mut settling) = (self.whole(ranges), Vec::new());
        for (job, _) in jobs.into_iter().filter(|&(_, chunks)| chunks > FEW_CHUNKS) {
            let (destination, task) = (job.store.operand, self.problem.tasks[job.number]);
            let buffer = self.buffers[destination].clone();
            let Task::Scatter(operator, dtype) = task else { continue };
            let is_crowded = buffer.bytes() > 0 && whole.crowding(job.stage, &buffer).reach.is_some();
            if !(operator.drifts(dtype) && is_crowded) || self.lasting_errors(destination).is_some() {
                continue;
            }
            let offsets = buffer.reach();
            let operand = if self.target.device.is_some() {
                let mut nest = whole.copying(job.store, &buffer, [&buffer; 2]);
                nest.ports.remove(0);
                let work = Work { uses: Uses::Zeros, ..Work::new(job.number, task, nest, 0) };
                let (operand, settle) = self.launch_cleared_errors(work, operator, dtype);
                settling.push(settle);
                operand
            } else {
                self.flat(dtype, offsets.end().abs_diff(*offsets.start()) / dtype.size() + 1, true)
            };
            self.lasting.push(Lasting { destination, operand, offsets });
        }
        build(self);
        self.lasting.clear();
        self.steps.extend(settling);
    }

    pub(super) fn lasting_errors(&self, destination: usize) -> Option<Lasting> {
        self.lasting.iter().find(|own| own.destination == destination).cloned()
    }
}

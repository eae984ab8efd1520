//! Runs a stage without its filter, where that gives the same results.

use super::Planner;
use super::bind::Binder;
use super::fusion::Job;
use super::schedule::{Choice, Epilogue, Step};
use super::traversal::half_space;
use super::work::Work;
use crate::base::Mode;
use crate::ir::nest::AxisKind;
use crate::ir::problem::Task;
use crate::ir::program::{Inequality, Mask, Shortcut};

impl Planner<'_> {
    /// Plans a job that has a mask, unless only its own stage will do.
    pub(super) fn unmasked(&mut self, binder: &Binder<'_>, job: &Job, mask: &Mask) -> bool {
        let (ranges, plain) = (binder.ranges, job.unfiltered(binder.ranges.program));
        let holds = |limit: &Inequality| half_space(ranges, limit, &[], true).bound > 0;
        if mask.is_exact && mask.limits.iter().all(holds) {
            self.job(binder, &plain);
            return true;
        }
        let work = self.bind(binder, &plain);
        // A subscript might leave its axis where the filter is false.
        if work.nest.volume() == 0 || work.nest.edges.iter().any(|edge| edge.table.is_none() && edge.mode != Mode::Pad)
        {
            return false;
        }
        let dtype = match (mask.shortcut, work.task) {
            (Shortcut::ZeroTerm, _) => {
                self.work(work);
                return true;
            }
            (_, Task::Product(dtype)) => dtype,
            _ => return false,
        };
        let partner = match (mask.shortcut, dtype.is_integer()) {
            (Shortcut::ZeroFactor(_), true) | (Shortcut::Unused, false) => {
                self.work(work);
                return true;
            }
            (Shortcut::ZeroFactor(factor), false) if self.target.device.is_none() => 1 - factor,
            (Shortcut::ZeroFactor(factor), false) => {
                return self.launch_masked(work, self.bind(binder, job), 1 - factor, dtype);
            }
            _ => return false,
        };
        // Zero times an infinity or a NaN is not zero. A sum is finite only if its terms all are.
        self.scoped(|planner| {
            let mut nest = work.nest.clone();
            for axis in &mut nest.axes {
                axis.kind = AxisKind::Reduce;
                axis.len = if work.nest.varies(&work.nest.ports[partner], axis) { axis.len } else { 1 };
            }
            nest.ports = vec![nest.ports[partner].clone(); 2];
            let (nest, ..) = planner.totals(&work.over(nest), None, None);
            let operand = nest.destination().operand();
            planner.plain_sum(Work { epilogue: Epilogue::Store, ..work.over(nest) });
            let [finite, otherwise] =
                [work, planner.bind(binder, job)].map(|own| planner.apart(|planner| planner.work(own)).0);
            planner.steps.push(Step::Choice(Choice { operand, finite, otherwise }));
        });
        true
    }
}

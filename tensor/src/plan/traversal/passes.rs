//! Orders the jobs around a region, so that it is traversed as few times as can be.
//!
//! A *sink* is a job that reads a member, and writes something else. Each pass runs the sinks that are ready, and makes
//! again whichever members those read. A sink waits for any other whose result it needs, unless that is a running maximum.

use std::collections::{BTreeMap, BTreeSet};

use super::region::Region;
use super::{Item, Route, Survey};
use crate::ir::formula::Operator;
use crate::ir::problem::Task;
use crate::ir::program::{Role, RunningMaximum};
use crate::plan::fusion::Job;
use crate::plan::schedule::Epilogue;

/// With more passes than this, the members are stored.
const MOST_PASSES: usize = 8;

/// An item that makes no member.
struct Placed {
    item: usize,
    /// Sinks have odd levels, and other items even ones.
    level: usize,
    /// Those that it reads itself, or by way of members.
    reads: BTreeSet<usize>,
    writes: BTreeSet<usize>,
}

impl Survey<'_> {
    /// The running maximum that one job finds, and the stage that scales what another sums.
    fn scaling(&self, top: &Job, total: &Job) -> Option<(&'static RunningMaximum, usize)> {
        let own = self.ranges.program.maxima.iter().find(|own| own.operand == top.store.operand)?;
        let &(_, stage) = own.totals.iter().find(|own| own.0 == total.store.operand)?;
        (!top.stage.reduced.is_empty() && !total.stage.reduced.is_empty()).then_some((own, stage))
    }

    /// Whether a sink can run in the same pass as an earlier one whose destination it uses.
    fn may_accompany(&self, earlier: &Job, later: &Job) -> bool {
        let adds = |job: &Job| matches!(self.tasks[job.number], Task::Scatter(Operator::Sum, _));
        match earlier.store.operand == later.store.operand {
            true => adds(earlier) && adds(later),
            false => self.scaling(earlier, later).is_some(),
        }
    }

    /// Gives each item that makes no member its level. Each member comes with all that it is made from.
    fn levels(&self, items: &[Item], region: &Region) -> Option<Vec<Placed>> {
        let (mut placed, mut sources) = (Vec::<Placed>::new(), BTreeMap::<usize, BTreeSet<usize>>::new());
        for (n, item) in items.iter().enumerate() {
            let used =
                |writes: bool| item.touches.iter().filter(move |own| own.writes == writes).map(|own| own.operand);
            let (writes, mut reads) = (BTreeSet::from_iter(used(true)), BTreeSet::from_iter(used(false)));
            reads.extend(used(false).filter_map(|own| sources.get(&own)).flatten());
            // A member could not be made again once something that it is made from had changed. But a scatter changes
            // nothing that its own statement reads, and the parts of earlier statements are done with.
            let scatters = matches!(self.tasks[item.jobs[0].number], Task::Scatter(..)) && item.route.is_none();
            let lasts = |member: usize| !scatters || self.ranges.program.operands[member].role != Role::Inlined;
            let is_source =
                |own: &usize| sources.iter().any(|(member, all)| member != own && all.contains(own) && lasts(*member));
            (!writes.iter().any(is_source)).then_some(())?;
            if let Some(&member) = writes.first().filter(|own| region.members.contains_key(own)) {
                placed.iter().all(|own| !own.reads.contains(&member)).then_some(())?;
                sources.entry(member).or_default().extend(reads);
                continue;
            }
            let is_sink = region.inside.contains_key(&n);
            let after = |earlier: &Placed| {
                let overwrites = !earlier.reads.is_disjoint(&writes);
                let reads_back = writes.intersection(&earlier.writes).any(|own| reads.contains(own));
                let is_together = is_sink
                    && !(overwrites || reads_back)
                    && self.may_accompany(&items[earlier.item].jobs[0], &item.jobs[0]);
                (overwrites || !earlier.writes.is_disjoint(&reads) || !earlier.writes.is_disjoint(&writes))
                    .then_some(earlier.level + usize::from(earlier.level % 2 == 1 && !is_together))
            };
            let level = placed.iter().filter_map(after).max().unwrap_or(0);
            placed.push(Placed { item: n, level: level + usize::from((level % 2 == 1) != is_sink), reads, writes });
        }
        Some(placed)
    }

    /// The items in their new order, with each pass as one.
    pub(super) fn passes(&self, items: &[Item], region: &Region) -> Option<Vec<Item>> {
        let (placed, mut ordered) = (self.levels(items, region)?, Vec::new());
        let last = placed.iter().map(|own| own.level).max().filter(|&last| last <= 2 * MOST_PASSES)?;
        for level in 0..=last {
            let own = Vec::from_iter(placed.iter().filter(|own| own.level == level));
            match level % 2 {
                0 => ordered.extend(own.iter().map(|own| items[own.item].clone())),
                _ if own.is_empty() => {}
                _ => ordered.push(self.pass(items, region, &own)),
            }
        }
        Some(ordered)
    }

    fn pass(&self, items: &[Item], region: &Region, sinks: &[&Placed]) -> Item {
        let (program, mut jobs) = (self.ranges.program, Vec::<(Job, Vec<usize>)>::new());
        let all = || sinks.iter().map(|own| (&items[own.item].jobs[0], &region.inside[&own.item]));
        let spare = |number: usize, indices: &Vec<usize>| (Job::spare(program, number), indices.clone());
        for (&n, indices) in &region.inside {
            let (job, operand) = (items[n].jobs[0], items[n].jobs[0].store.operand);
            if region.members.contains_key(&operand) {
                jobs.extend(sinks.iter().any(|own| own.reads.contains(&operand)).then(|| (job, indices.clone())));
                continue;
            }
            if sinks.iter().all(|own| own.item != n) {
                continue;
            }
            let totals = Vec::from_iter(all().filter_map(|(total, own)| Some((self.scaling(&job, total)?, own))));
            let running = totals.first().map(|own| own.0.0).filter(|_| !indices.iter().all(|&own| job.keeps(own)));
            jobs.extend(running.map(|own| spare(own.stages[0], indices)));
            jobs.push((job, indices.clone()));
            if let Some(own) = running {
                jobs.push(spare(own.stages[1], indices));
                jobs.extend(totals.iter().map(|&((_, stage), indices)| spare(stage, indices)));
            }
        }
        let (mut jobs, indices): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let is_sink = |job: &Job| all().any(|own| own.0.number == job.number);
        let sinks = Vec::from_iter((0..jobs.len()).filter(|&n| is_sink(&jobs[n])));
        let mut route = Route::new(self, region, &jobs, indices, sinks);
        for &n in &route.sinks {
            if !jobs[n].stage.reduced.is_empty() {
                route.starts.push(jobs[n]);
                jobs[n].epilogue = Epilogue::Accumulate;
            }
        }
        Item::new(self.ranges, jobs, Some(route))
    }
}

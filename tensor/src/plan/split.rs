//! Splits an index that a subscript divides into a quotient and a remainder, so that the subscript is affine in those.

use super::Planner;
use super::bind::{Binder, axis_of, axis_order};
use super::fusion::{Group, Job};
use super::interior::drop_idle_edges;
use crate::ir::nest::Nest;
use crate::ir::program::{Affine, Division, Quotient, Role, Stage, StageKind};
use crate::ir::ranges::Ranges;

/// The most axes of a nest. Sets of them are words.
const MOST_AXES: usize = 62;
/// With numbers below this, and indices too, no subscript can overflow.
const LARGEST: u64 = 1 << 28;

impl Binder<'_> {
    /// A division's divisor, if that divides each chunk of its index, and the quotient then moves evenly.
    fn divisor(&self, division: &Division, rest: &Affine) -> Option<usize> {
        let (ranges, &Division { index, shift, divisor, floors, scale }) = (self.ranges, division);
        let numbers = [shift, divisor, scale, rest.offset].into_iter().chain(rest.terms.iter().map(|term| term.1));
        let ends = rest
            .terms
            .iter()
            .map(|term| term.0)
            .chain([index])
            .flat_map(|own| [ranges.spans[own].start, ranges.spans[own].end()]);
        numbers.map(|own| ranges.value(own)).chain(ends).all(|own| own.unsigned_abs() < LARGEST).then_some(())?;
        let (span, divisor) = (self.spans[index], ranges.value(divisor));
        let first = span.start + ranges.value(shift);
        let is_even = divisor >= 2 && span.len as i64 % divisor == 0 && (divisor == 2 || first % divisor == 0);
        (is_even && span.len > 0 && (floors || first >= 0)).then_some(divisor as usize)
    }

    /// Rewrites the gathers of a stage's nest that are quotients, where `may_split` allows that of their indices.
    pub fn split(&self, nest: &mut Nest, stage: &Stage, may_split: impl Fn(usize) -> bool) {
        let (order, mut splits, mut edges) = (axis_order(stage), Vec::<(usize, usize)>::new(), Vec::new());
        // A gather along the innermost index has long rows only while that is one axis.
        let is_gathered = |nest: &Nest, index: usize| {
            let stays = |table: usize| self.ranges.program.operands[table].quotient.is_none();
            stage.kept.last() == Some(&index)
                && nest
                    .edges
                    .iter()
                    .any(|own| own.table.is_some_and(stays) && nest.axes[axis_of(&order, index)].steps[own.form] != 0)
        };
        for n in 0..nest.edges.len() {
            let edge = nest.edges[n];
            let Some(Quotient { divisions, rest }) =
                edge.table.and_then(|own| self.ranges.program.operands[own].quotient.as_ref())
            else {
                continue;
            };
            let mut wanted = splits.clone();
            let mut place = |own: &Division| {
                let divisor =
                    self.divisor(own, rest).filter(|_| may_split(own.index) && !is_gathered(nest, own.index))?;
                let split = wanted.iter().position(|known| known.0 == own.index).unwrap_or_else(|| {
                    wanted.push((own.index, divisor));
                    wanted.len() - 1
                });
                (wanted[split].1 == divisor && order.len() + split < MOST_AXES).then_some(split)
            };
            let Some(places) = divisions.iter().map(&mut place).collect::<Option<Vec<_>>>() else { continue };
            splits = wanted;
            let form = nest.push_form(0, |_| 0);
            self.affine(nest, &order, form, rest, edge.site.position, 1);
            (nest.edges[n].form, nest.edges[n].table) = (form, None);
            nest.axes.iter_mut().chain(&mut nest.outer).for_each(|axis| axis.steps[edge.form] = 0);
            edges.extend(divisions.iter().zip(places).map(|(division, split)| (form, division, split)));
        }
        splits.iter().for_each(|&(index, divisor)| nest.split(axis_of(&order, index), divisor));
        for (form, &Division { index, shift, scale, .. }, split) in edges {
            let (divisor, scale) = (splits[split].1 as isize, self.ranges.value(scale) as isize);
            let first = (self.spans[index].start + self.ranges.value(shift)) as isize;
            nest.origin[form] += scale * first.div_euclid(divisor);
            // Halves that start at an odd number step on within each pair.
            nest.axes[axis_of(&order, index)].steps[form] += scale * first.rem_euclid(divisor);
            nest.axes[order.len() + split].steps[form] += scale;
            self.each_chunking(nest, index, |outer, chunk| outer.steps[form] += scale * (chunk / divisor));
        }
        if !splits.is_empty() {
            drop_idle_edges(nest);
        }
    }
}

impl Planner<'_> {
    /// The tables that are split away by jobs that run once, over their whole ranges.
    pub(super) fn unread_tables(&self, ranges: &Ranges<'_>, jobs: &[Job], groups: &[Group]) -> Vec<usize> {
        if ranges.program.operands.iter().all(|own| own.quotient.is_none()) {
            return Vec::new();
        }
        let uncut = groups.iter().filter(|own| own.axes.is_empty()).flat_map(|own| &jobs[own.jobs.clone()]);
        let once = Vec::from_iter(uncut.filter(|job| job.recurrence.is_none() && job.pass.is_none()).cloned());
        let (binder, tables) = (self.whole(ranges), once.iter().map(|job| job.store.operand));
        tables.filter(|&table| self.is_split_away(&binder, table, &once)).collect()
    }

    /// Whether an operand is a table of subscripts that nothing reads: its users are all among the `later` jobs, and
    /// split their indices instead.
    pub(super) fn is_split_away(&self, binder: &Binder<'_>, table: usize, later: &[Job]) -> bool {
        let program = binder.ranges.program;
        let loads = |stage: &Stage| stage.reads().any(|own| own.operand == table);
        let gathers =
            |stage: &'static Stage| stage.reads().chain([&stage.store]).any(|own| own.tables().any(|own| own == table));
        let splits = |job: &Job| {
            job.stage.kind == StageKind::Map
                && job.stage.mask.is_none()
                && !job.is_direct
                && self.bind(binder, job).nest.edges.iter().all(|edge| edge.table != Some(table))
        };
        program.operands[table].quotient.is_some()
            && program.operands[table].role == Role::Inlined
            && program.stages.iter().enumerate().all(|(n, stage)| {
                !loads(stage) && (!gathers(stage) || later.iter().any(|job| job.number == n && splits(job)))
            })
    }
}

//! Chooses the sums whose weights are decoded as they are used, and leaves out the jobs that would have stored them.

use super::Planner;
use super::cpu::decoded::{BLOCK_ROWS, MOST_STEPS};
use super::fusion::{Job, indices_of};
use super::schedule::Uses;
use super::target::Strategy;
use super::work::Work;
use crate::base::DType;
use crate::ir::decoding::{Decoding, LANES, Scaling, is_decoded};
use crate::ir::problem::Loops;
use crate::ir::program::{Load, Program, Role};
use crate::ir::ranges::Ranges;

/// A weight of fewer elements is as quickly stored.
const LEAST_WEIGHTS: usize = 2048;
/// Packing the input is repaid by this many results for each of its rows.
const ENOUGH_RESULTS: usize = 64;
/// With more rows than this, a device gains more from its tiles than it loses by storing a chunk of the weight.
const DEVICE_ROWS: usize = 8;

/// The sizes of a decoding's product.
struct Sides {
    /// The positions of the kept indices that only the input has, of those that it lacks, and of the reduced ones.
    rows: usize,
    results: usize,
    steps: usize,
}

impl Decoding {
    /// Its input's place among the loads.
    pub(super) fn input(&self) -> usize {
        usize::from(self.scaling == Scaling::Both)
    }

    /// Whether its weight or that one's scale depends on an index.
    pub(super) fn has(&self, program: &Program, index: usize) -> bool {
        program.stages[self.stage()].loads.iter().any(|load| matches!(load, Load::Index(own) if *own == index))
    }

    fn sides(&self, ranges: &Ranges<'_>) -> Sides {
        let stage = &ranges.program.stages[self.stage()];
        let input = Vec::from_iter(stage.reads().take(self.input() + 1).flat_map(|own| indices_of(ranges, own)));
        let kept = || stage.kept.iter().copied();
        Sides {
            rows: ranges.volume(kept().filter(|&own| !self.has(ranges.program, own))),
            results: ranges.volume(kept().filter(|own| !input.contains(own))),
            steps: ranges.volume(stage.reduced.iter().copied()),
        }
    }
}

/// The decoding whose own stage this is.
pub(super) fn decoding_of(program: &Program, stage: usize) -> Option<&'static Decoding> {
    program.decodings.iter().find(|own| own.stage() == stage)
}

impl Planner<'_> {
    /// The decoding whose own stage a work runs.
    pub(super) fn decoding_of(&self, work: &Work) -> Option<(&'static Program, &'static Decoding)> {
        let Loops::Program(&Ranges { program, .. }, _) = self.problem.loops else { return None };
        Some((program, decoding_of(program, work.stage).filter(|_| work.uses == Uses::Stage)?))
    }

    /// The decodings to run: at most one for each sum.
    pub(super) fn decodings(&self, ranges: &Ranges<'_>) -> Vec<&'static Decoding> {
        let all = ranges.program.decodings.chunk_by(|a, b| a.replaces == b.replaces);
        let best = |own: &'static [Decoding]| {
            own.iter().filter(|own| self.may_decode(ranges, own)).max_by_key(|own| own.sides(ranges).results)
        };
        all.filter_map(best).collect()
    }

    /// Whether the types make a decoding's weight a narrow one.
    pub(super) fn is_narrow(&self, ranges: &Ranges<'_>, decoding: &Decoding) -> bool {
        let stage = &ranges.program.stages[decoding.stage()];
        let table = |load: &Load| if let &Load::Table(own) = load { 1 << self.buffers[own].dtype as u32 } else { 0 };
        let tables = stage.loads.iter().map(table).fold(0, |all, own| all | own);
        stage
            .reads()
            .nth(decoding.input())
            .is_some_and(|own| is_decoded(self.buffers[own.operand].dtype.compute(), tables))
    }

    fn may_decode(&self, ranges: &Ranges<'_>, decoding: &Decoding) -> bool {
        let (stage, is_fine) = (&ranges.program.stages[decoding.stage()], self.target.overrides.fine);
        let Sides { rows, results, steps } = decoding.sides(ranges);
        let dtype = |operand: usize| self.buffers[operand].dtype.compute();
        let (input, total) =
            (stage.reads().nth(decoding.input()).map(|own| dtype(own.operand)), dtype(stage.store.operand));
        let Some(input) = input.filter(|_| ranges.volume(stage.indices()) > 0) else { return false };
        if (self.checks && input.is_integer())
            || self.target.overrides.strategy == Some(Strategy::Direct)
            || !self.is_narrow(ranges, decoding)
        {
            return false;
        }
        if self.target.device.is_some() {
            return rows <= DEVICE_ROWS && results >= rows;
        }
        let has_types = match decoding.scaling {
            Scaling::None => input == total,
            _ => (input, total) == (DType::I32, DType::F32),
        };
        let is_inside = decoding.terms.iter().all(|(term, place)| {
            term.bounds(ranges).is_some_and(|(low, high)| {
                let axis = place.map(|(operand, axis)| self.buffers[operand].axes[axis].span);
                axis.is_none_or(|span| span.start <= low && high < span.end())
            })
        });
        let is_dense = |&operand: &usize| {
            let buffer = &self.buffers[operand];
            buffer.axes.last().is_some_and(|own| own.span.len == 1 || own.stride == buffer.dtype.size() as isize)
        };
        let is_filled = |load: &Load| match *load {
            Load::Table(own) => self.buffers[own].axes.iter().all(|axis| axis.span.start == 0 && axis.span.len > 0),
            _ => true,
        };
        let (lanes, unit) = (ranges.spans[decoding.lane], LANES * decoding.interleave);
        let pays = lanes.start == 0
            && lanes.len % unit <= lanes.len / 2
            && results.saturating_mul(steps) >= LEAST_WEIGHTS
            && ranges.spans[decoding.line].len >= 4
            && results >= rows.min(ENOUGH_RESULTS);
        has_types
            && self.target.level.has_variants()
            && is_inside
            && decoding.dense.iter().all(is_dense)
            && stage.loads.iter().all(is_filled)
            && steps <= MOST_STEPS
            && (0..=i32::MAX.into()).contains(&lanes.start)
            && lanes.end() <= i32::MAX.into()
            && (pays || is_fine)
    }
}

/// Puts some decodings in the place of their sums, and drops the jobs that only served those.
pub(super) fn substitute(ranges: &Ranges<'_>, jobs: Vec<Job>, decodings: &[&Decoding]) -> Vec<Job> {
    if decodings.is_empty() {
        return jobs;
    }
    let (program, mut kept) = (ranges.program, Vec::<Job>::new());
    for (n, job) in jobs.iter().enumerate().rev() {
        let uses = |user: &Job| user.uses(ranges, job.store.operand);
        let is_own = matches!(program.operands[job.store.operand].role, Role::Temporary | Role::Lifted | Role::Inlined);
        // A later step of a recurrence may read what no later job does.
        if is_own && job.recurrence.is_none() && jobs[n + 1..].iter().any(uses) && !kept.iter().any(uses) {
            continue;
        }
        match decodings.iter().find(|own| own.replaces == job.number) {
            Some(own) => {
                kept.push(Job { number: own.stage(), stage: &program.stages[own.stage()], ..*job });
                kept.extend((own.stages.start..own.stage()).rev().map(|stage| Job::spare(program, stage)));
            }
            None => kept.push(*job),
        }
    }
    kept.reverse();
    kept
}

/// The shortest chunk of an index that a job with a decoding is worth running for. Each chunk of the rows decodes the
/// weight again, and each chunk of the results packs the input again.
pub(super) fn shortest_chunk(ranges: &Ranges<'_>, job: &Job, index: usize) -> usize {
    let Some(decoding) = decoding_of(ranges.program, job.number) else { return 1 };
    let mut inputs = job.stage.reads().take(decoding.input() + 1);
    match decoding.has(ranges.program, index) {
        false => BLOCK_ROWS.div_ceil(decoding.sides(ranges).rows / ranges.spans[index].len),
        true if inputs.any(|own| indices_of(ranges, own).contains(&index)) => 1,
        true => ranges.spans[index].len,
    }
}

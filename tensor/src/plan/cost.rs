//! Estimates of work: to size up threads, and to choose between a direct form and its stages.
//!
//! The second kind counts scalar instructions, about ten to a nanosecond. The weights are rough, and only have to
//! tell apart forms that differ by half or more.

use super::buffer::Buffer;
use super::direct::{STRIP, Variant};
use super::roles::{Roles, Side};
use super::schedule::{Method, Run, Step};
use super::target::{Overrides, Strategy, Target};
use crate::base::{DType, Mode};
use crate::ir::collisions::FEW_WRITES;
use crate::ir::nest::{Edge, Flow, Nest, Port, Source};
use crate::ir::problem::Broadcasting;
use crate::ir::program::{
    Access, Index, IndexRange, Inequality, Number, Part, Position, Program, Role, Stage, StageKind,
};
use crate::ir::ranges::{Ranges, Span};
use crate::ir::view::View;
use crate::plan::cpu::blocking::{is_shuffled, is_staged};

/// Up to this many, looking for a plan and setting up its blocks takes longer than the direct form.
pub(crate) const SMALL: usize = 2048;
/// That is so only while every loop is too short for vectors to make up for it. A range that the caller computes is
/// likely to need another plan next time, so it may be longer, and doubles the allowance.
const VECTOR_LOOP: usize = 96;
/// The most operands of a small call.
pub(crate) const SMALL_OPERANDS: usize = 32;
/// The most operands of a direct loop over any rank.
pub(crate) const DIRECT_PORTS: usize = 8;

/// A body's cost stands for a loop of unknown length from here on. Both forms run that alike.
const LOOPS: usize = 512;
/// Each step of a long reduction waits for the last, in which time this many could have run.
const CHAINED: usize = 8;
/// A staged write that is not part of a dense row.
const SCATTERED: f64 = 6.0;
/// The operands of a nest with this many positions are not in the second cache.
const UNCACHED: f64 = 262_144.0;
/// Lines that are a multiple of this many bytes apart share a set of the first cache, which holds about that many.
const SET_BYTES: usize = 4096;
const WAYS: usize = 16;
/// Starting a loop, a total, a loop over lanes, a call of a vector loop, a piece of a boundary or a gather, and a block.
const LOOP: f64 = 6.0;
const TOTAL: f64 = 16.0;
const LANES: f64 = 25.0;
const ROW: f64 = 60.0;
const PIECE: f64 = 250.0;
pub(super) const BLOCK: f64 = 1000.0;

/// The points at which a filter is tried. Each index moves by the fraction of another prime's root, so they spread evenly.
const SAMPLES: usize = 128;
const SPREADS: [u64; 7] = [
    0x6a09_e667_f3bc_c908,
    0xbb67_ae85_84ca_a73b,
    0x3c6e_f372_fe94_f82b,
    0xa54f_f53a_5f1d_36f1,
    0x510e_527f_ade6_82d1,
    0x9b05_688c_2b3e_6c1f,
    0x1f83_d9ab_fb41_bd6b,
];

/// The work, as threads count it, of running a body of this `cost` over a nest.
pub(crate) fn map_work(nest: &Nest, cost: usize) -> usize {
    let bytes = nest.ports.iter().map(|port| if port.edges.is_empty() { port.size } else { 2 * port.size });
    nest.volume().saturating_mul(cost + bytes.sum::<usize>())
}

/// The same for tiles over some of a nest's positions. They keep every arithmetic unit busy.
pub(crate) fn tile_work(nest: &Nest, positions: usize, cost: usize) -> usize {
    (positions / 8).saturating_mul(cost * nest.destination().size.max(4))
}

/// The same for a direct form that takes that many scalar instructions.
pub(crate) fn direct_work(instructions: usize) -> usize {
    instructions.saturating_mul(8)
}

/// Whether dense operands are best run as one row, on this thread.
#[inline(always)]
pub(crate) fn is_one_row(len: usize, cost: usize, operands: usize) -> bool {
    len > 0 && Target::is_serial(len.saturating_mul(cost + 8 * operands))
}

/// Whether a stage of any rank goes straight to its direct form.
#[inline(always)]
pub(crate) fn is_small_stage(stage: &Broadcasting<'_>, operands: &[View<'_>], overrides: Overrides) -> bool {
    let len = stage.shape.iter().fold(1usize, |len, &axis| len.saturating_mul(axis));
    let is_dense = |operand: &View<'_>| !operand.has_shape() || operand.is_dense_as(stage.shape);
    let each = stage.cost + operands.len() + if stage.reduced | stage.serial == 0 { 0 } else { 4 };
    let is_small = overrides.strategy != Some(Strategy::Staged) && (1..=SMALL).contains(&len.saturating_mul(each));
    stage.gather.is_none()
        && ((is_small && operands.len() <= DIRECT_PORTS)
            || (stage.reduced | stage.serial == 0
                && operands.len() <= SMALL_OPERANDS
                && is_one_row(len, stage.cost, operands.len())
                && operands.iter().all(is_dense)))
}

/// Whether a program goes straight to its direct forms. No element then gets many writes, and no range is empty.
#[inline]
pub(crate) fn is_small_program(ranges: &Ranges<'_>, types: &[DType], overrides: Overrides) -> bool {
    let program = ranges.program;
    let is_computed = |index: &Index| {
        matches!(index.range, IndexRange::Given(Number::Slot(_), _) | IndexRange::Given(_, Number::Slot(_)))
    };
    let is_short = |(index, span): (&Index, &Span)| {
        matches!(index.range, IndexRange::Varying) || (span.len > 0 && (span.len < VECTOR_LOOP || is_computed(index)))
    };
    let may_be = !overrides.wants_plans()
        && program.operands.len() <= SMALL_OPERANDS
        && program.recurrences.iter().all(|own| !own.direct.is_empty())
        && program.indices.iter().zip(&*ranges.spans).all(is_short);
    if !may_be {
        return false;
    }
    let mut work = 0usize;
    for unit in program.units {
        let stages = &program.stages[unit.stages.clone()];
        let ordered = unit.recurrence.map_or(&[][..], |own| program.recurrences[own].ordered);
        let steps = ranges.volume(ordered.iter().map(|own| own.0));
        if stages[stages.len() - 1].direct.is_empty() {
            return false;
        }
        for stage in stages {
            if stage.kind == StageKind::CheckedMap {
                return false;
            }
            for part in stage.direct {
                let volume = ranges.volume(part.loops.iter().copied()).saturating_mul(steps);
                let stored = types[stage.store.operand];
                if stage.kind == StageKind::Scatter && (volume > FEW_WRITES || stored != stored.compute()) {
                    return false;
                }
                work = work.saturating_add(volume.saturating_mul(part.cost) >> u32::from(part.thinning > 1));
            }
        }
    }
    let room = SMALL * program.statements.len();
    work <= room || (work <= 2 * room && program.indices.iter().any(is_computed))
}

/// About one in this many of a part's steps run. The macro's guess stands unless a sample of them shows far fewer, as in a
/// triangle at one end of a long rectangle.
pub(super) fn thinning(ranges: &Ranges<'_>, part: &Part) -> usize {
    if part.limits.is_empty() || ranges.volume(part.loops.iter().copied()) < SAMPLES * SAMPLES {
        return part.thinning;
    }
    let holds = |limit: &Inequality, sample: u64| {
        let term = |&(index, scale): &(usize, i64)| {
            let fraction = sample.wrapping_mul(SPREADS[index % SPREADS.len()]);
            let Span { start, len } = ranges.spans[index];
            i128::from(scale) * (i128::from(start) + ((u128::from(fraction) * len as u128) >> 64) as i128)
        };
        let [left, right] = limit.offsets.map(|own| i128::from(ranges.value(own)));
        limit.terms.iter().map(term).sum::<i128>() + left - right < limit.slack.into()
    };
    let kept = (1..=SAMPLES as u64).filter(|&sample| part.limits.iter().all(|own| holds(own, sample))).count();
    Some(SAMPLES / kept.max(1)).filter(|&own| own >= 4 * part.thinning).unwrap_or(part.thinning)
}

/// The scalar instructions of a variant of the direct form that ends in a `root`, or of a recurrence's step.
pub(super) fn direct(
    ranges: &Ranges<'_>,
    buffers: &[Buffer],
    parts: &[Part],
    root: Option<&Stage>,
    variant: Variant,
) -> f64 {
    let part = |own @ &Part { stage, loops, cost, vectorises, .. }: &Part| {
        let (stage, Some(&inner)) = (&ranges.program.stages[stage], loops.last()) else { return cost as f64 };
        let len = ranges.spans[inner].len;
        let is_lane = variant == Variant::Lanewise
            && root.map_or(stage.kept.contains(&inner), |root| root.lanewise.is_some_and(|own| own.index == inner));
        // The innermost loops that reduce are one chain of steps.
        let chain = loops.iter().rev().take_while(|own| !is_lane && stage.reduced.contains(own));
        let chain = ranges.volume(chain.copied());
        // A long loop that takes a cache line at each step waits for it. A strip that reduces comes back to its lines.
        let near = if is_lane && !stage.reduced.is_empty() { 1024 } else { 64 };
        // So does a short one whose lines all fall in a few of the cache's sets.
        let is_far = |stride: usize| {
            (len.max(chain) >= 256 && stride >= near) || (len > WAYS && stride > 0 && stride.is_multiple_of(SET_BYTES))
        };
        let is_far = |access: &&Access| {
            let mut axes = access.subscripts.iter().zip(&buffers[access.operand].axes);
            ranges.program.operands[access.operand].role != Role::Inlined
                && axes.any(|(subscript, extent)| {
                    matches!(&subscript.position, Position::Affine(affine) if affine.mentions(inner))
                        && is_far(extent.stride.unsigned_abs())
                })
        };
        let far = stage.reads().chain([&stage.store]).filter(is_far).count();
        let thinning = thinning(ranges, own);
        let volume = loops.iter().map(|&index| ranges.spans[index].len as f64).product::<f64>() / thinning as f64;
        // A loop that a filter narrows ends anywhere in a vector.
        let is_narrowed = own.limits.iter().any(|limit| limit.terms.iter().any(|term| term.0 == inner));
        let cost = if stage.cost >= LOOPS { cost.saturating_sub(stage.cost) + 64 } else { cost };
        let is_short = variant != Variant::Plain
            && root.and_then(|root| root.unrolled).is_some_and(|own| own.indices.contains(&inner));
        volume
            * match () {
                // What is left over from whole vectors is run a lane at a time.
                () if vectorises => {
                    let (len, left) = if is_narrowed { (len.div_ceil(thinning), 3) } else { (len, len % 4) };
                    // Even those lanes share the steps of a loop in the body.
                    let scalar = left.min(len) as f64 / len as f64 * if stage.cost >= LOOPS { 0.6 } else { 1.0 };
                    // Lanes that are a reduction's terms are stored, and then added up.
                    let start = if stage.reduced.contains(&inner) { 3.0 * LANES } else { LANES };
                    cost as f64 * (0.25 + 0.75 * scalar) + start / len.min(STRIP) as f64
                }
                () if is_lane => (cost + 2 + 8 * far) as f64 + LANES / len as f64,
                () if is_short && variant != Variant::Lanewise => cost as f64 / 6.0,
                // A short loop whose length varies is mispredicted.
                () if matches!(ranges.program.indices[inner].range, IndexRange::Hull(_)) => {
                    (cost + 8 * far) as f64 + LANES / len as f64
                }
                () if chain >= 32 => (cost + 8 * far).max(CHAINED) as f64 + LOOP / len as f64,
                () if chain > 1 => (cost + 8 * far) as f64 + LOOP / len as f64 + TOTAL / chain as f64,
                () => (cost + 8 * far) as f64 + LOOP / len as f64,
            }
    };
    parts.iter().map(part).sum()
}

/// The same for planned steps. The first block of each is left out, as [`SMALL`] stands for that.
pub(super) fn staged(program: &Program, steps: &[Step]) -> f64 {
    let step = |step: &Step| match step {
        Step::Loop(own) => own.chunks() as f64 * staged(program, &own.bodies[0]),
        Step::Traversal(own) => own.masked.chunks() as f64 * staged(program, &own.unmasked[0]),
        Step::Choice(own) => staged(program, &own.finite),
        Step::Run(run) => run_cost(run, &program.stages[run.stage]),
    };
    steps.iter().map(step).sum()
}

fn run_cost(Run { nest, method, .. }: &Run, stage @ &Stage { cost, .. }: &Stage) -> f64 {
    let volume: f64 = nest.axes.iter().map(|axis| axis.len as f64).product();
    // A body that looks elements up does not vectorise.
    let lanes = if nest.ports.iter().any(|port| matches!(port.source, Source::Table(_))) { 1.0 } else { 4.0 };
    let body = if cost >= LOOPS { 64.0 } else { cost as f64 / lanes };
    let matrices = |roles: &Roles, each: f64| volume * body / 4.0 + roles.len(nest, Side::Batch) as f64 * each;
    let (blocking, rows) = match method {
        Method::Staged(map) => (map.staging.blocking, 0.0),
        Method::Tree(tree) => {
            (tree.staging.blocking, if nest.axes[0].is_reduced() && !tree.is_brief { ROW } else { ROW / 4.0 })
        }
        Method::Scatter(scatter) => {
            let (blocking, port) = (scatter.staging.blocking, nest.destination());
            let is_dense = scatter.sums.is_some() || nest.pace(port, &nest.axes[0]) == port.size as isize;
            let each = match () {
                () if is_dense => 0.0,
                () if scatter.has_chains => CHAINED as f64 / 4.0,
                () => SCATTERED,
            };
            (blocking, ROW + each * blocking.cols as f64)
        }
        Method::Tiled(tiling) => {
            let [rows, lanes, _, _] = tiling.lens.map(|len| len as f64);
            let wasted = (tiling.tile.1 as f64 / lanes).max(1.0);
            return wasted * matrices(&tiling.roles, 4.0 * BLOCK) + 2.0 * volume * (rows.recip() + lanes.recip());
        }
        Method::Strips(strips) => return matrices(&strips.roles, BLOCK),
        _ => return volume * body / 2.0,
    };
    let (width, adds_rows) = (blocking.cols as f64, matches!(method, Method::Scatter(own) if own.sums.is_some()));
    let is_long = matches!(method, Method::Tree(_)) && volume >= UNCACHED;
    let staging = |port: &Port| {
        let moves = |axis: usize, gathered: bool| {
            nest.edges_of(port)
                .iter()
                .any(|edge| edge.table.is_some() == gathered && nest.axes[axis].steps[edge.form] != 0)
        };
        // A row that goes round its axis several times is found in a piece for each, and for each of any other axis.
        let period = |edge: &Edge| {
            let period = edge.len as f64 / nest.axes[0].steps[edge.form].unsigned_abs() as f64;
            (matches!(edge.mode, Mode::Wrap | Mode::Reflect) && 2.0 * period < nest.axes[0].len as f64)
                .then_some(period.max(1.0))
        };
        let is_far = |axis: usize| nest.pace(port, &nest.axes[axis]).unsigned_abs() > 8 * port.size;
        let is_shuffled = (port.flow == Flow::Read || adds_rows) && is_shuffled(nest, port);
        match nest.edges_of(port).iter().filter_map(period).reduce(|a, b| a * b / (a + b)) {
            _ if port.flow == Flow::Fixed => 0.0,
            _ if is_shuffled && port.size < 4 => 3.0,
            _ if is_shuffled => 0.7,
            _ if moves(0, true) => 20.0,
            Some(period) => 1.0 + PIECE / period.min(width),
            _ if moves(1, true) || (moves(0, false) && moves(1, false)) => 1.0 + PIECE / width,
            _ if moves(0, false) => 1.0 + 30.0 / width,
            // Each element waits for a line of its own, in a long reduction or where neither axis is near.
            _ if is_far(0) && (is_long || is_far(1)) => 4.0 + 10.0 / width,
            // A block in which no edge moves is used where it lies.
            _ if is_staged(nest, &Port { edges: 0..0, ..port.clone() }, blocking.flat) => 1.5 + 10.0 / width,
            _ => 0.3,
        }
    };
    let has_body = stage.kind != StageKind::Product && !matches!(method, Method::Tree(own) if !own.has_body);
    let calls = if blocking.flat || !has_body { rows } else { rows + ROW };
    let blocks = (volume / (width * blocking.rows as f64) - 1.0).max(0.0);
    let ports = if matches!(method, Method::Tree(_)) { nest.sources() } else { &nest.ports[..] };
    volume * (body + ports.iter().map(staging).sum::<f64>() + calls / width) + blocks * BLOCK
}

//! Chooses the axes that a reduction's blocks run along, and cuts its positions into *leaves* by shape alone.

use super::blocking::{Blocking, SHORT};
use super::fold::Fold;
use super::map::BLOCK;
use crate::kernel::nest::{Axis, Flow, Forms, Nest, Port, advance, seek};

/// The most accumulators that are filled at once, and the most values that join one in a step.
pub(super) const WIDEST: usize = 4096;
/// The most rows that are added in order.
const LEAF: usize = 128;
/// The longest rows that are added to each other before any is totalled.
const STACKED: usize = 256;
/// A run of this many values comes from beyond the cache.
const LONG: usize = 1 << 19;

pub(super) fn sources(nest: &Nest) -> &[Port] {
    &nest.ports[..nest.ports.len() - 1]
}

/// Merges the axes, and brings to the front the one that is cheapest to vectorise, then one to go with it.
pub(crate) fn arrange(nest: &mut Nest, fold: &dyn Fold) {
    let gives_position = fold.sizes()[0] != fold.sizes()[2];
    let row_cost = if gives_position { 12288 } else { 4096 };
    nest.sort_by_sources();
    nest.merge_axes();
    // One long run is cut into rows, so that they can be read abreast.
    if let [Axis { len: len @ LONG.., reduced: true, .. }] = nest.axes[..]
        && let Some(cols) = (16..=LEAF).rev().map(|n| 16 * n).find(|cols| len % cols == 0)
        && !gives_position
    {
        nest.split_last(cols);
    }
    let expense = |axis: &Axis| {
        let staging = sources(nest).iter().map(|port| match nest.pace(port, axis).unsigned_abs() {
            _ if port.flow == Flow::Fixed => 0,
            pace if pace == port.size => 0,
            0 => 16,
            pace if pace <= 4 * port.size => 48,
            _ => 96,
        });
        // Each row that is reduced ends in a horizontal step; a short one that is kept wastes lanes.
        staging.sum::<usize>() + if axis.reduced { row_cost } else { 256 } / axis.len
    };
    let along = (0..nest.axes.len()).min_by_key(|&axis| expense(&nest.axes[axis]));
    nest.bring(along, 0, true);
    let (reduced, down) = (nest.axes[0].reduced, companion(nest));
    nest.bring(down, 1, !reduced);
}

/// The axis for blocks to run down: of the other kind than the first if that makes blocks large enough.
fn companion(nest: &Nest) -> Option<usize> {
    let (reduced, width) = (nest.axes[0].reduced, nest.axes[0].len);
    let others = |reduced: bool| (1..nest.axes.len()).filter(move |&axis| nest.axes[axis].reduced == reduced);
    let roomy = |axis: &usize| nest.axes[*axis].len.saturating_mul(width) >= 8 * SHORT;
    let longest = |reduced: bool| others(reduced).max_by_key(|&axis| nest.axes[axis].len);
    let crossing =
        others(!reduced).find(|&axis| sources(nest).iter().any(|port| super::blocking::crosses(nest, port, axis)));
    let down = crossing.filter(roomy).or(others(!reduced).find(roomy));
    // A small window over short rows, as in pooling, is folded a position at a time into a block of results.
    let window = longest(true).map_or(1, |axis| nest.axes[axis].len);
    let planar = others(false)
        .find(roomy)
        .filter(|_| !reduced && width <= WIDEST / 8 && window * width < 16 * SHORT && window < 16);
    // Short rows of one total are added to each other first, so that there is one horizontal step for them all.
    let stacked =
        others(true).next().filter(|&axis| reduced && crossing.is_none() && stacks(width, nest.axes[axis].len));
    planar.or(stacked).or(down).or(others(true).find(roomy)).or(longest(!reduced)).or(longest(true))
}

/// Whether a block that is all reduced is better folded down its columns first.
pub(super) fn stacks(cols: usize, rows: usize) -> bool {
    (16..=STACKED).contains(&cols) && rows >= 8
}

/// Whether an arranged nest's rows are long and many enough to be folded four at a time.
pub(super) fn is_abreast(nest: &Nest) -> bool {
    nest.axes[0].len >= 64 && (nest.axes[1].len == 4 || nest.axes[1].len >= 7)
}

/// Whether both axes of a block are kept.
pub(super) fn is_planar(nest: &Nest) -> bool {
    !nest.axes[0].reduced && !nest.axes[1].reduced
}

/// How an arranged nest is cut up. An *output* is a block of results; a *step* is a block of the values for one.
pub(super) struct Cuts<'a> {
    pub nest: &'a Nest,
    pub blocking: Blocking,
    /// The number of blocks along each of the first two axes.
    counts: [usize; 2],
    pub outputs: usize,
    pub steps: usize,
    pub steps_per_leaf: usize,
    /// The size of a list of accumulators.
    pub bytes: usize,
}

impl<'a> Cuts<'a> {
    pub fn new(nest: &'a Nest, ports: &[Port], fold: &dyn Fold, has_body: bool) -> Self {
        let [value, _, accumulator] = fold.sizes();
        let planar = is_planar(nest);
        // The quarters of a larger block are longer runs of memory.
        let largest = (nest.volume() / 16).clamp(4 * BLOCK, 64 * BLOCK);
        let (flat_below, limit) =
            if planar { (usize::MAX, WIDEST / 2) } else { (if has_body { SHORT } else { 0 }, largest) };
        let mut blocking = Blocking::new(nest, ports, if has_body { value } else { 0 }, flat_below, limit);
        blocking.cols = blocking.cols.min(WIDEST);
        let narrow = blocking.cols < SHORT;
        blocking.rows = blocking.rows.min(if nest.axes[0].reduced || narrow { WIDEST / 4 } else { LEAF });
        let counts = [nest.axes[0].len.div_ceil(blocking.cols), nest.axes[1].len.div_ceil(blocking.rows)];
        let count = |reduced: bool| {
            let axes = nest.axes.iter().enumerate().filter(|(_, axis)| axis.reduced == reduced);
            axes.map(|(n, axis)| counts.get(n).copied().unwrap_or(axis.len)).product()
        };
        let (width, steps_per_leaf) = match nest.axes[0].reduced {
            true => (blocking.rows, 8),
            false if planar => (blocking.cols * blocking.rows, LEAF),
            false => (blocking.cols, (LEAF / blocking.rows).max(1)),
        };
        let bytes = (width * accumulator).next_multiple_of(64);
        Self { nest, blocking, counts, outputs: count(false), steps: count(true), steps_per_leaf, bytes }
    }

    pub fn leaves(&self) -> usize {
        self.steps.div_ceil(self.steps_per_leaf)
    }

    /// Moves `at` to the `n`th output or step, setting the block's lengths. Gives the position along the first such axis.
    pub fn seek(&self, at: &mut [isize], lens: &mut [usize; 2], reduced: bool, mut n: usize) -> usize {
        let (axes, sizes) = (&self.nest.axes, [self.blocking.cols, self.blocking.rows]);
        let mut first = None;
        for side in (0..2).filter(|&side| axes[side].reduced == reduced) {
            let position = n % self.counts[side] * sizes[side];
            advance(at, &axes[side], position);
            (lens[side], n) = (sizes[side].min(axes[side].len - position), n / self.counts[side]);
            first.get_or_insert(position);
        }
        seek(at, axes[2..].iter().filter(|axis| axis.reduced == reduced), n);
        first.unwrap_or(n)
    }

    /// The corner and the lengths of an output, with 1 along reduced axes.
    pub fn output(&self, n: usize) -> (Forms, [usize; 2]) {
        let (mut at, mut lens) = (Forms::from_slice(&self.nest.origin), [1; 2]);
        self.seek(&mut at, &mut lens, false, n);
        (at, lens)
    }
}

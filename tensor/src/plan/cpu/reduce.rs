//! Plans a tree reduction: the axes that its blocks run along, and its *leaves*, which depend on the shape alone.

use std::ops::Range;

use super::blocking::{BLOCK, Blocking, SHORT, Staging, crosses};
use crate::base::DType;
use crate::ir::formula::{Operator, Reducer};
use crate::ir::nest::{Axis, AxisKind, Flow, Nest, Port, advance, seek};
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::arena::Carver;
use crate::plan::cost::map_work;
use crate::plan::interior::peel;
use crate::plan::schedule::{Epilogue, Label, Method};
use crate::plan::target::Caches;
use crate::plan::work::Work;

/// The most accumulators that are filled at once, and the most values that join one in a step.
pub(crate) const WIDEST: usize = 4096;
/// The most rows that are added in order.
const LEAF: usize = 128;
/// The longest rows that are added to each other before any is totalled.
const STACKED: usize = 256;
/// A run of this many values comes from beyond the cache.
const LONG: usize = 1 << 19;
/// Rows of these lengths are folded in vectors of four, whose lanes take little time to combine.
const BRIEF: Range<usize> = 5..64;

/// Whether a reducer folds rows of this length that way, if it has enough of them.
fn is_brief(reducer: Reducer, len: usize) -> bool {
    !reducer.finds && matches!(reducer.identity.dtype, DType::F32 | DType::F64) && BRIEF.contains(&len)
}

/// Merges the axes, and brings to the front the one that is cheapest to vectorise, then one to go with it.
fn arrange(nest: &mut Nest, reducer: Reducer, has_body: bool) {
    let row_cost = |len: usize| match () {
        () if reducer.finds => 12288,
        () if is_brief(reducer, len) => 400,
        () => 4096,
    };
    nest.sort_by_sources();
    nest.merge_axes();
    // One long run is cut into rows, so that they can be read abreast.
    if let [Axis { len: len @ LONG.., kind: AxisKind::Reduce, .. }] = nest.axes[..]
        && let Some(cols) = (16..=LEAF).rev().map(|n| 16 * n).find(|cols| len % cols == 0)
        && !reducer.finds
    {
        nest.split(0, cols);
    }
    let expense = |axis: &Axis| {
        let staging = nest.sources().iter().map(|port| match nest.pace(port, axis).unsigned_abs() {
            _ if port.flow == Flow::Fixed => 0,
            pace if pace == port.size => 0,
            // A body takes short rows end to end, so each value has to be repeated for its own few lanes.
            0 if has_body && axis.len < 8 => 96,
            0 => 16,
            pace if pace <= 4 * port.size => 48,
            _ => 96,
        });
        // Each row that is reduced ends in a horizontal step; a short one that is kept wastes lanes.
        staging.sum::<usize>() + if axis.is_reduced() { row_cost(axis.len) } else { 256 } / axis.len
    };
    let along = (0..nest.axes.len()).min_by_key(|&axis| expense(&nest.axes[axis]));
    nest.bring(along, 0, true);
    let (reduced, down) = (nest.axes[0].is_reduced(), companion(nest));
    nest.bring(down, 1, !reduced);
}

/// The axis for blocks to run down: of the other kind than the first if that makes blocks large enough.
fn companion(nest: &Nest) -> Option<usize> {
    let (reduced, width) = (nest.axes[0].is_reduced(), nest.axes[0].len);
    let others = |reduced: bool| (1..nest.axes.len()).filter(move |&axis| nest.axes[axis].is_reduced() == reduced);
    let roomy = |axis: &usize| nest.axes[*axis].len.saturating_mul(width) >= 8 * SHORT;
    let longest = |reduced: bool| others(reduced).max_by_key(|&axis| nest.axes[axis].len);
    let is_dense = |port: &Port, axis: usize| nest.pace(port, &nest.axes[axis]).unsigned_abs() == port.size;
    // A transposed source is best copied along its own rows, even if those are reduced too.
    let rows = |axis: &usize| nest.sources().iter().any(|port| crosses(nest, port, *axis) && is_dense(port, *axis));
    let transposed = others(true).filter(|&axis| reduced && nest.axes[axis].len >= 8).filter(roomy).find(rows);
    let crossing = others(!reduced).find(|&axis| nest.sources().iter().any(|port| crosses(nest, port, axis)));
    let crossing = crossing.filter(rows).or(transposed).or(crossing);
    let down = crossing.filter(roomy).or(others(!reduced).find(roomy));
    // A small window over short rows, as in pooling, is folded a position at a time into a block of results.
    let window = longest(true).map_or(1, |axis| nest.axes[axis].len);
    let planar = others(false)
        .find(roomy)
        .or(longest(false).filter(|&axis| nest.axes[axis].len > 2 * window))
        .filter(|_| !reduced && width <= WIDEST / 8 && window * width < 16 * SHORT && window < 16);
    // Short rows of one total are added to each other first, so that there is one horizontal step for them all.
    let stacked =
        others(true).next().filter(|&axis| reduced && crossing.is_none() && stacks(width, nest.axes[axis].len));
    planar.or(stacked).or(down).or(others(true).find(roomy)).or(longest(!reduced)).or(longest(true))
}

/// Whether a block that is all reduced is better folded down its columns first.
pub(crate) fn stacks(cols: usize, rows: usize) -> bool {
    (16..=STACKED).contains(&cols) && rows >= 8
}

/// Whether both axes of a block are kept.
pub(crate) fn is_planar(nest: &Nest) -> bool {
    !nest.axes[0].is_reduced() && !nest.axes[1].is_reduced()
}

/// How an arranged nest is cut up. An *output* is a block of results; a *step* is a block of the values for one.
pub(crate) struct Leaves {
    pub blocking: Blocking,
    /// The number of blocks along each of the first two axes.
    counts: [usize; 2],
    pub outputs: usize,
    pub steps: usize,
    pub steps_per_leaf: usize,
    /// Whether steps move along the first axis last. They then come back to the lines of a strided source while it is in cache.
    revisits: bool,
    /// The size of a list of accumulators.
    pub bytes: usize,
}

impl Leaves {
    fn new(caches: Caches, nest: &Nest, ports: &[Port], [value, accumulator]: [usize; 2], has_body: bool) -> Self {
        let planar = is_planar(nest);
        // The quarters of a larger block are longer runs of memory.
        let largest = (nest.volume() / 16).clamp(4 * BLOCK, 64 * BLOCK);
        let (flat_below, limit) =
            if planar { (usize::MAX, WIDEST / 2) } else { (if has_body { SHORT } else { 0 }, largest) };
        let mut blocking = Blocking::new(caches, nest, ports, if has_body { value } else { 0 }, flat_below, limit);
        blocking.cols = blocking.cols.min(WIDEST);
        let narrow = blocking.cols < SHORT;
        blocking.rows = blocking.rows.min(if nest.axes[0].is_reduced() || narrow { WIDEST / 4 } else { LEAF });
        let counts = [nest.axes[0].len.div_ceil(blocking.cols), nest.axes[1].len.div_ceil(blocking.rows)];
        let count = |reduced: bool| {
            let axes = nest.axes.iter().enumerate().filter(|(_, axis)| axis.is_reduced() == reduced);
            axes.map(|(n, axis)| counts.get(n).copied().unwrap_or(axis.len)).product()
        };
        let (width, steps_per_leaf) = match nest.axes[0].is_reduced() {
            true => (blocking.rows, 8),
            false if planar => (blocking.cols * blocking.rows, LEAF),
            false => (blocking.cols, (LEAF / blocking.rows).max(1)),
        };
        let bytes = (width * accumulator).next_multiple_of(64);
        let is_strided =
            |port: &Port| port.flow == Flow::Read && nest.pace(port, &nest.axes[0]).unsigned_abs() > port.size;
        let revisits = nest.axes[0].is_reduced() && counts[0] > 1 && ports.iter().any(is_strided);
        Self { blocking, counts, outputs: count(false), steps: count(true), steps_per_leaf, revisits, bytes }
    }

    pub fn count(&self) -> usize {
        self.steps.div_ceil(self.steps_per_leaf)
    }

    /// Moves `at` to the `n`th output or step, setting the block's lengths. Gives the position along the first such axis.
    pub fn seek(&self, nest: &Nest, at: &mut [isize], lens: &mut [usize; 2], reduced: bool, mut n: usize) -> usize {
        let (axes, sizes) = (&nest.axes, [self.blocking.cols, self.blocking.rows]);
        let mut first = None;
        if reduced && self.revisits {
            let others = self.steps / self.counts[0];
            n = n % others * self.counts[0] + n / others;
        }
        for side in (0..2).filter(|&side| axes[side].is_reduced() == reduced) {
            let position = n % self.counts[side] * sizes[side];
            advance(at, &axes[side], position);
            (lens[side], n) = (sizes[side].min(axes[side].len - position), n / self.counts[side]);
            first.get_or_insert(position);
        }
        seek(at, axes[2..].iter().filter(|axis| axis.is_reduced() == reduced), n);
        first.unwrap_or(n)
    }
}

pub(crate) struct TreeReduction {
    /// Those of a value and of an accumulator.
    pub sizes: [usize; 2],
    pub leaves: Leaves,
    pub staging: Staging,
    pub has_body: bool,
    pub epilogue: Epilogue,
    /// The first value of the reduced index.
    pub start: i64,
    /// Whether rows are long and many enough to be folded four at a time, and whether those are [`BRIEF`].
    pub abreast: bool,
    pub is_brief: bool,
    /// The leaves in a task: a whole branch of the tree.
    pub branch: usize,
    /// Offsets in one thread's scratch memory: of a block's values, of partial results, and of the tree's lists.
    pub values: usize,
    pub partials: usize,
    pub lists: usize,
    pub bytes: usize,
}

impl Planner<'_> {
    pub(in crate::plan) fn reduce(&mut self, mut work: Work, name: &'static str) {
        if !work.nest.edges.is_empty() {
            work.nest.sort_by_sources();
        }
        for border in peel(&mut work.nest) {
            self.tree(work.over(border), Label::Part("border"));
        }
        self.tree(work, Label::Kernel(name));
    }

    fn tree(&mut self, mut work: Work, label: Label) {
        let (reducer, has_body) =
            (work.reducer().expect("it reduces"), matches!(work.task, Task::Reduce { has_body: true, .. }));
        let (nest, caches, mut carver) = (&mut work.nest, self.target.caches, Carver::default());
        arrange(nest, reducer, has_body);
        // A factor that is constant along the rows is not spread out over them.
        let is_scale = |port: &Port| {
            !nest.axes[0].is_reduced()
                && !nest.axes[..1 + usize::from(is_planar(nest))].iter().any(|axis| nest.varies(port, axis))
        };
        let scale = nest.sources().iter().rposition(is_scale).filter(|_| reducer.operator == Operator::Dot);
        scale.inspect(|&scale| nest.ports.swap(scale, 1));
        let ports = if scale.is_some() { &nest.ports[..1] } else { nest.sources() };
        let (leaves, [size, _]) = (Leaves::new(caches, nest, ports, reducer.sizes(), has_body), reducer.sizes());
        let (Blocking { cols, rows, .. }, [width, height]) = (leaves.blocking, [0, 1].map(|axis| nest.axes[axis].len));
        // Too few outputs for the threads are split into branches.
        let threads = self.threads(map_work(nest, work.cost));
        let wanted = if threads > 1 { (8 * threads).div_ceil(leaves.outputs) } else { 1 };
        let abreast = width >= BRIEF.start && (height == 4 || height >= 7) && rows >= 4;
        let tree = TreeReduction {
            staging: Staging::new(nest, nest.sources(), leaves.blocking, scale.is_some(), &mut carver),
            sizes: reducer.sizes(),
            has_body,
            epilogue: work.epilogue,
            start: work.start,
            abreast,
            is_brief: abreast && is_brief(reducer, width),
            branch: leaves.count().div_ceil(wanted).next_power_of_two(),
            values: carver.take(if has_body { cols * rows * size } else { 0 }),
            partials: carver.take(leaves.bytes.max(16 * cols.min(SHORT) * size)),
            lists: carver.take(leaves.bytes * (leaves.count().ilog2() as usize + 2)),
            bytes: carver.bytes,
            leaves,
        };
        self.emit(work, label, Method::Tree(tree), threads);
    }
}

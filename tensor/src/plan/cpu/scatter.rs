//! Plans a scatter.
//!
//! Threads either keep to their own part of the destination, or fill private copies of it. The copies depend on the
//! sizes alone, and are merged in order, so the result does not depend on the threads.

use super::blocking::{BLOCK, Blocking, Blocks, SHORT, SHUFFLED_ROWS, Staging, is_shuffled};
use crate::base::DType;
use crate::ir::collisions::{FEW_WRITES, is_along_row};
use crate::ir::formula::Operator;
use crate::ir::nest::{Axis, Flow, GATHERED, Nest};
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::arena::{Carver, KEPT};
use crate::plan::bind::Reach;
use crate::plan::cost::map_work;
use crate::plan::direct::RUN;
use crate::plan::lasting::Lasting;
use crate::plan::schedule::{Label, Method};
use crate::plan::work::Work;

/// The most private copies at once, and the most memory that they take.
const COPIES: usize = 64;
const COPY_BYTES: usize = 8 << 20;
/// Rows of this many elements cost much more to scatter than to count.
const WIDE_ROW: usize = 8;
/// So does a write, if the destination has this many elements for each.
const SPARSE: usize = 4;
/// The writes that share a counter, on average.
const WRITES_PER_COUNTER: usize = 2;
/// The rows whose ordered products are taken at once, which hides the latency of each step.
pub(crate) const CHAINS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Copies {
    /// The elements of each, and the most copies that there are at once.
    pub len: usize,
    pub together: usize,
    /// Whether an element of one may get so many values that its errors are kept.
    pub keep_errors: bool,
}

pub(crate) struct Scattering {
    pub blocks: Blocks,
    pub staging: Staging,
    /// The blocks are shared out in this many parts, along an axis that has `len` runs of `run` blocks each.
    pub parts: usize,
    pub len: usize,
    pub run: usize,
    /// Whether each row goes to an element of its own in order, and a block has enough rows to take together.
    pub has_chains: bool,
    /// Whether each part goes to a private copy of the destination.
    pub copies: Option<Copies>,
    /// The byte offsets of the destination's elements, if they are floats that may get too many writes to be added
    /// plainly. Their rounding errors are then kept.
    pub compensated: Option<Reach>,
    /// Where they are kept, if that is for longer than this run.
    pub lasting: Option<Lasting>,
    /// The number of counters, if the writes are first counted to find the elements that get so many.
    pub counters: Option<usize>,
    /// Where in one thread's scratch memory the values that meet along a row are added first, if it is shuffled.
    pub sums: Option<usize>,
    /// Where a block's values are in one thread's scratch memory, and the size of that.
    pub values: usize,
    pub bytes: usize,
}

/// Puts two axes first for blocks to run along, in whichever order is fastest.
fn arrange_freely(nest: &mut Nest) {
    nest.sort_axes();
    nest.merge_axes();
    (nest.axes.len()..2).for_each(|axis| nest.bring(None, axis, true));
    // A short axis, such as a window's, would make blocks too small to pay.
    for place in 0..2 {
        if nest.axes[place].len < 8 && nest.axes[0].len < 256 {
            let longer = (place + 1..nest.axes.len()).find(|&axis| nest.axes[axis].len >= 8);
            nest.bring(longer.or(Some(place)), place, true);
        }
    }
}

/// The same, such that each element gets its values in their logical order: blocks run along the innermost of the
/// axes that collide, and along one that does not.
fn arrange_in_order(nest: &mut Nest) {
    nest.sort_keeping_order();
    nest.merge_axes();
    let first = |reduced: bool| nest.axes.iter().position(|axis| axis.is_reduced() == reduced);
    let (kept, reduced) = (first(false), first(true));
    let pace = |axis: Option<usize>| axis.map_or(usize::MAX, |axis| nest.spread(&nest.axes[axis]));
    let is_along = pace(reduced) < pace(kept) || kept.is_none_or(|axis| nest.axes[axis].len < WIDE_ROW);
    nest.bring(kept, 0, false);
    nest.bring(nest.axes.iter().position(|axis| axis.is_reduced()), usize::from(!is_along), true);
}

/// The number of counters for a destination with these byte offsets, if counting is cheap.
fn counters(nest: &Nest, reach: &Reach) -> Option<usize> {
    let width: usize = nest.axes.iter().filter(|axis| is_along_row(nest, axis)).map(|axis| axis.len).product();
    let elements = reach.span() / nest.destination().size;
    let counters = (nest.volume() / width).div_ceil(WRITES_PER_COUNTER);
    ((width >= WIDE_ROW || elements / SPARSE > nest.volume()) && counters <= KEPT).then_some(counters)
}

/// Whether an axis moves none of the destination's gathered or bounded subscripts.
fn is_plain(nest: &Nest, axis: &Axis) -> bool {
    nest.edges_of(nest.destination()).iter().all(|edge| axis.steps[edge.form] == 0)
}

/// The number of parts in which no element gets too many values to be added plainly, if the rows show that.
fn plain_parts(nest: &Nest, blocking: Blocking) -> Option<usize> {
    let (row, port) = (&nest.axes[0], nest.destination());
    let is_apart = nest.pace(port, row) == port.size as isize && is_plain(nest, row);
    // A part may start and end in the middle of a block's rows.
    let blocks = (RUN as usize / blocking.rows).checked_sub(1).filter(|&own| own > 0 && is_apart)?;
    let Blocks { count, counts, .. } = Blocks::new(nest, blocking, 0);
    Some((count / counts[0]).div_ceil(blocks))
}

impl Planner<'_> {
    /// Arranges a sum along rows that are irregular, if they can be shuffled into place: the sources', or else the destination's.
    /// Gives the most values of a row that may meet in an element.
    fn in_shuffles(&mut self, nest: &mut Nest) -> Option<usize> {
        let mut own = nest.clone();
        own.sort_by(|nest, axis| {
            let paces = nest.sources().iter().filter(|port| port.flow == Flow::Read).map(|port| nest.pace(port, axis));
            paces.map(isize::unsigned_abs).filter(|&pace| pace < GATHERED as usize).max()
        });
        own.merge_axes();
        let most = match self.flatten(&mut own, true) {
            Some(most) => most,
            None if !own.axes.is_empty() && is_shuffled(&own, own.destination()) => own.axes[0].len,
            None => {
                own.sort_axes();
                own.merge_axes();
                self.flatten(&mut own, true)?
            }
        };
        // Rows that no subscript picks are added in one go.
        let down = (1..own.axes.len())
            .find(|&axis| own.axes[axis].len >= 2 * SHUFFLED_ROWS && is_plain(&own, &own.axes[axis]));
        own.bring(down.or(Some(1)), 1, true);
        *nest = own;
        Some(most)
    }

    pub(super) fn scatter(&mut self, mut work: Work, operator: Operator, dtype: DType, name: &'static str) {
        let (nest, in_order) = (&mut work.nest, operator.keeps_order(dtype, self.checks));
        let is_sum = operator.adds() && matches!(dtype, DType::F32 | DType::F64);
        match is_sum.then(|| self.in_shuffles(nest)).flatten() {
            // No other axis brings more values to an element.
            Some(most) if most <= FEW_WRITES && !nest.axes[1..].iter().any(Axis::is_reduced) => {
                work.crowding.reach = None
            }
            Some(_) => {}
            None if in_order => arrange_in_order(nest),
            None => arrange_freely(nest),
        }
        let (size, mut carver) = (dtype.size(), Carver::default());
        let gathers = is_sum && is_shuffled(nest, nest.destination());
        let is_dense = gathers || nest.pace(nest.destination(), &nest.axes[0]) == size as isize;
        let threads = self.threads(map_work(nest, work.cost + if is_dense { 4 } else { 48 }));
        let compensated = work.crowding.reach.take().filter(|_| operator.drifts(dtype));
        let (sink, flat_below) =
            if matches!(work.task, Task::Reduce { has_body: false, .. }) { (0, 0) } else { (size, SHORT) };
        let mut blocking = Blocking::new(self.target.caches, nest, nest.sources(), sink, flat_below, BLOCK);
        if gathers && (blocking.cols < nest.axes[0].len || blocking.rows < SHUFFLED_ROWS) {
            (blocking.cols, blocking.rows) = (nest.axes[0].len, SHUFFLED_ROWS.min(nest.axes[1].len));
        }
        let has_chains = operator.is_ordered(dtype)
            && nest.pace(nest.destination(), &nest.axes[0]) == 0
            && !nest.axes[1].is_reduced()
            && nest.axes[1].len >= CHAINS / 2;
        if has_chains && !blocking.flat && blocking.rows < CHAINS.min(nest.axes[1].len) {
            let rows = CHAINS.min(nest.axes[1].len);
            (blocking.cols, blocking.rows) =
                ((blocking.cols * blocking.rows / rows).next_multiple_of(16).min(blocking.cols), rows);
        }

        let dense = work.crowding.dense.filter(|_| !in_order && operator != Operator::Divide);
        let worthwhile = dense.map_or(0, |len| nest.volume() / (16 * len).max(4 * BLOCK));
        let plain =
            plain_parts(nest, blocking).filter(|&own| compensated.is_some() && (2..=2 * worthwhile).contains(&own));
        let keep_errors = compensated.is_some() && plain.is_none();
        let together = dense.map_or(0, |len| (COPY_BYTES / (len * size * (1 + usize::from(keep_errors)))).min(COPIES));
        let copies = plain.filter(|_| together > 1).unwrap_or(worthwhile.min(together));
        let separates = |&axis: &usize| {
            !nest.axes[axis].is_reduced()
                && nest.axes[axis].len >= if axis == 0 { 256 } else { 2 }
                && !(gathers && axis == 0)
        };
        let shared = (0..nest.axes.len()).rfind(separates).filter(|_| copies <= 1 && threads > 1);
        // Cutting blocks along such an axis leaves each element its values in the same order.
        let parts = match shared {
            Some(0) => threads,
            Some(_) => 4 * threads,
            None => copies.max(1),
        };
        match shared {
            Some(0) => blocking.cols = blocking.cols.min(nest.axes[0].len.div_ceil(parts).next_multiple_of(16)),
            Some(1) => blocking.rows = blocking.rows.min(nest.axes[1].len.div_ceil(parts)),
            _ => {}
        }
        let blocks = Blocks::new(nest, blocking, 0);
        let along = |axis: usize| blocks.counts.get(axis).copied().unwrap_or_else(|| nest.axes[axis].len);
        let (len, run) = shared.map_or((blocks.count, 1), |axis| (along(axis), (0..axis).map(along).product()));
        let may_count = copies <= 1 && !gathers && work.crowding.lasting.is_none();
        let scattering = Scattering {
            blocks,
            staging: Staging::new(nest, nest.sources(), blocking, false, &mut carver),
            parts,
            len,
            run,
            has_chains,
            copies: dense.filter(|_| copies > 1).map(|len| Copies { len, together, keep_errors }),
            counters: compensated.as_ref().filter(|_| may_count).and_then(|reach| counters(nest, reach)),
            compensated,
            lasting: work.crowding.lasting.take(),
            sums: gathers.then(|| carver.take(blocking.cols * blocking.rows * size)),
            values: carver.take(blocking.cols * blocking.rows * sink),
            bytes: carver.bytes,
        };
        self.emit(work, Label::Kernel(name), Method::Scatter(scattering), threads.min(parts));
    }
}

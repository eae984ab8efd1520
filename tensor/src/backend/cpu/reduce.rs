//! Runs a reduction: a body's values go through scratch memory into shared vector loops.
//!
//! The totals of its [leaves](super::leaves) are merged pairwise. That keeps float sums accurate, and gives the
//! same result on any number of threads. A reduction whose order matters runs as a scatter instead.

use std::alloc::Layout;
use std::ops::Range;

use super::blocking::{Blocking, SHORT};
use super::copy::Grid;
use super::feed::Feeder;
use super::fetch::Block;
use super::fold::{Direction, Fold, Folding};
use super::leaves::{Cuts, WIDEST, arrange, is_abreast, is_planar, sources, stacks};
use super::level::Level;
use super::map::{self, BLOCK};
use super::row::Rows;
use super::scatter::{self, Scatter};
use super::scratch::{Carver, with_scratch};
use super::threads::{Cpu, Partitioned, share};
use crate::base::formula::Operator;
use crate::kernel::context::Fault;
use crate::kernel::interior::peel;
use crate::kernel::nest::{Forms, Nest, Port};
use crate::storage::RawBuffer;

/// What to reduce, and how.
#[derive(Clone, Copy)]
pub(crate) struct Reduction<'a> {
    /// With none, the nest's sources go to the fold as they are.
    pub body: Option<&'a dyn Rows>,
    pub fold: &'a dyn Fold,
    /// Whether the results are combined with what the destination holds.
    pub accumulate: bool,
    /// The first value of the reduced index, for reductions that give one.
    pub start: i64,
    pub cost: usize,
}

/// Merges a sequence of lists of accumulators pairwise, as a binary counter carries.
struct Tree<'a> {
    level: Level,
    fold: &'a dyn Fold,
    lists: Grid,
    count: usize,
    pushed: usize,
}

impl Tree<'_> {
    /// Where the next list is to be written.
    fn next(&self) -> *mut u8 {
        self.lists.at(0, self.pushed.count_ones() as usize)
    }

    unsafe fn merge(&self, depths: Range<u32>) {
        for depth in depths.rev().map(|depth| depth as usize) {
            // SAFETY: The caller has written the lists up to the last of these.
            unsafe { self.fold.merge(self.level, self.lists.at(0, depth - 1), self.lists.at(0, depth), self.count) };
        }
    }

    unsafe fn push(&mut self) {
        let depth = self.pushed.count_ones() + 1;
        self.pushed += 1;
        // SAFETY: The caller has written the next list.
        unsafe { self.merge(self.pushed.count_ones()..depth) }
    }

    /// Leaves the total in the first list.
    unsafe fn finish(self) -> *mut u8 {
        // SAFETY: These lists were pushed.
        unsafe { self.merge(1..self.pushed.count_ones()) };
        self.lists.first
    }
}

/// A reduction that is ready to run.
struct Reducer<'a> {
    level: Level,
    job: Reduction<'a>,
    cuts: Cuts<'a>,
    feeder: Feeder<'a>,
    /// Offsets in the scratch memory: of a block's values, of partial results, and of the tree's lists.
    values: usize,
    partials: usize,
    lists: usize,
    abreast: bool,
}

impl Reducer<'_> {
    fn tree(&self, scratch: *mut u8, count: usize) -> Tree<'_> {
        let lists = Grid::rows(scratch.wrapping_add(self.lists), 0, self.cuts.bytes);
        Tree { level: self.level, fold: self.job.fold, lists, count, pushed: 0 }
    }

    /// Reduces some of an output's leaves, and gives the accumulators.
    unsafe fn total(&self, feeder: &mut Feeder<'_>, output: usize, leaves: Range<usize>) -> Result<*mut u8, Fault> {
        let Self { cuts, job, .. } = self;
        let (corner, mut lens) = cuts.output(output);
        let (mut tree, mut at) = (self.tree(feeder.scratch, lens[0] * lens[1]), Forms::from_slice(&corner));
        for leaf in leaves {
            let first = leaf * cuts.steps_per_leaf;
            for step in first..cuts.steps.min(first + cuts.steps_per_leaf) {
                at.copy_from_slice(&corner);
                let position = job.start + cuts.seek(&mut at, &mut lens, true, step) as i64;
                let block = Block::new(cuts.nest, &at, lens[0], lens[1]);
                // SAFETY: The block is in the nest, and the scratch memory was carved for the largest.
                unsafe {
                    let sources = self.values(feeder, &block)?;
                    let direction = if cuts.nest.axes[0].reduced { Direction::Across } else { Direction::Down };
                    let (accumulators, fresh) = (tree.next(), step == first);
                    let [cols, rows] = if is_planar(cuts.nest) { [lens[0] * lens[1], 1] } else { lens };
                    self.fold(
                        feeder.scratch,
                        Folding {
                            direction,
                            sources,
                            cols,
                            rows,
                            accumulators,
                            fresh,
                            position,
                            abreast: self.abreast,
                        },
                    );
                }
            }
            // SAFETY: A leaf has at least one step, which wrote the list.
            unsafe { tree.push() };
        }
        // SAFETY: There was at least one leaf.
        Ok(unsafe { tree.finish() })
    }

    unsafe fn values(&self, feeder: &mut Feeder<'_>, block: &Block<'_>) -> Result<[Grid; 2], Fault> {
        let size = self.job.fold.sizes()[0];
        let sink = Grid::rows(feeder.scratch.wrapping_add(self.values), size, block.cols * size);
        // SAFETY: The caller's promise.
        unsafe {
            match self.job.body {
                Some(body) => feeder.run(body, block, Some(sink)).map(|()| [sink; 2]),
                None => feeder.stage(block).map(|()| [feeder.grids[0], feeder.grids[feeder.grids.len() - 1]]),
            }
        }
    }

    unsafe fn fold(&self, scratch: *mut u8, folding: Folding) {
        let (level, fold, axes) = (self.level, self.job.fold, &self.cuts.nest.axes);
        let [size, _, accumulator] = fold.sizes();
        let Folding { sources, cols, rows, .. } = folding;
        let partials = scratch.wrapping_add(self.partials);
        let first = Folding { accumulators: partials, fresh: true, ..folding };
        let gapless = sources.iter().all(|grid| grid.col != 0 && grid.row == (cols * size) as isize);
        // SAFETY: The caller's promise; `partials` has room for a list, or for the widened row below.
        unsafe {
            if axes[0].reduced && axes[1].reduced {
                let (direction, cols) =
                    if stacks(cols, rows) { (Direction::Down, cols) } else { (Direction::Across, rows) };
                fold.fold(level, &Folding { direction, ..first });
                let sources = [Grid::rows(partials, size, 0); 2];
                fold.plain().fold(level, &Folding { sources, cols, rows: 1, abreast: false, ..folding });
            } else if !axes[0].reduced && cols < SHORT && rows >= 64 && gapless && size == accumulator {
                // Short rows without gaps are folded sixteen at a time, as one that fills its vectors.
                let wide = sources.map(|grid| Grid { row: 16 * grid.row, ..grid });
                fold.fold(level, &Folding { sources: wide, cols: 16 * cols, rows: rows / 16, ..first });
                fold.plain().fold(
                    level,
                    &Folding { sources: [Grid::rows(partials, size, cols * size); 2], rows: 16, ..folding },
                );
                if rows % 16 > 0 {
                    fold.fold(
                        level,
                        &Folding {
                            sources: sources.map(|grid| grid.from(0, rows / 16 * 16)),
                            rows: rows % 16,
                            fresh: false,
                            ..folding
                        },
                    );
                }
            } else {
                fold.fold(level, &folding);
            }
        }
    }

    /// Writes an output's results to the destination.
    unsafe fn store(&self, scratch: *mut u8, output: usize, totals: *mut u8) -> Result<(), Fault> {
        let (nest, (at, [cols, rows])) = (self.cuts.nest, self.cuts.output(output));
        let (block, port) = (Block::new(nest, &at, cols, rows), nest.destination());
        let dense = |first: *mut u8| Grid::rows(first, port.size, cols * port.size);
        // SAFETY: The caller's promise; `partials` has room for a list.
        unsafe {
            if self.job.accumulate {
                let old = scratch.add(self.partials);
                block.fetch(self.level, port, dense(old), &mut |_| {})?;
                self.job.fold.merge(self.level, totals, old, cols * rows);
            }
            block.store(self.level, port, dense(totals))
        }
    }
}

/// Gives every element of the destination the result of reducing nothing.
pub(super) unsafe fn run_empty(cpu: Cpu, nest: &mut Nest, fold: &dyn Fold, accumulate: bool) -> Result<(), Fault> {
    nest.axes.retain(|axis| !axis.reduced);
    if nest.volume() == 0 || accumulate {
        return Ok(());
    }
    let mut identity = 0u128;
    // SAFETY: No result is larger than this.
    if !unsafe { fold.identity((&raw mut identity).cast()) } {
        return Err(Fault::NoCandidate);
    }
    nest.ports.drain(..nest.ports.len() - 1);
    map::arrange(nest);
    let blocks = map::Blocks::new(nest, Blocking::new(nest, &[], 0, 0, BLOCK));
    let (mut at, source) = (Forms::from_slice(&nest.origin), Grid::rows((&raw mut identity).cast(), 0, 0));
    // SAFETY: The caller vouches for the destination.
    (0..blocks.count).try_for_each(|n| unsafe { blocks.get(n, &mut at).store(cpu.level, nest.destination(), source) })
}

/// # Safety
/// The nest's ports are valid at every position, and have the types of the job's body and fold.
/// Positions that differ along a kept axis have different results.
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest, job: Reduction<'_>) -> Result<(), Fault> {
    if nest.volume() == 0 {
        // SAFETY: The caller's promise.
        return unsafe { run_empty(cpu, nest, job.fold, job.accumulate) };
    }
    if let Some(combine) = job.fold.in_order(cpu.checks) {
        let scatter = Scatter { body: job.body, combine, dense: None, reach: None, cost: job.cost };
        // SAFETY: Each result starts as the identity, or its old value, and the reduced axes are those that collide.
        return unsafe {
            run_empty(cpu, &mut nest.clone(), job.fold, job.accumulate)?;
            scatter::run(cpu, nest, &scatter)
        };
    }
    if !nest.edges.is_empty() {
        nest.sort_by_sources();
    }
    // SAFETY: The caller's promise, for parts of the nest that have all its reduced positions.
    let mut part = |part: &mut Nest| unsafe { run_whole(cpu, part, job) };
    peel(nest, &mut part).and_then(|()| part(nest))
}

/// Runs a nest that is one dense step with no body, which needs no plan. Says whether it was one.
unsafe fn run_one_row(level: Level, nest: &mut Nest, job: &Reduction<'_>) -> bool {
    if job.body.is_some()
        || job.accumulate
        || nest.volume() > WIDEST
        || nest.axes.iter().any(|axis| !axis.reduced && axis.len > 1)
    {
        return false;
    }
    nest.merge_axes();
    let [axis] = &nest.axes[..] else { return false };
    if sources(nest)
        .iter()
        .any(|port| !port.edges.is_empty() || port.widen.is_some() || axis.steps[port.form] != port.size as isize)
    {
        return false;
    }
    let grid = |port: &Port| Grid::rows(port.base.wrapping_offset(nest.origin[port.form]), port.size, 0);
    let (sources, mut total) = ([grid(&nest.ports[0]), grid(&nest.ports[nest.ports.len() - 2])], [0u128; 2]);
    let (accumulators, destination) = (total.as_mut_ptr().cast(), nest.destination());
    // SAFETY: The caller's promise; no accumulator is larger than `total`, and it starts with the result.
    unsafe {
        job.fold.fold(
            level,
            &Folding {
                direction: Direction::Across,
                sources,
                cols: axis.len,
                rows: 1,
                accumulators,
                fresh: true,
                position: job.start,
                abreast: false,
            },
        );
        grid(destination).first.copy_from_nonoverlapping(accumulators, destination.size);
    }
    true
}

unsafe fn run_whole(cpu: Cpu, nest: &mut Nest, job: Reduction<'_>) -> Result<(), Fault> {
    // SAFETY: The caller's promise.
    if unsafe { run_one_row(cpu.level, nest, &job) } {
        return Ok(());
    }
    arrange(nest, job.fold);
    // A factor that is constant along the rows is not spread out over them.
    let is_scale = |port: &Port| {
        !nest.axes[0].reduced
            && !nest.axes[..1 + usize::from(is_planar(nest))].iter().any(|axis| nest.varies(port, axis))
    };
    let scale =
        if job.body.is_none() && sources(nest).len() == 2 { sources(nest).iter().rposition(is_scale) } else { None };
    if let Some(scale) = scale {
        nest.ports.swap(scale, 1);
    }
    let ports = if scale.is_some() { &nest.ports[..1] } else { sources(nest) };
    let (cuts, mut carver, size) =
        (Cuts::new(nest, ports, job.fold, job.body.is_some()), Carver::default(), job.fold.sizes()[0]);
    let (leaves, outputs, bytes) = (cuts.leaves(), cuts.outputs, cuts.bytes);
    let adds = || matches!(job.fold.reducer().operator, Operator::Sum | Operator::Dot);
    let streams = job.body.is_none() && !nest.axes[0].reduced && map::streams(nest, job.cost) && adds();
    let reducer = Reducer {
        level: if streams { cpu.level.for_streaming() } else { cpu.level },
        job,
        feeder: Feeder::new(cpu.level, nest, sources(nest), cuts.blocking, scale.is_some(), &mut carver),
        values: carver.take(job.body.map_or(0, |_| cuts.blocking.cols * cuts.blocking.rows * size)),
        partials: carver.take(bytes.max(16 * cuts.blocking.cols.min(SHORT) * size)),
        lists: carver.take(bytes * (leaves.ilog2() as usize + 2)),
        abreast: is_abreast(nest) && cuts.blocking.rows >= 4,
        cuts,
    };

    // Too few outputs for the threads are split into parts that are whole branches of the tree.
    let threads = cpu.threads(map::work(nest, job.cost));
    let wanted = if threads > 1 { (8 * threads).div_ceil(outputs) } else { 1 };
    let branch = leaves.div_ceil(wanted).next_power_of_two();
    let parts = leaves.div_ceil(branch);
    let kept = if parts > 1 { outputs * parts * bytes } else { 0 };
    let buffer = RawBuffer::new(kept, Layout::new::<u8>()).map_err(|_| Fault::OutOfMemory(kept))?;
    let kept = Partitioned(buffer.as_ptr());
    share(threads, outputs * parts, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let mut feeder = reducer.feeder.clone();
            feeder.scratch = scratch;
            tasks.try_for_each(|task| {
                let (output, first) = (task / parts, task % parts * branch);
                // SAFETY: The caller's promise. Each task has its own results, or its own part of `kept`.
                unsafe {
                    let totals = reducer.total(&mut feeder, output, first..leaves.min(first + branch))?;
                    if parts == 1 {
                        return reducer.store(scratch, output, totals);
                    }
                    kept.at(task * bytes).copy_from_nonoverlapping(totals, bytes);
                }
                Ok(())
            })
        })
    })?;
    if parts == 1 {
        return Ok(());
    }
    with_scratch(carver.bytes, &mut |scratch| {
        (0..outputs).try_for_each(|output| {
            let mut tree = reducer.tree(scratch, reducer.cuts.output(output).1.iter().product());
            // SAFETY: Every task has written its part, and there are no more parts than leaves.
            unsafe {
                for part in 0..parts {
                    tree.next().copy_from_nonoverlapping(kept.at((output * parts + part) * bytes), bytes);
                    tree.push();
                }
                reducer.store(scratch, output, tree.finish())
            }
        })
    })
}

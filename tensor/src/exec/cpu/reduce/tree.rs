//! Runs a reduction: a body's values go through scratch memory into shared vector loops.
//!
//! The totals of its leaves are merged pairwise. That keeps float sums accurate, and gives the same result on any
//! number of threads.

use std::ops::Range;

use super::fold::{Direction, Fold, Folding};
use crate::exec::cpu::body::row::Rows;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::{Scratch, with_scratch};
use crate::exec::cpu::parallel::{Partitioned, share};
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::gather::Block;
use crate::exec::cpu::stage::stager::Stager;
use crate::ir::fault::Fault;
use crate::ir::nest::Forms;
use crate::plan::cpu::blocking::SHORT;
use crate::plan::cpu::reduce::{Leaves, TreeReduction, is_planar, stacks};
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// Merges a sequence of lists of accumulators pairwise, as a binary counter carries.
pub(crate) struct Tree<'a> {
    level: Level,
    fold: &'a dyn Fold,
    /// The first list, which ends as the total, and the others.
    root: *mut u8,
    lists: Grid,
    count: usize,
    pushed: usize,
}

impl<'a> Tree<'a> {
    /// Each list has `count` accumulators. Beside the root, there is room for one for each bit of the number pushed.
    pub fn new(level: Level, fold: &'a dyn Fold, root: *mut u8, lists: Grid, count: usize) -> Self {
        Self { level, fold, root, lists, count, pushed: 0 }
    }

    fn list(&self, depth: usize) -> *mut u8 {
        depth.checked_sub(1).map_or(self.root, |row| self.lists.at(0, row))
    }

    /// Where the next list is to be written.
    pub fn next(&self) -> *mut u8 {
        self.list(self.pushed.count_ones() as usize)
    }

    /// # Safety
    /// The lists up to the last of `depths` have been written, and `depths` starts above zero.
    unsafe fn merge(&self, depths: Range<u32>) {
        for depth in depths.rev().map(|depth| depth as usize) {
            // SAFETY: The lists up to the last of these have been written, and they do not overlap.
            unsafe { self.fold.merge(self.level, self.list(depth - 1), self.list(depth), self.count) };
        }
    }

    /// # Safety
    /// The [next](Self::next) list has been written.
    pub unsafe fn push(&mut self) {
        let depth = self.pushed.count_ones() + 1;
        self.pushed += 1;
        // SAFETY: The next list has been written, and the earlier ones were pushed.
        unsafe { self.merge(self.pushed.count_ones()..depth) }
    }

    /// Leaves the total in the first list.
    ///
    /// # Safety
    /// At least one list has been pushed.
    pub unsafe fn finish(self) -> *mut u8 {
        // SAFETY: These lists were pushed.
        unsafe { self.merge(1..self.pushed.count_ones()) };
        self.root
    }
}

/// A reduction that is ready to run.
pub(crate) struct Reduction<'a> {
    pub level: Level,
    pub nest: &'a Bound<'a>,
    pub plan: &'a TreeReduction,
    /// With none, the nest's sources go to the fold as they are.
    pub body: Option<&'a dyn Rows>,
    pub fold: &'a dyn Fold,
}

impl Reduction<'_> {
    fn tree(&self, scratch: *mut u8, count: usize) -> Tree<'_> {
        let lists = Grid::rows(scratch.wrapping_add(self.plan.lists), 0, self.plan.leaves.bytes);
        Tree::new(self.level, self.fold, lists.first, lists.from(0, 1), count)
    }

    /// The corner and the lengths of an output, with 1 along reduced axes.
    #[inline(always)]
    fn output(&self, n: usize) -> (Forms, [usize; 2]) {
        let (mut at, mut lens) = (Forms::from_slice(self.nest.origin), [1; 2]);
        self.plan.leaves.seek(self.nest, &mut at, &mut lens, false, n);
        (at, lens)
    }

    /// Reduces some of an output's leaves, and gives the accumulators.
    ///
    /// # Safety
    /// As for [`run`](Self::run). The stager is the plan's, and the leaves, at least one, are this output's.
    unsafe fn total(&self, stager: &mut Stager<'_>, output: usize, leaves: Range<usize>) -> Result<*mut u8, Fault> {
        let (nest, cuts, (corner, mut lens)) = (self.nest, &self.plan.leaves, self.output(output));
        let (mut tree, mut at) = (self.tree(stager.scratch, lens[0] * lens[1]), Forms::from_slice(&corner));
        for leaf in leaves {
            let first = leaf * cuts.steps_per_leaf;
            for step in first..cuts.steps.min(first + cuts.steps_per_leaf) {
                at.copy_from_slice(&corner);
                let position = self.plan.start + cuts.seek(nest, &mut at, &mut lens, true, step) as i64;
                let block = Block::new(nest, &at, lens[0], lens[1]);
                // SAFETY: The block is in the nest, and the scratch memory was carved for the largest.
                unsafe {
                    let sources = self.values(stager, &block)?;
                    let direction = if nest.axes[0].is_reduced() { Direction::Across } else { Direction::Down };
                    let (accumulators, fresh) = (tree.next(), step == first);
                    let [cols, rows] = if is_planar(nest) { [lens[0] * lens[1], 1] } else { lens };
                    self.fold(
                        stager.scratch,
                        Folding {
                            direction,
                            sources,
                            cols,
                            rows,
                            accumulators,
                            fresh,
                            position,
                            abreast: self.plan.abreast,
                            is_brief: self.plan.is_brief,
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

    /// # Safety
    /// As for [`run`](Self::run). The stager is the plan's, and the block is one of its steps.
    unsafe fn values(&self, stager: &mut Stager<'_>, block: &Block<'_>) -> Result<[Grid; 2], Fault> {
        let size = self.plan.sizes[0];
        let sink = Grid::rows(stager.scratch.wrapping_add(self.plan.values), size, block.cols * size);
        // SAFETY: The block is in the nest and within the blocking, and the plan set aside room for its values.
        unsafe {
            match self.body {
                Some(body) => stager.run(body, block, Some(sink)).map(|()| [sink; 2]),
                None => stager.stage(block).map(|()| [stager.grids[0], stager.grids[stager.grids.len() - 1]]),
            }
        }
    }

    /// # Safety
    /// As for [`Fold::fold`]. The block is one of the plan's steps, and `scratch` was carved for that plan.
    unsafe fn fold(&self, scratch: *mut u8, folding: Folding) {
        let (level, fold, axes) = (self.level, self.fold, &self.nest.axes);
        let [size, accumulator] = self.plan.sizes;
        let Folding { sources, cols, rows, .. } = folding;
        let partials = scratch.wrapping_add(self.plan.partials);
        let first = Folding { accumulators: partials, fresh: true, ..folding };
        let gapless = sources.iter().all(|grid| grid.col != 0 && grid.row == (cols * size) as isize);
        // SAFETY: The block and its accumulators are valid. `partials` has room for a list, or the widened row below.
        unsafe {
            if axes[0].is_reduced() && axes[1].is_reduced() {
                let (direction, cols) =
                    if stacks(cols, rows) { (Direction::Down, cols) } else { (Direction::Across, rows) };
                fold.fold(level, &Folding { direction, ..first });
                let sources = [Grid::rows(partials, size, 0); 2];
                fold.plain()
                    .fold(level, &Folding { sources, cols, rows: 1, abreast: false, is_brief: false, ..folding });
            } else if !axes[0].is_reduced() && cols < SHORT && rows >= 64 && gapless && size == accumulator {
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
    ///
    /// # Safety
    /// As for [`run`](Self::run). `scratch` was carved for the plan, and `totals` is the finished list of this
    /// output, whose results no other thread uses.
    unsafe fn store(&self, scratch: *mut u8, output: usize, totals: *mut u8) -> Result<(), Fault> {
        let (nest, (at, [cols, rows])) = (self.nest, self.output(output));
        let (block, port) = (Block::new(nest, &at, cols, rows), nest.destination());
        let dense = |first: *mut u8| Grid::rows(first, port.size, cols * port.size);
        // SAFETY: The output is in the nest, `totals` holds its results, and `partials` has room for a list.
        unsafe {
            if self.plan.epilogue == Epilogue::Accumulate {
                let old = scratch.add(self.plan.partials);
                block.fetch(self.level, port, dense(old))?;
                self.fold.merge(self.level, totals, old, cols * rows);
            }
            block.store(self.level, port, dense(totals))
        }
    }

    /// # Safety
    /// The nest is valid, has the types of the body and the fold, and the plan is its own.
    pub unsafe fn run(&self, threads: usize) -> Result<(), Fault> {
        let TreeReduction { ref leaves, ref staging, branch, bytes: scratch_bytes, .. } = *self.plan;
        let (count, &Leaves { outputs, bytes, .. }) = (leaves.count(), leaves);
        let parts = count.div_ceil(branch);
        let branches = (parts > 1).then(|| Scratch::new(outputs * parts * bytes)).transpose()?;
        let kept = Partitioned(branches.as_ref().map_or(std::ptr::null_mut(), Scratch::as_ptr));
        share(threads, outputs * parts, &|tasks| {
            with_scratch(scratch_bytes, &mut |scratch| {
                // SAFETY: The nest is valid.
                let mut stager = unsafe { Stager::new(self.level, self.nest, staging, scratch) };
                tasks.try_for_each(|task| {
                    let (output, first) = (task / parts, task % parts * branch);
                    // SAFETY: Each task has its own results, or its own list in `kept`.
                    unsafe {
                        let totals = self.total(&mut stager, output, first..count.min(first + branch))?;
                        if parts == 1 {
                            return self.store(scratch, output, totals);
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
        with_scratch(scratch_bytes, &mut |scratch| {
            (0..outputs).try_for_each(|output| {
                let mut tree = self.tree(scratch, self.output(output).1.iter().product());
                // SAFETY: Every task has written its part, and there are no more parts than leaves.
                unsafe {
                    for part in 0..parts {
                        tree.next().copy_from_nonoverlapping(kept.at((output * parts + part) * bytes), bytes);
                        tree.push();
                    }
                    self.store(scratch, output, tree.finish())
                }
            })
        })
    }
}

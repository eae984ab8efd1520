//! Combines a body's values with elements of the destination that several positions may share.
//!
//! Floats that are written many times get Kahan's summation, with their errors in memory of the same layout.

use std::ops::RangeInclusive;
use std::ptr;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::combine::{Care, Combine, Errors};
use crate::exec::cpu::body::row::Rows;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::prefetch_line;
use crate::exec::cpu::memory::scratch::{with_scratch, with_small_scratch};
use crate::exec::cpu::parallel::{Partitioned, share};
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::gather::{Block, Piece, Place};
use crate::exec::cpu::stage::shuffle::Shuffling;
use crate::exec::cpu::stage::stager::Stager;
use crate::ir::fault::Fault;
use crate::ir::nest::Forms;
use crate::ir::ranges::Span;
use crate::ir::shuffle::Shuffles;
use crate::plan::arena::KEPT;
use crate::plan::cpu::blocking::part;
use crate::plan::cpu::scatter::{Copies, Scattering};
use crate::plan::target::Level;
use crate::storage::RawBuffer;

/// Lends `user` that many bytes of zeros. Beyond what a thread keeps, only the pages that are touched cost anything.
pub(crate) fn with_zeros(bytes: usize, user: &mut dyn FnMut(*mut u8) -> Result<(), Fault>) -> Result<(), Fault> {
    if bytes > KEPT {
        let zeros = RawBuffer::zeroed(bytes, std::alloc::Layout::new::<u8>()).map_err(|_| Fault::OutOfMemory(bytes))?;
        return user(zeros.as_ptr());
    }
    with_small_scratch(bytes, &mut |memory| {
        // SAFETY: The scratch memory has that many bytes.
        unsafe { memory.write_bytes(0, bytes) };
        user(memory)
    })
}

/// A scatter that is ready to run.
pub(crate) struct Scatter<'a> {
    pub level: Level,
    pub nest: &'a Bound<'a>,
    pub plan: &'a Scattering,
    /// With none, the values are those of the nest's one source.
    pub body: Option<&'a dyn Rows>,
    pub combine: &'a dyn Combine,
}

impl Scatter<'_> {
    /// Runs the `n`th part of the blocks, with the destination's base moved to `base`.
    ///
    /// # Safety
    /// As for [`run`](Self::run), with a destination at `base`. No other thread uses the part's elements or errors.
    unsafe fn part(&self, n: usize, base: *mut u8, care: Care) -> Result<(), Fault> {
        let Self { level, nest, plan, .. } = *self;
        let (destination, own) = (nest.destination(), part(plan.len, plan.parts, n));
        let mut bases = SmallVec::<[*mut u8; 32]>::from_slice(nest.bases);
        bases[destination.form] = base;
        let (nest, mut at) = (&Bound { bases: &bases, ..*nest }, Forms::from_slice(nest.origin));
        let starts = (0..plan.blocks.count).step_by(plan.len * plan.run);
        let mut blocks = starts.flat_map(|start| start + own.start * plan.run..start + own.end * plan.run);
        with_scratch(plan.bytes, &mut |scratch| {
            // SAFETY: The nest is valid.
            let (mut stager, shuffles) = unsafe {
                (
                    Stager::new(level, nest, &plan.staging, scratch),
                    plan.sums.and_then(|_| nest.shuffles(level, destination)),
                )
            };
            blocks.try_for_each(|n| {
                let (block, mut overflowed) = (Block::nth(nest, &plan.blocks, n, &mut at).0, false);
                let sink =
                    Grid::rows(scratch.wrapping_add(plan.values), destination.size, block.cols * destination.size);
                // SAFETY: The block is in the nest, and its values are dense rows before its pieces are applied.
                unsafe {
                    let values = match self.body {
                        Some(body) => stager.run(body, &block, Some(sink)).map(|()| sink),
                        None => stager.stage(&block).map(|()| stager.grids[0]),
                    }?;
                    if let Some((sums, shuffles)) = plan.sums.zip(shuffles.as_deref()) {
                        return self.add_rows(&block, values, (shuffles, scratch.add(sums)), care);
                    }
                    if block.picks_rows(destination) && !(care.checks && self.combine.kind().1.is_integer()) {
                        return self.apply_to_rows(&block, values, care.errors);
                    }
                    block.pieces(level, destination, &mut |Piece { col, row, cols, rows, place }| {
                        overflowed |= match place {
                            Place::Regular(own) => {
                                self.combine.block(level, own, values.from(col, row), [cols, rows], care)
                            }
                            Place::Gathered(offsets) => self.combine.gathered(base, offsets, values.at(col, row), care),
                            Place::Padded | Place::Outside(_) => false,
                        }
                    })?;
                }
                if overflowed { Err(Fault::TotalOverflow) } else { Ok(()) }
            })
        })
    }

    /// Applies a block's values to short rows that tables pick. A batch of those is found and prefetched first.
    ///
    /// # Safety
    /// The block is in the nest, `values` has its values in dense rows, and no other thread uses its elements.
    unsafe fn apply_to_rows(&self, block: &Block<'_>, values: Grid, errors: Errors) -> Result<(), Fault> {
        let (port, mut rows) = (block.nest.destination(), ArrayVec::<_, 32>::new());
        for row in 0..block.rows {
            // SAFETY: The row is in the block, and is dense wherever it starts.
            unsafe {
                if let Some(start) = block.row_start(port, 0, row)? {
                    prefetch_line(start);
                    rows.push([start, values.at(0, row)]);
                }
                if rows.is_full() || row + 1 == block.rows {
                    self.combine.rows(self.level, &rows, block.cols, errors);
                    rows.clear();
                }
            }
        }
        Ok(())
    }

    /// Adds up the values that meet along each row, and gives the destination those dense rows of sums.
    ///
    /// # Safety
    /// The block has all the nest's columns, and `values` has its floats in dense rows. The shuffles are the
    /// destination's, there is room for the sums, and no other thread uses the block's elements.
    unsafe fn add_rows(
        &self,
        block: &Block<'_>,
        values: Grid,
        (shuffles, sums): (&Shuffles, *mut u8),
        care: Care,
    ) -> Result<(), Fault> {
        let (port, &Shuffles { first, len, .. }) = (block.nest.destination(), shuffles);
        let (size, sums, together) = (port.size, Grid::rows(sums, port.size, len * port.size), block.even_rows(port));
        let fill =
            if size == size_of::<f32>() { ptr::from_ref(&-0.0f32).cast() } else { ptr::from_ref(&-0.0f64).cast() };
        let rows = SmallVec::<[_; 64]>::from_iter((0..block.rows).map(|row| [values.at(0, row), sums.at(0, row)]));
        // SAFETY: Each of a row's sums is for an element that the row reaches.
        unsafe {
            Shuffling { shuffles: &shuffles.all, rows: &rows, size, fill }.run(self.level);
            for row in (0..block.rows).step_by(together) {
                let Some(start) = block.row_start(port, 0, row)? else { continue };
                let target = Grid { first: start.wrapping_offset(first), row: block.row_steps[port.form], ..sums };
                self.combine.block(self.level, target, sums.from(0, row), [len, together], care);
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run), and the destination is as dense and as long as the copies.
    unsafe fn with_copies(&self, threads: usize, plan: Copies, lasting: Option<Errors>) -> Result<(), Fault> {
        let (merger, copies) = (self.combine.merger().expect("copies are planned only for a merger"), self.plan.parts);
        let (base, size, len) = (self.nest.base(self.nest.destination()), self.nest.destination().size, plan.len);
        let (bytes, together) =
            ((len * size).next_multiple_of(128), if threads > 1 { copies.min(plan.together) } else { 1 });
        // Each copy is followed by any errors, and the last by the destination's.
        let [kept, merged] = [plan.keep_errors, self.plan.compensated.is_some()].map(|own| usize::from(own) * bytes);
        let cleared = |of: *mut u8, memory: *mut u8, bytes: usize| {
            // SAFETY: Each call below has that many bytes of its own.
            unsafe { memory.write_bytes(0, bytes) };
            Care { checks: false, errors: Errors { first: of.addr(), bytes, memory } }
        };
        with_small_scratch(together * (bytes + kept) + merged, &mut |memory| {
            let memory = Partitioned(memory);
            let copy = |task: usize| memory.at(task * (bytes + kept));
            let merging =
                lasting.map_or_else(|| cleared(base, copy(together), merged), |errors| Care { checks: false, errors });
            let dense = |at| Grid::rows(at, size, 0);
            (0..copies).step_by(together).try_for_each(|first| {
                let together = together.min(copies - first);
                // SAFETY: A copy has the destination's layout, and is one task's until all have ended.
                unsafe {
                    share(threads, together, &|tasks| {
                        tasks.try_for_each(|task| {
                            self.combine.clear(copy(task), len);
                            self.part(first + task, copy(task), cleared(copy(task), copy(task).add(bytes), kept))
                        })
                    })?;
                    for task in 0..together {
                        merger.block(self.level, dense(base), dense(copy(task)), [len, 1], merging);
                    }
                }
                Ok(())
            })
        })
    }

    /// # Safety
    /// The nest is valid, has the types of the body and the operator, and the plan is its own. `spans` are the ranges
    /// of the chunk that it is bound to, and `addresses` has the memory of any errors that outlast it.
    pub unsafe fn run(&self, threads: usize, checks: bool, spans: &[Span], addresses: &[*mut u8]) -> Result<(), Fault> {
        let (nest, port) = (self.nest, self.nest.destination());
        let errors = |offsets: &RangeInclusive<isize>, memory| Errors {
            first: nest.base(port).wrapping_offset(*offsets.start()).addr(),
            bytes: offsets.end().abs_diff(*offsets.start()) + port.size,
            memory,
        };
        let lasting = self.plan.lasting.as_ref().map(|own| errors(&own.offsets, addresses[own.operand]));
        if let Some(copies) = self.plan.copies {
            // SAFETY: Copies are planned only for a dense destination.
            return unsafe { self.with_copies(threads, copies, lasting) };
        }
        let mut compensated = self.plan.compensated.as_ref().map(|reach| reach.at(spans));
        if let Some(counters) = self.plan.counters {
            // SAFETY: The counters are zeros, and the nest is valid.
            with_zeros(counters, &mut |memory| unsafe {
                nest.writes().crowded(std::slice::from_raw_parts_mut(memory, counters)).map(|own| compensated = own)
            })?;
        }
        let run = |errors: Errors| {
            // SAFETY: Parts differ along an axis whose positions have their own elements.
            share(threads, self.plan.parts, &|tasks| unsafe {
                tasks.try_for_each(|n| self.part(n, nest.base(port), Care { checks, errors }))
            })
        };
        match (lasting, compensated.map(|offsets| errors(&offsets, ptr::null_mut()))) {
            (None, Some(own)) => with_zeros(own.bytes, &mut |memory| run(Errors { memory, ..own })),
            _ => run(lasting.unwrap_or(Errors::NONE)),
        }
    }
}

//! Combines a body's values with elements of the destination that several positions may share.
//!
//! Threads either keep to their own part of the destination, or fill private copies of it. The copies
//! depend on the sizes alone, and are merged in order, so the result does not depend on the threads.
//! Floats that are written many times get Kahan's summation, with their errors in memory of the same layout.

use std::alloc::Layout;
use std::ops::{Range, RangeInclusive};

use super::blocking::{Blocking, SHORT};
use super::combine::{Care, Combine, Errors};
use super::copy::Grid;
use super::feed::Feeder;
use super::fetch::{Piece, Place};
use super::level::Level;
use super::map::{self, BLOCK, Blocks};
use super::row::Rows;
use super::scratch::{Carver, KEPT, with_scratch, with_small_scratch};
use super::threads::{Cpu, Partitioned, share};
use crate::kernel::collisions::{crowded, is_along_row};
use crate::kernel::context::Fault;
use crate::kernel::nest::{Forms, Nest, advance};
use crate::storage::RawBuffer;

/// The most private copies, and the most memory that they take together.
const COPIES: usize = 64;
const COPY_BYTES: usize = 8 << 20;
/// Rows of this many elements cost much more to scatter than to count.
const WIDE_ROW: usize = 8;
/// So does a write, if the destination has this many elements for each.
const SPARSE: usize = 4;
/// The writes that share a counter, on average.
const WRITES_PER_COUNTER: usize = 2;

/// What to scatter, and how.
#[derive(Clone)]
pub(crate) struct Scatter<'a> {
    /// With none, the values are those of the nest's one source.
    pub body: Option<&'a dyn Rows>,
    pub combine: &'a dyn Combine,
    /// The number of elements of the destination, if they fill the memory from its base on.
    pub dense: Option<usize>,
    /// The byte offsets of the destination's elements, unless each is known to get few writes.
    pub reach: Option<RangeInclusive<isize>>,
    pub cost: usize,
}

/// How the work is cut up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Split {
    /// Along this axis, whose positions have their own elements.
    Destination(usize),
    /// Among this many private copies.
    Copies(usize),
    Whole,
}

pub(crate) fn work(nest: &Nest, cost: usize) -> usize {
    map::work(
        nest,
        cost + if nest.pace(nest.destination(), &nest.axes[0]) == nest.destination().size as isize { 4 } else { 48 },
    )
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
    let first = |reduced: bool| nest.axes.iter().position(|axis| axis.reduced == reduced);
    let (kept, reduced) = (first(false), first(true));
    let pace = |axis: Option<usize>| axis.map_or(usize::MAX, |axis| nest.spread(&nest.axes[axis]));
    let is_along = pace(reduced) < pace(kept) || kept.is_none_or(|axis| nest.axes[axis].len < WIDE_ROW);
    nest.bring(kept, 0, false);
    nest.bring(nest.axes.iter().position(|axis| axis.reduced), usize::from(!is_along), true);
}

/// Orders the axes, and decides how to cut the work up.
pub(crate) fn arrange(cpu: Cpu, nest: &mut Nest, job: &Scatter<'_>) -> Split {
    let (operator, dtype) = job.combine.kind();
    let in_order = operator.is_ordered(dtype) || (cpu.checks && operator.may_overflow(dtype));
    if in_order {
        arrange_in_order(nest)
    } else {
        arrange_freely(nest)
    }
    let (volume, size) = (nest.volume(), nest.destination().size * (1 + usize::from(job.compensates())));
    let copies = job
        .dense
        .filter(|_| !in_order && job.combine.merger().is_some())
        .map_or(0, |len| (volume / (16 * len).max(4 * BLOCK)).min(COPY_BYTES / (len * size).max(1)).min(COPIES));
    let separate = (0..nest.axes.len())
        .rev()
        .find(|&axis| !nest.axes[axis].reduced && nest.axes[axis].len >= if axis == 0 { 256 } else { 2 });
    match separate {
        _ if copies > 1 => Split::Copies(copies),
        Some(axis) => Split::Destination(axis),
        None => Split::Whole,
    }
}

/// Lends `user` that many bytes of zeros. Beyond what a thread keeps, only the pages that are touched cost anything.
fn with_zeros(bytes: usize, user: &mut dyn FnMut(*mut u8) -> Result<(), Fault>) -> Result<(), Fault> {
    if bytes > KEPT {
        let zeros = RawBuffer::zeroed(bytes, Layout::new::<u8>()).map_err(|_| Fault::OutOfMemory(bytes))?;
        return user(zeros.as_ptr());
    }
    with_small_scratch(bytes, &mut |memory| {
        // SAFETY: The scratch memory has that many bytes.
        unsafe { memory.write_bytes(0, bytes) };
        user(memory)
    })
}

impl Scatter<'_> {
    /// Whether an element might get more floats than can be added to it in order.
    fn compensates(&self) -> bool {
        let (operator, dtype) = self.combine.kind();
        self.reach.is_some() && operator.adds() && !dtype.is_integer()
    }

    /// The byte offsets of the elements whose errors are kept. Where it is cheap to count the writes, that is only
    /// the stretch in which some get many.
    ///
    /// # Safety
    /// The nest is not empty, and its tables are initialised.
    unsafe fn compensated(&self, nest: &Nest) -> Result<Option<RangeInclusive<isize>>, Fault> {
        let Some(reach) = self.reach.clone().filter(|_| self.compensates()) else { return Ok(None) };
        let width: usize = nest.axes.iter().filter(|axis| is_along_row(nest, axis)).map(|axis| axis.len).product();
        let elements = reach.end().abs_diff(*reach.start()) / nest.destination().size;
        let (counters, mut found) = ((nest.volume() / width).div_ceil(WRITES_PER_COUNTER), Some(reach));
        if (width >= WIDE_ROW || elements / SPARSE > nest.volume()) && counters <= KEPT {
            with_zeros(counters, &mut |memory| {
                // SAFETY: The counters are initialised, and the caller answers for the nest.
                unsafe { crowded(nest, std::slice::from_raw_parts_mut(memory, counters)) }.map(|own| found = own)
            })?;
        }
        Ok(found)
    }

    /// Runs the `part`th of `parts` equal runs of blocks, with the destination's base moved to `base`.
    ///
    /// # Safety
    /// As for [`run`], with a destination at `base`. No other thread uses those elements, or their errors.
    unsafe fn part(
        &self,
        level: Level,
        nest: &Nest,
        base: *mut u8,
        [part, parts]: [usize; 2],
        care: Care,
    ) -> Result<(), Fault> {
        let (sources, mut destination) = (&nest.ports[..nest.ports.len() - 1], nest.destination().clone());
        destination.base = base;
        let (size, mut carver) = (destination.size, Carver::default());
        let (sink_size, flat_below) = if self.body.is_some() { (size, SHORT) } else { (0, 0) };
        let blocking = Blocking::new(nest, sources, sink_size, flat_below, BLOCK);
        let (blocks, mut feeder) =
            (Blocks::new(nest, blocking), Feeder::new(level, nest, sources, blocking, false, &mut carver));
        let (sink, mut at) = (carver.take(blocking.cols * blocking.rows * sink_size), Forms::from_slice(&nest.origin));
        with_scratch(carver.bytes, &mut |scratch| {
            feeder.scratch = scratch;
            share_of(blocks.count, part, parts).try_for_each(|n| {
                let (block, mut overflowed) = (blocks.get(n, &mut at), false);
                let sink = Grid::rows(scratch.wrapping_add(sink), size, block.cols * size);
                // SAFETY: The block is in the nest, and its values are dense rows before its pieces are applied.
                unsafe {
                    let values = match self.body {
                        Some(body) => feeder.run(body, &block, Some(sink)).map(|()| sink),
                        None => feeder.stage(&block).map(|()| feeder.grids[0]),
                    }?;
                    block.pieces(level, &destination, &mut |Piece { col, row, cols, rows, place }| {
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

    /// # Safety
    /// As for [`run`], and [`arrange`] has asked for these copies.
    unsafe fn with_copies(&self, cpu: Cpu, nest: &Nest, copies: usize) -> Result<(), Fault> {
        let (Some(merger), Some(len)) = (self.combine.merger(), self.dense) else { unreachable!("copies need both") };
        let (destination, threads) = (nest.destination(), cpu.threads(work(nest, self.cost)));
        let (bytes, together) = ((len * destination.size).next_multiple_of(128), if threads > 1 { copies } else { 1 });
        // Each copy is followed by its errors, and the last by the destination's.
        let kept = if self.compensates() { bytes } else { 0 };
        let cleared = |of: *mut u8, memory: *mut u8| {
            // SAFETY: Each call below has `kept` bytes of its own.
            unsafe { memory.write_bytes(0, kept) };
            Care { checks: false, errors: Errors { first: of.addr(), bytes: kept, memory } }
        };
        with_scratch(together * (bytes + kept) + kept, &mut |memory| {
            let memory = Partitioned(memory);
            let copy = |task: usize| memory.at(task * (bytes + kept));
            let (merging, dense) =
                (cleared(destination.base, copy(together)), |at| Grid::rows(at, destination.size, 0));
            (0..copies).step_by(together).try_for_each(|first| {
                // SAFETY: A copy has the destination's layout, and is one task's until all have ended.
                unsafe {
                    share(threads, together, &|tasks| {
                        tasks.try_for_each(|task| {
                            self.combine.clear(copy(task), len);
                            let care = cleared(copy(task), copy(task).add(bytes));
                            self.part(cpu.level, nest, copy(task), [first + task, copies], care)
                        })
                    })?;
                    for task in 0..together {
                        merger.block(cpu.level, dense(destination.base), dense(copy(task)), [len, 1], merging);
                    }
                }
                Ok(())
            })
        })
    }

    /// # Safety
    /// As for [`run`]. Positions along `axis` have their own elements.
    unsafe fn in_place(&self, cpu: Cpu, nest: &Nest, axis: Option<usize>, errors: Errors) -> Result<(), Fault> {
        let (base, threads) = (Partitioned(nest.destination().base), cpu.threads(work(nest, self.cost)));
        let care = Care { checks: cpu.checks, errors };
        let Some(axis) = axis.filter(|_| threads > 1) else {
            // SAFETY: This thread alone writes the destination.
            return unsafe { self.part(cpu.level, nest, base.at(0), [0, 1], care) };
        };
        let (len, parts) = (nest.axes[axis].len, if axis == 0 { threads } else { 4 * threads });
        share(threads, parts, &|tasks| {
            tasks.map(|task| share_of(len, task, parts)).filter(|range| !range.is_empty()).try_for_each(|range| {
                let mut part = nest.clone();
                advance(&mut part.origin, &nest.axes[axis], range.start);
                part.axes[axis].len = range.len();
                // SAFETY: Each task has its own part of an axis that separates the elements.
                unsafe { self.part(cpu.level, &part, base.at(0), [0, 1], care) }
            })
        })
    }
}

fn share_of(count: usize, part: usize, parts: usize) -> Range<usize> {
    let each = count.div_ceil(parts);
    (part * each).min(count)..((part + 1) * each).min(count)
}

/// # Safety
/// The nest's ports are valid at every position, and have the types of the job's body and operator.
/// Positions that differ along an axis that is not `reduced` have different elements.
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest, job: &Scatter<'_>) -> Result<(), Fault> {
    if nest.volume() == 0 {
        return Ok(());
    }
    let (split, nest) = (arrange(cpu, nest, job), &*nest);
    // SAFETY: The split is the one for this nest, which is not empty, and the errors cover the bytes that they say.
    unsafe {
        let axis = match split {
            Split::Copies(copies) => return job.with_copies(cpu, nest, copies),
            Split::Destination(axis) => Some(axis),
            Split::Whole => None,
        };
        let Some(offsets) = job.compensated(nest)? else { return job.in_place(cpu, nest, axis, Errors::NONE) };
        let port = nest.destination();
        let first = port.base.wrapping_offset(*offsets.start()).addr();
        let bytes = offsets.end().abs_diff(*offsets.start()) + port.size;
        with_zeros(bytes, &mut |memory| job.in_place(cpu, nest, axis, Errors { first, bytes, memory }))
    }
}

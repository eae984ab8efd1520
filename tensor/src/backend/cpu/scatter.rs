//! Combines a body's values with elements of the destination that several positions may share.
//!
//! Threads either keep to their own part of the destination, or fill private copies of it. The copies
//! depend on the sizes alone, and are merged in order, so the result does not depend on the threads.

use std::marker::PhantomData;
use std::ops::Range;

use super::blocking::{Blocking, SHORT};
use super::copy::Grid;
use super::feed::Feeder;
use super::fetch::{PADDED, Piece, Place};
use super::fold::{Fold, folder};
use super::level::{Lanes, Level, Loop};
use super::map::{self, BLOCK, Blocks};
use super::row::Rows;
use super::scratch::{Carver, with_scratch, with_shared_scratch};
use super::threads::{Cpu, Partitioned, share};
use crate::base::Element;
use crate::kernel::context::Fault;
use crate::kernel::nest::{Forms, Nest, advance};
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::Monoid;

/// The most private copies, and the most memory that they take together.
const COPIES: usize = 64;
const COPY_BYTES: usize = 8 << 20;

/// What an assignment operator does with an element and a value.
pub trait Operator<C: Element> {
    /// The element's new value.
    fn apply(isa: Isa, element: C, value: C) -> C;
    /// The operator as a reduction, if it is one.
    fn fold() -> Option<&'static dyn Fold>;
}

/// The operator of the monoid `M`.
pub struct By<M>(M);

impl<C: Element, M: Monoid<C>> Operator<C> for By<M> {
    #[inline(always)]
    fn apply(isa: Isa, element: C, value: C) -> C {
        M::combine(isa, element, value)
    }

    fn fold() -> Option<&'static dyn Fold> {
        Some(folder::<C, M>())
    }
}

/// `/=`. The body has seen to it that no integer value is zero.
pub enum Divide {}

impl<C: Arithmetic> Operator<C> for Divide {
    #[inline(always)]
    fn apply(isa: Isa, element: C, value: C) -> C {
        C::wrapping_div(isa, element, value)
    }

    fn fold() -> Option<&'static dyn Fold> {
        None
    }
}

/// An operator, with its type erased.
pub trait Combine: Sync {
    /// As [`Operator::fold`].
    fn fold(&self) -> Option<&'static dyn Fold>;

    /// Applies dense rows of `values` to `target`, in order.
    ///
    /// # Safety
    /// Both hold the block.
    unsafe fn block(&self, level: Level, target: Grid, values: Grid, cols: usize, rows: usize);

    /// # Safety
    /// There is a value for each offset, which is `PADDED` or leads to an element.
    unsafe fn gathered(&self, base: *mut u8, offsets: &[isize], values: *const u8);
}

struct Combiner<C, O>(PhantomData<fn() -> (C, O)>);

/// The operator `O` on `C`.
#[inline]
pub fn combiner<C: Element, O: Operator<C> + 'static>() -> &'static dyn Combine {
    &Combiner::<C, O>(PhantomData)
}

impl<C: Element, O: Operator<C>> Combine for Combiner<C, O> {
    fn fold(&self) -> Option<&'static dyn Fold> {
        O::fold()
    }

    unsafe fn block(&self, level: Level, target: Grid, values: Grid, cols: usize, rows: usize) {
        // SAFETY: The caller's promise.
        unsafe { level.run(&Apply::<C, O> { target, values, cols, rows, types: PhantomData }) }
    }

    unsafe fn gathered(&self, base: *mut u8, offsets: &[isize], values: *const u8) {
        for (n, &offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != PADDED) {
            // SAFETY: The caller's promise.
            unsafe {
                let element = base.offset(offset).cast::<C>();
                *element = O::apply(Isa::BASELINE, *element, *values.cast::<C>().add(n));
            }
        }
    }
}

struct Apply<C, O> {
    target: Grid,
    values: Grid,
    cols: usize,
    rows: usize,
    types: PhantomData<(C, O)>,
}

impl<C: Element, O: Operator<C>> Loop for Apply<C, O> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(&self, _: [*mut u8; 4]) {
        let Self { target, values, cols, rows, .. } = *self;
        let step = target.col / size_of::<C>() as isize;
        for row in 0..rows {
            let (elements, values) = (target.at(0, row).cast::<C>(), values.at(0, row).cast::<C>());
            // The compiler adds a vector version of this loop for a step of 1.
            for col in 0..cols {
                // SAFETY: The caller of `block` vouches for both.
                unsafe {
                    let element = elements.offset(col as isize * step);
                    *element = O::apply(L::ISA, *element, *values.add(col));
                }
            }
        }
    }
}

/// What to scatter, and how.
#[derive(Clone, Copy)]
pub(crate) struct Scatter<'a> {
    pub body: &'a dyn Rows,
    pub combine: &'a dyn Combine,
    /// The number of elements of the destination, if they fill the memory from its base on.
    pub dense: Option<usize>,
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

/// Orders the axes, and decides how to cut the work up.
pub(crate) fn arrange(nest: &mut Nest, job: &Scatter<'_>) -> Split {
    nest.sort_axes();
    nest.merge_axes();
    (nest.axes.len()..2).for_each(|axis| nest.bring(None, axis, true));
    // Blocks run along the first two axes. A short one, such as a window's, would make them too small to pay.
    for place in 0..2 {
        if nest.axes[place].len < 8 && nest.axes[0].len < 256 {
            let longer = (place + 1..nest.axes.len()).find(|&axis| nest.axes[axis].len >= 8);
            nest.bring(longer.or(Some(place)), place, true);
        }
    }
    let (volume, size) = (nest.volume(), nest.destination().size);
    let copies = job
        .dense
        .filter(|_| job.combine.fold().is_some())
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

impl Scatter<'_> {
    /// Runs the `part`th of `parts` equal runs of blocks, with the destination's base moved to `base`.
    unsafe fn part(&self, level: Level, nest: &Nest, base: *mut u8, part: usize, parts: usize) -> Result<(), Fault> {
        let (sources, mut destination) = (&nest.ports[..nest.ports.len() - 1], nest.destination().clone());
        destination.base = base;
        let (size, mut carver) = (destination.size, Carver::default());
        let blocking = Blocking::new(nest, sources, size, SHORT, BLOCK);
        let (blocks, mut feeder) =
            (Blocks::new(nest, blocking), Feeder::new(level, nest, sources, blocking, false, &mut carver));
        let (values, mut at) = (carver.take(blocking.cols * blocking.rows * size), Forms::from_slice(&nest.origin));
        with_scratch(carver.bytes, &mut |scratch| {
            feeder.scratch = scratch;
            share_of(blocks.count, part, parts).try_for_each(|n| {
                let block = blocks.get(n, &mut at);
                let sink = Grid::rows(scratch.wrapping_add(values), size, block.cols * size);
                // SAFETY: The caller's promise; the body fills the sink before its pieces are applied.
                unsafe {
                    feeder.run(self.body, &block, Some(sink))?;
                    block.pieces(level, &destination, &mut |Piece { col, row, cols, rows, place }| match place {
                        Place::Regular(target) => self.combine.block(level, target, sink.from(col, row), cols, rows),
                        Place::Gathered(offsets) => self.combine.gathered(base, offsets, sink.at(col, row)),
                        Place::Padded | Place::Outside(_) => {}
                    })
                }
            })
        })
    }

    unsafe fn with_copies(&self, cpu: Cpu, nest: &Nest, copies: usize) -> Result<(), Fault> {
        let (Some(fold), Some(len)) = (self.combine.fold(), self.dense) else { unreachable!("copies need both") };
        let (destination, threads) = (nest.destination(), cpu.threads(work(nest, self.cost)));
        let (bytes, together) = ((len * destination.size).next_multiple_of(128), if threads > 1 { copies } else { 1 });
        let size = destination.size;
        let lend = if threads > 1 { with_shared_scratch } else { with_scratch };
        lend(together * bytes, &mut |memory| {
            let memory = Partitioned(memory);
            (0..copies).step_by(together).try_for_each(|first| {
                // SAFETY: The caller's promise. A copy has the destination's layout, and is one task's.
                unsafe {
                    share(threads, together, &|tasks| {
                        tasks.try_for_each(|task| {
                            let copy = memory.at(task * bytes);
                            (0..len).for_each(|n| _ = fold.identity(copy.add(n * size)));
                            self.part(cpu.level, nest, copy, first + task, copies)
                        })
                    })?;
                    (0..together)
                        .for_each(|task| fold.merge(cpu.level, destination.base, memory.at(task * bytes), len));
                }
                Ok(())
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
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest, job: Scatter<'_>) -> Result<(), Fault> {
    if nest.volume() == 0 {
        return Ok(());
    }
    let (split, nest) = (arrange(nest, &job), &*nest);
    // SAFETY: The caller's promise; each task has its own part of an axis that separates the elements.
    unsafe {
        match (split, cpu.threads(work(nest, job.cost))) {
            (Split::Copies(copies), _) => job.with_copies(cpu, nest, copies),
            (Split::Destination(axis), threads @ 2..) => {
                let (len, parts) = (nest.axes[axis].len, if axis == 0 { threads } else { 4 * threads });
                share(threads, parts, &|tasks| {
                    tasks.map(|task| share_of(len, task, parts)).filter(|range| !range.is_empty()).try_for_each(
                        |range| {
                            let mut part = nest.clone();
                            advance(&mut part.origin, &nest.axes[axis], range.start);
                            part.axes[axis].len = range.len();
                            job.part(cpu.level, &part, nest.destination().base, 0, 1)
                        },
                    )
                })
            }
            _ => job.part(cpu.level, nest, nest.destination().base, 0, 1),
        }
    }
}

//! The vector loops of `argmin` and `argmax`.
//!
//! A list of accumulators is the positions, as `i64`s, and then the values found there.

use std::marker::PhantomData;

use super::fold::{Direction, Fold, Folding};
use super::fold_loops::{Plain, line};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::store_barrier::StoreBarrier;
use crate::ir::formula::Reducer;
use crate::math::Isa;
use crate::math::methods::Compare;
use crate::math::monoid::Extreme;
use crate::plan::target::Level;

/// The columns that are searched together.
const STRIP: usize = 512;

struct Finder<C, M>(PhantomData<fn() -> (C, M)>);

/// The position of the extreme value.
#[inline]
pub fn finder<C: Compare, M: Extreme<C>>() -> &'static dyn Fold {
    &Finder::<C, M>(PhantomData)
}

/// A value follows 8-byte positions, so a 16-byte one may be unaligned.
#[repr(C, packed)]
struct Unaligned<C>(C);

#[inline(always)]
fn split<C>(accumulators: *mut u8, count: usize) -> (*mut i64, *mut Unaligned<C>) {
    (accumulators.cast(), accumulators.cast::<i64>().wrapping_add(count).cast())
}

impl<C: Compare, M: Extreme<C>> Fold for Finder<C, M> {
    fn reducer(&self) -> Reducer {
        Reducer { finds: true, ..M::reducer() }
    }

    unsafe fn fold(&self, level: Level, folding: &Folding) {
        // SAFETY: The block is valid and not empty, and each of its accumulators is a position and a value.
        unsafe { folding.run(level, &Search::<C, M>(folding, PhantomData), size_of::<i64>() + size_of::<C>()) }
    }

    unsafe fn merge(&self, _: Level, earlier: *mut u8, later: *mut u8, count: usize) {
        let ((positions, values), (later_positions, later_values)) =
            (split::<C>(earlier, count), split::<C>(later, count));
        for n in 0..count {
            // SAFETY: Both lists have `count` initialised positions and values, and they do not overlap.
            unsafe {
                if M::displaces(Isa::BASELINE, (*values.add(n)).0, (*later_values.add(n)).0) {
                    (*positions.add(n), (*values.add(n)).0) = (*later_positions.add(n), (*later_values.add(n)).0);
                }
            }
        }
    }

    fn plain(&self) -> &dyn Fold {
        unreachable!("a position is found along one axis, and is never added to")
    }
}

struct Search<'a, C, M>(&'a Folding, PhantomData<(C, M)>);

impl<C: Compare, M: Extreme<C>> Compiled for Search<'_, C, M> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [accumulators, ..]: [*mut u8; 4]) {
        let folding = *self.0;
        let Folding { cols, rows, fresh, position, .. } = folding;
        // SAFETY: The block is valid and not empty, and has a position and a value for each result of its direction.
        unsafe {
            if folding.direction == Direction::Across {
                // Finding the value and then its first place takes two loops that vectorise, not one that does not.
                let (positions, values) = split::<C>(accumulators, rows);
                for row in 0..rows {
                    let source = folding.row::<C>(row);
                    let best = line::<C, Plain<M>>(L::ISA, source, cols);
                    if fresh || M::displaces(L::ISA, (*values.add(row)).0, best) {
                        let mut first = u32::MAX;
                        for col in 0..cols {
                            let value = *source[0].add(col);
                            first = first.min(if (value == best) | C::unordered(L::ISA, value) {
                                col as u32
                            } else {
                                u32::MAX
                            });
                        }
                        (*positions.add(row), (*values.add(row)).0) = (position + i64::from(first), best);
                    }
                }
                return;
            }
            let ((positions, values), barrier) = (split::<C>(accumulators, cols), StoreBarrier::new::<L>());
            // A strip's rows are counted in 32 bits, so that its loop is as wide as one over the values alone.
            for start in (0..cols).step_by(STRIP) {
                let (width, line) = (STRIP.min(cols - start), |row: usize| folding.row::<C>(row)[0].add(start));
                let (mut best, mut found) = ([C::ZERO; STRIP], [0u32; STRIP]);
                line(0).copy_to_nonoverlapping(best.as_mut_ptr(), width);
                for row in 1..rows {
                    let source = line(row);
                    for col in 0..width {
                        let (value, held, place) = (*source.add(col), best[col], found[col]);
                        let (value, place) =
                            if M::displaces(L::ISA, held, value) { (value, row as u32) } else { (held, place) };
                        (best[col], found[col]) = (barrier.over(value), barrier.over(place));
                    }
                }
                let (positions, values) = (positions.add(start), values.add(start));
                for col in 0..width {
                    let new = (position + i64::from(found[col]), best[col]);
                    let held = if fresh { new } else { (*positions.add(col), (*values.add(col)).0) };
                    let (place, value) = if M::displaces(L::ISA, held.1, new.1) { new } else { held };
                    (*positions.add(col), (*values.add(col)).0) = (barrier.over(place), barrier.over(value));
                }
            }
        }
    }
}

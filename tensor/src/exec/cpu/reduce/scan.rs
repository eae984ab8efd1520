//! Running results along the middle axis of dense elements.

use std::marker::PhantomData;

use crate::base::Element;
use crate::exec::cpu::body::dispatch::{Compiled, Exclusive, Simd};
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::ir::formula::Reducer;
use crate::math::Isa;
use crate::math::monoid::Monoid;
use crate::math::summation::Total;
use crate::plan::cpu::map::Scanning;
use crate::plan::target::Level;

/// Some columns of some consecutive planes.
pub struct ScanColumns {
    source: *const u8,
    target: *mut u8,
    /// The number of planes, the scanned axis's length, and the distance between its positions, in elements.
    shape: [usize; 3],
    cols: usize,
}

/// A scan, with its type erased.
pub trait Scan: Sync {
    /// Its reduction, for the planner.
    fn reducer(&self) -> Reducer;

    /// # Safety
    /// The columns are in both arrays, which do not overlap. There is room for two elements for each.
    unsafe fn run(&self, level: Level, columns: &ScanColumns, totals: Exclusive<'_>);
}

/// The scan of `C` by the monoid `M`.
pub(crate) struct Scanner<C, M>(pub PhantomData<fn() -> (C, M)>);

impl<C: Element, M: Monoid<C>> Scan for Scanner<C, M> {
    fn reducer(&self) -> Reducer {
        M::reducer()
    }

    unsafe fn run(&self, level: Level, columns: &ScanColumns, totals: Exclusive<'_>) {
        // SAFETY: The loop stays within the columns, and a total is two elements.
        unsafe { level.run_into(&(self, columns), [totals, &mut [], &mut [], &mut []]) }
    }
}

impl<C: Element, M: Monoid<C>> Compiled for (&Scanner<C, M>, &ScanColumns) {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [totals, ..]: [*mut u8; 4]) {
        let (&ScanColumns { source, target, shape: [planes, len, pitch], cols }, totals) =
            (self.1, totals.cast::<Total<C, M>>());
        for plane in 0..planes {
            // SAFETY: The planes' columns are in both arrays, and there is room for a total for each.
            unsafe {
                let (source, target) =
                    (source.cast::<C>().add(plane * len * pitch), target.cast::<C>().add(plane * len * pitch));
                if pitch == 1 {
                    scan_lane::<C, M>(L::ISA, source, target, len, [size_of::<C>() as isize; 2]);
                    continue;
                }
                target.copy_from_nonoverlapping(source, cols);
                for col in 0..cols {
                    totals.add(col).write(Total::new(*source.add(col)));
                }
                for start in (1..len).map(|n| n * pitch) {
                    for col in 0..cols {
                        let total = (*totals.add(col)).with(L::ISA, *source.add(start + col));
                        (*totals.add(col), *target.add(start + col)) = (total, total.get());
                    }
                }
            }
        }
    }
}

/// # Safety
/// Both lanes have `len` elements, at least one, which are these many bytes apart.
#[inline(always)]
pub(crate) unsafe fn scan_lane<C: Element, M: Monoid<C>>(
    isa: Isa,
    source: *const C,
    target: *mut C,
    len: usize,
    [from, to]: [isize; 2],
) {
    // SAFETY: Every position is below `len`.
    unsafe {
        let mut total = Total::<C, M>::new(*source);
        *target = *source;
        for n in 1..len as isize {
            total = total.with(isa, *source.byte_offset(n * from));
            *target.byte_offset(n * to) = total.get();
        }
    }
}

/// # Safety
/// The nest is valid, has the scan's type, and the plan is its own.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    plan: &Scanning,
    threads: usize,
    scan: &dyn Scan,
) -> Result<(), Fault> {
    let ([inner, len, outer], &Scanning { width, together }) = ([0, 1, 2].map(|axis| nest.axes[axis].len), plan);
    let (strips, size) = (inner.div_ceil(width), nest.destination().size);
    share(threads, outer.div_ceil(together) * strips, &|tasks| {
        with_scratch(2 * width * size, &mut |totals| {
            for (plane, col) in tasks.map(|task| (task / strips * together, task % strips * width)) {
                let [source, target] =
                    [0, 1].map(|port| nest.base(&nest.ports[port]).wrapping_add((plane * len * inner + col) * size));
                let columns = ScanColumns {
                    source,
                    target,
                    shape: [together.min(outer - plane), len, inner],
                    cols: width.min(inner - col),
                };
                // SAFETY: These planes and columns are in the dense arrays, and are this task's alone, as the totals are.
                unsafe { scan.run(level, &columns, std::slice::from_raw_parts_mut(totals.cast(), 2 * width * size)) };
            }
            Ok(())
        })
    })
}

//! Running totals along one axis of dense elements.

use std::marker::PhantomData;

use super::level::{Lanes, Loop};
use super::scratch::with_scratch;
use super::threads::{Cpu, Partitioned, share};
use crate::base::Element;
use crate::math::monoid::Monoid;
use crate::math::summation::Total;

/// The most columns whose totals are kept together.
const WIDTH: usize = 4096;

struct Running<C, M> {
    source: *const C,
    target: *mut C,
    /// The number of slabs, the axis's length, and the distance between its positions.
    shape: [usize; 3],
    cols: usize,
    monoid: PhantomData<M>,
}

impl<C: Element, M: Monoid<C>> Loop for Running<C, M> {
    #[inline(always)]
    unsafe fn run<L: Lanes>(&self, [totals, ..]: [*mut u8; 4]) {
        let ([slabs, len, pitch], cols, totals) = (self.shape, self.cols, totals.cast::<Total<C, M>>());
        for slab in 0..slabs {
            // SAFETY: The slabs' columns are in both arrays, and there is room for a total for each.
            unsafe {
                let (source, target) = (self.source.add(slab * len * pitch), self.target.add(slab * len * pitch));
                target.copy_from_nonoverlapping(source, cols);
                if pitch == 1 {
                    let mut total = Total::<C, M>::new(*source);
                    for n in 1..len {
                        total = total.with(L::ISA, *source.add(n));
                        *target.add(n) = total.get();
                    }
                    continue;
                }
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

/// Scans the middle axis of a row-major array.
///
/// # Safety
/// `target` has room for as many elements as `source`, and overlaps nothing.
pub(crate) unsafe fn run<C: Element, M: Monoid<C>>(
    cpu: Cpu,
    source: &[C],
    target: *mut C,
    [outer, len, inner]: [usize; 3],
) {
    assert_eq!(source.len(), outer * len * inner);
    if source.is_empty() {
        return;
    }
    let threads = cpu.threads(source.len().saturating_mul(if inner == 1 { 64 } else { 16 }));
    let width = if outer < threads { inner.div_ceil(threads).clamp(64, WIDTH) } else { WIDTH };
    let (strips, together, target) = (inner.div_ceil(width), (WIDTH / (len * inner)).max(1), Partitioned(target));
    let bytes = width.min(inner) * size_of::<Total<C, M>>();
    let outcome = share(threads, outer.div_ceil(together) * strips, &|tasks| {
        with_scratch(bytes, &mut |totals| {
            for (slab, col) in tasks.map(|task| (task / strips * together, task % strips * width)) {
                let (start, shape) = (slab * len * inner + col, [together.min(outer - slab), len, inner]);
                let (source, cols) = (source[start..].as_ptr(), width.min(inner - col));
                let running = Running::<C, M> { source, target: target.at(start), shape, cols, monoid: PhantomData };
                // SAFETY: These slabs and columns are in the array, and are this task's alone, as the totals are.
                unsafe {
                    let totals = std::slice::from_raw_parts_mut(totals.cast(), bytes);
                    cpu.level.run_into(&running, [totals, &mut [], &mut [], &mut []]);
                }
            }
            Ok(())
        })
    });
    outcome.expect("a scan has no faults, and its totals fit on the stack");
}

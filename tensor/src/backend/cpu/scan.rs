//! Running totals along one axis of dense elements.

use std::marker::PhantomData;

use super::level::{Lanes, Loop};
use super::threads::{Cpu, Partitioned, share};
use crate::base::Element;
use crate::math::monoid::Monoid;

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
    unsafe fn run<L: Lanes>(&self, _: [*mut u8; 4]) {
        let Self { shape: [slabs, len, pitch], cols, .. } = *self;
        for slab in 0..slabs {
            // SAFETY: `run`'s caller vouches for the elements.
            unsafe {
                let (source, target) = (self.source.add(slab * len * pitch), self.target.add(slab * len * pitch));
                if pitch == 1 {
                    let mut total = *source;
                    *target = total;
                    for n in 1..len {
                        total = M::combine(L::ISA, total, *source.add(n));
                        *target.add(n) = total;
                    }
                    continue;
                }
                target.copy_from_nonoverlapping(source, cols);
                for start in (1..len).map(|n| n * pitch) {
                    for n in start..start + cols {
                        *target.add(n) = M::combine(L::ISA, *target.add(n - pitch), *source.add(n));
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
    let outcome = share(threads, outer.div_ceil(together) * strips, &|tasks| {
        for (slab, col) in tasks.map(|task| (task / strips * together, task % strips * width)) {
            let (start, shape) = (slab * len * inner + col, [together.min(outer - slab), len, inner]);
            let (source, cols) = (source[start..].as_ptr(), width.min(inner - col));
            // SAFETY: These slabs and columns are in the array, and are this task's alone.
            unsafe {
                cpu.level.run(&Running::<C, M> { source, target: target.at(start), shape, cols, monoid: PhantomData })
            };
        }
        Ok(())
    });
    outcome.expect("a scan has no faults");
}

//! Finds the true flags of a mask on a device.

use crate::base::needs_drivers;
use crate::layout::{Dyn, R1};
use crate::{Tensor, TensorRef, comprehend};

/// The row-major positions of the true flags of a mask on a device. Only their number comes to the host.
#[track_caller]
pub(super) fn true_positions(mask: &TensorRef<bool, Dyn>) -> Tensor<i64, R1> {
    needs_drivers!();
    let flags = mask.flatten();
    let ranks = flags.cumsum(0);
    let count = if flags.is_empty() { 0 } else { ranks.slice_axis(0, flags.len() - 1..).item() };
    // The `n`th is the first whose running count passes `n`.
    let len = flags.len() as i64;
    comprehend!([n] = {
        let mut low = 0i64;
        let mut high = len - 1;
        while low < high {
            let middle = (low + high) / 2;
            if ranks[clamp(middle)] > n { high = middle; } else { low = middle + 1; }
        }
        low
    } for n in 0..count)
}

/// For each axis of `shape`, the indices along it of some row-major positions.
#[track_caller]
pub(super) fn unravel(positions: &TensorRef<i64, R1>, shape: &[usize]) -> Vec<Tensor<i64, R1>> {
    needs_drivers!();
    let along = |axis: usize| {
        let (inside, len) = (shape[axis + 1..].iter().product::<usize>() as i64, shape[axis] as i64);
        crate::fuse!(positions / inside % len)
    };
    (0..shape.len()).map(along).collect()
}

/// Where each element of a masked assignment comes from, if the old elements are followed by `count` new ones.
#[inline]
#[track_caller]
pub(super) fn sources(flags: &TensorRef<bool, R1>, count: usize) -> Tensor<i64, R1> {
    needs_drivers!();
    let (ranks, len, count) = (flags.cumsum(0), flags.len() as i64, count as i64);
    comprehend!([n] = if flags[n] { len + ranks[n].min(count) - 1 } else { n })
}

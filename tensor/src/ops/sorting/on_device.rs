//! Sorting on a device: a merge sort in which each element finds its own place, by a binary search.

use crate::base::needs_drivers;
use crate::{Device, Ordered, R2, Rank, Tensor, TensorCow, TensorRef, comprehend, s};

/// For each place of each row, where its value is before neighbouring sorted runs of `width` are merged.
/// NaN is the largest value, and a tie goes to the first run.
fn merge<T: Ordered>(values: &TensorRef<T, R2>, width: i64) -> Tensor<i64, R2> {
    let len = values.shape()[1] as i64;
    // The search finds how many of the places before this one are filled from the first run.
    comprehend!([row, n] = {
        let first = n - n % (2 * width);
        let second = (first + width).min(len);
        let end = (second + width).min(len);
        let mut low = first.max(n - (end - second));
        let mut high = second.min(n);
        while low < high {
            let middle = (low + high) / 2;
            let later = values[row, clamp(second + n - middle - 1)];
            if values[row, clamp(middle)] <= later || later != later { low = middle + 1; } else { high = middle; }
        }
        let other = second + n - low;
        let later = values[row, clamp(other)];
        if low < second && (other >= end || values[row, clamp(low)] <= later || later != later) { low } else { other }
    } for n in 0..len)
}

/// The position of each element in its row.
fn positions(device: Device, [rows, len]: [usize; 2]) -> Tensor<i64, R2> {
    needs_drivers!();
    comprehend!(#[on(device)] [row, n] = n for row in 0..rows, n in 0..len)
}

/// The indices of the `count` first elements of each lane along `axis`, in sorted order. Equal ones keep theirs.
#[track_caller]
pub(super) fn first_indices<T: Ordered, R: Rank>(
    x: &TensorRef<T, R>,
    axis: usize,
    count: usize,
    descending: bool,
) -> Tensor<i64, R> {
    needs_drivers!();
    let (lanes, len) = (x.swap_axes(axis, -1), x.axes().0[axis]);
    let shape = [x.len() / len.max(1), len];
    let (rows, positions) = (lanes.reshape(shape), positions(x.device(), shape));
    // Reversing both before and after a sort makes it descend, and leaves ties in their order.
    let facing = s![.., ..;if descending { -1 } else { 1 }];
    let (mut values, mut order) = (TensorCow::from(rows.slice(facing)), TensorCow::from(positions.slice(facing)));
    for width in (0..).map(|pass| 1 << pass).take_while(|&width| width < len as i64) {
        let from = merge(&values, width);
        (values, order) = (values.take_along_axis(1, &from).into(), order.take_along_axis(1, &from).into());
    }
    order.slice(facing).reshape(lanes.shape()).slice_axis(-1, ..count).swap_axes(axis, -1).to_owned()
}

//! Sorting on a device: a merge sort in which each element finds its own place, by a binary search.

use crate::{DType, Element, Ordered, R2, Rank, Tensor, TensorRef, comprehend, ufunc};

ufunc! {
    /// Keys in the order of the values. The two zeros tie, and so do all NaNs, which come last.
    fn float_key(value: f64) -> u64 {
        let bits = (value + 0.0).to_bits();
        if value.is_nan() { u64::MAX } else if value < 0.0 { !bits } else { bits | 1 << 63 }
    }
}

/// For each row of `keys`, the positions that sort it. Equal keys keep their order.
fn order(mut keys: Tensor<u64, R2>) -> Tensor<i64, R2> {
    let len = keys.shape()[1] as i64;
    let mut order = comprehend!([row, n] = if keys[row, n] == 0 { n } else { n });
    for width in (0..).map(|pass| 1i64 << pass).take_while(|&width| width < len) {
        // Each place of two merged runs finds how many of those before it come from the first run.
        let from = comprehend!([row, n] = {
            let first = n - n % (2 * width);
            let second = (first + width).min(len);
            let end = (second + width).min(len);
            let mut low = first.max(n - (end - second));
            let mut high = second.min(n);
            while low < high {
                let middle = (low + high) / 2;
                if keys[row, clamp(middle)] <= keys[row, clamp(second + n - middle - 1)] { low = middle + 1; } else { high = middle; }
            }
            let other = second + n - low;
            if low < second && (other >= end || keys[row, clamp(low)] <= keys[row, clamp(other)]) { low } else { other }
        } for n in 0..len);
        (keys, order) = (keys.take_along_axis(1, &from), order.take_along_axis(1, &from));
    }
    order
}

/// The words of each element's key, the least significant first.
fn key_words<T: Ordered>(rows: &TensorRef<T, R2>) -> Vec<Tensor<u64, R2>> {
    let sign = if T::LEAST < T::ZERO { 1u64 << 63 } else { 0 };
    if const { matches!(T::DTYPE, DType::F16 | DType::Bf16 | DType::F32 | DType::F64) } {
        vec![float_key(&rows.cast::<f64>())]
    } else if const { size_of::<T>() <= 8 } {
        vec![flipped(rows.cast(), sign)]
    } else {
        let wide = rows.cast::<u128>();
        vec![wide.cast(), flipped(crate::fuse!((wide >> 64u32) as u64), sign)]
    }
}

fn flipped(keys: Tensor<u64, R2>, bits: u64) -> Tensor<u64, R2> {
    keys ^ bits
}

fn order_of_words(words: Vec<Tensor<u64, R2>>, descending: bool) -> Tensor<i64, R2> {
    let mut words = words.into_iter().map(|word| if descending { flipped(word, u64::MAX) } else { word });
    let first = order(words.next().expect("a key has a word"));
    words.fold(first, |earlier, word| earlier.take_along_axis(1, order(word.take_along_axis(1, &earlier))))
}

/// The indices of the `count` first elements of each lane along `axis`, in sorted order.
#[track_caller]
pub(super) fn first_indices<T: Ordered + Element, R: Rank>(
    x: &TensorRef<T, R>,
    axis: usize,
    count: usize,
    descending: bool,
) -> Tensor<i64, R> {
    let (lanes, len) = (x.swap_axes(axis, -1), x.axes().0[axis]);
    let sorted = order_of_words(key_words(&lanes.reshape([x.len() / len.max(1), len])), descending);
    sorted.into_shape(lanes.shape()).slice_axis(-1, ..count).swap_axes(axis, -1).to_owned()
}

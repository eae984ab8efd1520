//! What `tensor!` expands to.

use std::iter;

use super::Tensor;
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Dims, Order, Rank};

/// Nested lists, flattened.
#[inline]
#[track_caller]
pub fn list<R: Rank, T, const N: usize>(shape: &[usize], elements: [T; N]) -> Tensor<T, R> {
    Tensor::collect("tensor!", shape, elements.into_iter()).or_panic()
}

/// `[row; count]`
#[track_caller]
pub fn repeat<T: Clone, R: Rank>(row: Tensor<T, R>, count: usize) -> Tensor<T, R::Larger> {
    let shape = with_leading(count, row.axes().0);
    row.broadcast_to(&shape).to_owned().reinterpret(&shape, Order::RowMajor)
}

/// A list of at least one row, whose lengths may be known only now.
#[track_caller]
pub fn stack<T, R: Rank, const N: usize>(rows: [Tensor<T, R>; N]) -> Tensor<T, R::Larger> {
    let first = rows[0].shape();
    if let Some((index, row)) = rows.iter().enumerate().find(|(_, row)| row.shape() != first) {
        let detail = format_args!("row {index} has shape {:?}, but the first has {first:?}", row.shape());
        return Err(Error::shape("tensor!", detail)).or_panic();
    }
    Tensor::collect("tensor!", &with_leading(N, first.as_ref()), rows.into_iter().flatten()).or_panic()
}

fn with_leading(len: usize, shape: &[usize]) -> Dims {
    iter::once(len).chain(shape.iter().copied()).collect()
}

//! Tensors and views: making, reading, moving and sorting their elements.
#![forbid(unsafe_code)]

mod chains;
mod construction;
mod copies;
mod iteration;
mod literals;
mod model;
mod movement;
mod ownership;
mod printing;
mod random;
mod sorting;
mod views;

use tensor::prelude::*;

/// 0, 1, 2 and so on, in row-major order.
fn counting<R: Rank>(shape: impl tensor::IntoShape<R>) -> Tensor<i32, R> {
    let mut next = 0..;
    Tensor::from_fn(shape, |_| next.next().unwrap())
}

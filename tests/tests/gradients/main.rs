//! Gradients, against finite differences on every device; and training.

mod activations;
mod bodies;
mod built_in;
mod comprehensions;
mod corners;
mod extremes;
mod graph;
mod range;
mod recurrences;
mod slices;
mod training;
mod views;

use std::cell::Cell;

use tensor::autograd::check_gradients;
use tensor::prelude::*;

/// Makes the operands of one case, on one device.
struct Inputs {
    rng: Rng,
    device: Device,
}

impl Inputs {
    fn on_each_device() -> impl Iterator<Item = Self> {
        Device::all().into_iter().map(|device| Self { rng: Rng::seed(1), device })
    }

    /// A leaf with values in this range.
    fn within<R: Rank>(&mut self, shape: impl tensor::IntoShape<R>, range: std::ops::Range<f64>) -> Var<f64, R> {
        self.rng.uniform(shape, range).to(self.device).unwrap().require_grad()
    }

    fn leaf<R: Rank>(&mut self, shape: impl tensor::IntoShape<R>) -> Var<f64, R> {
        self.within(shape, -1.0..1.0)
    }

    fn put<T: Element, R: Rank>(&self, values: Tensor<T, R>) -> Tensor<T, R> {
        values.to(self.device).unwrap()
    }
}

/// Checks a function of some leaves. They have run-time ranks here, so that the checker is compiled once.
#[track_caller]
fn check_leaves(mut leaves: Vec<Var<f64>>, function: &dyn Fn(&[Var<f64>]) -> Var<f64>) {
    thread_local!(static ON_DEVICES: Cell<usize> = const { Cell::new(0) });
    let device = leaves[0].device();
    if device != Device::Cpu && !ON_DEVICES.replace(ON_DEVICES.get() + 1).is_multiple_of(tensor_tests::stride()) {
        return;
    }
    if let Err(mismatch) = check_gradients(&mut leaves, |leaves| function(leaves)) {
        panic!("on {device}: {mismatch}");
    }
}

/// `check!(a, b => expression)` checks the expression's gradient by those leaves.
macro_rules! check {
    ($($leaf:ident),+ => $value:expr) => {
        crate::check_leaves(vec![$($leaf.value().clone().into_dyn().require_grad()),+], &|leaves| {
            let [$($leaf),+] = leaves else { unreachable!() };
            $value.into_dyn()
        })
    };
}
use check;

/// The gradient of the sum of a result, in logical order.
#[track_caller]
fn gradient<T: Float, R: Rank, S: Rank>(result: &Var<T, S>, leaf: &Var<T, R>) -> Vec<T> {
    result.backward_with(&result.value().ones_like()).get(leaf).expect("it has a gradient").to_vec()
}

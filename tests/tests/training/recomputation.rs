//! `checkpoint`, which runs part of the forward pass again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tensor::autograd::{check_gradients, checkpoint};
use tensor::optim::Sgd;
use tensor::prelude::*;

use crate::{Weights, allocated, assert_says, descent, leaf, panic_of};

#[derive(Clone, Params)]
struct Block {
    w: Var<f64, R2>,
    b: Var<f64, R1>,
}

impl Block {
    fn new(rng: &mut Rng) -> Self {
        Self { w: rng.normal([3, 3], 0.0, 1.0).require_grad(), b: rng.normal([3], 0.0, 1.0).require_grad() }
    }

    fn forward(&self, x: &Var<f64, R2>) -> Var<f64, R2> {
        (x.matmul(&self.w.t()) + &self.b).tanh()
    }

    fn recomputed(&self, x: &Var<f64, R2>) -> Var<f64, R2> {
        let (block, x) = (self.clone(), x.clone());
        checkpoint(move || block.forward(&x))
    }
}

#[test]
fn gradients_reach_leaves_and_computed_vars() {
    for device in Device::all() {
        let mut rng = Rng::seed(0).on(device).unwrap();
        let mut model = (Block::new(&mut rng), Block::new(&mut rng));
        check_gradients(&mut model, |(first, second)| {
            let x = first.w.sin();
            let h = first.recomputed(&x) + &x;
            let (inner, skip) = (Arc::new(second.clone()), h.clone());
            let (y, same, unused, list) = checkpoint(move || {
                let y = inner.recomputed(&inner.recomputed(&skip).t());
                (y.clone(), skip.clone(), y.exp(), vec![y.sum(), inner.b.detach().sum() * 0.0])
            });
            assert_eq!(unused.requires_grad(), h.requires_grad());
            first.recomputed(&y) * same + h * &list[0] + &list[1]
        })
        .unwrap();
    }
}

#[test]
fn what_comes_before_runs_once_and_after_all_its_uses() {
    let (w, calls, runs) = (leaf(3.0), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let x = Var::custom(w.value().clone(), &w, move |dy| (counter.fetch_add(1, Relaxed), dy).1);
    let square = || {
        let (x, runs) = (x.clone(), runs.clone());
        checkpoint(move || {
            let y = x.square();
            assert_eq!(y.requires_grad(), runs.fetch_add(1, Relaxed) >= 3);
            y
        })
    };
    let (y, _unused) = (&x + square() + square() + &x, square());
    assert_eq!(y.backward().get(&w).unwrap(), &tensor![14.0]);
    assert_eq!((calls.load(Relaxed), runs.load(Relaxed)), (1, 5));
    assert_eq!(no_grad(|| y.backward()).get(&w).unwrap(), &tensor![14.0]);
}

#[test]
fn the_values_in_between_are_not_kept() {
    const LEN: usize = 1 << 14;
    let w = Tensor::<f32, R1>::ones([LEN]).require_grad();
    let block = |x: &Weights| (0..8).fold(x.clone(), |x, _| x.sin());
    let peak = |each: &(dyn Fn(Weights) -> Weights + Sync)| {
        let run = || drop((0..8).fold(w.clone(), |x, _| each(x)).sum().backward());
        run();
        allocated(run).bytes_max / (4 * LEN as u64)
    };
    let (stored, recomputed) = (peak(&|x| block(&x)), peak(&|x| checkpoint(move || block(&x))));
    assert!(stored >= 63 && recomputed <= 20, "{stored} tensors against {recomputed}");
}

#[test]
fn nothing_is_kept_unless_a_gradient_is_needed() {
    let w = Arc::new(leaf(1.0));
    let of = |compute: fn(&Weights) -> Weights| {
        let w = w.clone();
        checkpoint(move || compute(&w))
    };
    let constants = [no_grad(|| of(Var::exp)), of(|w| w.detach().exp()), of(|w| no_grad(|| w.exp()))];
    assert!(!constants.iter().any(Var::requires_grad) && Arc::strong_count(&w) == 1);
    assert_eq!(of(Var::clone).backward().get(&w).unwrap(), &tensor![1.0]);
}

#[test]
fn it_keeps_the_weights_that_it_saw() {
    let (mut w, mut sgd) = (leaf(1.0), Sgd::new(0.25));
    let loss_of = |w: Weights| checkpoint(move || w.square());
    let (old, first) = (w.clone(), loss_of(w.clone()));
    for _ in 0..3 {
        let loss = loss_of(w.clone());
        sgd.step(&mut w, &loss.backward());
    }
    assert_eq!((w.item(), first.backward().get(&w).unwrap().item()), (0.125, 2.0));

    assert_says(&panic_of(|| loss_of(old.clone())), &["an outdated clone"]);
    let student = w.clone();
    let y = checkpoint(move || no_grad(|| old.square()) * &student);
    assert_eq!(y.backward().get(&w).unwrap(), &tensor![1.0]);
}

#[test]
fn assigning_to_a_clone_of_a_leaf_is_not_a_step() {
    let w = leaf(1.0);
    let (mut gradients, held) = (descent(&w), w.clone());
    let y = checkpoint(move || {
        let mut h = held.clone();
        h *= 3.0;
        h * &held
    });
    gradients += y.backward();
    assert_eq!(gradients.get(&w).unwrap(), &tensor![8.0]);
}

#[test]
fn the_second_run_has_to_match() {
    let w = tensor![1.0f32, 2.0, 3.0].require_grad();
    let (x, runs) = (w.clone(), AtomicUsize::new(1));
    let y = checkpoint(move || (x.sum(), x.slice_axis(0, ..runs.fetch_add(1, Relaxed))));
    assert_says(&panic_of(|| y.0.backward()), &["checkpoint at", file!(), "result 1 had shape [1] on", "shape [2] on"]);
    let (x, runs) = (w.clone(), AtomicUsize::new(1));
    let y = checkpoint(move || vec![x.sum(); runs.fetch_add(1, Relaxed)]);
    assert_says(&panic_of(|| y[0].backward()), &["gave 1 `Var`s, and 2 when it ran again"]);
    assert!(w.exp().requires_grad());
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let w = leaf(1.0);
    let y = (0..30_000).fold(w.clone(), |x, _| checkpoint(move || x.flip(0)));
    assert_eq!(y.backward().get(&w).unwrap(), &tensor![1.0]);
}

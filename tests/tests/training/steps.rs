//! Whose state a leaf gets, and steps that would do nothing.

use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;
use tensor_tests::assert_panics;

use crate::{Weights, allocated, assert_says, descent, leaf, panic_of};

#[test]
fn a_leaf_that_is_made_anew_keeps_its_state() {
    for device in Device::all() {
        let train = |is_remade: bool, keeps_losses: bool, keeps_snapshots: bool| {
            let mut leaves = [1.0, -3.0].map(|value| tensor![value].to(device).unwrap().require_grad());
            let (mut adam, mut losses, mut snapshots) = (Adam::new(0.1), Vec::new(), Vec::<Weights>::new());
            for _ in 0..5 {
                let loss = &leaves[0] * &leaves[1];
                let gradients = loss.backward();
                losses.extend(keeps_losses.then_some(loss));
                for w in &mut leaves {
                    adam.step(w, &gradients);
                    snapshots.extend(keeps_snapshots.then(|| w.clone()));
                    if is_remade {
                        *w = w.value().clone().require_grad();
                    }
                }
            }
            (leaves.map(|w| w.item()), adam.param_names())
        };
        for (keeps_losses, keeps_snapshots) in [(false, false), (true, false), (true, true)] {
            assert_eq!(train(true, keeps_losses, keeps_snapshots), train(false, false, false));
        }
    }
}

#[test]
fn a_model_that_is_made_anew_elsewhere_keeps_its_state() {
    let (mut model, mut adam, mut losses) = (vec![leaf(1.0)], Adam::new(0.1), Vec::new());
    for _ in 0..3 {
        losses.push(model[0].square());
        adam.step(&mut model, &losses.last().unwrap().backward());
        model = vec![leaf(model[0].item())];
    }
    assert_eq!(adam.param_names(), ["0.steps", "0.mean", "0.mean_square"]);
}

#[test]
fn a_later_leaf_does_not_take_the_state_of_a_living_one() {
    let (mut first, mut adam) = (leaf(1.0), Adam::new(0.1));
    let gradients = descent(&first);
    adam.step(&mut first, &gradients);
    let mut second = leaf(1.0);
    let gradients = descent(&second);
    adam.step(&mut second, &gradients);
    assert_eq!((second.item(), adam.param_names().len()), (first.item(), 6));
}

#[test]
fn a_cloned_optimiser_hands_on_state_too() {
    let (mut model, mut adam) = (vec![leaf(1.0)], Adam::new(0.1));
    let gradients = descent(&model[0]);
    adam.step(&mut model, &gradients);
    let mut before = adam.clone();
    model = vec![leaf(2.0)];
    let (mut after, gradients) = (adam.clone(), descent(&model[0]));
    for adam in [&mut adam, &mut before, &mut after] {
        adam.step(&mut vec![model[0].clone()], &gradients);
        assert_eq!(adam.param_names().len(), 3);
    }
}

#[test]
fn first_steps_take_linear_time() {
    fn step(adam: &mut Adam, w: &mut Weights) {
        let gradients = w.backward();
        adam.step(w, &gradients);
    }
    let runs: [fn(usize, &mut Adam); 3] = [
        // Each leaf is made after the last one's step.
        |count, adam| {
            let mut leaves = Vec::with_capacity(count);
            for n in 0..count {
                leaves.push(leaf(1.0));
                step(adam, &mut leaves[n]);
            }
        },
        // Each passes through one variable.
        |count, adam| Vec::from_iter((0..count).map(|_| leaf(1.0))).into_iter().for_each(|mut w| step(adam, &mut w)),
        // All are made anew.
        |count, adam| {
            let mut leaves = Vec::from_iter((0..count).map(|_| leaf(1.0)));
            leaves.iter_mut().for_each(|w| step(adam, w));
            leaves = leaves.iter().map(|w| leaf(w.item())).collect();
            leaves.iter_mut().for_each(|w| step(adam, w));
        },
    ];
    for (n, run) in runs.into_iter().enumerate() {
        let [few, many] = [100, 1000].map(|count| {
            let mut adam = Adam::new(0.1);
            let allocations = allocated(|| run(count, &mut adam)).count_total;
            assert_eq!(adam.param_names().len(), 3 * count);
            allocations
        });
        assert!(many <= 11 * few, "run {n}: {few} allocations, and then {many}");
    }
}

#[test]
fn a_step_needs_some_gradient() {
    let (mut used, mut unused) = (leaf(1.0), leaf(1.0));
    let gradients = descent(&used);
    assert_says(&panic_of(|| Adam::new(0.1).step(&mut unused, &gradients)), &["step: no parameter has a gradient"]);
    assert_says(&panic_of(|| Sgd::new(0.1).step(&mut used.detach(), &gradients)), &["no `Var` from `require_grad`"]);
    Sgd::new(0.25).step(&mut (&mut used, &mut unused), &gradients);
    assert_eq!((used.item(), unused.item()), (0.5, 1.0));
}

#[test]
fn backward_needs_a_recorded_value() {
    let why = "the value was not recorded, so it has no gradients: it was computed under `no_grad`, or from no `Var` \
        that came from `require_grad`";
    let (w, one) = (leaf(1.0), tensor![1.0]);
    assert_panics(|| no_grad(|| w.square()).backward(), &format!("backward: {why}"));
    assert_panics(|| w.detach().square().backward_with(&one), &format!("backward_with: {why}"));
    assert_eq!(w.backward().get(&w), Some(&one));
}

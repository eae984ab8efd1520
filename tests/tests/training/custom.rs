//! Backward passes that are written by hand.

use std::sync::Arc;

use tensor::autograd::check_gradients;
use tensor::prelude::*;
use tensor_tests::devices;

use crate::{assert_says, leaf, panic_of};

fn product(a: &Var<f64, R2>, v: &Var<f64, R1>) -> Var<f64, R1> {
    let (left, right) = (a.detach(), v.detach());
    Var::custom(a.value().matmul(v.value()), (a, v), move |dy| {
        (dy.unsqueeze(1).matmul(&right.value().unsqueeze(0)), dy.matmul(left.value()))
    })
}

#[test]
fn it_joins_the_graph_on_both_sides() {
    for device in Device::all() {
        let mut rng = Rng::seed(0).on(device).unwrap();
        let mut leaves = (rng.normal([3, 3], 0.0, 1.0).require_grad(), rng.normal([3], 0.0, 1.0).require_grad());
        check_gradients(&mut leaves, |(a, v)| product(&a.t(), &product(a, &v.sin())) * v).unwrap();
    }
}

#[test]
fn inputs_of_any_type_rank_and_arrangement() {
    let (half, matrix) = (Tensor::scalar(f16::ONE).require_grad(), tensor![[1.0f64, 1.0], [1.0, 1.0]].require_grad());
    let (list, constant) = (vec![leaf(1.0), leaf(1.0)], tensor![1.0f32].constant());
    let y = Var::custom(tensor![0.0f32], (&half, &list[..], [&list[0], &constant], &matrix), |dy| {
        let turned = tensor![[1.0, 2.0], [3.0, 4.0]].into_t();
        (dy.cast().into_shape([]), vec![&dy * 2.0, &dy * 3.0], [&dy * 4.0, dy], turned)
    });
    let gradients = Var::custom(tensor![0.0], &y, |dy: Tensor<f32, R1>| dy * 10.0).backward();
    assert_eq!(gradients.get(&half).unwrap().item(), f16::from_f32(10.0));
    assert_eq!([0, 1].map(|n| gradients.get(&list[n]).unwrap().item()), [60.0, 30.0]);
    assert_eq!(gradients.get(&matrix).unwrap().as_slice().unwrap(), [1.0, 3.0, 2.0, 4.0]);
    assert!(gradients.get(&constant).is_none());
}

#[test]
fn it_is_kept_only_if_a_gradient_is_needed() {
    let (w, witness) = (leaf(1.0), Arc::new(1.0f32));
    let custom = |input: &Var<f32, R1>| {
        let witness = witness.clone();
        Var::custom(tensor![0.0f32], input, move |dy| dy * *witness)
    };
    let results = [custom(&w.detach()), no_grad(|| custom(&w)), custom(&w)];
    assert_eq!((results.each_ref().map(Var::requires_grad), Arc::strong_count(&witness)), ([false, false, true], 2));
    drop(results);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn a_gradient_has_to_fit_its_input() {
    let (a, b) = (leaf(1.0), tensor![[1.0f32, 2.0]].require_grad());
    let y = Var::custom(tensor![0.0f32], (&a, &b), |dy| (dy, tensor![[1.0], [2.0]]));
    let parts = ["Var::custom at", file!(), "input 1 has shape [1, 2] on", "its gradient has shape [2, 1] on"];
    assert_says(&panic_of(|| y.backward()), &parts);
    let y = Var::custom(tensor![0.0f32], vec![&a, &a], |dy| vec![dy]);
    assert_says(&panic_of(|| y.backward()), &["a list of 2 inputs got 1 gradients"]);
}

#[test]
fn a_gradient_has_to_be_on_the_device_of_its_input() {
    for device in devices() {
        let w = tensor![1.0f32].to(device).unwrap().require_grad();
        let y = Var::custom(tensor![0.0f32], &w, |dy| dy);
        assert_says(&panic_of(|| y.backward()), &[&format!("input 0 has shape [1] on {device}, but")]);
    }
}

#[test]
fn a_long_chain_of_captured_inputs_needs_no_deep_stack() {
    let w = leaf(1.0);
    let y = (0..30_000).fold(w.clone(), |x, _| {
        let held = x.clone();
        Var::custom(tensor![1.0f32], &x, move |dy| if held.item() > 0.0 { dy } else { -dy })
    });
    assert_eq!(y.backward().get(&w).unwrap(), &tensor![1.0]);
}

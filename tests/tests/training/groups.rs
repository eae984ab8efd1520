//! Stepping some of the leaves, by their names.

use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::{Weights, assert_says, bytes, descent, leaf, panic_of};

#[derive(Params)]
struct Layer {
    w: Weights,
    b: Weights,
}

fn model(device: Device) -> Vec<Layer> {
    let leaf = |value: f32| tensor![value].to(device).unwrap().require_grad();
    vec![Layer { w: leaf(1.0), b: leaf(2.0) }, Layer { w: leaf(-3.0), b: leaf(0.5) }]
}

fn gradients(model: &[Layer]) -> Gradients {
    descent(&((&model[0].w + &model[0].b) * &model[1].w + &model[1].b))
}

#[test]
fn groups_together_make_a_whole_step() {
    for device in Device::all() {
        let [mut whole, mut shared] = [(); 2].map(|()| (model(device), Adam::new(0.1)));
        let mut apart = (model(device), Adam::new(0.1), Adam::new(0.1));
        for _ in 0..3 {
            let [a, b, c] = [&whole.0, &shared.0, &apart.0].map(|model| gradients(model));
            whole.1.step(&mut whole.0, &a);
            shared.1.step_where(&mut shared.0, &b, |name| name.ends_with(".w"));
            shared.1.step_where(&mut shared.0, &b, |name| name.ends_with(".b"));
            apart.1.step_where(&mut apart.0, &c, |name| name.ends_with(".w"));
            apart.2.step_where(&mut apart.0, &c, |name| name == "1.b" || name == "0.b");
        }
        assert!(bytes(&whole) == bytes(&shared) && bytes(&whole.0) == bytes(&apart.0));
        assert_eq!(
            apart.1.param_names(),
            ["0.w.steps", "0.w.mean", "0.w.mean_square", "1.w.steps", "1.w.mean", "1.w.mean_square"]
        );
    }
}

#[test]
fn tied_clones_go_by_their_first_name() {
    let (w, mut sgd) = (leaf(1.0), Sgd::new(0.25));
    let mut model = (Layer { w: w.clone(), b: w }, leaf(1.0));
    let gradients = descent(&(&model.0.b * &model.1));
    sgd.step_where(&mut model, &gradients, |name| name != "0.w");
    assert_eq!([&model.0.w, &model.0.b, &model.1].map(Var::item), [1.0, 1.0, 0.5]);
    sgd.step_where(&mut model, &gradients, |name| name == "0.w");
    assert_eq!([&model.0.w, &model.0.b, &model.1].map(Var::item), [0.5, 0.5, 0.5]);
    assert!(descent(&model.0.b).get(&model.0.w).is_some());
}

#[test]
fn only_the_group_has_to_be_fit_for_a_step() {
    let mut layer = Layer { w: leaf(1.0), b: leaf(1.0).exp() };
    let (gradients, mut sgd) = (descent(&layer.w), Sgd::new(0.25));
    let message = panic_of(|| sgd.step_where(&mut layer, &gradients, |name| name == "weight"));
    assert_says(&message, &["the filter accepts no leaf's name, such as \"w\""]);
    assert_says(&panic_of(|| sgd.step_where(&mut layer, &gradients, |_| true)), &["`b` was computed"]);
    sgd.step_where(&mut layer, &gradients, |name| name == "w");
    assert_eq!(layer.w.item(), 0.5);
}

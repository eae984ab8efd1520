//! Tied weights, groups and snapshots.

use tensor::autograd::VisitorMut;
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::{Checkpoint, Weights, assert_says, descent, leaf, panic_of};

const OUTDATED: &[&str] = &["an outdated clone of a leaf", "pass all its clones to the same `step`"];

fn step(w: &mut Weights) {
    let gradients = descent(w);
    Sgd::new(0.25).step(w, &gradients);
}

/// An optimiser of the user's own.
struct Descend<'a>(&'a Gradients);

impl VisitorMut for Descend<'_> {
    fn var<T: Float, R: Rank>(&mut self, _: &str, var: &mut Var<T, R>) {
        let gradient = self.0.get(var).unwrap();
        var.value_mut().iter_mut().zip(gradient.iter()).for_each(|(w, &g)| *w -= g);
    }
}

#[test]
fn recording_through_an_outdated_clone_is_refused() {
    for device in Device::all() {
        let mut w = tensor![1.0].to(device).unwrap().require_grad();
        let tied = w.clone();
        step(&mut w);
        assert_says(&panic_of(|| tied.square()), OUTDATED);
        assert_says(&panic_of(|| tied.sum()), OUTDATED);
        assert_says(&panic_of(|| w.dot(&tied)), OUTDATED);
        assert_says(
            &panic_of(|| {
                comprehend!(
                    #[grad]
                    [i] = w[i] + tied[i]
                )
            }),
            OUTDATED,
        );
        assert_eq!([tied.item(), no_grad(|| tied.square()).item(), tied.detach().square().item()], [1.0; 3]);
        drop(w);
        assert_eq!(descent(&tied).get(&tied).unwrap().item(), 2.0);
    }
}

#[test]
fn a_group_of_clones_that_is_made_for_each_step_is_refused() {
    let w = leaf(1.0);
    let train = || {
        let gradients = descent(&w);
        Sgd::new(0.25).step(&mut vec![w.clone()], &gradients);
    };
    assert_says(&panic_of(|| (0..3).for_each(|_| train())), OUTDATED);
}

#[test]
fn steps_from_one_start_may_be_tried_and_dropped() {
    let readers: [fn(Weights) -> f32; 4] =
        [|w| w.item(), |w| w.into_value().item(), |w| no_grad(|| w.abs()).item(), |w| w.detach().item()];
    let start = leaf(1.0);
    for read in readers.into_iter().flat_map(|read| [read; 3]) {
        let mut trial = start.clone();
        step(&mut trial);
        assert_eq!(read(trial), 0.5);
    }
    // Going back to a snapshot drops a step that nothing has read.
    step(&mut start.clone());
    assert_eq!(descent(&start).get(&start).unwrap().item(), 2.0);
}

#[test]
fn every_way_of_stepping_outdates_the_other_clones() {
    let ways: [fn(&mut Weights, &Gradients); 4] = [
        |w, gradients| Adam::new(0.1).step(w, gradients),
        |w, gradients| w.visit_mut("", &mut Descend(gradients)),
        |w, gradients| no_grad(|| *w -= gradients.get(w).unwrap()),
        |w, _| Checkpoint::of(&leaf(3.0)).open().load_into(w).unwrap(),
    ];
    for way in ways {
        let model = leaf(1.0);
        let mut group = [model.clone()];
        way(&mut group[0], &descent(&model));
        assert_says(&panic_of(|| descent(&model)), OUTDATED);
    }
}

#[test]
fn stepping_a_group_that_the_model_has_left_behind_is_refused() {
    let mut model = leaf(1.0);
    let mut group = vec![model.clone()];
    step(&mut model);
    assert_says(&panic_of(|| Sgd::new(0.1).step(&mut group, &descent(&model))), &["step: `0` is an outdated clone"]);
}

#[test]
fn clones_in_one_step_are_tied() {
    let start = || {
        let w = leaf(1.0);
        ([w.clone(), w], Adam::new(0.1))
    };
    let (mut run, mut single, mut adam) = (start(), leaf(1.0), Adam::new(0.1));
    for n in 0..4 {
        let gradients = (&run.0[0] * &run.0[1]).backward();
        run.1.step(&mut run.0, &gradients);
        if n == 1 {
            run = Checkpoint::of(&run).loaded(start());
        }
        let gradients = descent(&single);
        adam.step(&mut single, &gradients);
    }
    assert_eq!(run.0.each_ref().map(Var::item), [single.item(); 2]);
    assert_eq!(run.1.param_names(), ["0.steps", "0.mean", "0.mean_square"]);

    run.0[1].value_mut().fill(7.0);
    let gradients = descent(&run.0[1]);
    assert_says(&panic_of(|| run.1.step(&mut run.0, &gradients)), &["`0` and `1` are clones of one leaf"]);
}

#[test]
fn clones_that_each_take_the_step_stay_level() {
    let w = leaf(1.0);
    let (mut pair, mut sgd) = ([w.clone(), w], Sgd::new(0.25));
    for _ in 0..2 {
        let gradients = (&pair[0] * &pair[1]).backward();
        pair.iter_mut().for_each(|w| sgd.step(w, &gradients));
        let gradients = (&pair[0] * &pair[1]).backward();
        pair.visit_mut("", &mut Descend(&gradients));
    }
    assert_eq!(pair.map(|w| w.item()), [0.25; 2]);
}

#[test]
fn averages_and_best_copies_do_not_disturb_training() {
    let mut w = leaf(1.0);
    let (mut average, mut snapshots) = (w.clone(), Vec::new());
    for _ in 0..3 {
        no_grad(|| {
            average *= 0.5;
            average += &w * 0.5;
        });
        snapshots.push(w.clone());
        step(&mut w);
        average.value_mut()[[0]] += 1.0;
    }
    assert_eq!((w.item(), average.item()), (0.125, 2.25));
    assert_eq!(Vec::from_iter(snapshots.iter().map(Var::item)), [1.0, 0.5, 0.25]);
    assert_eq!(Checkpoint::of(&snapshots[1]).loaded(leaf(0.0)).item(), 0.5);

    w = snapshots.pop().unwrap();
    step(&mut w);
    assert_eq!(w.item(), 0.125);
}

//! Random draws. NumPy has another generator, so the distributions are compared.

use tensor::prelude::*;
use tensor_tests::{assert_panics, devices};

use crate::recorded::{array, cases};

#[test]
fn the_distributions_are_numpys() {
    const SIZE: usize = 40_000;
    let mut rng = Rng::seed(0);
    for case in cases(include_str!("recorded/draws.jsonl")) {
        let sample = match &case.function[..] {
            "poisson" => array(&rng.poisson([SIZE], case.number(0))),
            "exponential" => array(&rng.exponential([SIZE], case.number(0))),
            "choice" => array(&rng.choice([SIZE], case.argument::<f64>(0))),
            "choice_weighted" => array(&rng.choice_weighted([SIZE], case.argument::<f64>(0), case.argument::<f64>(1))),
            function => panic!("nothing runs {function}"),
        };
        for (point, share) in case.results[0].iter().zip(&case.results[1]) {
            let ours = sample.iter().filter(|draw| draw.re <= point.re).count() as f64 / SIZE as f64;
            let allowed = 4.0 * (share.re * (1.0 - share.re) / SIZE as f64).sqrt();
            let name = format!("{} of {}", case.function, case.arguments[0]);
            assert!((ours - share.re).abs() <= allowed, "{name}: {ours} are at most {point}, and not {share}");
        }
    }
}

fn draws(mut rng: Rng) -> (Vec<i64>, Vec<f64>) {
    let counts = [rng.poisson([3], 3.5), rng.poisson([3], 500)];
    let items = [10.0, 20.0, 30.0, 40.0];
    let waits = rng.exponential([2], 1.0);
    let picks =
        [rng.choice([3], items), rng.choice_weighted([3], items, [1, 0, 2, 1]), rng.choice_distinct([3], items)];
    (counts.iter().flat_map(|x| x.to_vec()).collect(), [waits].iter().chain(&picks).flat_map(|x| x.to_vec()).collect())
}

fn check_stream(rng: Rng) {
    let (counts, floats) = draws(rng);
    assert_eq!(counts, [5, 5, 0, 483, 511, 489]);
    assert_eq!(floats[2..], [40.0, 10.0, 40.0, 40.0, 30.0, 40.0, 20.0, 30.0, 10.0]);
    assert_close!(
        Tensor::from(floats[..2].to_vec()),
        tensor![0.6311227188558425, 0.6392207191646516],
        rtol = 1e-14,
        atol = 0.0
    );
}

#[test]
fn a_seeds_stream_never_changes() {
    check_stream(Rng::seed(7));
}

#[test]
fn devices_draw_the_same() {
    for device in devices() {
        let rng = || Rng::seed(7).on(device).unwrap();
        check_stream(rng());
        assert_eq!(rng().choice([4], [1.0, 2.0]).device(), device);
        assert_eq!(rng().choice([4], ["a", "b"]), Rng::seed(7).choice([4], ["a", "b"]));
    }
}

#[test]
fn two_calls_give_what_one_would() {
    let mut rng = Rng::seed(1);
    let parts = [rng.poisson([3], 20), rng.poisson([50], 20)];
    assert_eq!(concat(0, parts), Rng::seed(1).poisson([53], 20));
}

#[test]
fn distinct_items_are_the_start_of_a_permutation() {
    let (items, order) = (Tensor::arange(0i64, 500, 1), Rng::seed(3).permutation(500));
    for count in [0, 1, 7, 499, 500] {
        assert_eq!(Rng::seed(3).choice_distinct([count], &items), order.slice_axis(0, ..count));
    }
}

#[test]
fn rows_are_chosen_whole() {
    let (mut rng, rows) = (Rng::seed(2), tensor![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]].into_dyn());
    assert_eq!(rng.choice([4, 5], &rows).shape(), [4, 5, 2]);
    assert_eq!(rng.choice_distinct([3], &rows).sort(0), rows);
    let huge = [0.0, f64::MAX, f64::MAX];
    assert_eq!(rng.choice_weighted([99], &rows, huge).unique(), tensor![3.0, 4.0, 5.0, 6.0]);
    assert_eq!(rng.choice([0], [0.0; 0]).shape(), [0]);
}

#[test]
fn bad_input_names_its_cause() {
    let (mut rng, items) = (Rng::seed(0), [1.0, 2.0]);
    assert_panics(|| rng.poisson([1], -1), "poisson: mean -1.0 is not from 0 to 1e15");
    assert_panics(|| rng.poisson([1], f64::NAN), "poisson: mean NaN is not from 0 to 1e15");
    assert_panics(|| rng.exponential([1], f64::INFINITY), "exponential: mean inf is negative or not finite");
    assert_panics(|| rng.choice([1], [0.0; 0]), "choice: shape [0] has no items along a first axis");
    let message = "choice_distinct: cannot draw 3 of 2 items without repeating one";
    assert_panics(|| rng.choice_distinct([3], items), message);
    let message = "choice_weighted: weight -1 at index 1 is negative or not finite";
    assert_panics(|| rng.choice_weighted([1], items, [2, -1]), message);
    assert_panics(|| rng.choice_weighted([1], items, [0, 0]), "choice_weighted: no weight is above zero");
    assert_panics(|| rng.choice_weighted([1], items, [1]), "choice_weighted: weights of shape [1] do not fit 2 items");
    assert_eq!(rng, Rng::seed(0));
}

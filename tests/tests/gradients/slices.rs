//! Reading and writing slices of a `Var` in a loop.

use tensor::autograd::check_gradients;
use tensor::prelude::*;

type Matrix = Var<f64, R2>;

fn leaf(shape: [usize; 2], seed: u64) -> Matrix {
    Rng::seed(seed).uniform(shape, -1.0..1.0).require_grad()
}

fn states(x: &Matrix, w: &Matrix) -> Matrix {
    let mut h = x.value().zeros_like().constant();
    for t in 0..x.shape()[0] as i64 {
        comprehend!(#[grad] h[t, j] = (x[t, j] + sum(h[pad(t - 1), k] * w[k, j] for k)).tanh() for j);
    }
    h
}

#[test]
fn a_loop_over_slices_is_a_recurrence() {
    let (x, w) = (leaf([5, 3], 1), leaf([3, 3], 2));
    let expected = comprehend! { #[grad]
        let h[t, j] = (x[t, j] + sum(h[pad(t - 1), k] * w[k, j] for k)).tanh() scan t;
        h
    };
    let (looped, weights) = (states(&x, &w), leaf([5, 3], 3).into_value());
    assert_close!(looped.value(), expected.value());
    let [ours, theirs] = [looped, expected].map(|own| own.backward_with(&weights));
    [&x, &w].iter().for_each(|own| assert_close!(ours.get(own).unwrap(), theirs.get(own).unwrap()));
}

#[test]
fn every_assignment_to_a_slice_has_its_gradient() {
    let (is_set, t) = ([true, false, true], 1);
    check_gradients(&mut (leaf([4, 3], 1), leaf([4, 3], 2)), |(start, x)| {
        let mut o = start.clone();
        comprehend!(#[grad] o[t, j] *= x[0, j] + o[t - 1, j] for j);
        comprehend!(#[grad] o[t + 1, j] -= if j > 0 { o[t, j - 1] * o[t + 1, j] } else { 1.0 } for j in 0..3);
        comprehend!(#[grad] o[0, j] max= x[1, j] for j);
        comprehend!(#[grad] o[3, j] = if is_set[j] { 1.0 } else { 0.5 } for j);
        comprehend!(#[grad] o[2 * i, j] += x[i, j].exp() for i in 0..2, j);
        let total = comprehend! { #[grad]
            let total = sum(o[1, j] * x[3, j] for j);
            o[i, 0] += total * x[i, 2] for i;
            o[1, 0] = total;
            total
        };
        // This reads what it has written.
        comprehend! { #[grad]
            o[2, j] = o[2, j] * x[2, j] for j;
            o[3, j] += o[2, j].sin() for j;
        }
        o * total
    })
    .unwrap();
}

#[test]
fn nothing_else_sees_a_write() {
    let mut layers = Vec::from_iter([1, 2].map(|seed| leaf([2, 2], seed)));
    let (snapshot, square, before) = (layers[0].clone(), &layers[0] * &layers[0], layers[0].value().clone());
    comprehend!(#[grad] layers[0][1, j] = layers[1][0, j] for j);
    assert_eq!((snapshot.value(), layers[0].value()[[1, 1]]), (&before, layers[1].value()[[0, 1]]));
    assert_close!(square.sum().backward().get(&snapshot).unwrap(), 2.0 * &before);

    let (mut o, place) = (before.clone().constant(), [0, 2]);
    assert!(try_comprehend!(#[grad] o[0, j] = snapshot[1, place[j]] for j).is_err());
    assert!(try_comprehend!(#[grad] o[2, j] = snapshot[1, j] for j).is_err());
    assert!(o.value() == &before && !o.requires_grad());
}

/// Each kernel reads a slice of something that its backward pass does not need whole.
fn cell(x: &Tensor<f64, R2>, token: &[usize], w: &Matrix) -> Matrix {
    let [mut c, mut h] = [(); 2].map(|()| x.zeros_like().constant());
    for t in 0..token.len() as i64 {
        let mixed = comprehend!(#[grad] [j] = sum((h[pad(t - 1), k] + x[t, k]) * w[k, j] for k));
        comprehend!(#[grad] c[t, j] = mixed[j] * w[token[t], j] for j);
        comprehend!(#[grad] h[t, j] = c[t, j].tanh() for j);
    }
    h
}

#[test]
fn a_kernel_keeps_the_slices_that_it_read() {
    let (x, token) = (leaf([20, 2], 1).into_value(), Vec::from_iter((0..20).map(|t| t % 2)));
    check_gradients(&mut leaf([2, 2], 2), |w| cell(&x, &token, w)).unwrap();
}

#[test]
fn a_loop_over_slices_allocates_in_proportion_to_its_steps() {
    let bytes = |steps: usize| {
        let (x, w, token) = (leaf([steps, 16], 1), leaf([16, 16], 2), vec![3; steps]);
        allocation_counter::measure(|| _ = (states(&x, &w) + cell(x.value(), &token, &w)).sum().backward()).bytes_total
    };
    // Four times the steps would take sixteen times the bytes if each copied the whole.
    assert!(bytes(800) < 6 * bytes(200));
}

//! Reductions and softmax, of values that are huge, tiny, infinite or all the same.

use tensor::prelude::*;

use crate::{Inputs, gradient};

const INF: f32 = f32::INFINITY;

#[track_caller]
fn assert_gradient<R: Rank, S: Rank>(result: &Var<f32, S>, leaf: &Var<f32, R>, expected: &[f32]) {
    assert_close!(Tensor::from(gradient(result, leaf)), Tensor::from(expected.to_vec()), rtol = 1e-5, atol = 0.0);
}

#[test]
fn logsumexp() {
    for inputs in Inputs::on_each_device() {
        let x = tensor![[-1e9; 4], [3e38; 4], [-INF; 4], [0.0, -INF, 0.0, -INF], [INF, 1.0, INF, -INF]];
        let x = inputs.put(x).require_grad();
        let shares = [[0.25; 4], [0.25; 4], [0.0; 4], [0.5, 0.0, 0.5, 0.0], [0.5, 0.0, 0.5, 0.0]].concat();
        let ends = inputs.put(tensor![4; 5]);
        let results = [
            comprehend!(#[grad] [n] = logsumexp(x[n, d] for d)),
            comprehend!(#[grad] [n] = logsumexp(x[n, d] for d in 0..ends[n])),
            // A variable keeps it in the body.
            comprehend!(#[grad] [n] = { let mut scale = 0.5; scale *= 2.0; logsumexp(scale * x[n, d] for d) }),
        ];
        for result in &results {
            assert_eq!(result.value().to_vec(), [-1e9, 3e38, -INF, 2f32.ln(), INF]);
            assert_gradient(result, &x, &shares);
        }
        let filtered = comprehend!(#[grad] [n] = logsumexp(x[n, d] for d if d < 2 && n != 1));
        let shares = [[0.5, 0.5, 0.0, 0.0], [0.0; 4], [0.0; 4], [1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]];
        assert_gradient(&filtered, &x, &shares.concat());
    }
}

#[test]
fn softmax_of_masked_scores() {
    for inputs in Inputs::on_each_device() {
        let x = inputs.put(tensor![[-1e9f32, -1e9, -INF], [0.0, 0.0, -1e9], [-INF, -INF, -INF]]).require_grad();
        let first = |y: Var<f32, R2>| y.slice(s![..2, 0]);
        assert_gradient(&first(x.softmax(1)), &x, &[0.25, -0.25, 0.0, 0.25, -0.25, 0.0, 0.0, 0.0, 0.0]);
        assert_gradient(&first(x.log_softmax(1)), &x, &[0.5, -0.5, 0.0, 0.5, -0.5, 0.0, 0.0, 0.0, 0.0]);
        // The root of a probability of zero has an infinite derivative.
        assert_gradient(&x.softmax(1).slice(s![..2, ..]).sqrt(), &x, &[0.0; 9]);
    }
}

#[test]
fn variance_and_deviation() {
    for inputs in Inputs::on_each_device() {
        let constant = inputs.put(Tensor::full([1000], 1e8f32 + 8.0)).require_grad();
        assert_gradient(&constant.var(0), &constant, &[0.0; 1000]);
        assert_gradient(&constant.std(1), &constant, &[0.0; 1000]);

        let offset = inputs.put(tensor![1e7f32, 1e7, 1e7, 1e7 + 1.0]).require_grad();
        assert_gradient(&offset.var(0), &offset, &[-0.125, -0.125, -0.125, 0.375]);
        for (x, sign) in [(tensor![0.0, 0.0, 0.0, 1e-30], 1.0), (tensor![1e18, 1e18, 1e18, 0.0], -1.0)] {
            let x = inputs.put(x).require_grad();
            assert_gradient(&x.std(1), &x, &[-1.0, -1.0, -1.0, 3.0].map(|share| sign * share / 6.0));
        }
    }
}

#[test]
fn products_out_of_range() {
    for inputs in Inputs::on_each_device() {
        let x = tensor![[1e-25f32, 1e-25, 2.0, 1.0, 1.0], [0.0, 1e30, 1e30, 1e-30, 1e-30], [0.0, 1e30, 1e30, 0.0, 1.0]];
        let x = inputs.put(x).require_grad();
        let others = [[2e-25, 2e-25, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0, 0.0], [0.0; 5]].concat();
        assert_gradient(&x.prod_axis(1), &x, &others);
        assert_gradient(&x.cumprod(1).index_axis(1, -1), &x, &others);

        let long = inputs.put(Tensor::from([4.0f32, 0.25].repeat(300))).require_grad();
        assert_gradient(&long.prod(), &long, &[0.25, 4.0].repeat(300));
    }
}

//! Kernel sums, forces, transport and losses.

use tensor::prelude::*;

use crate::{check, operands};

#[test]
fn sums_over_pairs() {
    check!(x [9, 3], y [11, 3], b [11], width [1] => {
        [i] = sum((-sum((x[i, d] - y[j, d]).powi(2) for d) * width[0].exp()).exp() * b[j] for j)
    });
    check!(x [10, 3], mass [10] => {
        let r[i, j] = sum((x[i, d] - x[j, d]).powi(2) for d) + 0.1;
        [i, d] = sum(mass[j] * (x[j, d] - x[i, d]) / (r[i, j] * r[i, j].sqrt()) for j if j != i)
    });
    check!(x [10, 2] => { [] = sum(sum((x[i, d] - x[j, d]).powi(2) for d).sqrt() for i, j in 0..i) });
}

#[test]
fn a_matrix_that_is_read_by_rows_and_then_by_columns() {
    check!(x [9, 2], y [7, 2] => {
        let cost[i, j] = sum((x[i, d] - y[j, d]).powi(2) for d);
        let f[i] = -logsumexp(-cost[i, j] for j);
        let g[j] = -logsumexp(f[i] - cost[i, j] for i);
        [] = sum((f[i] + g[j] - cost[i, j]).exp() * cost[i, j] for i, j)
    });
}

#[test]
fn extremes_by_rows_and_by_columns() {
    check!(x [9, 2], y [7, 2] => {
        let c[i, j] = sum((x[i, d] - y[j, d]).powi(2) for d);
        [] = mean(min(c[i, j] for j) for i) + mean(max(2.0 * c[i, j] for i if i != j) for j)
    });
}

#[test]
fn losses_that_pick_from_each_row() {
    let label = [3, 0, 10, -1, 7, 7, 2];
    check!(x [7, 3], w [11, 3], b [11] => {
        let score[n, c] = sum(x[n, d] * w[c, d] for d) + b[c];
        [] = mean(logsumexp(score[n, c] for c) - score[n, label[n]] for n if label[n] >= 0)
    });
    check!(a [8, 3], b [8, 3] => {
        let s[i, j] = sum(a[i, d] * b[j, d] for d) / 0.3;
        [i] = logsumexp(s[i, j] for j) + logsumexp(s[j, i] for j) - 2.0 * s[i, i]
    });
    let [x, w] = operands(&[&[7, 3], &[10, 3]]).try_into().unwrap();
    let error = try_comprehend! {
        let score[n, c] = sum(x[n, d] * w[c, d] for d);
        sum(logsumexp(score[n, c] for c) - score[n, label[n].max(0)] for n)
    };
    assert_eq!(
        error.unwrap_err().to_string(),
        "comprehend!: `score[n, label[n].max(0)]` is out of bounds: it reaches 10 on axis 0 of `score[n, ..]` (shape [10])",
    );
}

#[test]
fn layers_in_one_block() {
    check!(x [7, 3], w [3, 9], b [9], out [9, 2] => {
        let h[n, j] = (sum(x[n, i] * w[i, j] for i) + b[j]).tanh();
        [n, c] = sum(h[n, j] * out[j, c] for j)
    });
}

#[test]
fn a_result_can_go_to_a_tensor_of_the_callers() {
    let [q, k, v] = operands(&[&[7, 3], &[9, 3], &[9, 2]]).try_into().unwrap();
    let mut out = Tensor::<f64, R2>::ones([7, 2]);
    comprehend! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u);
        out[t, d] += sum((s[t, u] - total[t]).exp() * v[u, d] for u) for t, d;
    }
    assert_close!(out, q.matmul(&k.t()).softmax(1).matmul(&v) + 1.0, atol = 1e-12);
}

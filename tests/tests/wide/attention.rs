//! Attention in its many spellings.

use tensor::__private::finely;
use tensor::prelude::*;

use crate::{check, operands};

#[test]
fn masks_as_values() {
    check!(q [2, 9, 3], k [2, 11, 3], v [2, 11, 4] => {
        let s[h, t, u] = if u <= t + 2 { 3.0 * sum(q[h, t, d] * k[h, u, d] for d) } else { f64::NEG_INFINITY };
        let total[h, t] = logsumexp(s[h, t, u] for u);
        [t, h, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u)
    });
    check!(q [9, 3], k [9, 3], v [9, 2], bias [9, 9] => {
        let mask[t, u] = if u > t { f64::NEG_INFINITY } else { 0.0 } for t in 0..9, u in 0..9;
        let s[t, u] = sum(q[t, d] * k[u, d] for d) + bias[t, u] + mask[t, u];
        let top[t] = max(s[t, u] for u);
        let e[t, u] = (s[t, u] - top[t]).exp();
        let total[t] = sum(e[t, u] for u);
        let p[t, u] = e[t, u] / total[t];
        [t, d] = sum(p[t, u] * v[u, d] for u)
    });
}

#[test]
fn masks_as_ranges_and_filters() {
    let window = 4;
    check!(q [2, 13, 3], k [2, 13, 3], v [2, 13, 2] => {
        let s[h, t, u] = 2.0 * (sum(q[h, t, d] * k[h, u, d] for d) / 2.0).tanh();
        let top[h, t] = max(s[h, t, u] for u in (t - window).max(0)..=t);
        let total[h, t] = sum((s[h, t, u] - top[h, t]).exp() for u in (t - window).max(0)..=t);
        [h, t, d] = sum((s[h, t, u] - top[h, t]).exp() * v[h, u, d] for u in (t - window).max(0)..=t) / total[h, t]
    });
    // The first row has no term, the scores are spelt twice, and the heads share their keys in pairs.
    check!(q [4, 7, 3], k [2, 7, 3], v [2, 7, 2], table [4, 7] => {
        let total[h, t] = logsumexp(sum(q[h, t, d] * k[h / 2, u, d] for d) + table[h, t - u] for u in 0..t);
        [h, t, c] = sum((sum(q[h, t, d] * k[h / 2, u, d] for d) + table[h, t - u] - total[h, t]).exp() * v[h / 2, u, c] for u in 0..t)
    });
    check!(q [9, 3], k [9, 3], v [9, 2] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t, d] = sum((s[t, u] - logsumexp(s[t, w] for w in t..9)).exp() * v[u, d] for u in t..9)
    });
    let document = [0, 0, 0, 1, 1, 2, 2, 2, 2];
    check!(q [9, 3], k [9, 3], v [9, 2], sink [1] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let top[t] = max(s[t, u] for u if u <= t && document[u] == document[t]);
        let total[t] = sum((s[t, u] - top[t]).exp() for u if u <= t && document[u] == document[t]) + (sink[0] - top[t]).exp();
        [t, d] = sum((s[t, u] - top[t]).exp() / total[t] * v[u, d] for u if u <= t && document[u] == document[t])
    });
}

#[test]
fn ranges_with_steps_and_blocks() {
    let (step, block) = (3, 4);
    check!(q [2, 11, 3], k [2, 11, 3], v [2, 11, 2] => {
        let s[h, t, u] = sum(q[h, t, d] * k[h, u, d] for d);
        let total[h, t] = logsumexp(s[h, t, u] for u in (t % step..=t).step_by(step));
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u in (t % step..=t).step_by(step))
    });
    // These ends are past the axis, and no step is.
    check!(q [11, 3], k [11, 3], v [11, 2] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let centre[t] = mean(s[t, u] for u in (0..t + 2).step_by(2));
        let total[t] = logsumexp(s[t, u] for u in t / block * block..=t);
        [t, d] = sum((s[t, u] - total[t]).exp() * v[u, d] for u in (1..13).step_by(3)) + centre[t]
    });
    check!(q [8, 3], k [8, 3] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t] = sum(s[t, u].tanh() * sum(k[w, 0] for w in 0..=u) for u in (1..8).step_by(2))
    });
}

#[test]
fn a_maximum_that_does_not_cancel_gets_its_gradient() {
    let len = [9, 4, 6];
    check!(q [3, 5, 3], k [3, 9, 3], v [3, 9, 2] => {
        let s[b, t, u] = sum(q[b, t, d] * k[b, u, d] for d);
        let top[b, t] = max(s[b, t, u] for u in 0..len[b]);
        let total[b, t] = 0.5 + sum((s[b, t, u] - top[b, t]).exp() for u in 0..len[b]);
        [b, t, d] = sum((s[b, t, u] - top[b, t]).exp() * v[b, u, d] for u in 0..len[b]) / total[b, t]
    });
}

#[test]
fn a_range_from_data_may_leave_the_axis_where_that_is_no_fault() {
    let (start, keep) = ([0, -2, 1, -1, 3], [true, true, false, true, true]);
    check!(q [5, 3], k [5, 3] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in start[t]..t + 3 if u > -1 && u < 5 && keep[u]);
        [t] = sum(if u >= 0 { (s[t, u] - total[t]).exp() * k[u, 0] } else { 0.0 } for u in start[t]..=t)
    });
    let (q, k) = (Tensor::<f64, R2>::ones([5, 3]), Tensor::<f64, R2>::ones([5, 3]));
    let sums = comprehend! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t] = sum(s[t, wrap(u)] for u in start[t]..=t) + sum(if u < 0 { 100.0 } else { s[t, u] } for u in start[t]..0)
    };
    assert_eq!(sums, tensor![3.0, 212.0, 6.0, 115.0, 6.0]);
    let error = try_comprehend! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t] = logsumexp(s[t, u] for u in start[t]..=t if u != -2)
    };
    assert!(error.unwrap_err().to_string().contains("`s[t, u]` is out of bounds: it reaches -1"));
}

#[test]
fn a_branch_around_a_sum_is_part_of_its_mask() {
    // The last row would leave the keys.
    let is_token = [true, false, true, true, false];
    check!(q [5, 3], k [4, 3] => {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u if u <= t);
        [t, d] = if is_token[t] { sum((s[t, u] - total[t]).exp() * k[u, d] for u in 0..=t) } else { q[t, d] }
    });
}

#[test]
fn two_matrices_need_not_be_equally_long() {
    for len in [6, 8] {
        check!(q [6, 3], k [6, 3], other [len, 3], v [7, 2] => {
            let a[t, u] = sum(q[t, d] * k[u, d] for d);
            let b[t, u] = sum(q[t, d] * other[u, d] for d);
            let total[t] = logsumexp(b[t, u] for u in 0..=t);
            [t, d] = sum((a[t, u].tanh() - (b[t, u] - total[t]).exp()) * v[u, d] for u in 0..=t)
        });
    }
}

#[test]
fn a_sink_in_the_maximum_and_a_table_of_relative_keys() {
    check!(q [2, 7, 3], k [2, 7, 3], relative [3, 3], sink [2] => {
        let s[h, t, u] = sum(q[h, t, d] * (k[h, u, d] + relative[clamp(t - u), d]) for d);
        let top[h, t] = max(s[h, t, u] for u if (t - u).abs() < 3).max(sink[h]);
        let total[h, t] = sum((s[h, t, u] - top[h, t]).exp() for u if 2 >= (t - u).abs()) + (sink[h] - top[h, t]).exp();
        [h, t, d] = sum((s[h, t, u] - top[h, t]).exp() * k[h, u, d] for u if (t - u).abs() < 3) / total[h, t]
    });
}

#[test]
fn a_masked_product_needs_no_softmax() {
    check!(q [8, 3], k [8, 3], v [8, 2] => {
        let s[t, u] = sum(q[t, d].exp() * k[u, d].exp() for d);
        [t, c] = sum(s[t, u] * v[u, c] for u in 0..=t) + sum((q[t, 0] * k[u, 1]).sin() * v[u, c] for u if u < t)
    });
    check!(q [10, 3], k [10, 3], v [10, 2], rate [1] => {
        [t, c] = sum(sum(q[t, d] * k[u, d] for d) * (rate[0] * (u - t) as f64 / 4.0).exp() * v[u, c] for u if u <= t)
    });
}

fn causal(q: &Tensor<f64>, k: &Tensor<f64>, v: &Tensor<f64>) -> Result<Tensor<f64, R2>, tensor::Error> {
    try_comprehend! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in 0..=t);
        [t, d] = sum((s[t, u] - total[t]).exp() * v[u, d] for u in 0..=t)
    }
}

#[test]
fn what_a_mask_hides_can_be_anything() {
    let [q, mut k, mut v] = operands(&[&[40, 3], &[40, 3], &[40, 2]]).try_into().unwrap();
    let clean = causal(&q, &k, &v).unwrap();
    (k[[33, 0]], v[[30, 0]], v[[31, 1]]) = (f64::NAN, f64::NAN, f64::INFINITY);
    for spoilt in [causal(&q, &k, &v).unwrap(), finely(|| causal(&q, &k, &v).unwrap())] {
        assert_close!(spoilt.slice(s![..30, ..]), clean.slice(s![..30, ..]), atol = 1e-12);
        assert!(spoilt[[30, 0]].is_nan() && spoilt[[31, 1]] == f64::INFINITY && spoilt[[33, 1]].is_nan());
    }
}

#[test]
fn scores_may_be_huge_and_rise_along_a_row() {
    let [q, _, v] = operands(&[&[20, 1], &[1], &[20, 2]]).try_into().unwrap();
    let k = comprehend!([u, d] = 1e4 * (u + d - 10) as f64 for u in 0..20, d in 0..1).into_dyn();
    let expected = comprehend!([t, d] = if q[t, 0] > 0.0 { v[t, d] } else { v[0, d] });
    assert_close!(finely(|| causal(&q, &k, &v).unwrap()), expected, atol = 1e-12);
}

#[test]
fn a_range_that_leaves_an_axis_is_an_error() {
    let [q, k, short, long] = operands(&[&[6, 3], &[6, 3], &[5, 3], &[8, 3]]).try_into().unwrap();
    for (k, v) in [(&short, &k), (&k, &short)] {
        for error in [causal(&q, k, v).unwrap_err(), finely(|| causal(&q, k, v).unwrap_err())] {
            assert!(error.to_string().contains("is out of bounds: it reaches 5"), "{error}");
        }
    }
    assert_close!(causal(&q, &k, &long).unwrap(), causal(&q, &k, &long.slice(s![..6, ..]).to_owned()).unwrap());
    let end = [3, 7, 1, 1, 1, 1];
    let error = try_comprehend! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t] = logsumexp(s[t, u] for u in 0..end[t])
    };
    let expected = "comprehend!: `s[t, u]` is out of bounds: it reaches 6 on axis 0 of `s[t, ..]` (shape [6])";
    assert_eq!(error.unwrap_err().to_string(), expected);
}

//! Blocks of statements. The large sizes are run a chunk at a time.

use tensor::__private::Strategy;
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn softmax() {
    every_layout(&[[12, 50], [301, 230]], |t, [rows, width]| {
        inputs!(t, f32: x[rows, width]);
        let total = table([rows], |[n]| sum([width], |[d]| x.at([n, d]).exp()));
        check!(t, "reduce", {
            let top[n] = max(x[n, d] for d);
            let e[n, d] = (x[n, d] - top[n]).exp();
            let total[n] = sum(e[n, d] for d);
            [n, d] = width as f32 * e[n, d] / total[n]
        }, table([rows, width], |[n, d]| width as f64 * x.at([n, d]).exp() / total[[n]]));
    });
}

#[test]
fn layer_norm_in_place() {
    every_layout(&[[3, 5, 40], [3, 67, 350]], |t, [batch, rows, width]| {
        inputs!(t, f64: gain[width]);
        check!(t, "reduce", f64: x[batch, rows, width], {
            let mu[b, n] = mean(x[b, n, d] for d);
            let var[b, n] = mean((x[b, n, d] - mu[b, n]).powi(2) for d);
            x[b, n, d] = (x[b, n, d] - mu[b, n]) / (var[b, n] + 0.01).sqrt() * gain[d] for b, n, d;
        }, for [b, n] in points([batch, rows]) {
            let mu = sum([width], |[d]| x[[b, n, d]]) / width as f64;
            let var = sum([width], |[d]| (x[[b, n, d]] - mu).powi(2)) / width as f64;
            (0..width).for_each(|d| x[[b, n, d]] = (x[[b, n, d]] - mu) / (var + 0.01).sqrt() * gain.at([d]));
        });
    });
}

#[test]
fn batch_norm() {
    every_layout(&[[4, 5, 30], [2, 9, 4000]], |t, [batch, channels, len]| {
        inputs!(t, f16: x[batch, channels, len]);
        let mean = |c: i64, power: i32| sum([batch, len], |[n, i]| x.at([n, c, i]).powi(power)) / (batch * len) as f64;
        let moments = table([channels, 2], |[c, power]| mean(c, power as i32 + 1));
        check!(t, "reduce", {
            let mu[c] = mean(x[n, c, i] for n, i);
            let square[c] = mean(x[n, c, i] * x[n, c, i] for n, i);
            [n, c, i] = ((x[n, c, i] - mu[c]) / (square[c] + 0.1).sqrt()) as f16
        }, table([batch, channels, len], |[n, c, i]| (x.at([n, c, i]) - moments[[c, 0]]) / (moments[[c, 1]] + 0.1).sqrt()));
    });
}

#[test]
fn attention() {
    every_layout(&[[2, 9, 12, 8], [5, 120, 120, 2]], |t, [heads, len, past, width]| {
        inputs!(t, f64: q[heads, len, width], keys[heads, past, width], v[heads, past, width]);
        let weight = table([heads, len, past], |[h, i, j]| {
            if j <= i { (0.1 * sum([width], |[d]| q.at([h, i, d]) * keys.at([h, j, d]))).exp() } else { 0.0 }
        });
        let total = table([heads, len], |[h, i]| sum([past], |[j]| weight[[h, i, j]]));
        check!(t, crate::PRODUCT, {
            let s[h, i, j] = if j <= i { 0.1 * sum(q[h, i, d] * keys[h, j, d] for d) } else { f64::NEG_INFINITY };
            let total[h, i] = logsumexp(s[h, i, j] for j);
            [i, h, d] = sum((s[h, i, j] - total[h, i]).exp() * v[h, j, d] for j)
        }, table([len, heads, width], |[i, h, d]| sum([past], |[j]| weight[[h, i, j]] / total[[h, i]] * v.at([h, j, d]))));
    });
}

#[test]
fn temporaries_are_updated_and_read_across_rows() {
    every_layout(&[[10, 30], [270, 260]], |t, [m, n]| {
        inputs!(t, i32: x[m + 2, n]);
        let expected = table([m + 2, n], |[i, j]| x.at([i, j]) * if j == 0 { 9.0 } else { 3.0 } + 1.0);
        check!(t, "stencil", {
            let a[i, j] = 3 * x[i, j] for i in 1..m + 2;
            a[i, j] *= 3 for i in 1..m + 2, j in 0..n.min(1);
            a[i, j] += 1 for i in 1..m + 2, j;
            let b[i, j] = a[i, j] - a[i, wrap(j + 1)] for i in 1..m + 2;
            [i, j] = b[i, j] + b[i + 1, j] for i in 1..m + 1
        }, table([m, n], |[i, j]| sum([2], |[k]| expected[[i + 1 + k, j]] - expected[[i + 1 + k, (j + 1) % n]])));
    });
}

#[test]
fn a_statement_sees_the_writes_before_it() {
    every_layout(&[[20], [270]], |t, [n]| {
        let n = if n == 270 { n } else { n.min(70) };
        check!(t, "map", f32: x[n, n], {
            x[i, j] *= 2.0 for i, j;
            let old[i, j] = x[j, i];
            x[i, j] -= old[i, j] for i, j;
        }, *x = table([n, n], |[i, j]| 2.0 * (x[[i, j]] - x[[j, i]])));
    });
}

#[test]
fn each_row_scatters_into_its_own_bins() {
    every_layout(&[[5, 60], [4, 140_000]], |t, [m, n]| {
        inputs!(t, u8: x[m, n]);
        check!(t, "scatter", u32: counts[m, 10], { counts[i, x[i, j]] += 1 for i, j },
            points([m, n]).for_each(|[i, j]| counts[[i, x.whole([i, j])]] += 1.0));
    });
}

#[test]
fn a_temporary_is_scattered_into() {
    every_layout(&[[6, 50], [300, 230]], |t, [m, n]| {
        inputs!(t, u8: bin[m, n]);
        inputs!(t, f32: x[m, n]);
        let mut totals = table([m, 10], |_| 0.0);
        points([m, n]).for_each(|[i, j]| totals[[i, bin.whole([i, j])]] += x.at([i, j]));
        check!(t, "scatter", {
            let totals[i, k] = 0.0f32 for i in 0..m, k in 0..10;
            totals[i, bin[i, j]] += x[i, j] for i, j;
            [i, j] = totals[i, bin[i, j]] / n as f32
        }, table([m, n], |[i, j]| totals[[i, bin.whole([i, j])]] / n as f64));
    });
}

#[test]
fn rows_are_fused_into_chunks() {
    let x = Tensor::<f32, R2>::zeros([301, 230]);
    let plan = explain! {
        let top[n] = max(x[n, d] for d);
        [n, d] = x[n, d] - top[n]
    };
    assert!(plan.to_string().contains("fused"), "{plan}");
}

#[test]
fn chunks_that_share_a_destination_write_only_their_own_rows() {
    let (x, mut counts) = (Tensor::from_fn([2, 140_000], |[i, j]| (i + j) as u8), Tensor::<u32, R2>::zeros([2, 128]));
    let plan = Strategy::Staged.force(|| explain!(counts[i, x[i, j] / 2] += 1 for i, j)).to_string();
    assert!(plan.contains("fused") && !plan.contains("private copies"), "{plan}");
    Strategy::Staged.force(|| comprehend!(counts[i, x[i, j] / 2] += 1 for i, j));
    assert_eq!(comprehend!([i] = sum(counts[i, k] for k)), tensor![140_000; 2]);
}

//! Every reduction: plain, nested, filtered, and over ranges that vary.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

ufunc! {
    #[reduce(identity = 0)]
    fn parity(a: u32, b: u32) -> u32 { a ^ b }

    #[reduce(identity = 0)]
    fn plus<T: Num>(a: T, b: T) -> T { a + b }
}

#[test]
fn sums_along_each_axis() {
    every_layout(&[[5, 13, 50], [2, 2100, 3], [2, 3, 9000]], |t, [l, m, n]| {
        inputs!(t, f32: x[l, m, n]);
        check!(t, "reduce", { [i, k] = sum(x[i, j, k] for j) }, table([l, n], |[i, k]| sum([m], |[j]| x.at([i, j, k]))));
        check!(t, "reduce", { [j] = sum(x[i, j, k] for i, k) }, table([m], |[j]| sum([l, n], |[i, k]| x.at([i, j, k]))));
    });
}

#[test]
fn short_rows() {
    every_layout(&[[23, 9], [1030, 63]], |t, [m, n]| {
        inputs!(t, f64: a[m, n], x[m + n]);
        check!(t, "dot", { [i] = sum(a[i, k] * x[i + k] for k) }, table([m], |[i]| sum([n], |[k]| a.at([i, k]) * x.at([i + k]))));
    });
}

#[test]
fn values_that_stand_for_long_rows() {
    every_layout(&[[2, 3, 135]], |t, [l, m, n]| {
        inputs!(t, f32: x[l, m, n], centre[l], gain[l, m]);
        let tops = table([l, m], |[i, j]| max([n.min(130)], |[w]| x.at([i, j, w]) - centre.at([i])));
        check!(t, "reduce", { [i, j, k] = (x[i, j, k] - centre[i]) * gain[i, j] + max(x[i, j, w] - centre[i] for w in 0..n.min(130)) },
        table([l, m, n], |[i, j, k]| {
            (x.at([i, j, k]) - centre.at([i])) * gain.at([i, j]) + tops[[i, j]]
        }));
    });
}

#[test]
fn everything_into_a_scalar() {
    every_layout(&[[30, 41], [3, 50_000]], |t, [m, n]| {
        inputs!(t, Complex<f64>: z[m, n], w[n, m]);
        check!(t, "reduce", { [] = sum(z[i, j] * z[i, j] - w[j, i] for i, j) },
            table([], |[]| sum([m, n], |[i, j]| z.at([i, j]) * z.at([i, j]) - w.at([j, i]))));
    });
}

#[test]
fn products_and_truth() {
    every_layout(&[[20, 33], [11, 9000]], |t, [m, n]| {
        let x = t.input_with([m, n], |rng| 1.0 + (rng.f64() - 0.5) / n as f64);
        check!(t, "reduce", { [i] = prod(x[i, k] for k) }, table([m], |[i]| (0..n).map(|k| x.at([i, k])).product()));
        let flags = t.input_with([m, n], |rng| rng.i64(0..=m) > 0);
        check!(t, "reduce", { [j] = all(flags[k, j] for k) }, table([n], |[j]| min([m], |[k]| flags.at([k, j])).min(1.0)));
    });
}

#[test]
fn extremes_propagate_nan() {
    every_layout(&[[20, 70]], |t, [m, n]| {
        let x = t.input_with([m, n], |rng| if rng.i64(0..=2 * n) == 0 { f64::NAN } else { rng.f64() - 2.0 });
        check!(t, "reduce", { [i] = max(x[i, k] for k) - min(2.0 * x[i, k] for k) },
            table([m], |[i]| max([n], |[k]| x.at([i, k])) - min([n], |[k]| 2.0 * x.at([i, k]))));
    });
}

#[test]
fn positions_are_the_first_of_ties_and_of_nan() {
    every_layout(&[[20, 70], [2, 70_000]], |t, [m, n]| {
        let coarse = |rng: &mut fastrand::Rng| rng.i64(0..=(n / 3).min(1000)) as f32;
        let x =
            t.input_with([m, n + 3], |rng| f16::from_f32(if rng.i64(0..=2 * n) == 0 { f32::NAN } else { coarse(rng) }));
        check!(t, "reduce", { [i] = argmax(x[i, k] for k in 2..n + 3) },
            table([m], |[i]| 2.0 + argmax(n + 1, |k| x.at([i, k + 2]))));
        inputs!(t, i128: y[n + 1, m]);
        check!(t, "reduce", { [j] = argmin(y[k, j] for k) }, table([m], |[j]| argmax(n + 1, |k| -y.at([k, j]))));
    });
}

#[test]
fn the_nearest_centre() {
    every_layout(&[[30, 9, 6], [8200, 8, 2]], |t, [count, centres, width]| {
        inputs!(t, i32: x[count, width], c[centres + 1, width]);
        check!(t, "tile", { [n] = argmin(sum((x[n, d] - c[k, d]).pow(2) for d) for k) },
            table([count], |[n]| argmax(centres + 1, |k| -sum([width], |[d]| (x.at([n, d]) - c.at([k, d])).powi(2)))));
    });
}

#[test]
fn a_filtered_mean() {
    every_layout(&[[40, 5, 11]], |t, [count, centres, width]| {
        inputs!(t, f32: x[count, width]);
        let label = t.input_with([count], |rng| rng.usize(0..=centres as usize));
        check!(t, "reduce", { [k, d] = mean(x[n, d] for n if label[n] == k) for k in 0..centres }, table([centres, width], |[k, d]| {
            let member = |n: i64| f64::from(label.whole([n]) == k);
            sum([count], |[n]| member(n) * x.at([n, d])) / sum([count], |[n]| member(n))
        }));
    });
}

#[test]
fn a_filtered_position() {
    every_layout(&[[12, 35]], |t, [m, n]| {
        inputs!(t, i32: x[m, n + 1]);
        check!(t, "map", { [i] = argmax(x[i, k] for k if k == n || x[i, k] % 2 == 0) },
            table([m], |[i]| argmax(n + 1, |k| if k == n || x.at([i, k]) % 2.0 == 0.0 { x.at([i, k]) } else { -99.0 })));
    });
}

#[test]
fn an_inner_reduction_is_computed_once() {
    every_layout(&[[17, 60]], |t, [m, n]| {
        inputs!(t, f64: x[m, n]);
        check!(t, "reduce", { [i] = mean((x[i, k] - mean(x[i, l] for l)).powi(2) for k) }, table([m], |[i]| {
            let mean = sum([n], |[l]| x.at([i, l])) / n as f64;
            sum([n], |[k]| (x.at([i, k]) - mean).powi(2)) / n as f64
        }));
    });
}

#[test]
fn logsumexp_does_not_overflow() {
    every_layout(&[[15, 52]], |t, [m, n]| {
        let x = t.input_with([m, n], |rng| if rng.bool() { f32::NEG_INFINITY } else { 200.0 + rng.f32() });
        check!(t, "reduce", { [i] = logsumexp(x[i, k] for k) }, table([m], |[i]| sum([n], |[k]| x.at([i, k]).exp()).ln()));
    });
}

#[test]
fn a_ufunc_reduces_and_scans() {
    every_layout(&[[4, 19, 21]], |t, [l, m, n]| {
        inputs!(t, u32: x[l, m, n]);
        let expected = table([l, n], |[i, k]| (0..m).fold(0, |bits, j| bits ^ x.whole([i, j, k])) as f64);
        check!(t, "reduce", { [i, k] = parity(x[i, j, k] for j) }, expected.clone());
        t.check(|| parity::reduce(&x, 1), expected);

        inputs!(t, bf16: y[l, m, n]);
        let mut totals = table([l, m, n], |at| y.at(at));
        points([l, m - 1, n]).for_each(|[i, j, k]| totals[[i, j + 1, k]] += totals[[i, j, k]]);
        t.check(|| plus::scan(&y, -2), totals);
    });
}

#[test]
fn triangular_and_banded_ranges() {
    every_layout(&[[25, 30]], |t, [m, n]| {
        inputs!(t, f64: a[m, n + 1], x[n + 1]);
        let n = n + 1;
        check!(t, "reduce", { [i] = sum(a[i, k] * x[k] for k in 0..=i) for i in 0..m.min(n) },
            table([m.min(n)], |[i]| sum([i + 1], |[k]| a.at([i, k]) * x.at([k]))));
        check!(t, "reduce", { [j] = mean(x[k] for k in j - 2..j + 1) + max(x[k] for k in j..j + 3 if k < n) for j in 2..n },
        table([n - 2], |[j]| {
            sum([3], |[k]| x.at([j + k])) / 3.0 + max([3.min(n - j - 2)], |[k]| x.at([j + 2 + k]))
        }));
    });
}

#[test]
fn causal_attention_scores() {
    every_layout(&[[14, 6, 3]], |t, [len, width, heads]| {
        let len = len.min(40);
        inputs!(t, f32: q[heads, len, width], keys[heads, len, width]);
        check!(t, "reduce", { [h, i] = logsumexp(sum(q[h, i, d] * keys[h, j, d] for d) for j in 0..=i) },
        table([heads, len], |[h, i]| {
            let score = |j: i64| sum([width], |[d]| q.at([h, i, d]) * keys.at([h, j, d]));
            let top = max([i + 1], |[j]| score(j));
            sum([i + 1], |[j]| (score(j) - top).exp()).ln() + top
        }));
    });
}

#[test]
fn ranges_from_elements() {
    every_layout(&[[30, 20]], |t, [rows, len]| {
        inputs!(t, f32: values[len], x[9]);
        let (ends, col) = (t.input_with([rows + 1], |rng| rng.i64(0..=len)), t.input_with([len], |rng| rng.u32(..9)));
        check!(t, "map", { [i] = sum(values[p] * x[col[p]] for p in ends[i]..ends[i + 1]) }, table([rows], |[i]| {
            (ends.whole([i])..ends.whole([i + 1])).map(|p| values.at([p]) * x.at([col.whole([p])])).sum()
        }));
    });
}

#[test]
fn a_reduction_that_uses_a_local() {
    every_layout(&[[20, 15]], |t, [m, n]| {
        inputs!(t, f64: x[m], y[n]);
        check!(t, "map", { [i] = { let s = x[i] * x[i]; if s > 0.25 { sum((s - y[k]).abs() for k) } else { s } } },
        table([m], |[i]| match x.at([i]).powi(2) {
            s if s > 0.25 => sum([n], |[k]| (s - y.at([k])).abs()),
            s => s,
        }));
    });
}

#[test]
fn a_condition_keeps_a_reduction_from_dividing_by_zero() {
    every_layout(&[[20, 33]], |t, [m, n]| {
        inputs!(t, i32: x[m, n], d[m]);
        check!(t, "reduce", { [i] = if d[i] != 0 { sum(x[i, k] / d[i] for k) } else { -1 } }, table([m], |[i]| {
            if d.whole([i]) != 0 { sum([n], |[k]| (x.at([i, k]) / d.at([i])).trunc()) } else { -1.0 }
        }));
    });
}

#[test]
fn a_squared_error_of_a_product() {
    every_layout(&[[11, 17, 9], [1200, 60, 2]], |t, [m, n, depth]| {
        inputs!(t, f32: a[m, depth], b[depth, n], y[m, n]);
        let error = |[i, j]: [i64; 2]| sum([depth], |[k]| a.at([i, k]) * b.at([k, j])) - y.at([i, j]);
        check!(t, crate::PRODUCT, { [] = sum((sum(a[i, k] * b[k, j] for k) - y[i, j]).powi(2) for i, j) },
            table([], |[]| sum([m, n], |at| error(at).powi(2))));
    });
}

#[test]
fn squares_added_to_a_destination() {
    every_layout(&[[70, 5, 9], [2000, 3, 2]], |t, [l, m, n]| {
        inputs!(t, f32: x[l, m, n]);
        check!(t, "reduce", f32: y[m], { y[j] += sum(x[i, j, k].powi(2) for i, k) for j },
            points([l, m, n]).for_each(|[i, j, k]| y[[j]] += x.at([i, j, k]).powi(2)));
        check!(t, "reduce", f32: y[m, n], { y[j, k] += (x[i, j, k] - 0.5) * (x[i, j, k] - 0.5) for i, j, k },
            points([l, m, n]).for_each(|[i, j, k]| y[[j, k]] += (x.at([i, j, k]) - 0.5).powi(2)));
    });
}

//! The variants of direct forms, and what lets stages follow a division or skip part of a range.

use tensor::__private::{Level, Strategy};
use tensor::Plan;
use tensor::prelude::*;
use tensor_tests::oracle::*;
use tensor_tests::{every_layout, skip};

#[test]
fn dense_operands_get_the_variants() {
    if cfg!(target_arch = "x86_64") && Level::available().count() == 1 {
        return skip("the variants need AVX2");
    }
    let (p, id) = (Tensor::<f32, R2>::ones([5000, 3]), Tensor::<i32, R1>::zeros([5000]));
    let (x, y) = (Tensor::<f32, R2>::ones([5000, 64]), Tensor::<f32, R2>::zeros([50, 64]));
    let has = |plan: Plan, words: &str| assert!(plan.to_string().contains(words), "{plan}");
    has(explain!([n, c] = p[id[n], c] - p[n, c]), "loops of 3 unrolled");
    has(explain!(y[id[n], d] += x[n, d] for n, d), "vectors along its innermost loop");
    let (square, column) = (Tensor::<f32, R2>::ones([500, 500]), Tensor::<f32, R1>::ones([500]));
    has(explain!([n] = column[id[n]]), "over dense rows");
    has(explain!([i] = sum(square[i, k] * column[k] for k in 0..=i)), "vectors along its innermost loop");
    let turned = p.flip(1);
    has(Strategy::Direct.force(|| explain!([n, c] = turned[id[n], c] - turned[n, c])), "plain loop nest");
}

#[test]
fn short_axes() {
    every_layout(&[[40, 3], [3000, 2], [3000, 3], [3000, 4], [3000, 5]], |t, [len, width]| {
        inputs!(t, f32: p[len, width], q[9, width], turn[width.min(9), width], m[len, width.min(9), width]);
        let id = t.input_with([len], |rng| rng.u8(..9));
        t.check(
            || comprehend!([n, c] = q[id[n], c] - p[n, wrap(c + 1)]),
            table([len, width], |[n, c]| q.at([id.whole([n]), c]) - p.at([n, (c + 1) % width])),
        );
        t.check(
            || comprehend!([n, a] = sum(turn[a, b] * p[n, b] for b)),
            table([len, width.min(9)], |[n, a]| sum([width], |[b]| turn.at([a, b]) * p.at([n, b]))),
        );
        t.check(
            || comprehend!([n, a] = sum(m[n, a, b] * p[n, b] for b)),
            table([len, width.min(9)], |[n, a]| sum([width], |[b]| m.at([n, a, b]) * p.at([n, b]))),
        );
    });
}

#[test]
fn strips_with_boundaries_and_loops() {
    every_layout(&[[6, 150], [30, 700]], |t, [rows, cols]| {
        inputs!(t, f64: x[rows, cols], c[4]);
        let start = t.input_with([rows + 1], |rng| rng.i32(0..=rows as i32));
        t.check(
            || comprehend!([i, j] = x[i, j] + sum(x[wrap(i + p), pad(j + 2 * q)] for p in -1..=1, q in -1..=1)),
            table([rows, cols], |[i, j]| {
                x.at([i, j])
                    + sum([3, 3], |[p, q]| x.inside([(i + p - 1).rem_euclid(rows), j + 2 * q - 2]).unwrap_or(0.0))
            }),
        );
        t.check(
            || comprehend!([i, j] = { let mut total = 0.0; for k in 0..4 { total = total * x[i, j] + c[k]; } total }),
            table([rows, cols], |[i, j]| (0..4).fold(0.0, |total, k| total * x.at([i, j]) + c.at([k]))),
        );
        t.check(
            || comprehend!([i, j] = sum(x[p, j] for p in start[i]..start[i + 1]) for j in 0..cols),
            table([rows, cols], |[i, j]| (start.whole([i])..start.whole([i + 1])).map(|p| x.at([p, j])).sum::<f64>()),
        );
    });
}

#[test]
fn divided_indices() {
    every_layout(&[[5, 4, 6], [64, 32, 40], [3, 2, 5000]], |t, [rows, divisor, blocks]| {
        let (divisor, len) = (divisor.max(1), divisor.max(1) * blocks);
        inputs!(t, f32: code[rows, len], scale[rows, blocks], x[divisor]);
        check!(t, "reduce|dot", { [o] = sum(code[o, i] * scale[o, i / divisor] * x[i % divisor] for i) },
            table([rows], |[o]| sum([len], |[i]| code.at([o, i]) * scale.at([o, i / divisor]) * x.at([i % divisor]))));
        t.check(
            || comprehend!([o, i] = code[o, i] + code[o, clamp((i - 1).div_euclid(2))]),
            table([rows, len], |[o, i]| code.at([o, i]) + code.at([o, (i - 1).div_euclid(2).max(0)])),
        );
    });
}

#[test]
fn filters_that_bound_a_range() {
    every_layout(&[[9, 20], [70, 140]], |t, [m, n]| {
        inputs!(t, f64: a[m, m.min(70)], b[m, n]);
        let expected = |keeps: fn(i64, i64) -> bool| {
            table([m.min(70), n], |[i, j]| sum([m], |[k]| if keeps(i, k) { a.at([k, i]) * b.at([k, j]) } else { 0.0 }))
        };
        t.check(|| comprehend!([i, j] = sum(a[k, i] * b[k, j] for k in i + 1..m)), expected(|i, k| k > i));
        t.check(
            || comprehend!([i, j] = sum(a[k, i] * b[k, j] for k if k <= 2 * i && k >= i - 3)),
            expected(|i, k| k <= 2 * i && k >= i - 3),
        );
        t.check(
            || comprehend!([i, j] = sum(a[k, i] * b[k, j] for k if (i - k).abs() < 3)),
            expected(|i, k| (i - k).abs() < 3),
        );
        t.check(|| comprehend!([i, j] = sum(a[k, i] * b[k, j] for k if k == i + 2)), expected(|i, k| k == i + 2));
        t.check(|| comprehend!([i, j] = sum(a[k, i] * b[k, j] for k if i == 3)), expected(|i, _| i == 3));
    });
}

#[test]
fn a_filtered_search_finds_the_first_candidate_among_identities() {
    let x = Tensor::from_fn([300], |[j]| if j == 200 { 0.0 } else { f32::INFINITY });
    let found = comprehend!([i] = argmin(x[j] for j if j > i) for i in 0..299);
    assert_eq!(found, Tensor::from_fn([299], |[i]| if i < 200 { 200 } else { i as i64 + 1 }));
    assert!(try_comprehend!([i] = argmin(x[j] for j if j > i) for i in 0..300).is_err());
}

#[test]
fn a_descent_of_fixed_depth_checks_each_step() {
    let x = Tensor::from_fn([300, 4], |[n, d]| ((n * 7 + d * 3) % 11) as f32);
    let (feature, limit) = ([0i64, 3, 1, 2, 2, 0, 1], [5.0f32, 3.0, 7.0, 1.0, 9.0, 4.0, 6.0]);
    macro_rules! leaves {
        ($macro:ident, $depth:expr) => {
            $macro!([n] = {
                let mut node = 0i64;
                for _ in 0..$depth {
                    node = if x[n, feature[node]] < limit[node] { 2 * node + 1 } else { 2 * node + 2 };
                }
                node
            } for n in 0..300)
        };
    }
    let step = |n: usize, node: usize| 2 * node + 1 + usize::from(x[[n, feature[node] as usize]] >= limit[node]);
    let expected = Tensor::from_fn([300], |[n]| step(n, step(n, step(n, 0))) as i64);
    for strategy in [Strategy::Direct, Strategy::Staged] {
        assert_eq!(strategy.force(|| leaves!(comprehend, 3)), expected);
        assert!(strategy.force(|| leaves!(try_comprehend, 4)).unwrap_err().to_string().contains("out of bounds"));
    }
}

#[test]
fn small_planes_share_their_copies() {
    every_layout(&[[3, 5, 14, 14], [4, 20, 7, 9]], |t, [images, channels, rows, cols]| {
        inputs!(t, f32: x[images, channels, rows, cols], k[channels, 3, 3]);
        t.check(
            || {
                comprehend!([n, c, h, w] = sum(x[n, c, pad(h + p - 1, 2.0), clamp(w + q - 1)] * k[c, p, q] for p, q)
                for h in 0..rows, w in 0..cols)
            },
            table([images, channels, rows, cols], |[n, c, h, w]| {
                sum([3, 3], |[p, q]| {
                    x.inside([n, c, h + p - 1, (w + q - 1).clamp(0, cols - 1)]).unwrap_or(2.0) * k.at([c, p, q])
                })
            }),
        );
    });
}

#[test]
fn triangles_along_their_rows() {
    every_layout(&[[9, 3], [140, 7], [300, 2]], |t, [m, n]| {
        inputs!(t, f64: a[m, m], b[n, m]);
        t.check(
            || comprehend!([j, i] = sum(a[i, k] * b[j, k] for k in 0..=i)),
            table([n, m], |[j, i]| sum([i + 1], |[k]| a.at([i, k]) * b.at([j, k]))),
        );
        t.check(
            || comprehend!([i] = max(a[i, k].abs() for k in i..m)),
            table([m], |[i]| (i..m).map(|k| a.at([i, k]).abs()).fold(0.0, f64::max)),
        );
    });
}

#[test]
fn each_pass_over_a_triangle_takes_all_its_terms() {
    // With any but the greatest term for its shift, the sum of the exponentials would overflow.
    let x = Tensor::from_fn([200], |[k]| 1000.0 * k as f64);
    let (rows, steps) = Strategy::Direct.force(|| {
        let rows = comprehend!([i] = logsumexp(x[k] for k in 0..=i) for i in 0..200);
        (rows, comprehend!(let y[t] = logsumexp(x[k] + y[pad(t - 1)] * 0.0 for k in 0..=t) scan t in 0..200; y))
    });
    assert_eq!((&rows, &steps), (&x, &x));
}

#[test]
fn short_rows_are_scattered() {
    every_layout(&[[400, 8], [400, 13], [400, 16], [90, 31], [90, 41]], |t, [len, width]| {
        inputs!(t, f32: x[len, width], weight[len]);
        let id = t.input_with([len], |rng| rng.i32(-1..3));
        check!(t, "scatter", f32: y[3, width], { y[pad(id[n]), d] += weight[n] * x[n, d] for n, d },
        for [n, d] in points([len, width]).filter(|&[n, _]| id.whole([n]) >= 0) {
            y[[id.whole([n]), d]] += weight.at([n]) * x.at([n, d]);
        });
    });
}

#[test]
fn a_strip_that_runs_off_its_axis_is_refused() {
    let (x, ends) = (Tensor::<f32, R2>::ones([9, 140]), tensor![0, 4, 9]);
    let sums = |end: i64| try_comprehend!([b, d] = sum(x[p, d] for p in ends[b]..ends[b + 1]) for d in 0..end);
    let total = |end| Strategy::Direct.force(|| sums(end)).map(|sums| sums.sum()).map_err(|error| error.to_string());
    assert_eq!([total(140), total(7)], [Ok(9.0 * 140.0), Ok(9.0 * 7.0)]);
    for end in [141, 300] {
        assert!(total(end).is_err_and(|message| message.contains("it reaches 140 on axis 1 of `x`")));
    }
}

//! Statements and reductions whose ranges are dependent, filtered, stepped or open.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn triangles_and_bands() {
    every_layout(&[[11, 6], [150, 40]], |t, [n, depth]| {
        let n = n.min(150);
        inputs!(t, f64: a[n, depth]);
        t.check_into::<f64, _>(
            [n, n],
            |c| comprehend!(c[i, j] += sum(a[i, k] * a[j, k] for k) for i, j in 0..=i),
            |c| {
                points([n, n])
                    .filter(|[i, j]| j <= i)
                    .for_each(|[i, j]| c[[i, j]] += sum([depth], |[k]| a.at([i, k]) * a.at([j, k])));
            },
        );
        t.check_into::<i32, _>(
            [n, n],
            |c| comprehend!(c[i, j] = (i - j) as i32 for i, j in (i - 1).max(0)..(i + 3).min(n)),
            |c| {
                points([n, n])
                    .filter(|[i, j]| (i - 1..i + 3).contains(j))
                    .for_each(|[i, j]| c[[i, j]] = (i - j) as f64);
            },
        );
    });
}

#[test]
fn a_triangle_whose_loops_run_in_another_order() {
    every_layout(&[[3, 9]], |t, [n, depth]| {
        let n = n.min(40);
        inputs!(t, i64: a[n, n], b[n, depth]);
        t.check_into::<i64, _>(
            [n, n],
            |c| comprehend!(c[i, j] = a[j, i] + max(b[j, k] for k).max(0) for i, j if j <= i),
            |c| {
                let lower = points([n, n]).filter(|[i, j]| j <= i);
                lower.for_each(|[i, j]| c[[i, j]] = a.at([j, i]) + max([depth], |[k]| b.at([j, k])).max(0.0));
            },
        );
    });
}

#[test]
fn filters_and_steps() {
    every_layout(&[[9, 21]], |t, [m, n]| {
        inputs!(t, i32: x[m, n]);
        t.check_into::<i32, _>(
            [m, n],
            |y| comprehend!(y[i, j] = 100 / x[i, j] for i, j if (i + j) % 2 == 0 && x[i, j] != 0),
            |y| {
                let chosen = points([m, n]).filter(|&[i, j]| (i + j) % 2 == 0 && x.at([i, j]) != 0.0);
                chosen.for_each(|at| y[at] = (100.0 / x.at(at)).trunc());
            },
        );
        t.check_into::<i32, _>(
            [m, n],
            |y| comprehend!(y[i, j] -= y[i, j - 1] + x[i, j] for i, j in (1..n).step_by(2)),
            |y| {
                points([m, n]).filter(|[_, j]| j % 2 == 1).for_each(|[i, j]| y[[i, j]] -= y[[i, j - 1]] + x.at([i, j]));
            },
        );
        t.check(
            || comprehend!([i] = sum(x[i, j] for j in (2..n).step_by(3))),
            table([m], |[i]| (2..n).step_by(3).map(|j| x.at([i, j])).sum::<f64>()),
        );
        t.check(
            || comprehend!([i, j] = x[i, j + 1] - x[i, j - 1] for j in 1..),
            table([m, n - 2], |[i, j]| x.at([i, j + 2]) - x.at([i, j])),
        );
    });
}

#[test]
fn writes_that_cannot_clash() {
    every_layout(&[[5, 30]], |t, [m, n]| {
        t.check_into::<f32, _>(
            [m + 2, n],
            |p| comprehend!(p[0, j] = p[1, j] for j),
            |p| (0..n).for_each(|j| p[[0, j]] = p[[1, j]]),
        );
        let k = t.input_with([n], |rng| rng.i64(0..=m));
        t.check_into::<f32, _>(
            [m + 1],
            |y| comprehend!(y[k[i]] = 0.0 for i),
            |y| (0..n).for_each(|i| y[[k.whole([i])]] = 0.0),
        );
    });
}

#[test]
fn variance_far_from_zero() {
    every_layout(&[[6, 45]], |t, [m, n]| {
        let x = t.input_with([m, n], |rng| 1e5 + rng.f32());
        let mean = table([m], |[i]| sum([n], |[d]| x.at([i, d])) / n as f64);
        t.check(
            || comprehend!([i] = var(x[i, d] for d)),
            table([m], |[i]| sum([n], |[d]| (x.at([i, d]) - mean[[i]]).powi(2)) / n as f64),
        );
    });
}

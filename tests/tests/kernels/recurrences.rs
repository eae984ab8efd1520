//! `scan`: statements and groups, with lanes, products and wavefronts.

use tensor::prelude::*;
use tensor::ufuncs::sigmoid;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn one_state() {
    every_layout(&[[70], [100_000]], |c, [len]| {
        inputs!(c, i32: x[len]);
        inputs!(c, f64: u[len]);
        check!(c, "recurrence", { let y[t] = y[pad(t - 1)] + x[t] scan t; y },
            recurrence([len], |y, [t]| y.padded([t - 1]) + x.at([t])));
        check!(c, "recurrence", { let y[t] = 0.5 * y[pad(t - 1)] - 0.25 * y[pad(t - 3)] + u[t] - u[pad(t - 1)] scan t; y },
        recurrence([len], |y, [t]| {
            0.5 * y.padded([t - 1]) - 0.25 * y.padded([t - 3]) + u.at([t]) - u.inside([t - 1]).unwrap_or(0.0)
        }));
    });
}

#[test]
fn lanes() {
    every_layout(&[[9, 37], [300, 500]], |c, [len, width]| {
        inputs!(c, f32: a[len, width], x[len, width]);
        let state = recurrence([len, width], |h, [t, d]| a.at([t, d]) * h.padded([t - 1, d]) + x.at([t, d]));
        check!(c, "recurrence", { let h[t, d] = a[t, d] * h[pad(t - 1), d] + x[t, d] scan t; h }, state.clone());
        let mut returns = table([len, width], |_| 0.0);
        for [n, t] in points([len, width]).map(|[n, t]| [n, width - 1 - t]) {
            returns[[n, t]] = x.at([n, t]) + 0.5 * returns.padded([n, t + 1]);
        }
        check!(c, "recurrence", { let g[n, t] = x[n, t] + 0.5 * g[n, pad(t + 1)] scan t in (0..).rev(); g }, returns);
        check!(c, "recurrence", {
            let h[t, d] = a[t, d] * h[pad(t - 1), d] + x[t, d] scan t;
            [d] = h[pad(len - 1), d] - h[pad(len - 2), d]
        }, table([width], |[d]| state.padded([len - 1, d]) - state.padded([len - 2, d])));
    });
}

#[test]
fn recurrent_layer() {
    every_layout(&[[5, 3, 20], [6, 40, 70]], |c, [len, batch, width]| {
        let width = width.min(70);
        inputs!(c, f64: u[len, batch, width]);
        let w = c.input_with([width, width], |rng| (rng.f64() - 0.5) / width as f64);
        let expected = recurrence([len, batch, width], |h, [t, b, j]| {
            (u.at([t, b, j]) + sum([width], |[k]| h.padded([t - 1, b, k]) * w.at([k, j]))).tanh()
        });
        let layer =
            || comprehend!(let h[t, b, j] = (u[t, b, j] + sum(h[pad(t - 1), b, k] * w[k, j] for k)).tanh() scan t; h);
        c.check(layer, expected.clone());
        let w = w.t();
        let layer =
            || comprehend!(let h[t, b, j] = (u[t, b, j] + sum(h[pad(t - 1), b, k] * w[j, k] for k)).tanh() scan t; h);
        c.check(layer, expected);
    });
}

#[test]
fn long_short_term_memory() {
    every_layout(&[[4, 3, 10], [5, 20, 48]], |trial, [steps, batch, width]| {
        let (steps, batch, width) = (steps.min(9), batch.min(20), width.min(48));
        inputs!(trial, f32: x[steps, batch, 4, width]);
        let w = trial.input_with([width, 4, width], |rng| (rng.f32() - 0.5) / width as f32);
        let (mut cell, logistic) = (table([batch, width], |_| 0.0), |z: f64| 1.0 / (1.0 + (-z).exp()));
        trial.check(|| comprehend! {
            scan t in 0..steps {
                let z[t, b, g, j] = x[t, b, g, j] + sum(h[pad(t - 1), b, k] * w[k, g, j] for k);
                let c[t, b, j] = sigmoid(z[t, b, 0, j]) * c[pad(t - 1), b, j] + sigmoid(z[t, b, 1, j]) * z[t, b, 2, j].tanh();
                let h[t, b, j] = sigmoid(z[t, b, 3, j]) * c[t, b, j].tanh();
            }
            h
        }, recurrence([steps, batch, width], |h, [t, b, j]| {
            let z = |g| x.at([t, b, g, j]) + sum([width], |[k]| h.padded([t - 1, b, k]) * w.at([k, g, j]));
            cell[[b, j]] = logistic(z(0)) * cell[[b, j]] + logistic(z(1)) * z(2).tanh();
            logistic(z(3)) * cell[[b, j]].tanh()
        }));
    });
}

#[test]
fn viterbi() {
    every_layout(&[[8, 11], [6, 200]], |c, [len, states]| {
        let states = states.min(200);
        inputs!(c, f64: e[len, states], p[states], a[states, states]);
        c.check(
            || {
                comprehend! {
                    let v[t, s] = e[t, s] + if t == 0 { p[s] } else { max(v[t - 1, r] + a[r, s] for r) } scan t;
                    v
                }
            },
            recurrence([len, states], |v, [t, s]| {
                e.at([t, s]) + if t == 0 { p.at([s]) } else { max([states], |[r]| v[[t - 1, r]] + a.at([r, s])) }
            }),
        );
    });
}

#[test]
fn back_substitution() {
    every_layout(&[[23, 1], [300, 1]], |c, [n, _]| {
        let n = n.min(300);
        inputs!(c, f64: b[n]);
        let (u, mut x) = (c.input_with([n, n], |rng| 1.0 + rng.f64() / n as f64), table([n], |_| 0.0));
        for i in (0..n).rev() {
            x[[i]] = (b.at([i]) - (i + 1..n).map(|k| u.at([i, k]) * x[[k]]).sum::<f64>()) / u.at([i, i]);
        }
        c.check(
            || {
                comprehend! {
                    let x[i] = (b[i] - sum(u[i, k] * x[k] for k in i + 1..n)) / u[i, i] scan i in (0..n).rev();
                    x
                }
            },
            x,
        );
    });
}

#[test]
fn edit_distance() {
    every_layout(&[[13, 21], [300, 280]], |c, [m, n]| {
        inputs!(c, u8: a[m], b[n]);
        let distance = recurrence([m + 1, n + 1], |d, [i, j]| match (i, j) {
            (0, own) | (own, 0) => own as f64,
            _ => (d[[i - 1, j]].min(d[[i, j - 1]]) + 1.0)
                .min(d[[i - 1, j - 1]] + f64::from(a.at([i - 1]) != b.at([j - 1]))),
        });
        check!(c, "recurrence", {
            let d[i, j]: i64 = if i == 0 { j } else if j == 0 { i } else {
                (d[i - 1, j] + 1).min(d[i, j - 1] + 1).min(d[i - 1, j - 1] + (a[i - 1] != b[j - 1]) as i64)
            } scan i in 0..=m, j in 0..=n;
            d
        }, distance.clone());
        check!(c, "recurrence", {
            let d[i, j] = if i == 0 || j == 0 { i + j } else {
                (d[i - 1, j] + 1).min(d[i, j - 1] + 1).min(d[i - 1, j - 1] + (a[i - 1] != b[j - 1]) as i64)
            } scan i in 0..=m, j in 0..=n;
            [] = d[m, n]
        }, table([], |[]| distance[[m, n]]));
    });
}

#[test]
fn gauss_seidel() {
    every_layout(&[[19, 26], [200, 310]], |c, [m, n]| {
        let inside = || points([m - 2, n - 2]).map(|[i, j]| [i + 1, j + 1]);
        check!(c, "recurrence", f64: u[m, n], {
            u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) scan i in 1..m - 1, j in 1..n - 1;
        }, for [i, j] in inside() {
            u[[i, j]] = 0.25 * (u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]]);
        });
        check!(c, "recurrence", f32: u[m, n], {
            u[i, j] = sum(u[i + p, j + q] for p in -1..2, q in -1..2) / 9.0 scan sweep in 0..1, i in 1..m - 1, j in (1..n - 1).rev();
        }, for [i, j] in inside().map(|[i, j]| [i, n - 1 - j]) {
            u[[i, j]] = sum([3, 3], |[p, q]| u[[i + p - 1, j + q - 1]]) / 9.0;
        });
    });
}

#[test]
fn floyd_warshall() {
    every_layout(&[[12, 1, 1], [90, 1, 1]], |c, [n, _, _]| {
        let n = n.min(90);
        // With values of either sign, it matters that a step reads only the last.
        c.check_into::<f64, _>(
            [n, n],
            |d| comprehend!(d[i, j] min= 0.5 * (d[i, k] + d[k, j]) scan k for i, j),
            |d| {
                for k in 0..n {
                    *d = table([n, n], |[i, j]| d[[i, j]].min(0.5 * (d[[i, k]] + d[[k, j]])));
                }
            },
        );
        c.check_into::<u32, _>(
            [n, n],
            |d| comprehend!(d[i, j] min= d[i, k] + d[k, j] scan k for i, j),
            |d| {
                points([n, n, n]).for_each(|[k, i, j]| d[[i, j]] = d[[i, j]].min(d[[i, k]] + d[[k, j]]));
            },
        );
    });
}

#[test]
fn time_steps() {
    every_layout(&[[4, 50], [3, 40_000]], |c, [steps, n]| {
        inputs!(c, f64: heat[n]);
        c.check_into::<f64, _>(
            [n],
            |u| {
                comprehend! {
                    scan t in 0..steps {
                        let flux[i] = u[wrap(i + 1)] - u[i];
                        u[i] += 0.25 * (flux[i] - flux[wrap(i - 1)]) + 0.01 * heat[i] for i;
                        u[i] = 0.5 * (u[i] + u[i - 1]) for i in 1..;
                    }
                }
            },
            |u| {
                for _ in 0..steps {
                    let warmed = table([n], |[i]| {
                        0.5 * u[[i]] + 0.25 * (u[[(i + 1) % n]] + u[[(i + n - 1) % n]]) + 0.01 * heat.at([i])
                    });
                    *u = table([n], |[i]| 0.5 * (warmed[[i]] + warmed[[(i - 1).max(0)]]));
                }
            },
        );
    });
}

#[test]
fn elimination() {
    every_layout(&[[9, 1, 1], [60, 1, 1]], |c, [n, _, _]| {
        let n = n.min(60);
        c.check_into::<f64, _>(
            [n, n],
            |a| {
                comprehend! {
                    a[i, i] += n as f64 + 1.0 for i;
                    scan k in 0..n {
                        a[i, k] /= a[k, k] for i in k + 1..n;
                        a[i, j] -= a[i, k] * a[k, j] for i in k + 1..n, j in k + 1..n;
                    }
                }
            },
            |a| {
                (0..n).for_each(|i| a[[i, i]] += n as f64 + 1.0);
                for [k, i] in points([n, n]).filter(|[k, i]| i > k) {
                    a[[i, k]] /= a[[k, k]];
                    (k + 1..n).for_each(|j| a[[i, j]] -= a[[i, k]] * a[[k, j]]);
                }
            },
        );
    });
}

#[test]
fn reads_that_data_places() {
    every_layout(&[[6, 40], [20, 3000]], |c, [items, room]| {
        inputs!(c, u8: weight[items]);
        inputs!(c, i64: worth[items]);
        c.check(
            || {
                comprehend! {
                    let best[i, r] = if r >= weight[i] as i64 {
                        best[pad(i - 1), r].max(best[pad(i - 1), r - weight[i] as i64] + worth[i])
                    } else {
                        best[pad(i - 1), r]
                    } scan i for r in 0..room;
                    best
                }
            },
            recurrence([items, room], |best, [i, r]| {
                let (without, left) = (best.padded([i - 1, r]), r - weight.whole([i]));
                if left >= 0 { without.max(best.padded([i - 1, left]) + worth.at([i])) } else { without }
            }),
        );
    });
}

#[test]
fn what_follows_runs_on_each_block_of_steps() {
    every_layout(&[[21, 5, 6], [301, 100, 16], [3, 9000, 16]], |c, [len, width, states]| {
        inputs!(c, f32: x[len, width], a[width, states], out[len, states]);
        let h = recurrence([len, width, states], |h, [t, d, n]| {
            0.5 * a.at([d, n]) * h.padded([t - 1, d, n]) + x.at([t, d])
        });
        c.check(
            || {
                comprehend! {
                    scan t {
                        let decayed[d, n] = 0.5 * a[d, n] * h[pad(t - 1), d, n];
                        let h[t, d, n] = decayed[d, n] + x[t, d];
                    }
                    let y[t, d] = sum(h[t, d, n] * out[t, n] for n);
                    [t, d] = y[t, d] + h[t, d, pad(0)]
                }
            },
            table([len, width], |[t, d]| sum([states], |[n]| h[[t, d, n]] * out.at([t, n])) + h.padded([t, d, 0])),
        );
    });
}

#[test]
fn longest_common_subsequence() {
    every_layout(&[[20, 60], [90, 300]], |c, [m, n]| {
        inputs!(c, u8: a[m], b[n]);
        check!(c, "recurrence", {
            let l[i, j]: i32 = if a[i] == b[j] { l[pad(i - 1), pad(j - 1)] + 1 } else { l[pad(i - 1), j].max(l[i, pad(j - 1)]) }
                scan i, j;
            l
        }, recurrence([m, n], |l, [i, j]| match a.at([i]) == b.at([j]) {
            true => l.padded([i - 1, j - 1]) + 1.0,
            false => l.padded([i - 1, j]).max(l.padded([i, j - 1])),
        }));
    });
}

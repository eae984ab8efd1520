//! `...`, in each position, on layouts whose axes merge and on those whose axes do not.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn linear_layer() {
    every_layout(&[[2, 3, 12, 9], [6, 20, 40, 50]], |t, [p, q, depth, width]| {
        inputs!(t, f32: x[p, q, depth], w[depth, width], bias[width]);
        check!(t, crate::PRODUCT, { [..., j] = sum(x[..., k] * w[k, j] for k) + bias[j] },
            table([p, q, width], |[a, b, j]| sum([depth], |[k]| x.at([a, b, k]) * w.at([k, j])) + bias.at([j])));
    });
}

#[test]
fn reduced_and_updated() {
    every_layout(&[[3, 2, 5, 7]], |t, [p, q, r, width]| {
        inputs!(t, f64: x[p, q, r, width], gain[width]);
        let mean = |k| sum([p, q, r], |[a, b, c]| x.at([a, b, c, k])) / (p * q * r) as f64;
        check!(t, "reduce", { [k] = mean(x[..., k] for ...) }, table([width], |[k]| mean(k)));
        check!(t, "map", f64: y[p, q, r, width], { y[..., d] *= gain[d] for ..., d },
            points([p, q, r, width]).for_each(|at| y[at] *= gain.at([at[3]])));
        check!(t, "stencil", { [k, ..., n] = x[n, ..., k] - x[n, ..., clamp(k - 1)] },
            table([width, q, r, p], |[k, b, c, n]| x.at([n, b, c, k]) - x.at([n, b, c, (k - 1).max(0)])));
    });
}

#[test]
fn in_blocks_and_recurrences() {
    every_layout(&[[3, 4, 10]], |t, [p, q, len]| {
        inputs!(t, f64: x[p, q, len]);
        let top = table([p, q], |[a, b]| max([len], |[d]| x.at([a, b, d])));
        t.check(
            || {
                comprehend! {
                    let top[...] = max(x[..., d] for d);
                    let y[..., d] = 0.5 * y[..., pad(d - 1)] + x[..., d] - top[...] scan d;
                    y
                }
            },
            recurrence([p, q, len], |y, [a, b, d]| 0.5 * y.padded([a, b, d - 1]) + x.at([a, b, d]) - top[[a, b]]),
        );
        t.check(
            || comprehend!([..., d] = sum(x[..., e] for e in 0..d) + 0.0 * x[..., d]),
            table([p, q, len], |[a, b, d]| sum([d], |[e]| x.at([a, b, e]))),
        );
    });
}

#[test]
fn looked_up() {
    every_layout(&[[3, 4, 10]], |t, [p, q, len]| {
        let (ids, words) = (t.input_with([p, q], |rng| rng.i64(0..5)), t.input::<f32, _>([5, len]));
        t.check(
            || comprehend!([..., d] = words[ids[...], d]),
            table([p, q, len], |[a, b, d]| words.at([ids.whole([a, b]), d])),
        );
        t.check(
            || comprehend!([n] = sum((ids[...] == n) as i64 for ...) for n in 0..5),
            table([5], |[n]| sum([p, q], |at| f64::from(ids.whole(at) == n))),
        );
    });
}

#[test]
fn a_ufunc_over_axes() {
    ufunc! {
        fn rms_norm<T: Float>(x: [T; ..., D], gain: [T; D], eps: T) -> [T; ..., D] {
            let scale[...] = 1.0 / (mean(x[..., d] * x[..., d] for d) + eps).sqrt();
            [..., d] = x[..., d] * scale[...] * gain[d]
        }
    }
    every_layout(&[[3, 4, 20], [7, 60, 300]], |t, [p, q, width]| {
        inputs!(t, f32: x[p, q, width], gain[width]);
        let squares = table([p, q], |[a, b]| sum([width], |[d]| x.at([a, b, d]).powi(2)) / width as f64);
        let y = table([p, q, width], |[a, b, d]| x.at([a, b, d]) / (squares[[a, b]] + 0.1).sqrt() * gain.at([d]));
        t.check(|| rms_norm(&x, &gain, 0.1), y.clone());
        t.check_into::<f32, _>([p, q, width], |out| rms_norm::call_into(out, &x, &gain, 0.1), |out| *out = y);
    });
}

//! Windows that have weights of their own in each channel, and the gradients of those weights.

use tensor::Plan;
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn vectors_run_across_the_channels() {
    let is_across = |plan: Plan| plan.to_string().contains("with vectors across");
    let (x, k) = (Tensor::<f32, R4>::zeros([2, 14, 14, 40]), Tensor::<f32, R3>::zeros([3, 3, 40]));
    let (planes, large) = (Tensor::<f32, R3>::zeros([40, 14, 14]), Tensor::<f32, R3>::zeros([40, 90, 90]));
    assert!(is_across(explain!([n, h, w, c] = sum(x[n, h + p, w + q, c] * k[p, q, c] for p, q))));
    assert!(is_across(
        explain!([p, q, c] = sum(x[n, pad(h + p), pad(w + q), c] * x[n, h, w, c] for n, h, w) for p in 0..3, q in 0..3)
    ));
    assert!(is_across(explain!([c, h, w] = sum(planes[c, h + p, w + q] * k[p, q, c] for p, q))));
    assert!(!is_across(explain!([c, h, w] = sum(large[c, h + p, w + q] * k[p, q, c] for p, q))));
}

#[test]
fn any_stride_dilation_and_boundary() {
    every_layout(&[[6, 7, 37, 3], [50, 61, 9, 3], [1, 2600, 16, 2]], |t, [rows, cols, channels, side]| {
        let [stride, dilation] = [(); 2].map(|()| t.rng().i64(-2..=2));
        let (side, origin) = (side.min(7), if stride < 0 { 2 * rows } else { 0 });
        inputs!(t, f32: x[2, 2 * rows + 1, cols, channels], k[side, 3, channels]);
        let expected = table([2, rows, cols, channels], |[n, h, w, c]| {
            sum([side, 3], |[p, q]| {
                let row = reflect(origin + stride * h + dilation * p, 2 * rows + 1);
                x.inside([n, row, w + 1 - q, c]).unwrap_or(0.5) * k.at([p, q, c])
            })
        });
        let run = || {
            comprehend!([n, h, w, c] =
                sum(x[n, reflect(origin + stride * h + dilation * p), pad(w + 1 - q, 0.5), c] * k[p, q, c] for p, q)
                for h in 0..rows, w in 0..cols)
        };
        t.check(run, expected);
    });
}

#[test]
fn added_to_planes_without_boundaries() {
    every_layout(&[[19, 9, 10], [33, 130, 30]], |t, [channels, rows, cols]| {
        inputs!(t, f64: x[channels, rows + 2, cols + 1], k[channels, 3, 2]);
        check!(t, "window", f64: y[channels, rows, cols], { y[c, h, w] += x[c, h + p, w + q] * k[c, p, q] for c, h, w, p, q },
        for [c, h, w] in points([channels, rows, cols]) {
            y[[c, h, w]] += sum([3, 2], |[p, q]| x.at([c, h + p, w + q]) * k.at([c, p, q]));
        });
    });
}

#[test]
fn summed_over_the_positions() {
    every_layout(&[[3, 6, 7, 21], [6, 47, 61, 9]], |t, [images, rows, cols, channels]| {
        inputs!(t, f64: x[images, 2 * rows, cols, channels], g[images, rows, cols, channels]);
        check!(t, "window",
        { [p, q, c] = sum(x[n, pad(2 * h + p - 1), pad(w + q - 1), c] * g[n, h, w, c] for n, h, w) for p in 0..3, q in 0..3 },
        table([3, 3, channels], |[p, q, c]| sum([images, rows, cols], |[n, h, w]| {
            x.inside([n, 2 * h + p - 1, w + q - 1, c]).unwrap_or(0.0) * g.at([n, h, w, c])
        })));
    });
}

#[test]
fn of_halves() {
    every_layout(&[[40, 24]], |t, [len, channels]| {
        inputs!(t, f16: x[len, channels], k[channels, 4]);
        check!(t, "window", { [i, c] = sum(x[pad(i + p - 3), c] * k[c, p] for p) for i in 0..len },
            table([len, channels], |[i, c]| sum([4], |[p]| x.inside([i + p - 3, c]).unwrap_or(0.0) * k.at([c, p]))));
    });
}

//! Convolutions and the gradients of their weights, at sizes where the window is read from shifted copies.

use tensor::Plan;
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn windows_that_overlap_get_shifted_copies() {
    let slides = |plan: Plan| plan.to_string().contains("shifted copies");
    let (x, kernel) = (Tensor::<f32, R3>::zeros([3, 24, 24]), Tensor::<f32, R4>::zeros([5, 3, 3, 3]));
    let (y, signal) = (Tensor::<f32, R3>::zeros([5, 22, 22]), Tensor::<f64, R1>::zeros([500]));
    assert!(slides(explain!([f, h, w] = sum(x[c, h + p, w + q] * kernel[f, c, p, q] for c, p, q))));
    assert!(slides(explain!([f, c, p, q] = sum(x[c, h + p, w + q] * y[f, h, w] for h, w))));
    assert!(slides(explain!([i] = sum(signal[i + k] * signal[k] for k in 0..9) for i in 0..400)));
    assert!(!slides(explain!([f, h, w] = sum(x[c, 3 * h + p, 3 * w + q] * kernel[f, c, p, q] for c, p, q))));
}

#[test]
fn any_stride_and_dilation() {
    every_layout(&[[2, 7, 9, 11, 4], [1, 3, 70, 200, 3], [70, 2, 20, 40, 3]], |t, [inner, outer, rows, cols, side]| {
        let stride = t.rng().i64(-2..=3);
        let dilation = t.rng().i64(-3..=3);
        let origin = if stride < 0 { 2 * rows } else { 0 };
        inputs!(t, f32: x[2, inner, 2 * rows + 1, cols], kernel[outer, inner, side, 2]);
        let expected = table([2, outer, rows, cols], |[n, f, h, w]| {
            sum([inner, side, 2], |[c, p, q]| {
                let row = reflect(origin + stride * h + dilation * p, 2 * rows + 1);
                x.inside([n, c, row, w - q]).unwrap_or(0.0) * kernel.at([f, c, p, q])
            })
        });
        let run = || {
            comprehend!([n, f, h, w] =
                sum(x[n, c, reflect(origin + stride * h + dilation * p), pad(w - q)] * kernel[f, c, p, q] for c, p, q)
                for h in 0..rows, w in 0..cols)
        };
        t.check(run, expected);
    });
}

#[test]
fn groups_of_halves_added_to_an_existing_tensor() {
    every_layout(&[[2, 3, 8, 10, 3], [1, 2, 40, 300, 3]], |t, [groups, outer, rows, cols, side]| {
        inputs!(t, f16: x[groups, 2, rows + side, cols + 1], kernel[groups, outer, 2, 2, side + 1, 2]);
        check!(t, "gemm", f32: y[groups, 2, outer, rows, cols], {
            y[g, e, f, h, w] += sum(x[g, c, h + p, w + q] * kernel[g, f, e, c, p, q] for c, p, q) for g, e, f, h, w
        }, for at @ [g, e, f, h, w] in points([groups, 2, outer, rows, cols]) {
            y[at] += sum([2, side + 1, 2], |[c, p, q]| x.at([g, c, h + p, w + q]) * kernel.at([g, f, e, c, p, q]));
        });
    });
}

#[test]
fn a_long_signal_with_a_reversed_filter() {
    every_layout(&[[300, 9], [20_000, 12]], |t, [n, taps]| {
        inputs!(t, f64: x[n], filter[taps]);
        check!(t, "dot", { [i] = sum(filter[k] * x[pad(i - k)] for k) for i in 0..n },
            table([n], |[i]| sum([taps], |[k]| filter.at([k]) * x.inside([i - k]).unwrap_or(0.0))));
    });
}

#[test]
fn the_gradient_of_grouped_weights() {
    every_layout(
        &[[2, 2, 5, 13, 15], [1, 1, 1, 9, 21], [1, 1, 2, 90, 200]],
        |t, [batch, groups, outer, rows, cols]| {
            let stride = t.rng().i64(1..3);
            inputs!(t, f64: x[batch, groups, 2, 2 * rows, cols], y[batch, groups, outer, rows, cols]);
            check!(t, "gemm", f64: kernel[groups, outer, 2, 3, 2], {
                kernel[g, f, c, p, q] += sum(y[n, g, f, h, w] * x[n, g, c, pad(stride * h + p - 1), wrap(w + q)] for n, h, w)
                    for g, f, c, p, q
            }, for at @ [g, f, c, p, q] in points([groups, outer, 2, 3, 2]) {
                kernel[at] += sum([batch, rows, cols], |[n, h, w]| {
                    y.at([n, g, f, h, w]) * x.inside([n, g, c, stride * h + p - 1, (w + q) % cols]).unwrap_or(0.0)
                });
            });
        },
    );
}

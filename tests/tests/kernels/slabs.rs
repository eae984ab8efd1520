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
fn every_small_stride_dilation_and_window() {
    let mut rng = fastrand::Rng::with_seed(1);
    for [stride, dilation, side] in points([8, 8, 4]).map(|[s, d, side]| [s - 3, d - 3, side + 1]) {
        let lens @ [outer, inner, _, _, rows, cols] =
            [rng.i64(1..4), rng.i64(1..3), side, 2, rng.i64(4..14), rng.i64(5..20)];
        let [top, height] = [3 * (rows + side), 7 * (rows + side) + rng.i64(0..2)];
        let (across, width) = (rng.i64(1..3), 2 * cols + rng.i64(0..2));
        let mut whole = |lens: &[i64]| {
            let shape: Vec<usize> = lens.iter().map(|&len| len as usize).collect();
            let values: Vec<f32> = (0..lens.iter().product()).map(|_: i64| f32::from(rng.i8(-9..10))).collect();
            Tensor::from(values).into_shape(&shape[..])
        };
        let [x, y] = [[inner, height, width], [outer, rows, cols]].map(|lens| whole(&lens).into_rank::<R3>().unwrap());
        let kernel = whole(&lens[..4]).into_rank::<R4>().unwrap();

        let (mut result, mut gradient) =
            (Tensor::<f32, R3>::zeros(y.shape()), Tensor::<f32, R4>::zeros(kernel.shape()));
        for [f, c, p, q, h, w] in points(lens) {
            let value = x[[c, top + stride * h + dilation * p, across * w + q].map(|at| at as usize)];
            let (position, tap) = ([f, h, w].map(|at| at as usize), [f, c, p, q].map(|at| at as usize));
            result[position] += value * kernel[tap];
            gradient[tap] += value * y[position];
        }
        let ours = comprehend!([f, h, w] =
            sum(x[c, top + stride * h + dilation * p, across * w + q] * kernel[f, c, p, q] for c, p, q)
            for h in 0..rows, w in 0..cols);
        assert_eq!(ours, result, "stride {stride}, dilation {dilation}, {lens:?}");
        let ours = comprehend!([f, c, p, q] =
            sum(x[c, top + stride * h + dilation * p, across * w + q] * y[f, h, w] for h, w)
            for p in 0..side, q in 0..2);
        assert_eq!(ours, gradient, "stride {stride}, dilation {dilation}, {lens:?}");
    }
}

#[test]
fn rows_that_interleave_with_a_stepped_axis_are_no_window() {
    every_layout(&[[40, 21]], |t, [rows, steps]| {
        inputs!(t, f32: a[rows, (2 * steps - 1).max(0)], v[steps]);
        check!(t, "dot", { [i] = sum(a[i, 2 * k] * v[k] for k in 0..steps) },
            table([rows], |[i]| sum([steps], |[k]| a.at([i, 2 * k]) * v.at([k]))));
    });
}

#[test]
fn the_gradient_of_weights_keeps_its_accuracy_over_many_images() {
    let (x, y) = (Tensor::<f32, R4>::full([1000, 32, 5, 5], 0.1), Tensor::<f32, R4>::ones([1000, 32, 4, 4]));
    let gradient = comprehend!([g, p, q] = sum(x[n, g, h + p, w + q] * y[n, g, h, w] for n, h, w));
    assert!(gradient.iter().all(|total| (total / 1600.0 - 1.0).abs() < 2e-6), "{gradient}");
}

#[test]
fn groups_of_halves_added_to_an_existing_tensor() {
    every_layout(&[[2, 3, 8, 10, 3], [1, 2, 40, 300, 3]], |t, [groups, outer, rows, cols, side]| {
        inputs!(t, f16: x[groups, 2, rows + side, cols + 1], kernel[groups, outer, 2, 2, side + 1, 2]);
        check!(t, "window", f32: y[groups, 2, outer, rows, cols], {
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
        check!(t, "window", { [i] = sum(filter[k] * x[pad(i - k)] for k) for i in 0..n },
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
            check!(t, "window", f64: kernel[groups, outer, 2, 3, 2], {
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

#[test]
fn many_filters_are_correlated_by_tiles() {
    every_layout(&[[2, 9, 12], [6, 40, 30]], |t, [inner, rows, cols]| {
        let outer = 16 * t.rng().i64(1..=if inner * rows * cols < 1000 { 5 } else { 1 });
        inputs!(t, f32: x[2, inner, rows, cols], g[2, outer, rows, cols]);
        check!(t, "window",
        { [f, c, p, q] = sum(x[n, c, pad(h + p - 1), pad(w + q)] * g[n, f, h, w] for n, h, w) for p in 0..3, q in 0..2 },
        table([outer, inner, 3, 2], |[f, c, p, q]| sum([2, rows, cols], |[n, h, w]| {
            x.inside([n, c, h + p - 1, w + q]).unwrap_or(0.0) * g.at([n, f, h, w])
        })));
    });
}

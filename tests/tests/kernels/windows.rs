//! Stencils, convolutions and pooling, with every boundary mode.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn a_stencil_on_the_interior() {
    every_layout(&[[20, 53]], |t, [h, w]| {
        inputs!(t, f32: u[h, w]);
        check!(t, "map", f32: v[h, w],
        { v[i, j] = u[i - 1, j] + u[i + 1, j] - u[i, j - 1] * u[i, j + 1] for i in 1..h - 1, j in 1..w - 1 },
        for [i, j] in points([h - 2, w - 2]) {
            v[[i + 1, j + 1]] = u.at([i, j + 1]) + u.at([i + 2, j + 1]) - u.at([i + 1, j]) * u.at([i + 1, j + 2]);
        });
    });
}

#[test]
fn a_periodic_stencil() {
    every_layout(&[[20, 53]], |t, [h, w]| {
        inputs!(t, f64: u[h, w]);
        check!(t, "stencil", { [i, j] = u[i, j] + u[wrap(i - 1), j] - u[i, wrap(j + 2)] * u[wrap(i + j), wrap(j - 3 * i)] },
        table([h, w], |[i, j]| {
            let at = |i: i64, j: i64| u.at([i.rem_euclid(h), j.rem_euclid(w)]);
            at(i, j) + at(i - 1, j) - at(i, j + 2) * at(i + j, j - 3 * i)
        }));
    });
}

#[test]
fn modes_far_outside_and_mixed_in_one_access() {
    every_layout(&[[9, 11, 30]], |t, [h, m, n]| {
        let (h, w) = (h + 1, h / 2 + 1);
        inputs!(t, i16: u[h, w]);
        check!(t, "stencil", {
            [i, j] = u[reflect(i - j), clamp(2 * j)] + 20 * u[pad(j - i, 7), reflect(-j)] + 400 * u[clamp(i - j), pad(j)]
                for i in -3..m - 3, j in -5..n - 5
        }, table([m, n], |[i, j]| {
            let (i, j) = (i - 3, j - 5);
            u.at([reflect(i - j, h), (2 * j).clamp(0, w - 1)])
                + 20.0 * u.inside([j - i, reflect(-j, w)]).unwrap_or(7.0)
                + 400.0 * u.inside([(i - j).clamp(0, h - 1), j]).unwrap_or(0.0)
        }));
    });
}

#[test]
fn a_fill_value_may_vary() {
    every_layout(&[[7, 50]], |t, [m, n]| {
        inputs!(t, f16: x[m, n], y[m]);
        check!(t, "map", { [i, j] = x[i, pad(j + i, y[i])] - x[i, j] },
            table([m, n], |[i, j]| x.inside([i, j + i]).unwrap_or(y.at([i])) - x.at([i, j])));
    });
}

#[test]
fn a_valid_correlation() {
    every_layout(&[[100, 7]], |t, [n, taps]| {
        inputs!(t, f32: x[n + taps], w[taps + 1]);
        check!(t, "dot", { [i] = sum(x[i + k] * w[k] for k) },
            table([n], |[i]| sum([taps + 1], |[k]| x.at([i + k]) * w.at([k]))));
    });
}

#[test]
fn a_padded_convolution_with_bias() {
    every_layout(&[[2, 3, 5, 5, 7, 3], [1, 17, 7, 6, 20, 2]], |t, [batch, inner, outer, rows, cols, side]| {
        inputs!(t, f32: x[batch, inner, rows, cols], kernel[outer, inner, side, 2], bias[outer]);
        check!(t, crate::PRODUCT, {
            [n, f, h, w] = bias[f] + sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * kernel[f, c, p, q] for c, p, q)
                for h in 0..rows, w in 0..cols
        }, table([batch, outer, rows, cols], |[n, f, h, w]| bias.at([f]) + sum([inner, side, 2], |[c, p, q]| {
            x.inside([n, c, h + p - 1, w + q - 1]).unwrap_or(0.0) * kernel.at([f, c, p, q])
        })));
    });
}

#[test]
fn a_strided_and_dilated_convolution_with_channels_last() {
    every_layout(&[[4, 9, 5, 6, 2]], |t, [inner, outer, rows, cols, side]| {
        let (stride, dilation) = (2usize, t.rng().i64(1..3));
        inputs!(t, bf16: x[2 * rows + 1, 2 * cols + 1, inner], kernel[side, 2, inner, outer]);
        check!(t, crate::PRODUCT, f32: y[rows, cols, outer], {
            y[h, w, f] = sum(x[reflect(stride * h + dilation * p - 2), pad(stride * w - q), c] * kernel[p, q, c, f]
                for p, q, c) for h, w, f
        }, *y = table([rows, cols, outer], |[h, w, f]| sum([side, 2, inner], |[p, q, c]| {
            let row = reflect(2 * h + dilation * p - 2, 2 * rows + 1);
            x.inside([row, 2 * w - q, c]).unwrap_or(0.0) * kernel.at([p, q, c, f])
        })));
    });
}

#[test]
fn a_grouped_convolution() {
    every_layout(&[[3, 2, 4, 5, 9, 3]], |t, [groups, inner, outer, rows, cols, side]| {
        inputs!(t, f32: x[groups * inner, rows, cols], kernel[groups, outer, inner, 2, side]);
        check!(t, "window", f32: y[groups * outer, rows, cols], {
            y[g * outer + f, h, w] = sum(x[g * inner + c, pad(h + p), wrap(w + q - 1)] * kernel[g, f, c, p, q] for c, p, q)
                for g, f, h, w
        }, for [g, f, h, w] in points([groups, outer, rows, cols]) {
            y[[g * outer + f, h, w]] = sum([inner, 2, side], |[c, p, q]| {
                x.inside([g * inner + c, h + p, (w + q - 1).rem_euclid(cols)]).unwrap_or(0.0) * kernel.at([g, f, c, p, q])
            });
        });
    });
}

#[test]
fn a_depthwise_convolution() {
    every_layout(&[[3, 8, 19, 3]], |t, [channels, rows, cols, side]| {
        inputs!(t, f64: x[channels, rows, cols], kernel[channels, side, 2]);
        check!(t, "window", {
            [c, h, w] = sum(x[c, pad(h + p - 1), pad(w + q - 1)] * kernel[c, p, q] for p, q) for h in 0..rows, w in 0..cols
        }, table([channels, rows, cols], |[c, h, w]| sum([side, 2], |[p, q]| {
            x.inside([c, h + p - 1, w + q - 1]).unwrap_or(0.0) * kernel.at([c, p, q])
        })));
    });
}

#[test]
fn padded_max_pooling() {
    every_layout(&[[3, 9, 14]], |t, [channels, rows, cols]| {
        inputs!(t, f32: x[channels, 2 * rows, 2 * cols]);
        check!(t, "reduce", {
            [c, h, w] = max(x[c, pad(2 * h + p, f32::NEG_INFINITY), pad(2 * w + q)] for p in -1..=1, q in -1..1)
                for h in 0..rows, w in 0..cols
        }, table([channels, rows, cols], |[c, h, w]| {
            max([3, 2], |[p, q]| x.inside([c, 2 * h + p - 1, 2 * w + q - 1]).unwrap_or(f64::NEG_INFINITY))
        }));
    });
}

#[test]
fn mean_pooling_infers_its_size() {
    every_layout(&[[21, 40]], |t, [rows, cols]| {
        inputs!(t, f16: x[rows, cols]);
        check!(t, "reduce", { [h, w] = mean(x[2 * h + p, 3 * w + q] for p in 0..2, q in 0..3) as f16 },
            table([rows / 2, cols / 3], |[h, w]| sum([2, 3], |[p, q]| x.at([2 * h + p, 3 * w + q])) / 6.0));
    });
}

#[test]
fn a_dilation_by_max_plus() {
    every_layout(&[[5, 7, 9, 3]], |t, [count, rows, cols, side]| {
        inputs!(t, f32: x[rows + 1, cols + 1], shapes[count, side, 2]);
        check!(t, "tile", {
            [f, h, w] = max(x[clamp(h + p - 1), clamp(w - q)] + shapes[f, p, q] for p, q) for h in 0..rows, w in 0..cols
        }, table([count, rows, cols], |[f, h, w]| {
            max([side, 2], |[p, q]| x.at([(h + p - 1).clamp(0, rows), (w - q).max(0)]) + shapes.at([f, p, q]))
        }));
    });
}

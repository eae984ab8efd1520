//! Gathers, conditional accesses, diagonals and other unusual subscripts.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn a_permutation_of_axes_with_a_cast() {
    every_layout(&[[20, 35, 3], [300, 270, 1]], |t, [rows, cols, channels]| {
        inputs!(t, u8: image[rows, cols, channels]);
        inputs!(t, f32: scale[channels]);
        check!(t, "map", f32: y[channels, cols, rows], { y[c, w, h] = image[h, w, c] as f32 * scale[c] for c, h, w },
            *y = table([channels, cols, rows], |[c, w, h]| image.at([h, w, c]) * scale.at([c])));
    });
}

#[test]
fn indices_as_values_in_a_reversed_destination() {
    every_layout(&[[12, 50]], |t, [m, n]| {
        check!(t, "map", i64: y[m, 2 * n], { y[m - 4 - i, 2 * j - 9] += 1000 * i + j for i in -3..m - 3, j in 5..n + 5 },
            points([m, n]).for_each(|[i, j]| y[[m - 1 - i, 2 * j + 1]] += (1000 * (i - 3) + j + 5) as f64));
    });
}

#[test]
fn an_embedding() {
    every_layout(&[[30, 17]], |t, [len, width]| {
        inputs!(t, Complex<f64>: rows[11, width]);
        let ids = t.input_with([len], |rng| rng.u64(..11));
        check!(t, "gather", { [i, d] = rows[ids[i], d] }, table([len, width], |[i, d]| rows.at([ids.whole([i]), d])));
    });
}

#[test]
fn nested_gathers_with_boundary_modes() {
    every_layout(&[[7, 300]], |t, [m, n]| {
        inputs!(t, f16: x[m, 6]);
        inputs!(t, i8: first[m, n], second[5]);
        check!(t, "gather", { [i, j] = x[i, pad(first[i, j], 3.0)] - x[pad(i + 1), wrap(second[clamp(first[i, j])] + j)] },
        table([m, n], |[i, j]| {
            let (near, far) = (first.whole([i, j]), second.whole([first.whole([i, j]).clamp(0, 4)]));
            x.inside([i, near]).unwrap_or(3.0) - x.inside([i + 1, (far + j).rem_euclid(6)]).unwrap_or(0.0)
        }));
    });
}

#[test]
fn a_sum_of_gathered_rows() {
    every_layout(&[[9, 13, 20]], |t, [bags, len, width]| {
        inputs!(t, bf16: rows[11, width]);
        let ids = t.input_with([bags, len], |rng| rng.i16(0..11));
        check!(t, "reduce", { [b, d] = sum(rows[ids[b, k], d] for k) },
            table([bags, width], |[b, d]| sum([len], |[k]| rows.at([ids.whole([b, k]), d]))));
    });
}

#[test]
fn upsampling_and_tiling_are_not_affine() {
    every_layout(&[[14, 55]], |t, [m, n]| {
        inputs!(t, f32: x[m / 2 + 1, 7]);
        check!(t, "gather", { [i, j] = x[i / 2, j % 7] + x[0, i * j % 7] for i in 0..m, j in 0..n },
            table([m, n], |[i, j]| x.at([i / 2, j % 7]) + x.at([0, i * j % 7])));
    });
}

#[test]
fn a_subscript_may_divide_several_indices() {
    // The last is cut into chunks. Where `extra` is not zero, the divisor does not divide the ranges.
    every_layout(&[[5, 7, 3, 0], [4, 6, 2, 1], [90, 110, 3, 0]], |t, [m, n, r, extra]| {
        let (r, extra) = (r.max(1), extra.min(1));
        inputs!(t, f32: x[m + 1, n + 1, 2 * r * r]);
        let (rows, cols) = (m * r + extra, n * r + extra);
        let pixels = comprehend!([y, u, c] = x[y / r, u / r, c * r * r + y % r * r + u % r] for y in 0..rows, u in 0..cols, c in 0..2);
        let expected = Tensor::from_fn(pixels.shape(), |place| {
            let [y, u, c] = place.map(|own| own as i64);
            x.at([y / r, u / r, c * r * r + y % r * r + u % r]) as f32
        });
        assert_eq!(pixels.to_vec(), expected.to_vec());
    });
}

#[test]
fn conditions_keep_accesses_inside() {
    every_layout(&[[11, 52]], |t, [m, n]| {
        inputs!(t, i32: x[m, n]);
        check!(t, "stencil", {
            [i, j] = x[i, j] + (j + 1 < n && x[i, j + 1] > 0) as i32 + match i {
                0 => 100,
                _ => if j >= i { x[i - 1, j - i] } else { 0 },
            }
        }, table([m, n], |[i, j]| {
            let above = if i == 0 { 100.0 } else { x.inside([i - 1, j - i]).unwrap_or(0.0) };
            x.at([i, j]) + f64::from(x.inside([i, j + 1]) > Some(0.0)) + above
        }));
    });
}

#[test]
fn a_concatenation_by_a_condition() {
    every_layout(&[[6, 20, 31]], |t, [m, left, right]| {
        inputs!(t, f64: a[m, left], b[m, right]);
        check!(t, "stencil", { [i, j] = if j < left { a[i, j] } else { b[i, j - left] } for j in 0..left + right },
            table([m, left + right], |[i, j]| a.inside([i, j]).unwrap_or_else(|| b.at([i, j - left]))));
    });
}

#[test]
fn a_filter_keeps_a_gather_inside() {
    every_layout(&[[10, 60]], |t, [m, n]| {
        inputs!(t, f32: x[10]);
        inputs!(t, i64: ids[m, n]);
        check!(t, "reduce", { [i] = sum(x[ids[i, k]] for k if ids[i, k] >= 0) },
            table([m], |[i]| sum([n], |[k]| x.inside([ids.whole([i, k])]).unwrap_or(0.0))));
    });
}

#[test]
fn a_loop_subscripts_by_its_own_variable() {
    every_layout(&[[40, 6]], |t, [n, degree]| {
        inputs!(t, f64: x[n], c[degree]);
        check!(
            t,
            "map",
            {
                [i] = {
                    let mut y = 0.0;
                    for k in 0..degree {
                        y = y * x[i] + c[k];
                    }
                    y
                }
            },
            table([n], |[i]| (0..degree).fold(0.0, |y, k| y * x.at([i]) + c.at([k])))
        );
    });
}

#[test]
fn diagonals_are_read_and_written() {
    every_layout(&[[9, 7]], |t, [batch, n]| {
        let n = n.min(20);
        inputs!(t, f32: x[n, batch, n]);
        check!(t, "reduce", { [i, s, i] = x[i, s, i] + sum(x[k, s, k] for k) }, table([n, batch, n], |[i, s, j]| {
            if i == j { x.at([i, s, i]) + sum([n], |[k]| x.at([k, s, k])) } else { 0.0 }
        }));
        check!(t, "reduce", f32: y[n, n], { y[i, i] += sum(x[i, s, 0] for s) for i },
            points([n, batch]).for_each(|[i, s]| y[[i, i]] += x.at([i, s, 0])));
    });
}

#[test]
fn heads_are_merged_and_rows_are_skewed() {
    every_layout(&[[3, 9, 17]], |t, [heads, len, size]| {
        inputs!(t, i16: y[heads, len, size]);
        check!(t, "map", i16: out[len, heads * size + 1], { out[s, h * size + d] = y[h, s, d] for s, h, d },
            points([heads, len, size]).for_each(|[h, s, d]| out[[s, h * size + d]] = y.at([h, s, d])));
        check!(t, "stencil", i16: out[heads, len, size], { out[h, s, pad(d + s - 2)] -= y[h, s, d] for s, h, d },
        for [h, s, d] in points([heads, len, size]).filter(|[_, s, d]| (0..size).contains(&(d + s - 2))) {
            out[[h, s, d + s - 2]] -= y.at([h, s, d]);
        });
    });
}

#[test]
fn a_permutation_is_assigned() {
    every_layout(&[[6, 270]], |t, [m, n]| {
        inputs!(t, f32: x[m, n]);
        let mut order: Vec<i64> = (0..n).collect();
        t.rng().shuffle(&mut order);
        check!(t, "gather", f32: y[m, n], { y[wrap(i + 2), order[j]] = x[i, j] for i, j },
            points([m, n]).for_each(|[i, j]| y[[(i + 2) % m, order[j as usize]]] = x.at([i, j])));
    });
}

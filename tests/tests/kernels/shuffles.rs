//! Rows that are gathered or scattered alike, many times over.

use tensor::__private::Strategy;
use tensor::prelude::*;
use tensor_tests::oracle::*;
use tensor_tests::{Trial, every_layout};

/// Subscripts that wander along an axis, with a jump now and then, and reach `beyond` its ends.
fn wandering(t: &Trial, len: i64, axis: i64, beyond: i64) -> Tensor<i64, R1> {
    let mut rng = t.rng();
    let pace = rng.f64() * 3.0;
    let near = |n: i64| if rng.u8(..40) == 0 { rng.i64(0..1000) } else { (n as f64 * pace) as i64 + rng.i64(0..2) };
    let subscripts = (0..len).map(near).map(|own| own % (axis + 2 * beyond).max(1) - beyond);
    Tensor::from(Vec::from_iter(subscripts)).to(t.device()).unwrap()
}

macro_rules! gathers {
    ($($name:ident: $ty:ty;)*) => {$(
        #[test]
        fn $name() {
            every_layout(&[[37, 45], [20, 700]], |t, [rows, cols]| {
                inputs!(t, $ty: x[rows, cols]);
                let (across, down) = (wandering(t, cols, cols, 3), wandering(t, rows, rows, 1));
                check!(t, "gather", { [i, j] = x[pad(down[i]), pad(across[j])] },
                    table([rows, cols], |[i, j]| x.inside([down.whole([i]), across.whole([j])]).unwrap_or(0.0)));
            });
        }
    )*};
}

gathers! {
    columns_of_bytes: u8;
    columns_of_singles: f32;
    columns_of_doubles: f64;
}

macro_rules! scatters {
    ($($name:ident: $ty:ty, $operator:tt;)*) => {$(
        #[test]
        fn $name() {
            every_layout(&[[37, 45], [20, 700]], |t, [rows, cols]| {
                inputs!(t, $ty: x[rows, cols]);
                let (width, height) = (cols / t.rng().i64(1..5), rows / 2 + 1);
                let (across, down) = (wandering(t, cols, width, 1), wandering(t, rows, height, 0));
                check!(t, "scatter", $ty: y[height, width], { y[down[i], pad(across[j])] $operator x[i, j] for i, j },
                    for [i, j] in points([rows, cols]).filter(|&[_, j]| (0..width).contains(&across.whole([j]))) {
                        y[[down.whole([i]), across.whole([j])]] $operator x.at([i, j]);
                    });
            });
        }
    )*};
}

scatters! {
    added_to_columns: f32, +=;
    taken_from_columns: f64, -=;
}

#[test]
fn small_planes_with_boundaries() {
    every_layout(&[[64, 5, 7], [35, 14, 28]], |t, [planes, rows, cols]| {
        inputs!(t, f32: x[planes, rows, cols], scale[2 * cols]);
        check!(t, "stencil|gather", {
            [n, h, w] = x[n, clamp((h + 1) / 2), pad(w / 2 - 1, 2.0)] * scale[w] + (h - w) as f32 for h in 0..2 * rows
        }, table([planes, 2 * rows, 2 * cols], |[n, h, w]| {
            x.inside([n, ((h + 1) / 2).min(rows - 1), w / 2 - 1]).unwrap_or(2.0) * scale.at([w]) + (h - w) as f64
        }));
    });
}

#[test]
fn windows_added_to_small_planes() {
    every_layout(&[[64, 5, 7], [33, 14, 14]], |t, [planes, rows, cols]| {
        inputs!(t, f32: x[planes, rows, cols, 3, 3]);
        let (stride, lens) = (t.rng().i64(1..=4), [planes, 2 * rows, 2 * cols]);
        check!(t, "scatter", f32: y[planes, 2 * rows, 2 * cols],
        { y[n, pad(2 * h + p - 1), pad(stride * w + q - 1)] += x[n, h, w, p, q] for n, h, w, p, q },
        for [n, h, w, p, q] in points([planes, rows, cols, 3, 3]) {
            let at = [n, 2 * h + p - 1, stride * w + q - 1];
            if at.iter().zip(lens).all(|(at, len)| (0..len).contains(at)) {
                y[at] += x.at([n, h, w, p, q]);
            }
        });
    });
}

#[test]
fn a_column_outside_is_named() {
    let (x, mut at) = (Tensor::<f32, R2>::zeros([300, 40]), Tensor::from(Vec::from_iter(0..40i64)));
    at[[17]] = 40;
    let error = try_comprehend!([i, j] = x[i, at[j]]).unwrap_err().to_string();
    assert!(error.contains("x[i, at[j]]") && error.contains("40"), "{error}");
    let mut y = x.clone();
    let error = try_comprehend!(y[i, at[j]] += x[i, j] for i, j).unwrap_err().to_string();
    assert!(error.contains("y[i, at[j]]") && error.contains("40"), "{error}");
}

#[test]
fn gathers_in_a_branch() {
    every_layout(&[[40, 50], [70, 300]], |t, [rows, cols]| {
        inputs!(t, f32: x[rows, cols]);
        let beyond = t.rng().i64(0..2);
        let [across, down] = [cols, rows].map(|len| wandering(t, len, len, beyond));
        let (across, down) = (across.to(t.device()).unwrap(), down.to(t.device()).unwrap());
        let [column, row] = [&across, &down].map(|own| own.to_vec());
        t.check(
            || comprehend!([i, j] = if across[j] >= 0 && across[j] < cols { x[i, across[j]] } else { -x[i, j] }),
            table([rows, cols], |[i, j]| x.inside([i, column[j as usize]]).unwrap_or(-x.at([i, j]))),
        );
        t.check(
            || comprehend!([i, j] = if down[i] >= 0 && down[i] < rows { x[down[i], j] } else { -x[i, j] }),
            table([rows, cols], |[i, j]| x.inside([row[i as usize], j]).unwrap_or(-x.at([i, j]))),
        );
    });
}

#[test]
fn a_row_outside_is_an_error_only_where_its_branch_is_taken() {
    let (x, mut at) = (Tensor::<f32, R2>::ones([300, 40]), Tensor::from(Vec::from_iter(0..300i64)));
    at[[17]] = 300;
    let gather = |skipped: i64| {
        Strategy::Staged.force(|| try_comprehend!([i, j] = if i != skipped { x[at[i], j] } else { 0.0 } for j in 0..40))
    };
    assert_eq!(gather(17).unwrap().sum(), 299.0 * 40.0);
    assert!(gather(18).unwrap_err().to_string().contains("x[at[i], j]"));
}

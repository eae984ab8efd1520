//! The kernels that only some sizes and layouts get: rows in registers, maps and reductions in wide runs, staged scans, and
//! tiles that share a sum.

use tensor::prelude::*;

use crate::whole;

/// Asserts whether the source of a comprehension of these tensors has some text, and that it agrees with the CPU.
macro_rules! check {
    ($text:literal == $expected:expr; $($name:ident),* => $($formula:tt)*) => {
        for device in tensor_tests::devices() {
            $(let $name = TensorRef::to(&$name, device).unwrap();)*
            let plan = explain!($($formula)*).to_string();
            assert_eq!(plan.contains($text), $expected, "{plan}");
        }
        agree!($($name),* => comprehend!($($formula)*));
    };
}

#[test]
fn a_row_has_part_of_a_warp_or_several() {
    for (rows, len) in [(70, 64), (9, 200), (5, 772), (3, 2048), (5, 65), (2, 1501), (2, 8192), (2, 8196)] {
        let (x, gain) = (whole([rows, len]), whole([len]));
        check! { "SHUFFLE(t" == (len <= 8192); x, gain =>
            let top[n] = max(x[n, d] * (d % 100) as f32 for d);
            let total[n] = sum(x[n, d] for d) + top[n];
            [n, d] = (x[n, d] - total[n]) * gain[d]
        }
    }
}

#[test]
fn rows_of_any_layout_and_type() {
    let (x, labels) = (whole([3, 5, 264]), Rng::seed(1).integers([3, 5], 0..264i64));
    let steps = [s![.., ..;-1, ..], s![.., .., 1..261], s![.., .., ..;-2]];
    agree!(x => Vec::from_iter(steps.iter().map(|&own| {
        let x = x.slice(own);
        comprehend! {
            let least[b, n] = min(x[b, n, d] + d as f32 for d);
            [b, n, d] = x[b, n, d] - least[b, n]
        }
    })));
    let (halves, bytes) = (x.cast::<bf16>(), x.cast::<i8>());
    check! { "SHUFFLE(t" == true; halves, bytes, labels =>
        let at[b, n] = argmax(halves[b, n, d] for d in 0..264);
        let total[b, n] = sum(bytes[b, n, d] as i32 for d);
        let least[b, n] = min(bytes[b, n, d] for d);
        [b, n, d] = halves[b, n, d] + halves[b, n, labels[b, n]] + (1000 * at[b, n] + total[b, n] as i64 + least[b, n] as i64) as f32
    }
}

#[test]
fn a_row_is_stored_wherever_it_is_needed() {
    let mut x = whole([6, 96]);
    x[[2, 95]] = f32::NAN;
    // A later statement reads across the rows, and then one reads along them in another order.
    check! { "SHUFFLE(t" == true; x =>
        let top[n] = max(x[n, d] for d);
        let shifted[n, d] = x[n, d] - top[n];
        [d, n] = shifted[n, d] + shifted[5 - n, d] + top[5 - n]
    }
    check! { "SHUFFLE(t" == false; x =>
        let top[n] = max(x[n, d] for d);
        let shifted[n, d] = x[n, d] - top[n];
        let total[n] = sum(shifted[n, 95 - d] * d as f32 for d in 0..96);
        [n, d] = shifted[n, d] * total[n]
    }
    agree!(x => {
        let (mut y, mut totals) = (x.clone(), x.slice(s![.., 0]).to_owned());
        comprehend! {
            let top[n] = max(y[n, d] for d);
            y[n, d] -= top[n] for n, d;
        };
        comprehend! {
            let scaled[n] = sum(totals[n] * y[n, d] for d);
            totals[n] += scaled[n] for n;
        };
        (y, totals)
    });
}

#[test]
fn softmax_and_its_gradient() {
    let (x, weights) = (whole([130, 100]) * 0.5, whole([130, 100]) + 10.0);
    let run = |device: Device| {
        let (x, weights) = (x.view().to(device).unwrap().require_grad(), weights.view().to(device).unwrap());
        let chances = x.softmax(1);
        let gradient = (&chances * &weights).sum().backward().get(&x).unwrap().to(Device::Cpu).unwrap();
        (chances.into_value().to(Device::Cpu).unwrap(), gradient)
    };
    let expected = run(Device::Cpu);
    for actual in tensor_tests::devices().into_iter().map(run) {
        assert_close!(actual.0, expected.0, atol = 1e-6);
        assert_close!(actual.1, expected.1, atol = 1e-5);
    }
}

#[test]
fn maps_with_strides_of_zero_and_one_have_wide_accesses() {
    let (x, bias, scale) = (whole([7, 5, 120]), whole([120]), whole([5]));
    check!("f32x4" == true; x, bias, scale => [b, n, d] = x[b, n, d] * scale[n] + bias[d] + d as f32);
    let (table, ids) = (whole([9, 120]).cast::<f16>(), Rng::seed(0).integers([40], -2..11i64));
    check!("u16x4" == true; table, ids => [n, d] = table[pad(ids[n]), d] + 1.0);
    // Only the first of these views is aligned in every row.
    let x = whole([50, 104]);
    agree!(x => Vec::from_iter([4..100, 1..97, 4..99].map(|columns| {
        let mut y = x.clone();
        let mut part = y.slice_mut(s![..;-1, columns.clone()]);
        part += &x.slice(s![.., columns]);
        y
    })));
    for device in tensor_tests::devices() {
        let (table, ids) = (table.view().to(device).unwrap(), ids.view().to(device).unwrap());
        let error = try_comprehend!([n, d] = table[ids[n], d] + 1.0).unwrap_err();
        assert!(error.to_string().contains("out of bounds"), "{error}");
    }
}

#[test]
fn scans_along_the_dense_axis() {
    let (line, rows) = (whole([70_001]), whole([101, 45]));
    agree!(line, rows => (line.cumsum(0), rows.cumsum(1), rows.flip(1).cumsum(1), rows.cast::<i8>().cumsum(1)));
}

#[test]
fn few_tiles_share_a_long_sum() {
    for len in [1024, 1601] {
        let (a, b) = (whole([9, len]), whole([len, 70]));
        for device in tensor_tests::devices() {
            let [a, b] = [&a, &b].map(|own| own.to(device).unwrap());
            assert!(explain!([i, j] = min(a[i, k] + b[k, j] for k)).kernels().ends_with(&["tile", "reduce"]));
        }
        agree!(a, b => comprehend!([i, j] = min(a[i, k] + b[k, j] for k)));
        agree!(a, b => {
            let mut c = Tensor::<f32, R2>::ones_on([70, 9], a.device()).unwrap();
            comprehend!(c[j, i] += sum((a[i, k] - b[k, j]).abs() for k) for i, j);
            (c, a.matmul(&b))
        });
    }
}

#[test]
fn matrices_times_vectors_have_wide_loads() {
    let (w, along, down) = (whole([1100, 72]), whole([72]), whole([1100]));
    check!("f32x4" == true; w, along => [i] = sum(w[i, k] * along[k] for k));
    check!("f32x4" == true; w, down => [j] = sum(down[k] * w[k, j] for k));
    // The vector is reversed, and the rows are gathered or missing.
    let (halves, rows) = (w.cast::<bf16>(), Rng::seed(0).integers([90], -9..1109i64));
    check!("u16x8" == true; halves, along, rows => [i] = sum(halves[pad(rows[i]), k] * along[71 - k] for k in 0..72));
    check!("f32x4" == true; w => [i] = argmax(w[i, k] for k in 4..72));
    check!("f32x4" == true; w => [j] = argmin(w[k, j] for k));
    check!("f32x4" == false; w => [i] = max(w[i, k] for k in 1..69));
    let bytes = w.cast::<i8>();
    agree!(w, bytes => {
        let mut sums = w.slice(s![0, ..]).to_owned();
        comprehend!(sums[j] += sum(w[k, j] for k) for j);
        (sums, comprehend!([j] = sum(bytes[k, j] as i32 for k)), w.reshape([2, 39_600]).sum_axis(1))
    });
}

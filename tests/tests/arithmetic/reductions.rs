use tensor::prelude::*;

use crate::{in_each_layout, whole};

/// Applies `plain` to the values of each result, in row-major order. The axes stay, at length 1.
fn reduced<U>(x: &TensorRef<f64>, axes: &[usize], plain: impl Fn(&[f64]) -> U) -> Tensor<U> {
    let keep = |numbers: &[usize], value| -> Vec<_> {
        numbers.iter().enumerate().map(|(axis, &own)| if axes.contains(&axis) { value } else { own }).collect()
    };
    let mut groups = Tensor::full(keep(&x.shape(), 1), Vec::new());
    x.indexed_iter().for_each(|(at, &value)| groups[&keep(&at, 0)[..]].push(value));
    groups.map(|values| plain(values))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>())
}

fn first_largest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, n| if values[n] > values[best] { n } else { best })
}

#[test]
fn every_set_of_axes_in_every_layout() {
    for shape in [&[][..], &[1], &[131], &[67, 35], &[3, 1, 18], &[2, 5, 3, 4]] {
        let x = whole(shape, 3);
        for set in 0..1 << shape.len() {
            let axes = &(0..shape.len()).filter(|axis| set >> axis & 1 == 1).collect::<Vec<_>>();
            let (sums, means) = (reduced(&x, axes, |v| v.iter().sum::<f64>()), reduced(&x, axes, mean));
            let (tops, places) =
                (reduced(&x, axes, |v| v[first_largest(v)]), reduced(&x, axes, |v| first_largest(v) as i64));
            let (variances, truths) = (reduced(&x, axes, variance), reduced(&x, axes, |v| !v.contains(&0.0)));
            in_each_layout(&x, |x| {
                assert_eq!([x.sum_axes(axes), x.mean_axes(axes), x.max_axes(axes)].each_ref(), [&sums, &means, &tops]);
                assert_eq!([x.argmax_axes(axes), (-x).argmin_axes(axes)].each_ref(), [&places; 2]);
                assert_eq!(-(-x).min_axes(axes), tops);
                assert_eq!(x.all_axes(axes), truths);
                assert_close!(x.var_axes(axes, 0), variances, rtol = 1e-12);
                if let [axis] = axes[..] {
                    assert_eq!(x.sum_axis(axis), sums.squeeze(axis));
                    assert_eq!(x.argmax_axis(axis as isize - shape.len() as isize), places.squeeze(axis));
                    assert_close!(x.std_axis(axis, 0), variances.squeeze(axis).map(|v| v.sqrt()), rtol = 1e-12);
                }
                if axes.len() == shape.len() {
                    assert_eq!((x.sum(), x.max(), x.argmax() as i64), (sums.item(), tops.item(), places.item()));
                }
            });
        }
    }
}

#[test]
fn small_types_widen() {
    let bytes = tensor![[200u8, 100], [250, 1]];
    assert_eq!((bytes.sum(), bytes.prod(), bytes.mean(), bytes.max()), (551u64, 5_000_000u64, 137.75f64, 250u8));
    assert_eq!(bytes.var_axis(0, 1), tensor![1250.0, 4900.5]);
    assert_eq!(
        [bytes.cumsum(1), bytes.cumprod(0)],
        [tensor![[200, 300], [250, 251]], tensor![[200, 100], [50_000, 100]]]
    );
    assert_eq!(tensor![true, false, true].sum(), 2i64);
    assert_eq!(tensor![i32::MAX; 2].sum(), 2 * i64::from(i32::MAX));
    assert_eq!(tensor![i64::MAX, 1].sum(), i64::MIN);
}

#[test]
fn identities_and_empty_axes() {
    assert!(tensor![true; 3].all() && tensor![false, true].any() && !tensor![false; 3].any());
    assert_eq!(tensor![-3.0f64, -2.0].max(), -2.0);
    let none = Tensor::<f64, R2>::zeros([0, 3]);
    assert_eq!((none.sum(), none.prod(), none.any(), none.all()), (0.0, 1.0, false, true));
    assert!(none.mean().is_nan() && none.var(0).is_nan() && tensor![1.0f64].var(1).is_nan());
    assert_eq!(none.sum_axis(0), tensor![0.0; 3]);
    assert_eq!([none.max_axis(1).shape(), none.argmax_axis(1).shape()], [[0]; 2]);
    assert_eq!([none.cumsum(0).shape(), none.softmax(0).shape(), none.softmax(1).shape()], [[0, 3]; 3]);
}

#[test]
fn nan_propagates() {
    let x = tensor![1.0, f64::NAN, 3.0, f64::NAN];
    assert!(x.max().is_nan() && x.min().is_nan());
    assert_eq!((x.argmax(), x.argmin()), (1, 1));
}

#[test]
fn long_sums_stay_accurate() {
    let ones = tensor![1.0f32, 1.0];
    assert_eq!(ones.broadcast_to([20_000_000, 2]).mean_axis(0), ones);
    let halves = tensor![f16::ONE; 4096];
    assert_eq!((halves.sum().to_f32(), halves.cumsum(0)[[4095]].to_f32()), (4096.0, 4096.0));
    assert_eq!(tensor![f16::MAX; 4].mean(), f16::MAX);
    assert_eq!(tensor![f16::MAX, f16::MIN].std(0), f16::MAX);
    assert_eq!(tensor![1e9f64 + 1.0, 1e9 + 2.0, 1e9 + 3.0].var(1), 1.0);
}

#[test]
fn complex_variance_is_real() {
    let z = tensor![Complex::new(1.0f64, 1.0), Complex::new(3.0, 5.0)];
    assert_eq!((z.mean(), z.var(0)), (Complex::new(2.0, 3.0), 5.0));
}

#[test]
fn running_sums_and_softmax_along_each_axis() {
    let x = whole(&[3, 37, 5], 4);
    for axis in 0..3 {
        let along = |plain: &dyn Fn(&[f64], usize) -> f64| {
            let rows = reduced(&x, &[axis], <[f64]>::to_vec);
            Tensor::from_fn(x.shape(), |at| plain(&rows.broadcast_to(x.shape())[&at[..]], at[axis]))
        };
        let sums = along(&|row, n| row[..=n].iter().sum());
        let shares = along(&|row, n| row[n].exp() / row.iter().map(|v| v.exp()).sum::<f64>());
        in_each_layout(&x, |x| {
            assert_eq!(x.cumsum(axis), sums);
            assert_close!(x.softmax(axis), shares, rtol = 1e-13, atol = 0.0);
            assert_close!(x.log_softmax(axis), shares.map(|share| share.ln()), atol = 1e-13);
        });
    }
}

#[test]
fn softmax_of_extreme_rows() {
    let low = f64::NEG_INFINITY;
    let x = tensor![[1e300, 1e300], [-2000.0, 0.0], [low, 5.0], [low, low], [f64::INFINITY, 0.0], [f64::NAN, 0.0]];
    let (shares, logs) = (x.softmax(1), x.log_softmax(1));
    assert_eq!(shares.slice(s![..3, ..]), tensor![[0.5, 0.5], [0.0, 1.0], [0.0, 1.0]]);
    assert_close!(logs.slice(s![..3, ..]), tensor![[0.5f64.ln(); 2], [-2000.0, 0.0], [low, 0.0]]);
    assert!(shares.slice(s![3.., ..]).is_nan().all() && logs.slice(s![3.., ..]).is_nan().all());
    assert_eq!(tensor![f16::MAX; 4].softmax(0), tensor![f16::from_f32(0.25); 4]);
}

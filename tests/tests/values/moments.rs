//! Variances of values that are far from zero, or whose squares are out of range.

use tensor::prelude::*;
use tensor_tests::everywhere;

use super::assert_within;

fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - values[0] - mean).powi(2)).sum::<f64>() / values.len() as f64
}

#[test]
fn a_spread_as_fine_as_the_values_precision() {
    let (singles, doubles) = (Rng::seed(1).normal([30_000], 1e7f32, 1.0), Rng::seed(2).normal([3000], 8e15f64, 1.0));
    let (single, double) = (variance(&singles.cast::<f64>().to_vec()), variance(&doubles.to_vec()));
    for device in everywhere() {
        let x = singles.view().to(device).unwrap();
        assert_within(x.var(0), single, 1.0);
        assert_within(x.std(1), (single * 30_000.0 / 29_999.0).sqrt(), 1.0);
        let pair = stack(1, [&x, &x]);
        assert_within(pair.var_axis(0, 0)[[1]], single, 1.0);
        assert_within(pair.t().var_axes([1], 0)[[1, 0]], single, 1.0);
        assert_within(x.cast::<Complex<f32>>().var(0), single, 1.0);
        assert_within(doubles.view().to(device).unwrap().var(0), double, 1000.0);
    }
}

#[test]
fn a_long_mean_with_an_offset() {
    let x = Tensor::from_fn([1_000_000], |[i]| 1e7 + (i % 5) as f32);
    for device in everywhere() {
        let x = x.view().to(device).unwrap();
        assert_within(x.mean(), 1e7 + 2.0, 4.0);
        assert_within(comprehend!(mean(x[i] for i)), 1e7 + 2.0, 4.0);
    }
}

#[test]
fn equal_values_have_none() {
    for device in everywhere() {
        for value in [1e8 + 8.0, 0.1, f32::MAX] {
            assert_eq!(Tensor::full_on([1000], value, device).unwrap().std(0), 0.0);
        }
        assert_eq!(Tensor::full_on([1000, 3], 0.1f64, device).unwrap().var_axis(0, 1), tensor![0.0; 3]);
    }
}

#[test]
fn squares_that_a_single_cannot_hold() {
    for (device, size) in everywhere().into_iter().flat_map(|device| [(device, 1e30f32), (device, 1e-30)]) {
        assert_eq!(tensor![size, -size].to(device).unwrap().std(0), size);
    }
}

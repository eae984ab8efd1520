//! Scans, scatters and long matrix products are as accurate as sums.

use tensor::__private::Strategy;
use tensor::prelude::*;
use tensor::ufuncs::add;
use tensor_tests::everywhere;

use super::assert_within;

/// Adding 1 to this `f32` changes nothing.
const STALL: f32 = 16_777_216.0;
const TENTH: f64 = 0.1f32 as f64;

ufunc! {
    #[reduce(identity = 0.0)]
    fn plus(a: f32, b: f32) -> f32 { a + b }
}

#[test]
fn running_sums_along_any_axis() {
    for device in everywhere() {
        let n = 100_000;
        let x = Tensor::full([n, 2], 0.1f32).to(device).unwrap();
        let lane = x.slice(s![.., 0]);
        let ends = [x.cumsum(0)[[n - 1, 1]], x.t().cumsum(1)[[1, n - 1]], add::scan(lane, 0)[[n - 1]]];
        for end in ends.into_iter().chain([plus::scan(lane, 0)[[n - 1]]]) {
            assert_within(end, TENTH * n as f64, 4.0);
        }
        assert_within(Tensor::full([n], 0.1f64).to(device).unwrap().cumsum(0)[[n - 1]], 0.1 * n as f64, 4.0);
        let z = Tensor::full([n], Complex::new(1.0f32, 0.1)).to(device).unwrap().cumsum(0);
        assert_within(z[[n - 1]].im, TENTH * n as f64, 4.0);

        let mut ones = Tensor::full([4097], 1.0f32);
        ones[[0]] = STALL;
        assert_within(ones.to(device).unwrap().cumsum(0)[[4096]], f64::from(STALL) + 4096.0, 16.0);
    }
}

#[test]
fn running_sums_pass_on_what_is_not_finite() {
    for device in everywhere() {
        let x = tensor![1.0, f64::INFINITY, 1.0, f64::NEG_INFINITY].to(device).unwrap();
        for sums in [x.cumsum(0), x.cast::<f32>().cumsum(0).cast()] {
            assert_eq!(sums.to_vec()[..3], [1.0, f64::INFINITY, f64::INFINITY]);
            assert!(sums[[3]].is_nan());
        }
    }
}

#[test]
fn a_crowded_bin_among_any_number() {
    for device in everywhere() {
        for (bins, hits) in [(3, 200_000), (1000, 20_000), (3_000_000, 20_000)] {
            let id = Tensor::from_fn([hits], |[i]| if i % 10 == 0 { bins - 1 } else { 1 }).to(device).unwrap();
            let mut h = Tensor::<f32, R1>::zeros([bins]);
            h[[1]] = STALL;
            let mut h = h.to(device).unwrap();
            comprehend!(h[id[i]] += 1.0 for i);
            assert_eq!([h[[0]], h[[1]], h[[bins - 1]]], [0.0, STALL + (hits / 10 * 9) as f32, (hits / 10) as f32]);

            let mut h = Tensor::<f32, R1>::zeros([bins]).to(device).unwrap();
            comprehend!(h[id[i]] -= 0.1 for i);
            assert_within(h[[1]], -TENTH * (hits / 10 * 9) as f64, 2.0);
        }
    }
}

#[test]
fn crowded_rows_of_every_float_type() {
    for device in everywhere() {
        let hits = 10_000;
        let id = Tensor::from_fn([hits], |[i]| if i % 2 == 0 { 70 } else { i % 69 }).to(device).unwrap();
        let (mut rows, mut turned) = (
            Tensor::<f32, R2>::zeros_on([100, 9], device).unwrap(),
            Tensor::<f64, R2>::zeros_on([9, 100], device).unwrap(),
        );
        comprehend!(rows[id[i], d] += 0.1 for i, d);
        // A row adds runs of 64 plainly. Adding all its values that way would err by hundreds.
        assert_within(rows[[70, 8]], TENTH * 5000.0, 16.0);
        let mut turned = turned.flip_mut(0);
        comprehend!(turned[d, id[i]] += 0.1 for i, d);
        assert_within(turned[[8, 70]], 500.0, 2.0);

        let (mut z, step) = (Tensor::<Complex<f32>, R1>::zeros_on([100], device).unwrap(), Complex::new(1.0f32, 0.1));
        comprehend!(z[id[i]] += step for i);
        assert_within(z[[70]].im, TENTH * 5000.0, 2.0);
    }
}

#[test]
fn crowded_bins_in_each_chunk_of_a_block() {
    let (x, id) = (Tensor::full([70, 3000], 0.05f32), Tensor::from_fn([3000], |[i]| if i % 3 == 0 { 0 } else { 4 }));
    for strategy in [Strategy::Direct, Strategy::Staged] {
        let mut h = Tensor::<f32, R2>::zeros([70, 5]);
        let mut turned = h.flip_mut(0);
        strategy.force(|| comprehend! { let y[n, i] = 2.0 * x[n, i]; turned[n, id[i]] += y[n, i] for n, i; });
        (0..70).for_each(|n| assert_within(h[[n, 4]], TENTH * 2000.0, 2.0));
    }
}

#[test]
fn a_few_crowded_bins_among_elements_that_are_not_written() {
    let id = Tensor::from_fn([9000], |[i]| 2 * (i % 2));
    for strategy in [Strategy::Direct, Strategy::Staged] {
        let (mut real, mut complex) = (Tensor::full([3, 2], 1.0), Tensor::full([3, 2], Complex::new(1.0, -0.0)));
        let (mut first, mut second) = (real.slice_mut(s![..;-1, 0]), complex.slice_mut(s![.., 1]));
        let step = Complex::new(0.1, 0.3);
        strategy.force(|| comprehend! { first[id[i]] -= 0.1 for i; second[id[i]] += step for i; });
        for bin in [0, 2] {
            assert_within(real[[bin, 0]], -449.0, 2.0);
            assert_within(complex[[bin, 1]].re, 451.0, 2.0);
            assert_within(complex[[bin, 1]].im, 1350.0, 2.0);
        }
        assert_eq!((real[[1, 0]], real.slice(s![.., 1]).to_vec()), (1.0, vec![1.0; 3]));
        assert!(complex.slice(s![.., 0]).iter().all(|own| own.re == 1.0 && f64::is_sign_negative(own.im)));
    }
}

#[test]
fn subscripts_that_crowd_without_a_gather() {
    for device in everywhere() {
        let (n, mut h) = (20_000, Tensor::<f32, R1>::zeros_on([4], device).unwrap());
        comprehend!(h[clamp(i)] += 0.1 for i in 0..n + 3);
        assert_within(h[[3]], TENTH * f64::from(n), 2.0);
        h.fill(0.0);
        comprehend!(h[wrap(i)] += 0.1 for i in 0..n);
        assert_within(h[[3]], TENTH * f64::from(n / 4), 2.0);
        h.fill(0.0);
        comprehend!(h[pad(i - j)] += 0.1 for i in 0..700, j in 0..700);
        assert_within(h[[0]], TENTH * 700.0, 2.0);
    }
}

#[test]
fn overlapping_rows_are_added_in_short_runs() {
    let (a, b) = (Tensor::full([5000], 0.1f32), Tensor::full([1000], 1.0f32));
    let results = [1, 3].map(|threads| {
        let mut c = Tensor::<f32, R1>::zeros([5999]);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            Strategy::Staged.force(|| {
                let plan = explain!(c[i + j] -= a[i] * b[j] for i, j).to_string();
                assert!(plan.contains("private copies"), "{plan}");
                comprehend!(c[i + j] -= a[i] * b[j] for i, j);
            });
        });
        c
    });
    assert_eq!(results[0], results[1]);
    (0..5999).for_each(|k| assert_within(results[0][[k]], -TENTH * (k + 1).min(1000).min(5999 - k) as f64, 16.0));
}

#[test]
fn scatters_pass_on_what_is_not_finite_or_not_normal() {
    for device in everywhere() {
        let id = Tensor::from_fn([900], |[i]| i % 3).to(device).unwrap();
        let mut x = Tensor::from_fn([900], |[i]| [0.1, 0.1, 1e-42f32][i % 3]);
        (x[[300]], x[[301]]) = (f32::INFINITY, f32::NAN);
        let (x, mut h) = (x.to(device).unwrap(), Tensor::<f32, R1>::zeros_on([3], device).unwrap());
        comprehend!(h[id[i]] += x[i] for i);
        assert!(h[[0]] == f32::INFINITY && h[[1]].is_nan() && h[[2]] == 300.0 * 1e-42, "{h}");
    }
}

#[test]
fn the_gradient_of_a_crowded_gather() {
    for device in everywhere() {
        let (table, id) =
            (Tensor::<f32, R1>::ones_on([5000], device).unwrap().require_grad(), Tensor::full([20_000], 7));
        let id = id.to(device).unwrap();
        let gradients = comprehend!(#[grad] sum(0.1 * table[id[i]] for i)).backward();
        assert_within(gradients.get(&table).unwrap()[[7]], TENTH * 20_000.0, 2.0);
        let gradients = (table.take(0, &id) * 0.1).sum().backward();
        assert_within(gradients.get(&table).unwrap()[[7]], TENTH * 20_000.0, 2.0);
    }
}

#[test]
fn host_scatters_and_loops_in_a_body() {
    let (id, mut h, mut half) = (vec![1; 5000], tensor![0.0, STALL], tensor![f16::ZERO; 2]);
    comprehend!(#[host] h[id[i]] += 1.0 for i);
    comprehend!(#[host(parallel)] half[id[i]] -= f16::ONE for i);
    assert_eq!((h[[1]], half[[1]].to_f32()), (STALL + 5000.0, -5000.0));
    for device in everywhere() {
        let (x, end) = (Tensor::full([50_000], 0.1f64).to(device).unwrap(), [50_000]);
        assert_within(comprehend!([r] = sum(x[i] for i in 0..end[r]))[[0]], 5000.0, 32.0);
    }
}

#[test]
fn matrix_products_with_a_long_sum() {
    for device in everywhere() {
        // Once the total has stalled, no block of steps is large enough to move it.
        let mut x = Tensor::full([100_000, 8], 0.001f32);
        x.slice_mut(s![0]).fill(STALL);
        let (x, ones) = (x.to(device).unwrap(), Tensor::<f32, R2>::ones_on([100_000, 8], device).unwrap());
        let expected = f64::from(STALL) + 100.0;
        assert_within(x.t().matmul(&ones)[[3, 4]], expected, 16.0);
        let mut total = Tensor::<f32, R2>::ones_on([8, 8], device).unwrap();
        comprehend!(total[i, j] += sum((x[k, i] * ones[k, j]).abs() for k) for i, j);
        assert_within(total[[3, 4]], expected + 1.0, 16.0);
    }
}

#[test]
#[ignore = "it is slow without optimisation"]
fn tens_of_millions_of_ones() {
    for device in everywhere() {
        let n = 40_000_000;
        assert_eq!(Tensor::<f32, R1>::ones_on([n], device).unwrap().cumsum(0).slice(s![-1]).item(), 4e7);
        assert_eq!(Tensor::<f32, R2>::ones_on([n, 2], device).unwrap().cumsum(0).slice(s![-1, 1]).item(), 4e7);
        assert_within(Tensor::full_on([1_000_000], 0.1f32, device).unwrap().cumsum(0)[[999_999]], 1e6 * TENTH, 2.0);
        for bins in [2, 2_000_000] {
            let (id, mut h) = (
                Tensor::<i32, R1>::ones_on([n / 2], device).unwrap(),
                Tensor::<f32, R1>::zeros_on([bins], device).unwrap(),
            );
            comprehend!(h[id[i]] += 1.0 for i);
            assert_eq!(h[[1]], 2e7);
        }
        let x = Tensor::full_on([1_000_000, 80], 0.1f32, device).unwrap();
        assert_within(x.t().matmul(&x)[[3, 4]], 1e6 * TENTH * TENTH, 128.0);
    }
}

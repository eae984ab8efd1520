//! A factor stays beside the one that it was written beside, and brackets are kept.

use tensor::prelude::*;
use tensor_tests::everywhere;

use super::assert_within;

#[test]
fn a_constant_keeps_its_neighbour_in_range() {
    for device in everywhere() {
        for (g, value, expected) in [(6.674e-11f32, 1e20f32, 2.6696e30), (8.988e9, 1e-23, 3.5952e-36)] {
            let m = Tensor::full([4], value).to(device).unwrap();
            assert_within(comprehend!(sum(g * m[i] * m[i] for i)), expected, 8.0);
            assert_within(comprehend!(sum(m[i] * g * m[i] for i)), expected, 8.0);
            assert_within(comprehend!(sum(m[i] * (m[i] * g) for i)), expected, 8.0);
            assert_within(comprehend!(sum(g * m[i] * m[j] for i, j)), 4.0 * expected, 8.0);
            assert_within(comprehend!(mean(g * m[i] * m[i] for i)), expected / 4.0, 8.0);

            let a = Tensor::full([40, 4], value).to(device).unwrap();
            assert_within(comprehend!([i, j] = sum(g * a[i, k] * a[j, k] for k))[[7, 9]], expected, 8.0);
            assert_within(comprehend!([i, j] = sum(a[i, k] * g * a[j, k] for k))[[7, 9]], expected, 8.0);
            assert_within(comprehend!([i] = sum(g * a[i, k] * m[k] for k))[[7]], expected, 8.0);
            let mut total = Tensor::<f32, R1>::zeros([40]).to(device).unwrap();
            comprehend!(total[i] += g * a[i, k] * m[k] for i, k);
            assert_within(total[[7]], expected, 8.0);
        }
    }
}

#[test]
fn a_last_constant_scales_each_term() {
    for device in everywhere() {
        let (a, g) = (Tensor::full([40, 8], 1e19f32).to(device).unwrap(), 1e-10f32);
        assert_within(comprehend!(sum(a[0, k] * a[1, k] * g for k)), 8e28, 8.0);
        assert_within(comprehend!([i, j] = sum(a[i, k] * a[j, k] * g for k))[[7, 9]], 8e28, 8.0);
    }
}

#[test]
fn tensors_are_paired_as_written_unless_that_costs_much_more() {
    for (device, n) in everywhere().into_iter().flat_map(|device| [(device, 5), (device, 60)]) {
        let full = |shape: &[usize], value: f32| Tensor::full(shape, value).to(device).unwrap();
        // The last factor is the narrowest, so it would be a little cheaper to start there.
        let (a, b, c) = (full(&[n, n], 1e-30), full(&[n, n], 1e25), full(&[n, n - 1], 1e25));
        let expected = 1e20 * (n * n) as f64;
        assert_within(comprehend!([i, l] = sum(a[i, j] * b[j, k] * c[k, l] for j, k))[[1, 2]], expected, 64.0);

        // `v` would be cheaper beside the smaller `p`.
        let (p, q, v) = (full(&[n - 1, n], 1e25), full(&[n, n], 1e-30), full(&[n], 1e25));
        assert_within(comprehend!([i, j] = sum(p[i, k] * q[j, k] * v[k] for k))[[1, 2]], 1e20 * n as f64, 64.0);
    }
}

#[test]
fn brackets_are_kept_whatever_they_cost() {
    for device in everywhere() {
        let full = |shape: &[usize], value: f32| Tensor::full(shape, value).to(device).unwrap();
        let (a, b, v) = (full(&[90, 90], 1e-30), full(&[90, 90], 1e25), full(&[90], 1e25));
        assert_within(comprehend!([i] = sum((a[i, j] * b[j, k]) * v[k] for j, k))[[1]], 8.1e23, 64.0);
        assert_within(comprehend!([k] = sum(v[i] * (a[i, j] * b[j, k]) for i, j))[[1]], 8.1e23, 64.0);
        assert_within(comprehend!([i, k] = sum(b[i, j] * (a[j, k] * 1e25) for j))[[1, 2]], 9e21, 64.0);
        assert_within(comprehend!([i, k] = sum(1e25 * (b[i, j] * a[j, k]) for j))[[1, 2]], 9e21, 64.0);
    }
    // The bracket's own sum is taken first, so the cost is still that of two products.
    let a = Tensor::<f32, R2>::ones([64, 64]);
    assert_eq!(explain!([i, l] = sum(a[i, j] * (a[j, k] * a[k, l]) for j, k)).kernels().len(), 2);
}

#[test]
fn gradients_keep_the_order_too() {
    for device in everywhere() {
        let (m, g) = (Tensor::full([4], 1e20f32).to(device).unwrap().require_grad(), 6.674e-11f32);
        let energy = comprehend!(#[grad] sum(g * m[i] * m[i] for i));
        assert_within(energy.item(), 2.6696e30, 8.0);
        assert_within(energy.backward().get(&m).unwrap()[[2]], 1.3348e10, 8.0);
    }
}

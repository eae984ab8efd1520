//! Floats are multiplied in their logical order, so what stays in range that way does so here.

use tensor::prelude::*;
use tensor::ufuncs::mul;
use tensor_tests::everywhere;

#[test]
fn a_zero_comes_before_the_overflow() {
    for device in everywhere() {
        let x = Tensor::arange(0.0f32, 64.0, 1.0).to(device).unwrap();
        assert_eq!([x.prod(), comprehend!(prod(x[i] for i)), x.cumprod(0)[[63]], mul::reduce(&x, 0).item()], [0.0; 4]);
    }
}

#[test]
fn factors_that_cancel_in_turn_at_any_length() {
    for (device, n) in everywhere().into_iter().flat_map(|device| [(device, 256), (device, 20_000)]) {
        let x = Tensor::from_fn([n], |[i]| [1e30f32, 1e-30, 4.0, 0.25][i % 4]);
        let expected = x.iter().product::<f32>();
        let x = x.to(device).unwrap();
        assert_eq!([x.prod(), comprehend!(prod(x[i] for i)), comprehend!(mul(x[i] for i))], [expected; 3]);
        assert_eq!(x.cumprod(0)[[n - 1]], expected);
        assert_eq!(x.cast::<Complex<f32>>().prod(), Complex::new(expected, 0.0));
    }
}

#[test]
fn the_order_is_row_major_in_every_layout() {
    // Each row of three cancels, and no column does.
    let x = Tensor::from_fn([3, 40, 3], |[.., k]| 2f64.powi([500, 500, -1000][k]));
    for device in everywhere() {
        for stored in [x.clone(), x.to_order(Order::ColumnMajor)] {
            let x = stored.to(device).unwrap();
            assert_eq!([x.prod(), comprehend!(prod(x[i, j, k] for i, j, k))], [1.0; 2]);
            assert_eq!(x.prod_axes([0, 2]).to_vec(), [1.0; 40]);
            assert_eq!(x.prod_axis(2).to_vec(), [1.0; 120]);
            assert_eq!(comprehend!([i, l] = prod(x[i, j, k] * x[l, 0, 0].signum() for j, k)).to_vec(), [1.0; 9]);
        }
    }
}

#[test]
fn assignments_start_from_the_element() {
    for device in everywhere() {
        let x = tensor![[1e20f32, 1e20], [1e-20, 1e-20]].to(device).unwrap();
        let mut y = tensor![1e-30f32, 1e30].to(device).unwrap();
        comprehend!(y[i] *= x[i, j] for i, j);
        assert_close!(y, tensor![1e10, 1e-10], atol = 0.0);

        let n = 140_000;
        let x = Tensor::from_fn([n], |[i]| 2f32.powi(if i % 4 < 2 { 100 } else { -100 })).to(device).unwrap();
        let (id, mut h) =
            (Tensor::from_fn([n], |[i]| i % 2).to(device).unwrap(), Tensor::<f32, R1>::ones_on([2], device).unwrap());
        comprehend!(h[id[i]] *= x[i] for i);
        comprehend!(h[id[i]] /= x[i] for i);
        assert_eq!(h, tensor![1.0, 1.0]);
    }
}

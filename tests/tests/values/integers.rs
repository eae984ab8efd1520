//! A comprehension's sums and products of integers overflow as Rust's own do.

use std::hint::black_box;

use tensor::Error;
use tensor::prelude::*;
use tensor::ufuncs::add;
use tensor_tests::everywhere;

/// Asserts that it is an error where this crate has overflow checks on, and else that the total wraps.
#[track_caller]
fn assert_overflows<T: PartialEq + std::fmt::Debug>(outcome: Result<T, Error>, wrapped: T) {
    if std::panic::catch_unwind(|| black_box(i32::MAX) + 1).is_ok() {
        return assert_eq!(outcome.unwrap(), wrapped);
    }
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("a sum or a product of integers overflows"), "{error}");
}

#[test]
fn reductions() {
    for device in everywhere() {
        let (x, end) = (Tensor::full_on([5000], 1_000_000i32, device).unwrap(), [5000]);
        assert_overflows(try_comprehend!(sum(x[i] for i)), 705_032_704);
        assert_overflows(try_comprehend!(sum(-x[i] for i)), -705_032_704);
        assert_overflows(try_comprehend!([r] = sum(x[i] for i in 0..end[r])), tensor![705_032_704]);
        assert_overflows(try_comprehend!(prod(x[i] for i in 0..2)), 1_000_000i32.wrapping_pow(2));
        assert_overflows(try_comprehend!(sum(x[i] * x[i] for i in 0..1)), 1_000_000i32.wrapping_pow(2));

        let a = Tensor::full_on([9, 50], 10_000i32, device).unwrap();
        assert_overflows(try_comprehend!([i, j] = sum(a[i, k] * a[j, k] for k)), tensor![[705_032_704; 9]; 9]);
        let tiled = try_comprehend!([i, j] = sum((a[i, k] * a[j, k]).abs() for k));
        assert_overflows(tiled, tensor![[705_032_704; 9]; 9]);

        // This is how to ask for wrapping.
        assert_eq!(comprehend!(add(x[i] for i)), 705_032_704);
    }
    let x = vec![1_000_000i32; 5000];
    assert_overflows(try_comprehend!(#[host] sum(x[i] for i)), 705_032_704);
}

#[test]
fn a_total_that_fits_is_no_error() {
    for device in everywhere() {
        let x = Tensor::from_fn([4000], |[i]| [i32::MAX, -i32::MAX][i % 2]).to(device).unwrap();
        let (ones, end) = (x.ones_like(), [4000]);
        assert_eq!(try_comprehend!(sum(x[i] for i)).unwrap(), 0);
        assert_eq!(try_comprehend!(sum(x[i] * ones[i] for i)).unwrap(), 0);
        assert_eq!(try_comprehend!([r] = sum(x[i] for i in 1..end[r])).unwrap(), tensor![-i32::MAX]);
    }
}

#[test]
fn assignments() {
    for device in everywhere() {
        let id = Tensor::<i32, R1>::ones_on([300], device).unwrap();
        let mut counts = Tensor::<u8, R1>::zeros_on([2], device).unwrap();
        assert_overflows(try_comprehend!(counts[id[i]] += 1 for i).map(|()| counts[[1]]), 44);

        let mut stock = tensor![0u32, 300].to(device).unwrap();
        try_comprehend!(stock[id[i]] -= 1 for i).unwrap();
        assert_eq!(stock[[1]], 0);
        assert_overflows(try_comprehend!(stock[id[i]] -= 1 for i).map(|()| stock[[1]]), 300u32.wrapping_neg());

        let mut total = tensor![i32::MAX - 299].to(device).unwrap();
        assert_overflows(try_comprehend!(total[0] += id[i] for i).map(|()| total[[0]]), i32::MIN);
        let mut total = tensor![i32::MAX - 2].to(device).unwrap();
        assert_overflows(try_comprehend!(total[0] += id[i] for i in 0..3).map(|()| total[[0]]), i32::MIN);
        let mut power = tensor![1i64, 1].to(device).unwrap();
        assert_overflows(try_comprehend!(power[id[i]] *= 2 for i).map(|()| power[[1]]), 0);
    }
}

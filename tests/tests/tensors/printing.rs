use tensor::prelude::*;

use crate::counting;
use tensor_tests::assert_panics;

#[test]
fn columns_line_up() {
    assert_eq!(tensor![[1, -20], [300, 4]].t().to_string(), "[[  1, 300],\n [-20,   4]]");
    assert_eq!(counting([2, 2, 1]).to_string(), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    assert_eq!(tensor!["é", "ab"].to_string(), "[ é, ab]");
    assert_eq!((Tensor::scalar(1.5).to_string(), counting([2, 0]).to_string()), ("1.5".into(), "[]".into()));
}

#[test]
fn options_reach_the_elements() {
    let x = tensor![1.0f32, 22.126];
    assert_eq!(format!("{x:.2}"), "[ 1.00, 22.13]");
    assert_eq!(format!("{x:+7.1}"), "[   +1.0,   +22.1]");
    assert_eq!(format!("{x:<.0}"), "[1 , 22]");
    assert_eq!(format!("{x:.1e}"), "[1.0e0, 2.2e1]");
    assert_eq!(format!("{:.1}", tensor![Complex::new(1.0, -2.0)]), "[1.0-2.0i]");
}

#[test]
fn exponents_are_used_where_numpy_has_them() {
    assert_eq!(tensor![1e-300].to_string(), "[1e-300]");
    assert_eq!(tensor![0.0, 1.5e8f32, f32::NAN].to_string(), "[  0e0, 1.5e8,   NaN]");
    assert_eq!(tensor![0.5, 501.0].view().to_string(), "[  5e-1, 5.01e2]");
    assert_eq!(tensor![Complex::new(1.0, 1e-9)].to_string(), "[1e0+1e-9i]");
    assert_eq!(tensor![1e-4f32, 0.0, f32::INFINITY].to_string(), "[0.0001,      0,    inf]");
    assert_eq!(format!("{:.1} {:.1}", tensor![1e-9, 5.0], tensor![2e300]), "[0.0, 5.0] [2.0e300]");
}

#[test]
fn debug_adds_shape_type_and_device() {
    assert_eq!(format!("{:?}", tensor![[1.0f32, 2.0]]), "[[1.0, 2.0]], shape=[1, 2], type=f32, device=cpu");
    assert_eq!(format!("{:.2?}", tensor![f16::ONE].view()), "[1.00], shape=[1], type=f16, device=cpu");
    assert!(format!("{:?}", tensor![Some(String::new())]).contains("type=Option<String>,"));
}

#[test]
fn long_rows_wrap() {
    let text = counting([2, 500]).to_string();
    assert!(!text.contains("...") && text.lines().all(|line| line.len() <= 75));
    assert!(text.lines().nth(1).unwrap().starts_with("   14,  15,"));
}

#[test]
fn large_tensors_are_elided() {
    assert_eq!(counting([1001]).to_string(), "[   0,    1,    2, ...,  998,  999, 1000]");
    let rows = " [0, 1],\n".repeat(2);
    let expected = format!("[[0, 1],\n{rows} ...,\n{rows} [0, 1]]");
    assert_eq!(counting([2]).broadcast_to([1 << 40, 2]).to_string(), expected);
}

#[test]
fn close_values_pass() {
    let x = tensor![[1.0f32, f32::NAN], [f32::INFINITY, 0.0]];
    assert_close!(&x.t(), tensor![[1.000001, f32::INFINITY], [f32::NAN, 1e-9]].into_dyn());
    assert_close!(x[[0, 0]], 1.1, atol = 0.2, rtol = 0.0);
    assert_close!(0.1 + 0.2, 0.3);
    assert_close!(tensor![Complex::new(3.0, 4.0)], tensor![Complex::new(3.0, 4.1)], rtol = 0.02f32);
}

#[test]
fn the_worst_element_is_named() {
    let (left, right) = (tensor![[1.0, 2.5], [5.0, 4.0]], tensor![[1.0, 2.0], [3.0, 4.0]]);
    let message = "assert_close!: 2 of 4 elements differ (rtol = 0e0, atol = 1e-1)\n\
        the worst is at [1, 0]: left is 5.0 and right is 3.0, 2.000e0 apart where 1.000e-1 is allowed";
    assert_panics(|| assert_close!(left, right, rtol = 0.0, atol = 0.1), message);
    assert_panics(|| assert_close!(left, tensor![1.0]), "assert_close!: shapes [2, 2] and [1] differ");
}

#[test]
fn special_values_are_close_only_to_themselves() {
    for (left, right) in [(f64::NAN, 1.0), (1.0, f64::NAN), (1.0, f64::INFINITY), (f64::NEG_INFINITY, f64::INFINITY)] {
        assert!(std::panic::catch_unwind(|| assert_close!(left, right, rtol = 10.0)).is_err());
    }
    assert!(std::panic::catch_unwind(|| assert_close!(u64::MAX, u64::MAX - 1, rtol = 0.0)).is_err());
}

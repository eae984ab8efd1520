//! Order statistics, sets, searches and the other everyday functions.

use tensor::Ordered;
use tensor::prelude::*;
use tensor::ufuncs::{div_floor, is_close, logaddexp, next_after, rem_floor};
use tensor_tests::layout::Kind;
use tensor_tests::{Value, assert_panics, devices};

use crate::recorded::{Array, Case, array, cases, layouts};

const FLOATS: &str = include_str!("recorded/floats.jsonl");
const INTEGERS: &str = include_str!("recorded/integers.jsonl");

fn run<T: Value + Num + Ordered>(case: &Case, place: (Kind, Device)) -> Vec<Array> {
    let (mut x, other) = (case.placed::<T>(0, place), |n| case.placed::<T>(n, place));
    let (mut x, axis) = (x.view(), || case.number(1) as isize);
    macro_rules! results {
        ($($result:expr),*) => {
            vec![$(match $result {
                result => {
                    assert_eq!(result.device(), place.1, "{}", case.function);
                    array(&result)
                }
            }),*]
        };
    }
    match &case.function[..] {
        "median" => vec![array(&Tensor::scalar(x.median()))],
        "quantile" => vec![array(&Tensor::scalar(x.quantile(case.number(1))))],
        "median_axis" => results![x.median_axis(axis())],
        "quantile_axis" => results![x.quantile_axis(axis(), case.number(2))],
        "unique" => results![x.unique(), x.unique_counts().1, x.unique_indices().1, x.unique_inverse().1],
        "searchsorted" => results![x.searchsorted(other(1).view()), x.searchsorted_right(other(1).view())],
        "isin" => results![x.isin(other(1).view())],
        "histogram" => results![x.histogram(other(1).view())],
        "interp" => results![x.interp(other(1).view(), other(2).view())],
        "repeat" => results![x.repeat(axis(), case.argument::<i32>(2))],
        "triangles" => results![x.tril(axis()), x.triu(axis())],
        "diff" => results![x.diff(axis())],
        "masked_assign" => {
            x.masked_assign(case.placed::<bool>(1, place).view(), other(2).view());
            results![x]
        }
        "close" => {
            let mut y = other(1);
            let y = y.view();
            vec![
                array(&Tensor::scalar(x.all_close(&y))),
                array(&is_close::<T, _, _, _, _>(x.view(), y.view(), 0.5, 0.0)),
            ]
        }
        "floor" => results![div_floor::<T, _, _>(&x, other(1).view()), rem_floor::<T, _, _>(&x, other(1).view())],
        "logaddexp" => results![logaddexp(case.placed::<f64>(0, place).view(), case.placed::<f64>(1, place).view())],
        "next_after" => results![next_after(case.placed::<f64>(0, place).view(), case.placed::<f64>(1, place).view())],
        function => panic!("nothing runs {function}"),
    }
}

fn check<T: Value + Num + Ordered>(case: &Case, place: (Kind, Device)) {
    let results = run::<T>(case, place);
    case.check(&results, if case.function == "next_after" { 0.0 } else { 1e-15 });
    if case.function == "floor" {
        let signs =
            |arrays: &[Array]| Vec::from_iter(arrays.iter().flatten().map(|z| z.re == 0.0 && z.re.is_sign_negative()));
        assert_eq!(signs(&results), signs(&case.results));
    }
}

#[test]
fn floats_and_integers_in_every_layout() {
    let (floats, integers) = (cases(FLOATS), cases(INTEGERS));
    for place in layouts() {
        floats.iter().for_each(|case| check::<f64>(case, place));
        integers.iter().for_each(|case| check::<i32>(case, place));
    }
}

#[test]
fn on_devices() {
    for device in devices() {
        cases(FLOATS).iter().for_each(|case| check::<f64>(case, (Kind::Dense, device)));
    }
}

#[test]
fn lists_go_to_the_device_of_the_tensor() {
    for device in devices() {
        let mut x = tensor![0.5, 2.0, 3.5].to(device).unwrap();
        assert_eq!(x.searchsorted([2.0, 9.0]), tensor![1, 3]);
        assert_eq!(x.isin([2.0, 9.0]), tensor![false, true, false]);
        assert_eq!(x.histogram([0.0, 1.0, 4.0]), tensor![1, 2]);
        assert_eq!(x.interp([0.0, 4.0], [0.0, 8.0]), tensor![1.0, 4.0, 7.0]);
        x.masked_assign([true, false, true], [7.0, 8.0]);
        assert!(x.all_close([7.0, 2.0, 8.0]));
    }
}

#[test]
fn a_broadcast_view_is_read_as_its_copy() {
    let row = tensor![3.0, 1.0, 2.0];
    let x = row.broadcast_to(&[2, 3]);
    assert_eq!((x.median(), x.median_axis(0)), (2.0, row.clone().into_dyn()));
    assert_eq!(x.unique_counts(), (tensor![1.0, 2.0, 3.0], tensor![2, 2, 2]));
    assert_eq!(x.histogram([0.0, 2.0, 4.0]), tensor![2, 4]);
    assert_eq!(x.triu(0), tensor![[3.0, 1.0, 2.0], [0.0, 1.0, 2.0]]);
    assert_eq!(x.repeat(0, 2), row.tile([4, 1]));
}

#[test]
fn the_gradient_of_logaddexp_is_each_terms_share() {
    let (x, y) = (tensor![0.0f64, 3f64.ln(), 1000.0].require_grad(), tensor![0.0, 0.0, f64::NEG_INFINITY]);
    assert_close!(logaddexp(&x, &y).sum().backward().get(&x).unwrap(), tensor![0.5, 0.75, 1.0]);
}

#[test]
fn long_lanes_that_threads_share() {
    // 37 is a unit modulo 1,001, so each row holds each number once.
    let x = Tensor::from_fn([64, 1001], |[row, n]| ((37 * n + row) % 1001 + row) as i32).into_dyn();
    assert_eq!(x.median_axis(1), Tensor::from_fn([64], |[row]| (500 + row) as f64));
    assert_eq!(x.t().quantile_axis(0, 0.0625), Tensor::from_fn([64], |[row]| 62.5 + row as f64));
    assert_eq!(x.histogram([-5, 0, 100, 2000]), tensor![0, 4384, 64 * 1001 - 4384]);
}

/// NumPy gives NaN or infinity for each of these.
#[test]
fn a_quantile_beside_a_huge_value_is_exact() {
    let x = tensor![1.0, 2.0, f64::INFINITY].into_dyn();
    assert_eq!([0.5, 0.6, 1.0].map(|q| x.quantile(q)), [2.0, f64::INFINITY, f64::INFINITY]);
    assert_eq!(tensor![f64::MAX, f64::MAX].into_dyn().median(), f64::MAX);
    assert_eq!(tensor![-f64::MAX, f64::MAX].into_dyn().quantile(0.5), 0.0);
}

#[test]
fn any_type_is_repeated_and_assigned() {
    let mut words = tensor!["a", "b"].map(|word| word.to_string()).repeat(0, [2, 1]);
    words.masked_assign([true, false, true], ["x", "y"].map(String::from));
    assert_eq!(words.repeat(0, 2).to_vec(), ["x", "x", "a", "a", "y", "y"]);
}

#[test]
fn bad_input_names_its_cause() {
    let (x, none) = (tensor![[1.0, 2.0], [3.0, 4.0]].into_dyn(), Tensor::<f64>::zeros(vec![2, 0]));
    let empty = "there is no element to choose, as shape [2, 0] is empty where it is reduced";
    assert_panics(|| none.median(), &format!("median: {empty}"));
    assert_panics(|| none.median_axis(1), &format!("median_axis: {empty}"));
    assert_eq!(none.try_quantile(0.5).unwrap_err().to_string(), format!("quantile: {empty}"));
    assert_panics(|| x.median_axis(2), "median_axis: axis 2 is out of range for shape [2, 2]");
    assert_panics(|| x.quantile(75), "quantile: q is 75, which is not from 0 to 1");
    assert_panics(|| x.quantile_axis(0, -0.1), "quantile_axis: q is -0.1, which is not from 0 to 1");
    assert_panics(|| x.quantile(f64::NAN), "quantile: q is NaN, which is not from 0 to 1");

    let unsorted = "histogram: the edges are not sorted in ascending order:";
    assert_panics(|| x.histogram([0.0, 2.5, 1.0]), &format!("{unsorted} 1 at index 2 comes after 2.5"));
    assert_panics(|| x.histogram([f64::NAN, 1.0]), &format!("{unsorted} the one at index 0 is NaN"));
    assert_panics(|| x.histogram(&x), "histogram: the edges have shape [2, 2], and need one axis");
    let unsorted = "interp: the `xs` are not sorted in ascending order: 0 at index 1 comes after 1";
    assert_panics(|| x.interp([1.0, 0.0], [1.0, 2.0]), unsorted);
    assert_panics(|| x.interp([0.0, 1.0], [1.0]), "interp: there are 2 `xs`, but 1 `ys`");
    assert_panics(|| x.interp([0.0; 0], [0.0; 0]), "interp: `xs` and `ys` are empty");
    let matrix = "searchsorted: the sorted elements have shape [2, 2], and need one axis";
    assert_panics(|| x.searchsorted(&x), matrix);

    assert_panics(|| x.repeat(0, [1, -1]), "repeat: count -1 is negative");
    assert_panics(|| x.repeat(0, [1, 2, 3]), "repeat: 3 counts do not fit axis 0 of shape [2, 2]");
    let huge = format!("repeat: shape [{}, 2] is too large: its size overflows", usize::MAX);
    assert_panics(|| x.repeat(0, usize::MAX), &huge);
    assert_panics(|| x.index_axis(0, 0).tril(0), "tril: shape [2] has fewer than two axes");
    assert_panics(|| x.all_close([1.0; 3]), "all_close: shapes [2, 2] and [3] do not broadcast");

    let (mut y, message) = (x.clone(), "masked_assign: the mask picks 2 elements, but the values have shape [3]");
    assert_panics(|| y.masked_assign([true, false], [0.0; 3]), message);
    assert_eq!(y, x);
}

#[test]
fn a_histogram_holds_no_bin_for_each_element() {
    let pixels = Tensor::full([3_000_001], 7u8);
    let bytes = allocation_counter::measure(|| assert_eq!(pixels.histogram([0, 9]), tensor![3_000_001])).bytes_max;
    assert!(bytes < 4 * pixels.len() as u64, "{bytes}");
}

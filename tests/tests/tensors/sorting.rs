//! `sort`, `argsort` and `top_k`, against the standard library's stable sort.

use std::cmp::Ordering;

use tensor::Ordered;
use tensor::prelude::*;
use tensor_tests::assert_panics;

use crate::movement::{Scattered, random_shape};

fn nan_last<T: Ordered>(a: T, b: T) -> Ordering {
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
}

fn check<T: Ordered>(x: &TensorRef<T>, axis: usize, k: usize) {
    let (len, (values, indices)) = (x.shape()[axis], x.top_k(axis, k));
    let (sorted, order) = (x.sort(axis), x.argsort(axis as isize - x.rank() as isize));
    assert!(sorted.is_contiguous() && order.is_contiguous() && values.is_contiguous() && indices.is_contiguous());
    assert_eq!((sorted.shape(), order.shape(), values.shape()), (x.shape(), x.shape(), indices.shape()));
    assert_eq!(indices.shape()[axis], k);
    let (mut ascending, mut descending) = (Vec::new(), Vec::new());
    for lane in x.swap_axes(axis, -1).to_vec().chunks(len.max(1)) {
        let mut entries = Vec::from_iter(lane.iter().copied().zip(0i64..));
        entries.sort_by(|a, b| nan_last(a.0, b.0));
        ascending.extend_from_slice(&entries);
        entries.sort_by(|a, b| nan_last(b.0, a.0));
        descending.extend_from_slice(&entries[..k]);
    }
    for (values, indices, expected) in [(sorted, order, ascending), (values, indices, descending)] {
        let (values, indices) = (values.swap_axes(axis, -1), indices.swap_axes(axis, -1));
        assert!(indices.iter().eq(expected.iter().map(|entry| &entry.1)), "{x:?} along {axis}, k = {k}");
        assert!(values.iter().zip(&expected).all(|(&value, entry)| nan_last(value, entry.0).is_eq()), "{x:?}");
    }
}

/// Half of the elements are `special`, so that there are ties.
fn check_type<T: Ordered>(special: &[T], random: fn(&mut fastrand::Rng) -> T) {
    let rng = &mut fastrand::Rng::with_seed(1);
    let special = [special, &[T::LEAST, T::GREATEST, T::ZERO, T::ONE]].concat();
    for case in 0..30 {
        let shape = if case < 2 { vec![1500] } else { random_shape(rng) };
        let x = Tensor::from_fn(&shape, |_| if rng.bool() { *rng.choice(&special).unwrap() } else { random(rng) });
        let axis = rng.usize(..shape.len());
        let k = rng.usize(..=shape[axis]) >> rng.u32(..5);
        check(&Scattered::new(&x, rng).view(), axis, k);
    }
}

#[test]
fn every_type_agrees_with_a_stable_sort() {
    check_type(&[], |rng| rng.bool());
    check_type(&[], |rng| rng.i8(..));
    check_type(&[], |rng| rng.u16(..));
    check_type(&[], |rng| rng.i32(..));
    check_type(&[], |rng| rng.u32(..));
    check_type(&[], |rng| rng.i64(..));
    check_type(&[], |rng| rng.usize(..));
    check_type(&[], |rng| rng.i128(..));
    check_type(&[], |rng| rng.u128(..));
    check_type(&[f16::NAN, -f16::NAN, f16::NEG_ZERO], |rng| f16::from_bits(rng.u16(..)));
    check_type(&[bf16::NAN, -bf16::NAN, bf16::NEG_ZERO], |rng| bf16::from_bits(rng.u16(..)));
    check_type(&[f32::NAN, -f32::NAN, -0.0, -1e-45], |rng| f32::from_bits(rng.u32(..)));
    check_type(&[f64::NAN, -f64::NAN, -0.0, -5e-324], |rng| f64::from_bits(rng.u64(..)));
}

#[test]
fn sizes_that_use_threads() {
    let mut rng = Rng::seed(2);
    check(&rng.normal(vec![300, 101], 0.0f32, 1.0), 0, 7);
    check(&rng.integers(vec![30_000], -900..900i64), 0, 20_000);
    check(&Tensor::arange(0, 3000, 1).into_dyn(), 0, 5);
}

#[test]
fn a_view_is_sorted_from_its_own_offset() {
    let x = tensor![[1, 2, 3], [30, 10, 20]];
    assert_eq!(x.slice(s![1]).sort(0), tensor![10, 20, 30]);
    assert_eq!(x.slice(s![1]).argsort(0), tensor![1, 2, 0]);
    assert_eq!(tensor![2, 1].broadcast_to([2, 2]).argsort(1), tensor![[1, 0], [1, 0]]);
}

#[test]
fn misuse_names_the_operation() {
    let x = tensor![[1, 2, 3]];
    assert_panics(|| x.sort(2), "sort: axis 2 is out of range for shape [1, 3]");
    assert_panics(|| Tensor::scalar(1).argsort(0), "argsort: axis 0 is out of range for shape []");
    assert_panics(|| x.top_k(-1, 4), "top_k: axis 1 of shape [1, 3] has fewer than 4 elements");
}

//! What a ufunc can be called with, and calls from one body to another.

use tensor::prelude::*;
use tensor_tests::exported::{self, bracketed, fetch_add, gcd};

mod inner {
    tensor::ufunc! {
        pub(super) fn swap<T: tensor::Num>(a: &mut T, b: &mut T) { (*a, *b) = (*b, *a); }
        pub fn divide(a: i32, b: i32) -> (i32, i32) { (a / b, a % b) }
    }
}

ufunc! {
    fn minus(a: f32, b: f32) -> f32 { a - b }

    fn order(low: &mut f32, high: &mut f32) {
        if *low > *high { inner::swap(low, high); }
    }

    fn spread(mut a: f32, mut b: f32) -> f32 {
        order(&mut a, &mut b);
        b - a
    }

    fn first(x: i32, _: i32, _unused: i32) -> i32 { x }

    fn sixteen(
        a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32,
        i: u32, j: u32, k: u32, l: u32, m: u32, n: u32, o: u32, out: &mut u32,
    ) {
        *out = a + b + c + d + e + f + g + h + i + j + k + l + m + n + 100 * o;
    }

    #[cfg(any())]
    fn minus(a: Missing) -> Missing { a }
}

#[test]
#[allow(clippy::needless_borrows_for_generic_args, reason = "each way to pass a value is under test")]
fn a_parameter_takes_every_kind_of_tensor_and_reference() {
    let (x, mut y, expected) = (tensor![3.0f32, 5.0], tensor![1.0f32, 2.0], tensor![2.0, 3.0]);
    let whole: &TensorRef<f32, R1> = &x;
    assert_eq!(minus(whole, y.view()), expected);
    assert_eq!(minus(&&x, y.view_mut()), expected);
    assert_eq!(minus(x.contiguous(), &mut y), expected);
    assert_eq!(minus(&5.0, &&x), tensor![2.0, 0.0]);
    assert_eq!(x.iter().map(|value| minus(value, 1.0)).collect::<Vec<_>>(), [2.0, 4.0]);
    let wide: Tensor<f32, Dyn> = minus(x.into_dyn(), tensor![[1.0], [2.0]]);
    assert_eq!(wide, tensor![[2.0, 4.0], [1.0, 3.0]].into_dyn());
    assert_eq!(first(tensor![1, 2], 0, tensor![[0], [0]]), tensor![[1, 2], [1, 2]]);
}

#[test]
fn sixteen_parameters() {
    let (x, mut out) = (tensor![1, 2], tensor![0, 0]);
    sixteen(&x, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, &x, &mut out);
    assert_eq!(out, tensor![114, 215]);
}

#[test]
fn a_mutable_reference_is_reborrowed() {
    fn twice(total: &mut TensorRef<i32, R1>) -> Tensor<i32, R1> {
        fetch_add(total, 1);
        fetch_add(total, 1)
    }
    let (mut total, mut one) = (tensor![0, 5], 1);
    assert_eq!((twice(&mut total), total), (tensor![1, 6], tensor![2, 7]));
    assert_eq!((fetch_add(&mut one, 2), one), (1, 3));
}

#[test]
fn bodies_lend_their_variables_and_parameters() {
    let (mut a, mut b) = (tensor![1.0, 9.0], tensor![4.0, 2.0]);
    assert_eq!(spread(&a, &b), tensor![3.0, 7.0]);
    order(&mut a, &mut b);
    assert_eq!((a, b), (tensor![1.0, 2.0], tensor![4.0, 9.0]));
}

#[test]
fn several_results_go_to_a_tuple_of_targets_or_to_a_pattern() {
    let (n, mut q, mut r) = (tensor![7, 9], tensor![0, 0], tensor![0, 0]);
    inner::divide::call_into((&mut q, &mut r.view_mut()), &n, 4);
    assert_eq!((q, r), (tensor![1, 2], tensor![3, 1]));
    assert_eq!(fuse!(let (q, r) = inner::divide(n, 4); 10 * q + r), tensor![13, 21]);
    assert_eq!(comprehend!([i] = self::inner::divide(n[i], 2).0), tensor![3, 4]);
}

#[test]
fn ufuncs_come_from_other_crates() {
    ufunc! {
        fn local(x: i32) -> i32 {
            let mut total = exported::lifted_square(x);
            fetch_add(&mut total, 10) + total
        }
    }
    let n = tensor![[12, 18], [5, 15]];
    assert_eq!(local(3), 30);
    assert_eq!(fuse!(local(gcd(n, 2))), tensor![[20, 20], [14, 14]]);
    assert_eq!(comprehend!([i] = tensor_tests::exported::gcd(n[i, k] for k)), tensor![6, 5]);
    assert_eq!(gcd::reduce(&n, 0), tensor![1, 3]);
    assert_eq!(bracketed(4), "[4]");
}

use tensor::prelude::*;

use crate::{in_each_layout, whole};

#[test]
fn operators_broadcast_in_every_layout() {
    let cases: [[&[usize]; 3]; 5] = [
        [&[37, 70], &[37, 70], &[37, 70]],
        [&[3, 1, 5], &[4, 1], &[3, 4, 5]],
        [&[], &[2, 3], &[2, 3]],
        [&[0], &[1], &[0]],
        [&[], &[], &[]],
    ];
    for [left, right, shape] in cases {
        let (a, b) = (whole(left, 1), whole(right, 2).map(|v| v + 0.5));
        let plain = |op: fn(f64, f64) -> f64| {
            Tensor::from_fn(shape, |at| op(a.broadcast_to(shape)[&at[..]], b.broadcast_to(shape)[&at[..]]))
        };
        let expected =
            [plain(|x, y| x + y), plain(|x, y| x - y), plain(|x, y| x * y), plain(|x, y| x / y), plain(|x, y| x % y)];
        in_each_layout(&a, |a| in_each_layout(&b, |b| assert_eq!([a + b, a - b, a * b, a / b, a % b], expected)));
        let mut results = [(); 5].map(|()| a.broadcast_to(shape).to_order(Order::ColumnMajor));
        results[0] += &b;
        results[1] -= &b;
        results[2] *= &b;
        results[3] /= &b;
        results[4] %= &b;
        assert_eq!(results, expected);
    }
}

#[test]
#[expect(clippy::op_ref, reason = "a reference to a view is one of the kinds")]
fn every_kind_of_tensor_is_an_operand() {
    let (a, mut b, twice) = (tensor![1.0f64, 2.0], tensor![1.0f64, 2.0], tensor![2.0, 4.0]);
    let (view, cow, reference) = (a.view(), a.flatten(), &*a);
    for sum in [view + &cow, &view + reference, reference + view, &cow + a.clone(), b.view_mut() + &a, cow + view] {
        assert_eq!(sum, twice);
    }
    for product in [2.0 * &a, 2.0 * view, 2.0 * reference, 2.0 * a.flatten(), 2.0 * &b.view_mut(), -(a.clone() * -2.0)]
    {
        assert_eq!(product, twice);
    }
    let mut tail = b.slice_mut(s![1..]);
    tail += 1.0;
    *tail *= &tensor![2.0];
    assert_eq!(b, tensor![1.0, 6.0]);
}

#[test]
fn an_owned_operand_gives_its_buffer_if_it_fits() {
    let (a, b) = (tensor![[1.0f64, 2.0], [3.0, 4.0]], tensor![10.0, 20.0]);
    let (first, column_major) = (a.as_ptr(), a.to_order(Order::ColumnMajor));
    let result = 1.0 - -(&b - (a + &b) * 2.0);
    assert_eq!((result.as_ptr(), &result), (first, &tensor![[-11.0, -23.0], [-15.0, -27.0]]));
    assert_eq!((column_major + &b).as_slice(), Some(&[11.0, 22.0, 13.0, 24.0][..]));
    assert_eq!(b + result, tensor![[-1.0, -3.0], [-5.0, -7.0]]);
}

#[test]
fn scalars_of_the_compute_type_and_the_real_type() {
    let halves = tensor![f16::ONE, f16::from_f32(2048.0)];
    assert_eq!((1.0 / &halves).cast::<f32>(), tensor![1.0, 1.0 / 2048.0]);
    assert_eq!(&halves / f16::ONE, halves);
    // As an `f16`, the scalar would be infinite.
    assert_eq!((&halves / 131_072.0).cast::<f32>()[[1]], 1.0 / 64.0);
    let z = tensor![Complex::new(1.0f64, 2.0)];
    assert_eq!(2.0 * &z * Complex::I * 0.5, tensor![Complex::new(-2.0, 1.0)]);
    assert_eq!(Complex::new(1e300, 2e300) / (z * 1e300), tensor![Complex::ONE]);
}

#[test]
fn integers_wrap_and_round_toward_zero() {
    let x = tensor![i8::MAX, i8::MIN, -7];
    assert_eq!(&x + 1, tensor![i8::MIN, -127, -6]);
    assert_eq!(-&x, tensor![-127, i8::MIN, 7]);
    assert_eq!(&x * 2, tensor![-2, 0, -14]);
    assert_eq!(&x / &tensor![2, -1, 2], tensor![63, i8::MIN, -3]);
    assert_eq!(&x % &tensor![2, -1, 2], tensor![1, 0, -1]);
    assert_eq!(x.abs(), tensor![127, i8::MIN, 7]);
}

#[test]
fn bits() {
    let (mut x, flags) = (tensor![0b1100u8, 0b1010], tensor![true, false]);
    assert_eq!([&x & 6, 6 | &x, &x ^ &x, !&x], [tensor![4, 2], tensor![14, 14], tensor![0, 0], tensor![243, 245]]);
    x &= 6;
    x |= 3;
    x ^= 1;
    assert_eq!(x, tensor![6, 2]);
    assert_eq!(true ^ &flags, !flags);
}

/// Some processors convert eight at a time, and the length is no multiple of that.
#[test]
fn rows_of_halves_convert_as_single_ones_do() {
    let all = Tensor::from_fn([0x7c01], |[n]| f16::from_bits(n as u16));
    assert!(&all * -1.3f32 == all.map(|x| f16::from_f32(x.to_f32() * -1.3)));
}

//! Literals, casts, compute and stored types, and complex numbers.

use tensor::prelude::*;

fn halves<const N: usize>(values: [f32; N]) -> Tensor<f16, R1> {
    Tensor::from_fn([N], |[i]| f16::from_f32(values[i]))
}

#[test]
fn literals_follow_the_tensors() {
    let (x, beta) = (tensor![2.0f32], 0.25);
    let y: Tensor<f32, R1> = fuse!((1.0 - beta) * x);
    assert_eq!(y, tensor![1.5]);
    assert_eq!(fuse!(x as i64 + 5_000_000_000 as i64), tensor![5_000_000_002]);
    assert_eq!(comprehend!([i] = 200 + i as u8 for i in 0..2), tensor![200u8, 201]);
}

#[test]
fn an_open_element_type_is_decided_later() {
    let (x, n) = (tensor![1.0, -4.0], tensor![1, 2]);
    let (y, m) = (fuse!(x.abs().sqrt() * 2.0), comprehend!([i] = n[i] * 3 - 1));
    let total = comprehend!(sum(x[i] * x[i] / 2.0 for i));
    let (_, _): (f32, u8) = (x[0], m[0]);
    assert_eq!((y, m, total), (tensor![2.0f32, 4.0], tensor![2, 5], 8.5f32));
}

#[test]
fn an_open_element_type_takes_its_neighbours() {
    let x = tensor![-1.0];
    assert_eq!(fuse!(x.abs() + tensor::ufuncs::relu(2.0f32)), tensor![3.0]);
}

#[test]
fn an_open_element_type_has_rusts_default() {
    let (x, n) = (tensor![1.0, -4.0], tensor![1, -2]);
    assert_eq!(std::any::type_name_of_val(&fuse!(-x.abs() + 1.0)[1]), "f64");
    assert_eq!(std::any::type_name_of_val(&comprehend!(max(n[i].abs() + 1 for i))), "i32");
    assert_eq!(fuse!(x.powf(2.0) + n as f64), tensor![2.0, 14.0]);
}

#[test]
fn halves_compute_in_single_precision_and_round_once() {
    ufunc! {
        fn there_and_back(x: f16, by: f16) -> f16 { x + by - by }
        fn nested(x: f16) -> bf16 { there_and_back(x, 4096.0) }
    }
    let x = halves([1.0, 3.0]);
    assert_eq!(there_and_back(&x, 4096.0), x);
    assert_eq!(nested(&x), tensor![bf16::ONE, bf16::from_f32(3.0)]);

    let scale = f16::from_f32(2048.0);
    assert_eq!(fuse!(x + scale), tensor![2049.0f32, 2051.0]);
    assert_eq!(fuse!((x + scale) as f16), halves([2048.0, 2052.0]));
    assert_eq!(fuse!((x + scale) as f16 + 1.0), tensor![2049.0f32, 2053.0]);
    assert_eq!(comprehend!(sum(x[i] * scale for i)), 8192.0f32);
    assert_eq!(comprehend!([i] = (x[i] * f16::MAX) as f16), halves([65504.0, f32::INFINITY]));

    let mut y = x.clone();
    fuse!(y += there_and_back(x, scale));
    comprehend!(y[i] *= 0.5 * x[i] for i);
    assert_eq!(y, halves([1.0, 9.0]));
}

#[test]
fn an_alias_is_its_type() {
    type Real = f16;
    ufunc! {
        #[reduce(identity = 0.0)]
        fn plus(a: Real, b: Real) -> Real { let total: Real = a + b; total }
    }
    let x = halves([1.0, 2.0]);
    assert_eq!(plus::scan(plus(&x, 1.0), 0), halves([2.0, 5.0]));
    assert_eq!(comprehend!(plus(plus(x[i], 1.0) for i) as Real), f16::from_f32(5.0));
}

#[test]
fn casts_are_rusts_and_cover_bool() {
    let x = tensor![-1.5f32, 0.0, 300.7, f32::NAN];
    assert_eq!(fuse!(x as u8), tensor![0, 0, 255, 0]);
    assert_eq!(fuse!(x as i32 as u8), tensor![255, 0, 44, 0]);
    assert_eq!(fuse!(x as bool), tensor![true, false, true, true]);
    assert_eq!(fuse!((x > 0.0) as u8 as f64 + true as f64), tensor![1.0, 1.0, 2.0, 1.0]);
}

#[test]
fn complex_numbers_have_parts_and_mix_with_their_reals() {
    let (z, w) = (tensor![Complex::new(3.0f32, 4.0)], Complex::new(0.0f32, 2.0));
    assert_eq!(fuse!(z.re * w.im + z.norm()), tensor![11.0]);
    assert_eq!(fuse!(2.0 * z.conj() / w - 1.0), tensor![Complex::new(-5.0, -3.0)]);
    assert_eq!(fuse!(z * Complex::I + Complex::new(z.im, 0.0)), tensor![Complex::new(0.0, 3.0)]);
    assert_eq!(fuse!(Complex::<f32>::new(1.0, 2.0)), Complex::new(1.0f32, 2.0));
    assert_eq!(comprehend!(sum(z[i] * z[i].conj() for i)), Complex::new(25.0, 0.0));
    assert_eq!(fuse!(let mut v = z * Complex::i(); v.re = z.abs(); v.im += 1.0; v), tensor![Complex::new(5.0, 4.0)]);
    assert_close!(fuse!(z.powf(2.0)), tensor![Complex::new(-7.0, 24.0)]);
}

ufunc! {
    fn axpy<T: Num>(a: T, x: T, y: T) -> T { a * x + y }
    fn weigh<T: Float, N: Int>(x: T, n: N) -> (T, N) { (0.5 * x * n as T, n + 1) }
    fn convert<T: Num, U: Num>(x: T) -> U { x as U + 1 }
    fn nudge<T>(x: T) -> T where T: Float { T::max(x, T::ZERO) + T::EPSILON }
    fn odd<T: Num>(x: T) -> bool { axpy(2, x, 1) - 1 == 6 }
}

#[test]
fn tensors_decide_a_type_parameter_and_scalars_do_not() {
    let x = halves([1.0, 2.0]);
    assert_eq!(axpy(2.0, &x, 1.0), halves([3.0, 5.0]));
    assert_eq!(axpy(2, tensor![1u8], 3), tensor![5]);
    assert_eq!(axpy(2.0, tensor![Complex::new(1.0f32, 1.0)], 1.0), tensor![Complex::new(3.0, 2.0)]);
    assert_eq!(nudge(&x), halves([1.0 + 1.0 / 1024.0, 2.0]));
}

#[test]
fn each_type_parameter_has_its_own_literals() {
    assert_eq!(weigh(tensor![3.0f32], 4u8), (tensor![6.0], tensor![5]));
    let y: Tensor<i16, R1> = convert(tensor![2.9f32]);
    assert_eq!(y, tensor![3]);
    assert_eq!((odd(3u8), odd(3.5)), (true, false));
}

//! A converted integer over a constant is found by multiplying, and has the bits that Rust's `/` gives.

use tensor::__private::Level;
use tensor::prelude::*;

const FULL_SCALE: f32 = -32767.0;

/// Compares a body in `fuse!` with the same text as Rust, at every level.
macro_rules! as_in_rust {
    ($x:ident: $($body:expr),*) => {$({
        let expected = $x.map(|&$x| $body.to_bits());
        for level in Level::available() {
            let found = level.force(|| fuse!($body)).map(|value| value.to_bits());
            assert!(found == expected, "{}, with {}", stringify!($body), level.name());
        }
    })*};
}

#[test]
fn every_short_integer() {
    let x = Tensor::from_fn([1 << 16], |[n]| n as i16);
    as_in_rust!(x: x as f32 / 255.0, x as u16 as f32 / u16::MAX as f32, x as f64 / 0.1);
    as_in_rust!(x: (x as f32 - 127.5) / 127.5, (0.5 - 3.0 * x as f32) / -(1.0 / 3.0), (x as f32 / 7.0) as i32 as f32 / 3.0);
}

#[test]
fn a_named_constant() {
    let x = Tensor::from_fn([1 << 16], |[n]| n as i16);
    let found = comprehend!([n] = x[n] as f32 / FULL_SCALE);
    assert!(found.map(|value| value.to_bits()) == x.map(|&x| (x as f32 / FULL_SCALE).to_bits()));
}

#[test]
fn long_integers() {
    let x = Rng::seed(1).integers([5000], i64::MIN..i64::MAX);
    let x = Tensor::from_fn([5000], |[n]| x[[n]] >> (n % 64));
    as_in_rust!(x: x as f32 / 1000.0, x as f64 / 1e6, x as f32 * 65536.0 * 65536.0 / 1e-7, x as u128 as f32 / 0.3);
}

#[test]
fn values_that_a_reciprocal_would_get_wrong() {
    let x = tensor![f32::INFINITY, f32::MAX, -0.0, 1e-45, 4e-45, 1.3e-44, 2.1e-44, 3e-38];
    as_in_rust!(x: x as f64 as f32 / 6.0, x as f64 / 3.0);
    let x = tensor![0i32, 3, 9, 15, -70_000, i32::MAX];
    as_in_rust!(x: x as f32 * 1e-45 / 6.0, x as f32 * 1e35 / 3.0, x as f32 / 1e-40, x as f32 / 3e38, x as f32 / f32::INFINITY);
    assert_eq!(fuse!(x as f16 / 3.0).to_vec()[4..], [f32::NEG_INFINITY, f32::INFINITY]);
}

#[test]
fn generic_and_complex_types() {
    ufunc! {
        fn third<T: Num>(x: i32, like: T) -> T { x as T / 3 as T + like }
    }
    let x = tensor![7, -9];
    assert_eq!(third(&x, &tensor![0i64]), tensor![2, -3]);
    assert_eq!(third(&x, &tensor![0.0f64]), tensor![7.0 / 3.0, -3.0]);
    assert_eq!(fuse!(x as Complex<f32> / 2.0), tensor![Complex::new(3.5, 0.0), Complex::new(-4.5, 0.0)]);
    assert_eq!(comprehend!([i] = i as f64 / 10.0 for i in 2..4), tensor![0.2, 0.3]);
}

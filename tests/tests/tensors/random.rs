//! The random stream, and the distributions drawn from it.

use std::collections::HashMap;

use tensor::__private::Level;
use tensor::prelude::*;
use tensor_tests::assert_panics;

/// The values come from a separate model of the stream in exact arithmetic. They must never change.
#[test]
fn the_stream_is_permanent() {
    let mut rng = Rng::seed(7).on(Device::Cpu).unwrap();
    assert_eq!(rng.integers(2, ..), tensor![13837866057460644397, 14670401102720962203u64]);
    assert_eq!(rng.uniform(2, 0.0..16_777_216f32), tensor![141819.0, 4196459.0]);
    assert_eq!(rng.uniform(2, -1.0..1.0), tensor![0.9791868693614045, -0.3275211223686987]);
    assert_eq!(rng.integers(4, -500..500), tensor![-32, -28, 443, -486]);
    assert_eq!(rng.integers(1, 0..10u128.pow(38)), tensor![99568762578022077665983114814226240493]);
    assert_eq!(rng.integers(2, 0..10u64.pow(19)), tensor![8968268807029650388, 5261677492671203249]);
    assert_close!(rng.normal(2, 0.0, 1.0), tensor![0.18170878507889973, 1.4673868065410314], rtol = 0.0, atol = 1e-14);
    assert_close!(rng.normal(2, 0.0f32, 1.0), tensor![2.06913, -2.06469], rtol = 0.0, atol = 2e-5);
    assert_eq!(rng.permutation(8), tensor![3, 6, 1, 2, 7, 4, 5, 0]);
}

#[test]
fn values_depend_on_neither_threads_nor_levels_nor_calls() {
    let draw = |rng: &mut Rng, len: usize| rng.uniform(len, -3.0f32..5.0);
    let whole = draw(&mut Rng::seed(1), 200_000);
    let mut rng = Rng::seed(1);
    assert_eq!(concat(0, (0..200).map(|_| draw(&mut rng, 1000))), whole);
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| draw(&mut Rng::seed(1), 200_000)), whole);
    }
    for level in Level::available() {
        assert_eq!(level.force(|| draw(&mut Rng::seed(1), 999)), whole.slice(s![..999]));
    }
    assert_eq!(draw(&mut rng.clone(), 9), draw(&mut rng, 9));
    assert_ne!(draw(&mut Rng::seed(1 + (1 << 32)), 9), whole.slice(s![..9]));
}

/// Pearson's test that `bins` outcomes are equally likely, at five standard deviations.
#[track_caller]
fn assert_even<K: std::hash::Hash + Eq>(outcomes: impl IntoIterator<Item = K>, bins: usize) {
    let mut counts = HashMap::new();
    outcomes.into_iter().for_each(|outcome| *counts.entry(outcome).or_insert(0.0) += 1.0);
    assert_eq!(counts.len(), bins);
    let (expected, freedom) = (counts.values().sum::<f64>() / bins as f64, bins as f64 - 1.0);
    let statistic: f64 = counts.values().map(|count| (count - expected).powi(2) / expected).sum();
    assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt(), "chi-squared is {statistic}");
}

#[test]
fn the_distributions_are_right() {
    let (mut rng, n) = (Rng::seed(3), 20_000);
    assert_even(rng.uniform(n, 10.0f32..60.0).map(|&x| x as u32), 50);
    assert_even(rng.uniform(n, f64::MIN..f64::MAX).map(|x| (x / f64::MAX * 8.0).floor() as i32), 16);
    assert_even(rng.uniform(n, f16::ZERO..f16::ONE).map(|x| (x.to_f32() * 10.0) as u32), 10);
    assert_even(rng.integers([n, 2], 0..7).axis_iter(0).map(|pair| pair.to_vec()), 49);
    assert_even(rng.integers(n, i8::MIN..=i8::MAX), 256);
    // Taking a remainder would make the first third twice as likely.
    assert_even(rng.integers(n, 0..3u64 << 62).map(|x| (x >> 62, x % 3)), 9);
    assert_even(rng.integers(n, i128::MIN..1 << 126).map(|x| (x >> 126, x.rem_euclid(3))), 9);
    assert_even((0..2000).map(|_| rng.permutation(4).into_vec()), 24);

    let percentile = |z: f64| (50.0 * libm::erfc(-z / 2f64.sqrt())) as u32;
    assert_even(rng.normal(n, 3.0, 2.0).map(|x| percentile((x - 3.0) / 2.0)), 100);
    assert_even(rng.normal(n, 0.0f32, 1.0).map(|&x| percentile(x.into())), 100);
    assert_even(rng.normal(n, f16::ZERO, f16::ONE).map(|x| percentile(x.to_f64()) / 10), 10);
}

#[test]
fn rounding_never_reaches_the_end_of_a_range() {
    fn check<T: Float>(start: T, end: T) {
        let x = Rng::seed(4).uniform(3000, start..end);
        assert!(x.iter().all(|x| (start..end).contains(x)), "{start}..{end}");
    }
    for (start, end) in [(0.0, 1.0), (-1.0, 0.0), (1000.0, 1004.0), (-65504.0, 65504.0), (-2.0, -1.0)] {
        check(f16::from_f32(start), f16::from_f32(end));
        check(bf16::from_f32(start), bf16::from_f32(end));
    }
    check(1.0, 1f32.next_up());
    check(f32::MIN, f32::MAX);
    check(-5e-324, 0.0);
    check(1.0, 1f64.next_up());
    let two = Rng::seed(4).uniform(99, 2f32.next_down().next_down()..2.0);
    assert!(two.iter().any(|&x| x == 2f32.next_down()));
}

#[test]
fn degenerate_arguments() {
    let mut rng = Rng::seed(5);
    assert_eq!(rng.integers([], u8::MAX..=u8::MAX), Tensor::scalar(255));
    assert_eq!(rng.normal(vec![2], 4.0, 0.0), tensor![4.0, 4.0]);
    assert_eq!(rng.uniform([2, 0], 0.0..1.0).shape(), [2, 0]);
    assert!(rng.permutation(0).is_empty());

    let before = rng.clone();
    assert_panics(|| rng.uniform(1, 1.0..1.0), "uniform: range 1.0..1.0 is empty or not finite");
    assert_panics(|| rng.uniform(1, 0.0..f32::INFINITY), "uniform: range 0.0..inf is empty or not finite");
    assert_panics(|| rng.normal(1, 0.0, -1.0), "normal: no distribution has mean 0 and standard deviation -1");
    assert_panics(|| rng.integers(1, 0..0u8), "integers: range 0..0 is empty");
    let message = "integers: shape [4294967296, 4294967296] is too large: its size overflows";
    assert_panics(|| rng.integers([1 << 32, 1 << 32], 0..2), message);
    assert_eq!(rng, before);
}

//! Random `bool`s.

use tensor::prelude::*;
use tensor_tests::assert_panics;

#[test]
fn each_is_true_where_a_uniform_number_is_below_the_probability() {
    let mut reference = Rng::seed(3);
    let uniform = reference.uniform([40, 100], 0.0f64..1.0);
    for device in Device::all() {
        for probability in [0.0, 0.001, 0.5, 0.9, 1.0] {
            let mut rng = Rng::seed(3).on(device).unwrap();
            let keep = rng.bernoulli([40, 100], probability);
            assert_eq!(keep.device(), device);
            assert_eq!(keep.to(Device::Cpu).unwrap(), fuse!(uniform < probability));
            assert_eq!(rng.on(Device::Cpu).unwrap(), reference);
        }
    }
}

#[test]
fn a_probability_is_from_0_to_1() {
    let mut rng = Rng::seed(0);
    for wrong in [-0.1, 1.5, f64::NAN, f64::INFINITY] {
        assert_panics(|| rng.bernoulli([2], wrong), &format!("bernoulli: probability {wrong} is not from 0 to 1"));
    }
    assert_eq!(rng, Rng::seed(0));
}

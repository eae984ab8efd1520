//! Adding, scaling, measuring and clipping gradients.

use tensor::prelude::*;
use tensor_tests::assert_panics;

use crate::{descent, leaf};

/// A leaf, and gradients in which it has these values.
fn given<T: Float>(values: &[f64], device: Device) -> (Var<T, R1>, Gradients) {
    let values = Tensor::from(values.to_vec()).cast::<T>().to(device).unwrap();
    let w = values.zeros_like().require_grad();
    let gradients = w.backward_with(&values);
    (w, gradients)
}

#[test]
fn parts_of_a_batch_add_up_to_the_whole() {
    for device in Device::all() {
        let mut rng = Rng::seed(0).on(device).unwrap();
        let (x, w) = (rng.normal([6, 3], 0.0f32, 1.0).constant(), rng.normal([3], 0.0f32, 1.0).require_grad());
        let (first_only, last_only) = (leaf(2.0), tensor![[3.0]].cast::<f16>().require_grad());
        let mut gradients = descent(&first_only);
        for part in x.split(0, 3) {
            gradients += part.matmul(&w).square().mean().backward();
        }
        gradients += last_only.square().backward();
        gradients.scale(1.0 / 3.0);
        let whole = x.matmul(&w).square().mean().backward();
        assert_close!(gradients.get(&w).unwrap(), whole.get(&w).unwrap(), rtol = 1e-5);
        assert_close!(gradients.get(&first_only).unwrap().item(), 4.0 / 3.0);
        assert_eq!(gradients.get(&last_only).unwrap().item(), f16::from_f32(2.0));
    }
}

#[test]
fn gradients_of_two_shapes_do_not_add() {
    let mut w = leaf(1.0);
    let mut gradients = descent(&w);
    *w.value_mut() = tensor![1.0, 2.0];
    let (more, cpu) = (descent(&w), Device::Cpu);
    let why =
        format!("add_assign: a leaf of f32 has a gradient of shape [1] on {cpu}, and another of shape [2] on {cpu}");
    assert_panics(|| gradients += more, &why);
    assert_eq!(gradients.get(&w).unwrap(), &tensor![2.0]);
}

#[test]
fn the_norm_covers_every_leaf() {
    assert_eq!(Gradients::default().norm(), 0.0);
    for device in Device::all() {
        let mut gradients = given::<f32>(&[1.0, -2.0], device).1;
        gradients += given::<f64>(&[2.0], Device::Cpu).1;
        gradients += given::<f16>(&[4.0], device).1;
        gradients += given::<bf16>(&[-12.0, 0.0], device).1;
        gradients += given::<f32>(&[], device).1;
        gradients += given::<f32>(&[0.0], device).1;
        assert_close!(gradients.norm(), 13.0, rtol = 1e-7);
    }
}

#[test]
fn the_norm_does_not_depend_on_the_order_of_the_leaves() {
    let norm = |seed: u64| {
        let mut gradients = Gradients::default();
        for &n in Rng::seed(seed).permutation(50).iter() {
            gradients += given::<f64>(&[1.1f64.powi(n as i32)], Device::Cpu).1;
        }
        gradients.norm()
    };
    assert!((1..10).all(|seed| norm(seed) == norm(0)));
}

#[test]
fn the_ends_of_each_range_are_measured_and_clipped() {
    fn check<T: Float>(unit: f64, limit: f64, device: Device) {
        let (w, mut gradients) = given::<T>(&[3.0 * unit, -4.0 * unit], device);
        assert_close!(gradients.clip_norm(limit) / unit, 5.0, rtol = 1e-6);
        let norm = (5.0 * unit).min(limit);
        let clipped = gradients.get(&w).unwrap().to(Device::Cpu).unwrap().cast::<f64>();
        assert_close!(clipped / norm, tensor![0.6, -0.8], rtol = 1e-2);
    }
    for device in Device::all() {
        check::<f16>(8192.0, 1.0, device);
        check::<bf16>(2f64.powi(125), 1.0, device);
        check::<f32>(8e37, 1e-10, device);
        check::<f32>(1e-30, 1.0, device);
        check::<f64>(1e300, 1.0, device);
        check::<f64>(1e-300, 1.0, device);
    }
}

#[test]
fn clipping_follows_pytorch() {
    let clipped = |values: &[f64], limit: f64| {
        let (w, mut gradients) = given::<f64>(values, Device::Cpu);
        (gradients.clip_norm(limit), gradients.get(&w).unwrap().to_vec())
    };
    assert_eq!(clipped(&[3.0, 4.0], 6.0), (5.0, vec![3.0, 4.0]));
    assert_eq!(clipped(&[3.0, 4.0], f64::INFINITY), (5.0, vec![3.0, 4.0]));
    assert_eq!(clipped(&[3.0, 4.0], 0.0), (5.0, vec![0.0, 0.0]));
    assert_eq!(clipped(&[4.0], 2.0), (4.0, vec![4.0 * (2.0 / (4.0 + 1e-6))]));
    assert_eq!(format!("{:?}", clipped(&[1.0, f64::INFINITY], 1.0)), "(inf, [0.0, NaN])");
    assert_eq!(format!("{:?}", clipped(&[1.0, f64::NAN], 1.0)), "(NaN, [NaN, NaN])");

    let mut gradients = given::<f32>(&[f64::NAN], Device::Cpu).1;
    gradients += given::<f32>(&[f64::INFINITY], Device::Cpu).1;
    assert!(gradients.norm().is_nan());
    assert_panics(|| gradients.clip_norm(-1.0), "clip_norm: the limit must be at least 0, and is -1");
    assert_panics(|| gradients.clip_norm(f64::NAN), "clip_norm: the limit must be at least 0, and is NaN");
}

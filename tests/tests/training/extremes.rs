//! Optimisers on huge and on vanishing gradients.

use tensor::autograd::Visitor;
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::Checkpoint;

fn given<T: Float>(w: &Var<T, R1>, gradient: &[f64]) -> Gradients {
    w.backward_with(&Tensor::from(gradient.to_vec()).cast::<T>().to(w.device()).unwrap())
}

/// A weight of 1 after Adam's steps at the rate 0.01. It is saved and resumed after each.
fn adam_after<T: Float>(gradients: &[f64], device: Device) -> f64 {
    let start = || (Tensor::<T, R1>::ones_on(1, device).unwrap().require_grad(), Adam::new(0.01));
    let mut run = start();
    for &gradient in gradients {
        let gradients = given(&run.0, &[gradient]);
        run.1.step(&mut run.0, &gradients);
        run = Checkpoint::of(&run).loaded(start());
    }
    run.0.value().to(Device::Cpu).unwrap().cast::<f64>().item()
}

/// The same, with the root of the mean square for state, which does not overflow.
fn oracle(gradients: &[f64]) -> f64 {
    let (mut w, mut mean, mut root) = (1.0, 0.0, 0.0f64);
    for (&g, n) in gradients.iter().zip(1..) {
        (mean, root) = (0.9 * mean + 0.1 * g, (0.999f64.sqrt() * root).hypot(0.001f64.sqrt() * g));
        w -= 0.01 * (mean / (1.0 - 0.9f64.powi(n))) / (root / (1.0 - 0.999f64.powi(n)).sqrt() + 1e-8);
    }
    w
}

#[test]
fn adam_takes_any_finite_gradient() {
    for device in Device::all() {
        assert_close!(adam_after::<f32>(&[1.0, 2e19, 1.0], device), 0.976806, atol = 1e-6, rtol = 0);
        let singles = [[1.0, 1e30, 1.0, -1e25], [3e38, -3e38, 3e38, 0.0], [2e19, 1e20, -3e19, 1e21], [1e-30; 4]];
        for gradients in singles {
            assert_close!(adam_after::<f32>(&gradients, device), oracle(&gradients), atol = 1e-6, rtol = 0);
        }
        assert_close!(adam_after::<bf16>(&singles[0], device), oracle(&singles[0]), atol = 1e-2, rtol = 0);
        for gradients in [[1.0, 2e154, 1.0, 1e200], [1.5e308, -1.5e308, 1e300, 1.0]] {
            assert_close!(adam_after::<f64>(&gradients, device), oracle(&gradients), atol = 1e-12, rtol = 0);
        }
    }
    assert!(adam_after::<f32>(&[f64::NAN], Device::Cpu).is_nan());
}

#[test]
fn adam_recovers_from_a_huge_gradient() {
    let (mut w, mut adam) = (tensor![0.0f32].require_grad(), Adam::new(0.01).betas(0.1, 0.2));
    let mut step = |gradient: f64| {
        let (before, gradients) = (w.item(), given(&w, &[gradient]));
        adam.step(&mut w, &gradients);
        before - w.item()
    };
    step(1e38);
    assert_close!((0..150).fold(0.0, |_, _| step(1.0)), 0.01, rtol = 1e-3);
}

/// Fails on a number that is subnormal in the type that it is computed in.
struct Normal;

impl Visitor for Normal {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) {
        let least = if T::DTYPE == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let values = var.value().to(Device::Cpu).unwrap().cast::<f64>();
        assert!(values.iter().all(|x| *x == 0.0 || x.abs() >= least), "`{name}` holds {:?}", values.to_vec());
    }
}

fn vanish<T: Float>(start: f64, device: Device) {
    let fresh = || Tensor::<T, R1>::ones_on(2, device).unwrap().require_grad();
    let (mut run, mut decayed) = ([fresh(), fresh()], [fresh(), fresh()]);
    decayed.iter_mut().for_each(|w| w.value_mut().assign(&tensor![start; 2].cast::<T>().to(device).unwrap()));
    let mut adams = [Adam::new(0.01).betas(0.6, 0.6), Adam::new(0.1).decoupled_weight_decay(4.0).betas(0.5, 0.5)];
    let mut sgds = [Sgd::new(0.01).momentum(0.6), Sgd::new(0.1).weight_decay(4.0)];
    for step in 0..60 {
        let gradient = if step == 0 { [start, start.sqrt()] } else { [0.0; 2] };
        for (n, [a, b], gradient) in [(0, &mut run, gradient), (1, &mut decayed, [0.0; 2])] {
            let (of_a, of_b) = (given(a, &gradient), given(b, &gradient));
            adams[n].step(a, &of_a);
            sgds[n].step(b, &of_b);
        }
        (&mut adams, &mut sgds, &mut decayed).visit("", &mut Normal);
    }
}

#[test]
fn nothing_decays_into_a_subnormal_number() {
    for device in Device::all() {
        vanish::<f32>(1e-28, device);
        vanish::<bf16>(1e-28, device);
        vanish::<f64>(1e-298, device);
    }
}

#[test]
fn small_gradients_still_count_where_the_settings_show_them() {
    let mut leaves = [(); 2].map(|()| tensor![1.0f32].require_grad());
    let (mut adam, mut sgd) = (Adam::new(0.1).epsilon(0.0), Sgd::new(1e34).momentum(0.5));
    for _ in 0..2 {
        let gradients = [given(&leaves[0], &[1e-17]), given(&leaves[1], &[1e-35])];
        adam.step(&mut leaves[0], &gradients[0]);
        sgd.step(&mut leaves[1], &gradients[1]);
    }
    assert_close!(Tensor::from(leaves.map(|w| w.item())), tensor![0.8, 0.75], rtol = 1e-4);
}

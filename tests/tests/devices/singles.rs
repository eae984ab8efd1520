//! What is written in `f32` runs on a device that has no `f64`.

use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

/// Runs `body` in a process whose OpenCL devices have no `f64`.
fn without_doubles(body: impl FnOnce()) {
    crate::alone(&[("TENSOR_NO_F64", "1")], body);
}

#[test]
fn random_numbers_and_moments() {
    without_doubles(|| {
        let x = Rng::seed(1).uniform([3, 70], 1000.0f32..1001.0);
        agree!(x => {
            let mut rng = Rng::seed(7).on(x.device()).unwrap();
            let range = f16::ZERO..f16::ONE;
            (rng.uniform([50], 0.0f32..1.0), rng.uniform([9], range), rng.normal([9], 5.0f32, 1.0), rng.bernoulli([9], 0.3))
        });
        agree!(x => {
            let (whole, turns) = (Tensor::full_on([], x.var(0), x.device()).unwrap(), x.cast::<Complex<f32>>());
            (x.mean_axis(1), x.std_axis(1, 1), whole, turns.mean_axis(0), turns.var_axis(1, 0), x.log_softmax(1))
        });
    });
}

#[test]
fn gradients_and_optimisers() {
    without_doubles(|| {
        let x = Rng::seed(2).uniform([4, 6], 0.5f32..1.5);
        for device in tensor_tests::devices() {
            let [expected, actual] = [Device::Cpu, device].map(|device| {
                let mut w = x.view().to(device).unwrap().require_grad();
                let y = fuse!(
                    #[grad]
                    (w.sqrt().log2() + w.erf() * w.max(w.recip()).powi(-2) - w.cbrt()).tanh()
                );
                let mut gradients = (y.softmax(1).std_axis(0, 1).mean() + (&w * 0.5).asin().prod()).backward();
                gradients.clip_norm(0.1);
                Sgd::new(0.1).momentum(0.9).step(&mut w, &gradients);
                Adam::new(0.1).step(&mut w, &gradients);
                w.into_value().to(Device::Cpu).unwrap()
            });
            assert_close!(actual, expected, atol = 1e-4);
        }
    });
}

#[test]
fn doubles_are_moved_and_rounded_but_not_computed_with() {
    without_doubles(|| {
        let mut rng = fastrand::Rng::with_seed(0);
        // In each binade: a power of two, the ties of each narrower type with their neighbours, and any value.
        let fractions = [0, 1 << 28, 3 << 28, (1 << 28) + 1, 1 << 41, (1 << 41) + 1, (1 << 44) + 1, (1 << 52) - 1];
        let exponents = (1023 - 155..1023 + 130).chain([0, 1, 2046, 2047]);
        let bits = exponents.flat_map(|own: u64| {
            fractions.into_iter().chain([rng.u64(..1 << 52)]).map(move |fraction| own << 52 | fraction)
        });
        let x: Tensor<f64, R1> = bits.map(f64::from_bits).collect();
        for device in tensor_tests::devices() {
            let there = x.view().to(device).unwrap();
            let shown = |x: &Tensor<f64, R1>| {
                format!(
                    "{:?}",
                    (fuse!(-x as f32).to_vec(), x.cast::<f16>().to_vec(), x.flip(0).cast::<bf16>().to_vec())
                )
            };
            assert!(shown(&there) == shown(&x));
            if let Device::OpenCl { .. } = device {
                let error = try_comprehend!([i] = there[i] * there[i]).unwrap_err().to_string();
                assert!(error.contains("has no `f64`, so write the formula in `f32`"), "{error}");
            }
        }
    });
}

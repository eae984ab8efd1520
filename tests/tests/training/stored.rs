//! The files in `stored/1`, which version 0.1.0 wrote. They never change.

use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::Checkpoint;

/// A file of `bytes`. They are built in, since the device pack has no checkout to read.
fn file(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

#[derive(Params)]
struct Net {
    w: Var<f32, R2>,
    biases: Vec<Var<f64, R1>>,
    half: Var<bf16, R1>,
}

#[derive(Params)]
struct Run {
    net: Net,
    adam: Adam,
    sgd: Sgd,
    unused: Adam,
    epoch: usize,
    mean: Tensor<f32, R1>,
    rng: Rng,
}

impl Run {
    fn new(device: Device) -> Self {
        let net = Net {
            w: Tensor::zeros_on([2, 2], device).unwrap().require_grad(),
            biases: [2, 1].map(|len| Tensor::zeros_on(len, device).unwrap().require_grad()).into(),
            half: Tensor::zeros_on(2, device).unwrap().require_grad(),
        };
        let (adam, sgd, unused) = (Adam::new(0.1), Sgd::new(0.05).momentum(0.9), Adam::new(0.5));
        Self { net, adam, sgd, unused, epoch: 3, mean: tensor![4.0], rng: Rng::seed(7) }
    }

    fn step(&mut self) {
        let Net { w, biases, .. } = &mut self.net;
        let gradients = w.square().sum().backward();
        self.adam.step(w, &gradients);
        let gradients = (biases[0].square().sum() + biases[1].exp().sum()).backward();
        self.sgd.step(biases, &gradients);
    }
}

#[test]
fn a_run_of_version_1_goes_on_as_it_would_have() {
    let (saved, later) =
        (file(include_bytes!("stored/1/run.safetensors")), file(include_bytes!("stored/1/two-steps-later.npz")));
    let later = Npz::open(&later).unwrap();
    let (w, bias) = (later.get::<f32, R2>("w").unwrap(), later.get::<f64, R1>("bias").unwrap());
    for device in Device::all() {
        let mut run = Run::new(device);
        SafeTensors::open(&saved).unwrap().load_into(&mut run).unwrap();
        assert_eq!(run.net.half.value().to_vec(), [1.5, -0.5].map(bf16::from_f32));
        assert_eq!((run.epoch, run.mean.item(), run.unused.learning_rate()), (3, 4.0, 0.5));
        run.step();
        // It also goes on from today's format.
        let mut run = Checkpoint::of(&run).loaded(Run::new(device));
        run.step();
        let exact = if device == Device::Cpu { 0.0 } else { 1.0 };
        assert_close!(run.net.w.value().to(Device::Cpu).unwrap(), w, atol = 1e-6 * exact, rtol = 0);
        assert_close!(run.net.biases[0].value().to(Device::Cpu).unwrap(), bias, atol = 1e-15 * exact, rtol = 0);
        assert_eq!(run.rng.integers(6, 0..1_000_000), later.get::<i64, R1>("stream").unwrap());
    }
}

#[test]
fn a_tensor_of_version_1_opens_in_both_forms() {
    let x = tensor![[1i16, -2, 3], [4, 5, -6]];
    assert_eq!(read_npy::<i16, R2>(file(include_bytes!("stored/1/x.npy"))).unwrap(), x);
    assert_eq!(serde_json::from_str::<Tensor<i16, R2>>(include_str!("stored/1/x.json")).unwrap(), x);
}

//! Optimisers against PyTorch, and saved runs.

use tensor::IntoShape;
use tensor::io::{SafeTensors, save_params};
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

#[derive(Params)]
struct Layer<T: Float> {
    w: Var<T, R2>,
    b: Option<Var<T, R1>>,
}

#[derive(Params)]
struct Net {
    layers: Vec<Layer<f64>>,
    device: Device,
    #[params(skip)]
    activation: fn(&Var<f64, R2>) -> Var<f64, R2>,
}

/// As in `record_steps.py`.
fn wave<R: Rank>(shape: impl IntoShape<R>, phase: f64, device: Device) -> Tensor<f64, R> {
    let mut values = Tensor::zeros(shape);
    values.iter_mut().enumerate().for_each(|(n, value)| *value = (phase + 1.7 * n as f64).sin());
    values.to(device).unwrap()
}

impl Net {
    fn new(device: Device) -> Self {
        let layer = |inputs: usize, outputs: usize, phase: f64| Layer {
            w: wave([inputs, outputs], phase, device).require_grad(),
            b: Some(wave(outputs, phase + 1.0, device).require_grad()),
        };
        Self { layers: vec![layer(3, 4, 1.0), layer(4, 3, 3.0)], device, activation: Var::tanh }
    }

    fn loss(&self) -> Var<f64, R0> {
        let apply = |Layer { w, b }: &Layer<f64>, x: &Var<f64, R2>| x.matmul(w) + b.as_ref().unwrap();
        let hidden = (self.activation)(&apply(&self.layers[0], &wave([6, 3], 0.0, self.device).constant()));
        let (score, labels) = (apply(&self.layers[1], &hidden), [0, 2, 1, 1, 0, 2]);
        comprehend!(#[grad] mean(logsumexp(score[n, c] for c) - score[n, labels[n]] for n))
    }

    fn weights(&self) -> Vec<f64> {
        let each = |Layer { w, b }: &Layer<f64>| [w.value().to_vec(), b.as_ref().unwrap().value().to_vec()];
        self.layers.iter().flat_map(each).flatten().collect()
    }

    /// Gives the losses. On every other step, the graph is still alive.
    fn train(&mut self, steps: usize, step: &mut dyn FnMut(&mut Self, &Gradients)) -> Vec<f64> {
        let each = |n: usize| {
            let loss = self.loss();
            let (value, gradients, _graph) = (loss.item(), loss.backward(), n.is_multiple_of(2).then_some(loss));
            step(self, &gradients);
            value
        };
        (0..steps).map(each).collect()
    }
}

#[test]
fn ten_steps_match_pytorch() {
    let recorded: serde_json::Value = serde_json::from_str(include_str!("steps.json")).unwrap();
    for device in Device::all() {
        let compare = |name: &str, step: &mut dyn FnMut(&mut Net, &Gradients)| {
            let mut net = Net::new(device);
            for (part, ours) in [("losses", net.train(10, step)), ("weights", net.weights())] {
                let theirs: Vec<f64> = serde_json::from_value(recorded[name][part].clone()).unwrap();
                assert_close!(Tensor::from(ours), Tensor::from(theirs), rtol = 1e-9, atol = 1e-11);
            }
        };
        for (name, mut adam) in [
            ("adam", Adam::new(0.05)),
            ("adam with decay", Adam::new(0.05).betas(0.8, 0.9).epsilon(1e-3).weight_decay(0.1)),
            ("adamw", Adam::new(0.05).decoupled_weight_decay(0.1)),
        ] {
            compare(name, &mut |net, gradients| adam.step(net, gradients));
        }
        for (name, mut sgd) in
            [("sgd", Sgd::new(0.1)), ("sgd with momentum", Sgd::new(0.1).momentum(0.9).weight_decay(0.01))]
        {
            compare(name, &mut |net, gradients| sgd.step(net, gradients));
        }
    }
}

fn resume<O: Params + Clone>(fresh: O, step: fn(&mut O, &mut Net, &Gradients)) {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["net", "optimiser"].map(|name| folder.path().join(name));
    for device in Device::all() {
        let (mut net, mut optimiser) = (Net::new(device), fresh.clone());
        net.train(3, &mut |net, gradients| step(&mut optimiser, net, gradients));
        save_params(&paths[0], &net).unwrap();
        save_params(&paths[1], &optimiser).unwrap();
        let losses = net.train(4, &mut |net, gradients| step(&mut optimiser, net, gradients));

        let (mut resumed, mut optimiser) = (Net::new(device), fresh.clone());
        SafeTensors::open(&paths[0]).unwrap().load_into(&mut resumed).unwrap();
        SafeTensors::open(&paths[1]).unwrap().load_into(&mut optimiser).unwrap();
        assert_eq!(resumed.train(4, &mut |net, gradients| step(&mut optimiser, net, gradients)), losses);
        assert_eq!((resumed.weights(), resumed.layers[0].w.device()), (net.weights(), device));
    }
}

#[test]
fn a_resumed_run_continues_identically() {
    resume(Adam::new(0.05), Adam::step);
    resume(Sgd::new(0.1).momentum(0.9), Sgd::step);
    resume(Sgd::new(0.1), Sgd::step);
}

#[test]
fn leaves_that_are_stepped_apart_keep_their_own_state() {
    let folder = tempfile::tempdir().unwrap();
    let start = || (tensor![1.0].require_grad(), tensor![-3.0].require_grad(), Adam::new(0.1));
    let (mut apart, mut together) = (start(), start());
    for step in 0..4 {
        let gradients = (&apart.0 * &apart.1).backward();
        apart.2.step(&mut apart.0, &gradients);
        apart.2.step(&mut apart.1, &gradients);
        if step == 1 {
            save_params(folder.path().join("all"), &apart).unwrap();
            apart = start();
            SafeTensors::open(folder.path().join("all")).unwrap().load_into(&mut apart).unwrap();
        }
        let gradients = (&together.0 * &together.1).backward();
        together.2.step(&mut (&mut together.0, &mut together.1), &gradients);
    }
    assert_eq!((apart.0.item(), apart.1.item()), (together.0.item(), together.1.item()));
}

#[test]
fn a_wrong_file_changes_nothing() {
    let (folder, mut net) = (tempfile::tempdir().unwrap(), Net::new(Device::Cpu));
    let path = folder.path().join("net.safetensors");
    assert_eq!(net.param_names(), ["layers.0.w", "layers.0.b", "layers.1.w", "layers.1.b"]);
    let (before, mut other) = (net.weights(), Net::new(Device::Cpu));
    other.layers[0].w.value_mut().fill(0.0);
    for (last, cause) in [(None, "layers.1.b"), (Some(tensor![0.0; 2].constant()), "has shape [2], not [3]")] {
        other.layers[1].b = last;
        save_params(&path, &other).unwrap();
        let message = SafeTensors::open(&path).unwrap().load_into(&mut net).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("net.safetensors"), "{message}");
        assert_eq!(net.weights(), before);
    }
    let error = SafeTensors::open(&path).unwrap().load_into(&mut Adam::new(0.1)).unwrap_err();
    assert!(error.to_string().contains("not part of this optimiser's state"), "{error}");
}

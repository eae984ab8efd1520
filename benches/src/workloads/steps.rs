//! Whole training steps beside PyTorch's: the loss, every gradient, and Adam. `torch_steps.py` has the same networks.

use anyhow::Result;
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor::ufuncs::{gelu_tanh, sigmoid};

use super::Workload;
use crate::contest::Contest;
use crate::input::Input;
use crate::suite::Suite;
use crate::values::{Outcome, Values};

pub fn workloads() -> Vec<Workload> {
    let step = |name: &str, declare| Workload::of(Suite::TrainingSteps, format!("steps/{name}"), declare);
    vec![step("transformer", transformer as fn(&mut Contest)), step("depthwise", depthwise), step("lstm", lstm)]
}

/// Hands out random numbers as parameters, in turn.
struct Numbers(Input<f32, 1>, usize);

impl Numbers {
    fn new(contest: &mut Contest, len: usize, size: f64) -> Self {
        // Adam's first step is the sign of the gradient, which rounding decides where that is nearly zero.
        contest.tolerance.outliers = 0.005;
        Self(contest.uniform([len], -size..size), 0)
    }

    fn take<R: Rank, const N: usize>(&mut self, shape: [usize; N]) -> Var<f32, R>
    where
        [usize; N]: tensor::IntoShape<R>,
    {
        let numbers = &self.0.data[self.1..][..shape.iter().product()];
        self.1 += numbers.len();
        TensorView::from_slice(shape, numbers).expect("they fill the shape").to_owned().require_grad()
    }
}

/// A network. Its first parameter is checked, whose gradient has passed through all the others.
#[derive(Params)]
struct Network<R: Rank, Rest: Params> {
    first: Var<f32, R>,
    rest: Rest,
}

impl<R: Rank, Rest: Params> Outcome for Network<R, Rest>
where
    Tensor<f32, R>: Outcome,
{
    fn values(&self) -> Result<Values> {
        self.first.values()
    }
}

fn train<R: Rank, Rest: Params + 'static>(
    contest: &mut Contest,
    network: Network<R, Rest>,
    loss: impl Fn(&Network<R, Rest>) -> Var<f32, R0> + 'static,
) where
    Tensor<f32, R>: Outcome,
{
    let mut adam = Adam::new(1e-3);
    contest.ours_into(network, move |network| {
        let gradients = loss(network).into_gradients();
        adam.step(network, &gradients);
    });
}

fn cross_entropy(x: &Var<f32, R3>, w: &Var<f32, R2>, target: &Tensor<i64, R2>) -> Var<f32, R0> {
    comprehend! { #[grad]
        let score[b, t, c] = sum(x[b, t, d] * w[c, d] for d);
        mean(logsumexp(score[b, t, c] for c) - score[b, t, target[b, t]] for b, t)
    }
}

fn norm(x: &Var<f32, R3>, gain: &Var<f32, R1>) -> Var<f32, R3> {
    comprehend! { #[grad]
        let centre[b, t] = mean(x[b, t, d] for d);
        let spread[b, t] = (mean((x[b, t, d] - centre[b, t]).powi(2) for d) + 1e-5).sqrt();
        [b, t, d] = (x[b, t, d] - centre[b, t]) / spread[b, t] * (1.0 + gain[d])
    }
}

#[derive(Params)]
struct Layer {
    first: Var<f32, R1>,
    projections: [Var<f32, R3>; 3],
    out: Var<f32, R3>,
    second: Var<f32, R1>,
    up: Var<f32, R2>,
    bias: Var<f32, R1>,
    down: Var<f32, R2>,
}

impl Layer {
    fn forward(&self, x: &Var<f32, R3>) -> Var<f32, R3> {
        let y = norm(x, &self.first);
        let [q, k, v] =
            self.projections.each_ref().map(|w| comprehend!(#[grad] [b, t, h, d] = sum(y[b, t, i] * w[h, d, i] for i)));
        let mixed = comprehend! { #[grad]
            let s[b, h, t, u] = 0.125 * sum(q[b, t, h, d] * k[b, u, h, d] for d);
            let total[b, h, t] = logsumexp(s[b, h, t, u] for u in 0..=t);
            [b, t, h, d] = sum((s[b, h, t, u] - total[b, h, t]).exp() * v[b, u, h, d] for u in 0..=t)
        };
        let x = comprehend!(#[grad] [b, t, o] = x[b, t, o] + sum(mixed[b, t, h, d] * self.out[o, h, d] for h, d));
        let y = norm(&x, &self.second);
        let z = comprehend!(#[grad] [b, t, j] = sum(y[b, t, i] * self.up[j, i] for i) + self.bias[j]);
        let hidden = gelu_tanh(&z);
        comprehend!(#[grad] [b, t, o] = x[b, t, o] + sum(hidden[b, t, j] * self.down[o, j] for j))
    }
}

/// Four layers of width 256, on two sequences of 512 tokens.
fn transformer(contest: &mut Contest) {
    let (length, width, heads, vocabulary) = (512, 256, 4, 2048);
    let mut numbers = Numbers::new(contest, 5 << 20, 0.06);
    let [tokens, targets] = [(); 2].map(|()| contest.uniform::<i64, 2>([2, length], 0.0..vocabulary as f64));
    contest.python("step_transformer", &[&numbers.0, &tokens, &targets]);
    let (first, positions): (_, Var<f32, R2>) = (numbers.take([vocabulary, width]), numbers.take([length, width]));
    let layers = [(); 4].map(|()| Layer {
        first: numbers.take([width]),
        projections: [(); 3].map(|()| numbers.take([heads, width / heads, width])),
        out: numbers.take([width, heads, width / heads]),
        second: numbers.take([width]),
        up: numbers.take([4 * width, width]),
        bias: numbers.take([4 * width]),
        down: numbers.take([width, 4 * width]),
    });
    let rest = (positions, layers, numbers.take([width]), numbers.take([vocabulary, width]));
    let (tokens, targets) = (tokens.tensor(), targets.tensor());
    train(contest, Network::<R2, _> { first, rest }, move |Network { first, rest: (positions, layers, gain, out) }| {
        let x = comprehend!(#[grad] [b, t, d] = first[tokens[b, t], d] + positions[t, d]);
        cross_entropy(&norm(&layers.iter().fold(x, |x, layer| layer.forward(&x)), gain), out, &targets)
    });
}

#[derive(Params)]
struct Block {
    taps: Var<f32, R3>,
    shift: Var<f32, R1>,
    up: Var<f32, R2>,
    bias: Var<f32, R1>,
    down: Var<f32, R2>,
}

impl Block {
    fn forward(&self, x: &Var<f32, R4>) -> Var<f32, R4> {
        let [_, rows, cols, _] = x.shape();
        let y = comprehend!(#[grad] [n, h, w, c] =
            (sum(x[n, pad(h + p - 1), pad(w + q - 1), c] * self.taps[p, q, c] for p, q) + self.shift[c]).max(0.0)
            for h in 0..rows, w in 0..cols);
        let z = comprehend!(#[grad] [n, h, w, j] = (sum(y[n, h, w, c] * self.up[j, c] for c) + self.bias[j]).max(0.0));
        comprehend!(#[grad] [n, h, w, c] = x[n, h, w, c] + sum(z[n, h, w, j] * self.down[c, j] for j))
    }
}

/// Four residual blocks of 64 channels, on 32 images of 32 by 32 pixels.
fn depthwise(contest: &mut Contest) {
    let (width, mut numbers) = (64, Numbers::new(contest, 1 << 17, 0.15));
    let (images, labels) =
        (contest.uniform::<f32, 4>([32, 32, 32, 3], -1.0..1.0), contest.uniform::<i64, 1>([32], 0.0..10.0));
    contest.python("step_depthwise", &[&numbers.0, &images, &labels]);
    let first = numbers.take([width, 2, 2, 3]);
    let blocks = [(); 4].map(|()| Block {
        taps: numbers.take([3, 3, width]),
        shift: numbers.take([width]),
        up: numbers.take([2 * width, width]),
        bias: numbers.take([2 * width]),
        down: numbers.take([width, 2 * width]),
    });
    let (rest, images, labels): ((_, Var<f32, R2>), _, _) =
        ((blocks, numbers.take([10, width])), images.tensor().constant(), labels.tensor());
    train(contest, Network::<R4, _> { first, rest }, move |Network { first, rest: (blocks, out) }| {
        let x =
            comprehend!(#[grad] [n, h, w, f] = sum(images[n, 2 * h + p, 2 * w + q, c] * first[f, p, q, c] for p, q, c));
        let x = blocks.iter().fold(x, |x, block| block.forward(&x));
        comprehend! { #[grad]
            let pooled[n, c] = mean(x[n, h, w, c] for h, w);
            let score[n, k] = sum(pooled[n, c] * out[k, c] for c);
            mean(logsumexp(score[n, k] for k) - score[n, labels[n]] for n)
        }
    });
}

/// One layer of width 256, on 32 sequences of 64 characters.
fn lstm(contest: &mut Contest) {
    let (width, vocabulary, mut numbers) = (256, 96, Numbers::new(contest, 1 << 20, 0.1));
    let [tokens, targets] = [(); 2].map(|()| contest.uniform::<i64, 2>([64, 32], 0.0..vocabulary as f64));
    contest.python("step_lstm", &[&numbers.0, &tokens, &targets]);
    let first = numbers.take([vocabulary, width]);
    let weights: [Var<f32, R3>; 2] = [(); 2].map(|()| numbers.take([4, width, width]));
    let rest: (_, Var<f32, R2>, _) = (weights, numbers.take([4, width]), numbers.take([vocabulary, width]));
    let (tokens, targets) = (tokens.tensor(), targets.tensor());
    train(contest, Network::<R2, _> { first, rest }, move |Network { first, rest: ([u, w], bias, out) }| {
        let x = comprehend!(#[grad] [t, b, i] = first[tokens[t, b], i]);
        let h = comprehend! { #[grad]
            scan t {
                let z[t, b, g, j] =
                    sum(x[t, b, i] * u[g, j, i] for i) + sum(h[pad(t - 1), b, k] * w[g, j, k] for k) + bias[g, j];
                let c[t, b, j] = sigmoid(z[t, b, 1, j]) * c[pad(t - 1), b, j] + sigmoid(z[t, b, 0, j]) * z[t, b, 2, j].tanh();
                let h[t, b, j] = sigmoid(z[t, b, 3, j]) * c[t, b, j].tanh();
            }
            h
        };
        cross_entropy(&h, out, &targets)
    });
}

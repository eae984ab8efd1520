//! Trains a small network to read handwritten digits. Each layer is a formula, whose gradient is derived.
//!
//! ```text
//! cargo run --release --example digits
//! cargo run --release --example digits -- --device cuda:0
//! cargo run --release --example digits -- images.npy labels.npy
//! cargo build --release --example digits --features mpi && mpirun -n 2 target/release/examples/digits
//! ```

mod data;
mod draw;
mod ranks;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use data::Images;
use ranks::Ranks;
use tensor::Error;
use tensor::optim::Adam;
use tensor::prelude::*;

const HIDDEN: usize = 128;
const BATCH: usize = 32;
const EPOCHS: usize = 40;
const LEARNING_RATE: f32 = 0.005;
/// Noise on the pixels keeps the network from learning the images by heart.
const NOISE: f32 = 0.4;

type Matrix = Tensor<f32, R2>;
type Labels = Tensor<i64, R1>;

#[derive(Params)]
struct Layer {
    w: Var<f32, R2>,
    b: Var<f32, R1>,
}

impl Layer {
    fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Self {
        let w = rng.normal([inputs, outputs], 0.0, (2.0 / inputs as f32).sqrt());
        let b = w.index_axis(0, 0).zeros_like();
        Self { w: w.require_grad(), b: b.require_grad() }
    }
}

#[derive(Params)]
struct Network {
    hidden: Layer,
    output: Layer,
}

impl Network {
    /// A score for each class.
    fn forward(&self, x: &Matrix) -> Var<f32, R2> {
        let Self { hidden, output } = self;
        comprehend! { #[grad]
            let h[n, j] = (sum(x[n, i] * hidden.w[i, j] for i) + hidden.b[j]).max(0.0);
            [n, c] = sum(h[n, j] * output.w[j, c] for j) + output.b[c]
        }
    }

    /// The cross-entropy of some images, divided by `count`.
    fn loss(&self, x: &Matrix, label: &Labels, count: f32) -> Var<f32, R0> {
        let score = self.forward(x);
        comprehend!(#[grad] sum(logsumexp(score[n, c] for c) - score[n, label[n]] for n) / count)
    }

    fn predict(&self, x: &Matrix) -> Labels {
        no_grad(|| self.forward(x)).value().argmax_axis(1)
    }
}

/// Every process draws the same random numbers, so all start from one network and cut up the same batches.
fn train(images: &Images, rng: &mut Rng, ranks: &Ranks) -> Result<Network, Error> {
    let [count, inputs] = images.pixels.shape();
    let mut network =
        Network { hidden: Layer::new(inputs, HIDDEN, rng), output: Layer::new(HIDDEN, images.classes, rng) };
    let mut adam = Adam::new(LEARNING_RATE);
    for epoch in 1..=EPOCHS {
        adam.set_learning_rate(LEARNING_RATE * (1.0 - (epoch - 1) as f32 / EPOCHS as f32));
        let mut total = 0.0;
        for batch in rng.permutation(count).into_vec().chunks(BATCH) {
            let share = ranks.share(batch.len());
            let Images { pixels, labels, .. } = images.take(&batch[share.clone()]);
            let noisy = pixels + rng.normal([batch.len(), inputs], 0.0, NOISE).slice_axis(0, share);
            let loss = network.loss(&noisy, &labels, batch.len() as f32 / ranks.count as f32);
            let (loss, gradients) = ranks.mean(loss, &network)?;
            adam.step(&mut network, &gradients);
            total += loss * batch.len() as f32;
        }
        if ranks.own == 0 && (epoch == 1 || epoch % 5 == 0) {
            println!("epoch {epoch:2}/{EPOCHS}  loss {:.4}", total / count as f32);
        }
    }
    Ok(network)
}

/// Trains on four images in five, and gives the accuracy on the fifth.
fn experiment(images: &Images, ranks: &Ranks) -> Result<f64, Error> {
    let (held_out, rest): (Vec<_>, Vec<_>) = (0..images.labels.len() as i64).partition(|index| index % 5 == 0);
    if ranks.own == 0 {
        println!("training on {} images of {} classes, testing on {}", rest.len(), images.classes, held_out.len());
    }
    let mut rng = Rng::seed(0).on(images.pixels.device())?;
    let network = train(&images.take(&rest), &mut rng, ranks)?;

    let test = images.take(&held_out);
    let predicted = network.predict(&test.pixels);
    let accuracy = comprehend!(mean((predicted[n] == test.labels[n]) as f64 for n));
    if ranks.own == 0 {
        draw::gallery(&test, &predicted);
        println!("test accuracy: {:.1}%", 100.0 * accuracy);
    }
    Ok(accuracy)
}

fn main() -> ExitCode {
    match data::load(std::env::args_os().skip(1)).and_then(|images| Ok(experiment(&images, &Ranks::start()?)?)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

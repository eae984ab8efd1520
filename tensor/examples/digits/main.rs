//! Trains a small network to read handwritten digits. Each layer is a formula, whose gradient is derived.
//!
//! ```text
//! cargo run --profile quick --no-default-features -p tensor-dsl --example digits
//! cargo run --release -p tensor-dsl --example digits -- --device cuda:0
//! cargo run --release -p tensor-dsl --example digits -- images.npy labels.npy
//! cargo build --release --example digits --features mpi && mpirun -n 2 target/release/examples/digits
//! ```

mod data;
mod draw;
#[cfg(feature = "io")]
mod files;
mod ranks;
#[cfg(all(test, feature = "io"))]
mod tests;

use std::process::ExitCode;

use data::Images;
use ranks::Ranks;
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor::{Error, Graph};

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

/// All that a step changes.
struct Training {
    network: Network,
    adam: Adam,
    rng: Rng,
    /// The sum of the losses of this epoch's images. It stays on the device, so that no step waits.
    total: Tensor<f32, R0>,
}

impl Training {
    fn step(&mut self, images: &Images, batch: &TensorRef<i64, R1>, ranks: &Ranks) -> Result<(), Error> {
        let share = ranks.share(batch.len());
        let Images { pixels, labels, .. } = images.take(batch.slice_axis(0, share.clone()));
        let noisy = pixels + self.rng.normal([batch.len(), images.pixels.shape()[1]], 0.0, NOISE).slice_axis(0, share);
        let loss = self.network.loss(&noisy, &labels, batch.len() as f32 / ranks.count as f32);
        let (loss, gradients) = ranks.mean(loss, &self.network)?;
        self.adam.step(&mut self.network, &gradients);
        self.total += loss * batch.len() as f32;
        Ok(())
    }
}

/// Every process draws the same random numbers, so all start from one network and cut up the same batches.
fn train(images: &Images, mut rng: Rng, ranks: &Ranks) -> Result<Network, Error> {
    let ([count, inputs], device) = (images.pixels.shape(), images.pixels.device());
    let network =
        Network { hidden: Layer::new(inputs, HIDDEN, &mut rng), output: Layer::new(HIDDEN, images.classes, &mut rng) };
    let training = Training { network, adam: Adam::new(LEARNING_RATE), rng, total: Tensor::zeros_on([], device)? };
    // On a device, the launches of a whole batch are recorded, and are then queued as one.
    let mut graph = Graph::new(device, (training, Labels::zeros_on([BATCH], device)?), |(training, batch)| {
        training.step(images, batch, ranks).expect("only an exchange between processes fails");
    });
    for epoch in 1..=EPOCHS {
        graph.0.adam.set_learning_rate(LEARNING_RATE * (1.0 - (epoch - 1) as f32 / EPOCHS as f32));
        graph.0.total.fill(0.0);
        let order = graph.0.rng.permutation(count);
        for batch in (0..count).step_by(BATCH).map(|first| order.slice_axis(0, first..count.min(first + BATCH))) {
            if batch.len() == BATCH && ranks.count == 1 {
                graph.1.assign(&batch);
                graph.replay()?;
            } else {
                graph.0.step(images, &batch, ranks)?;
            }
        }
        if ranks.own == 0 && (epoch == 1 || epoch % 5 == 0) {
            println!("epoch {epoch:2}/{EPOCHS}  loss {:.4}", graph.0.total.item() / count as f32);
        }
    }
    Ok(graph.into_state().0.network)
}

/// Trains on four images in five, and gives the accuracy on the fifth.
fn experiment(images: &Images, ranks: &Ranks) -> Result<f64, Error> {
    let (held_out, rest): (Vec<_>, Vec<_>) = (0..images.labels.len() as i64).partition(|index| index % 5 == 0);
    if ranks.own == 0 {
        println!("training on {} images of {} classes, testing on {}", rest.len(), images.classes, held_out.len());
    }
    let rng = Rng::seed(0).on(images.pixels.device())?;
    let network = train(&images.take(&rest), rng, ranks)?;

    let test = images.take(&held_out);
    let predicted = network.predict(&test.pixels);
    let accuracy = fuse!(predicted == test.labels).sum() as f64 / held_out.len() as f64;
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

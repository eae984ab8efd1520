//! Trains a small network to read handwritten digits. Every layer and gradient is written as its formula.
//!
//! ```text
//! cargo run --release --example digits
//! cargo run --release --example digits -- images.npy labels.npy
//! ```

mod data;
mod draw;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use data::Images;
use tensor::prelude::*;

const HIDDEN: usize = 128;
const BATCH: usize = 32;
const EPOCHS: usize = 40;
const LEARNING_RATE: f32 = 0.005;
/// Noise on the pixels keeps the network from learning the images by heart.
const NOISE: f32 = 0.4;

type Vector = Tensor<f32, R1>;
type Matrix = Tensor<f32, R2>;
type Labels = Tensor<i64, R1>;

ufunc! {
    /// One step of Adam: it updates the weight and both of its moments in a single pass.
    fn adam(w: &mut f32, m: &mut f32, v: &mut f32, gradient: f32, rate: f32) {
        *m = 0.9 * *m + 0.1 * gradient;
        *v = 0.999 * *v + 0.001 * gradient * gradient;
        *w -= rate * *m / (v.sqrt() + 1e-8);
    }
}

/// A dense layer, with Adam's two moments for its weights and for its biases.
struct Layer {
    w: Matrix,
    b: Vector,
    w_moments: [Matrix; 2],
    b_moments: [Vector; 2],
}

impl Layer {
    fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Self {
        let w = rng.normal([inputs, outputs], 0.0, (2.0 / inputs as f32).sqrt());
        let b = Vector::zeros(outputs);
        Self { w_moments: [w.zeros_like(), w.zeros_like()], b_moments: [b.zeros_like(), b.zeros_like()], w, b }
    }

    /// Learns from the inputs `x` and from `dy`, the gradient of the loss at the outputs.
    fn learn(&mut self, x: &Matrix, dy: &Matrix, rate: f32) {
        let Self { w, b, w_moments: [wm, wv], b_moments: [bm, bv] } = self;
        adam(w, wm, wv, comprehend!([i, j] = sum(x[n, i] * dy[n, j] for n)), rate);
        adam(b, bm, bv, comprehend!([j] = sum(dy[n, j] for n)), rate);
    }
}

struct Network {
    hidden: Layer,
    output: Layer,
}

impl Network {
    /// The hidden units, and the logarithm of each class's probability.
    fn forward(&self, x: &Matrix) -> (Matrix, Matrix) {
        let Self { hidden, output } = self;
        comprehend! {
            let h[n, j] = (sum(x[n, i] * hidden.w[i, j] for i) + hidden.b[j]).max(0.0);
            let score[n, c] = sum(h[n, j] * output.w[j, c] for j) + output.b[c];
            let log_p[n, c] = score[n, c] - logsumexp(score[n, k] for k);
            (h, log_p)
        }
    }

    /// Takes one step down the cross-entropy of a batch, and gives that loss, summed.
    fn learn(&mut self, x: &Matrix, label: &Labels, rate: f32) -> f32 {
        let (h, log_p) = self.forward(x);
        let d_score = comprehend!([n, c] = log_p[n, c].exp() - (label[n] == c) as f32);
        let d_h = comprehend!([n, j] = (h[n, j] > 0.0) as f32 * sum(d_score[n, c] * self.output.w[j, c] for c));
        self.output.learn(&h, &d_score, rate);
        self.hidden.learn(x, &d_h, rate);
        comprehend!(-sum(log_p[n, label[n]] for n))
    }

    fn predict(&self, x: &Matrix) -> Labels {
        let (_, log_p) = self.forward(x);
        comprehend!([n] = argmax(log_p[n, c] for c))
    }
}

fn train(images: &Images, rng: &mut Rng) -> Network {
    let [count, inputs] = images.pixels.shape();
    let mut network =
        Network { hidden: Layer::new(inputs, HIDDEN, rng), output: Layer::new(HIDDEN, images.classes, rng) };
    for epoch in 1..=EPOCHS {
        let rate = LEARNING_RATE * (1.0 - (epoch - 1) as f32 / EPOCHS as f32);
        let mut loss = 0.0;
        for batch in rng.permutation(count).into_vec().chunks(BATCH) {
            let Images { pixels, labels, .. } = images.take(batch);
            let noisy = pixels + rng.normal([batch.len(), inputs], 0.0, NOISE);
            loss += network.learn(&noisy, &labels, rate);
        }
        if epoch == 1 || epoch % 5 == 0 {
            println!("epoch {epoch:2}/{EPOCHS}  loss {:.4}", loss / count as f32);
        }
    }
    network
}

/// Trains on four images in five, and gives the accuracy on the fifth.
fn experiment(images: &Images) -> f64 {
    let (held_out, rest): (Vec<_>, Vec<_>) = (0..images.labels.len()).partition(|index| index % 5 == 0);
    println!("training on {} images of {} classes, testing on {}", rest.len(), images.classes, held_out.len());
    let network = train(&images.take(&rest), &mut Rng::seed(0));

    let test = images.take(&held_out);
    let predicted = network.predict(&test.pixels);
    draw::gallery(&test, &predicted);
    comprehend!(mean((predicted[n] == test.labels[n]) as f64 for n))
}

fn main() -> ExitCode {
    match data::load(std::env::args_os().skip(1)) {
        Ok(images) => {
            println!("test accuracy: {:.1}%", 100.0 * experiment(&images));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

//! Trains a small convolutional network on the handwritten digits. The convolution and the pooling are formulas,
//! and `#[grad]` derives their gradients.
//!
//! ```text
//! cargo run --release -p tensor-dsl --example convolution
//! cargo run --release -p tensor-dsl --example convolution -- cuda:0
//! ```

use tensor::Error;
use tensor::io::read_npy_any;
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor::ufuncs::relu;

/// `digits/data/README.md` credits them.
const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/data");
const SIDE: usize = 8;
const CLASSES: usize = 10;
const BATCH: usize = 32;
const EPOCHS: usize = 12;
const LEARNING_RATE: f64 = 0.01;

/// A 3×3 convolution, a rectifier, and the largest of each 2×2 block.
#[derive(Params)]
struct Stage {
    kernel: Var<f32, R4>,
    bias: Var<f32, R1>,
}

impl Stage {
    fn new(inputs: usize, outputs: usize, rng: &mut Rng, device: Device) -> Result<Self, Error> {
        let kernel = rng.normal([outputs, inputs, 3, 3], 0.0, (2.0 / (9 * inputs) as f32).sqrt()).to(device)?;
        Ok(Self { kernel: kernel.require_grad(), bias: Tensor::zeros_on(outputs, device)?.require_grad() })
    }

    fn forward(&self, x: &Var<f32, R4>) -> Var<f32, R4> {
        let (Self { kernel, bias }, [_, _, height, width]) = (self, x.shape());
        comprehend! { #[grad]
            let y[n, f, h, w] = sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * kernel[f, c, p, q] for c, p, q)
                for h in 0..height, w in 0..width;
            [n, f, h, w] = relu(bias[f] + max(y[n, f, 2 * h + p, 2 * w + q] for p in 0..2, q in 0..2))
        }
    }
}

#[derive(Params)]
struct Network {
    stages: [Stage; 2],
    output: Var<f32, R4>,
}

impl Network {
    fn new(rng: &mut Rng, device: Device) -> Result<Self, Error> {
        let stages = [Stage::new(1, 16, rng, device)?, Stage::new(16, 32, rng, device)?];
        Ok(Self { stages, output: rng.normal([CLASSES, 32, SIDE / 4, SIDE / 4], 0.0, 0.1).to(device)?.require_grad() })
    }

    /// A score for each class.
    fn forward(&self, images: Tensor<f32, R4>) -> Var<f32, R2> {
        let x = self.stages.iter().fold(images.constant(), |x, stage| stage.forward(&x));
        comprehend!(#[grad] [n, k] = sum(x[n, c, h, w] * self.output[k, c, h, w] for c, h, w))
    }
}

fn main() -> Result<(), Error> {
    let device = std::env::args().nth(1).map_or(Ok(Device::Cpu), |name| name.parse())?;
    let pixels = read_npy_any(format!("{DATA}/images.npy"))?.cast::<f32>().into_shape([INFER, 1, SIDE, SIDE]);
    let images = (&pixels - pixels.mean()) / pixels.std(0);
    let labels = read_npy_any(format!("{DATA}/labels.npy"))?.cast::<i64>().into_rank::<R1>()?;
    let (held_out, rest): (Vec<_>, Vec<_>) = (0..labels.len()).partition(|index| index % 5 == 0);

    let mut rng = Rng::seed(0);
    let (mut network, mut adam) = (Network::new(&mut rng, device)?, Adam::new(LEARNING_RATE));
    for epoch in 1..=EPOCHS {
        adam.set_learning_rate(LEARNING_RATE * (1.0 - (epoch - 1) as f64 / EPOCHS as f64));
        let (order, mut total) = (rng.permutation(rest.len()).map(|&n| rest[n as usize]).into_vec(), 0.0);
        for batch in order.chunks(BATCH) {
            let (score, label) =
                (network.forward(images.take(0, batch).to(device)?), labels.take(0, batch).to(device)?);
            let loss = comprehend!(#[grad] mean(logsumexp(score[n, k] for k) - score[n, label[n]] for n));
            adam.step(&mut network, &loss.backward());
            total += loss.item() * batch.len() as f32;
        }
        println!("epoch {epoch:2}/{EPOCHS}  loss {:.4}", total / rest.len() as f32);
    }

    let (test, label) = (images.take(0, &held_out).to(device)?, labels.take(0, &held_out).to(device)?);
    let score = no_grad(|| network.forward(test)).into_value();
    let accuracy = comprehend!(mean((argmax(score[n, k] for k) == label[n]) as f32 for n));
    println!("test accuracy: {:.1}%", 100.0 * accuracy);
    assert!(accuracy >= 0.97, "the network has not learnt the digits");
    Ok(())
}

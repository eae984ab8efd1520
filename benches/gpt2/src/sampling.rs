//! Choosing the next token.

use anyhow::{Result, ensure};
use tensor::prelude::*;

/// Draws tokens from the softmax of their logits over a temperature.
pub struct Sampler {
    temperature: f32,
    rng: Rng,
}

impl Sampler {
    /// For logits on `device`. At temperature 0 it always takes the likeliest token.
    pub fn new(temperature: f32, seed: u64, device: Device) -> Result<Self> {
        ensure!(temperature.is_finite() && temperature >= 0.0, "the temperature must be 0 or more, not {temperature}");
        Ok(Self { temperature, rng: Rng::seed(seed).on(device)? })
    }

    /// The next token. Only its number leaves the device.
    pub fn choose(&mut self, logits: &TensorRef<f32, R1>) -> u32 {
        self.draw(logits).to_vec()[0]
    }

    /// The same as a tensor of one element, which stays there.
    pub(crate) fn draw(&mut self, logits: &TensorRef<f32, R1>) -> Tensor<u32, R1> {
        let best = if self.temperature == 0.0 {
            comprehend!([] = argmax(logits[v] for v) as u32)
        } else {
            // The largest logit after adding Gumbel noise is distributed as the softmax.
            let uniform = self.rng.uniform(logits.shape(), 0.0f32..1.0);
            comprehend!([] = argmax(logits[v] - self.temperature * (-uniform[v].ln()).ln() for v) as u32)
        };
        best.into_shape([1])
    }
}

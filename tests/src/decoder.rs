//! A small language model whose position and token stay on its device, so that one step decodes one token.

use tensor::prelude::*;

const VOCABULARY: usize = 23;
const CONTEXT: usize = 16;
const HEADS: usize = 2;
const DEPTH: usize = 4;

/// One layer of attention with a cache of keys and values, which draws each token from its scores.
pub struct Decoder {
    table: Tensor<f32, R2>,
    projections: [Tensor<f32, R3>; 3],
    keys: Tensor<f32, R3>,
    values: Tensor<f32, R3>,
    rng: Rng,
    position: Tensor<i64, R0>,
    /// The last token, which the next step reads.
    pub token: Tensor<i64, R0>,
}

impl Decoder {
    /// It has the same weights on every device.
    pub fn new(device: Device) -> Self {
        let mut rng = Rng::seed(5).on(device).unwrap();
        let table = rng.uniform([VOCABULARY, HEADS * DEPTH], -1.0..1.0);
        let projections = [(); 3].map(|()| rng.uniform([HEADS, DEPTH, HEADS * DEPTH], -1.0..1.0));
        let [keys, values] = [(); 2].map(|()| Tensor::zeros_on([CONTEXT, HEADS, DEPTH], device).unwrap());
        let [position, token] = [(); 2].map(|()| Tensor::zeros_on([], device).unwrap());
        Self { table, projections, keys, values, rng, position, token }
    }

    /// Reads the token, and puts the next in its place.
    pub fn step(&mut self) {
        let Self { table, projections, keys, values, rng, position, token } = self;
        let [q, k, v] = projections.each_ref().map(|w| comprehend!([h, d] = sum(table[token[], i] * w[h, d, i] for i)));
        comprehend! {
            keys[position[], h, d] = k[h, d] for h, d;
            values[position[], h, d] = v[h, d] for h, d;
        };
        let scores = comprehend!([h, u] = sum(q[h, d] * keys[u, h, d] for d));
        let weights = comprehend!([h, u] = if u <= position[] { scores[h, u] } else { f32::NEG_INFINITY }).softmax(1);
        let mixed = comprehend!([h, d] = sum(weights[h, u] * values[u, h, d] for u)).into_shape([HEADS * DEPTH]);
        let noise: Tensor<f32, R1> = rng.uniform(VOCABULARY, 0.0..1.0);
        *token = comprehend!([] = argmax(sum(mixed[i] * table[c, i] for i) - (-noise[c].ln()).ln() for c));
        *position += 1;
    }
}

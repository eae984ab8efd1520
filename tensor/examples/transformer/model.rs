//! A decoder-only transformer over bytes. Attention and the loss are written as their formulas.

use tensor::prelude::*;
use tensor::ufuncs::gelu_tanh;

/// The most bytes that it reads at once.
pub const CONTEXT: usize = 128;
const VOCABULARY: usize = 256;
const WIDTH: usize = 96;
const HEADS: usize = 3;
const LAYERS: usize = 2;

type States = Var<f32, R3>;
pub type Tokens = Tensor<u8, R2>;

fn norm(x: &States, gain: &Var<f32, R1>) -> States {
    comprehend! { #[grad]
        let scale[b, t] = (mean(x[b, t, d] * x[b, t, d] for d) + 1e-5).sqrt().recip();
        [b, t, d] = x[b, t, d] * scale[b, t] * (1.0 + gain[d])
    }
}

fn weights<R: Rank>(rng: &mut Rng, shape: impl tensor::IntoShape<R>) -> Var<f32, R> {
    rng.normal(shape, 0.0, 0.04).require_grad()
}

#[derive(Params)]
struct Layer {
    gains: [Var<f32, R1>; 2],
    /// For the queries, the keys and the values.
    projections: [Var<f32, R3>; 3],
    out: Var<f32, R3>,
    up: Var<f32, R2>,
    down: Var<f32, R2>,
}

impl Layer {
    fn new(rng: &mut Rng) -> Self {
        Self {
            gains: [(); 2].map(|()| weights(rng, [WIDTH])),
            projections: [(); 3].map(|()| weights(rng, [HEADS, WIDTH / HEADS, WIDTH])),
            out: weights(rng, [WIDTH, HEADS, WIDTH / HEADS]),
            up: weights(rng, [4 * WIDTH, WIDTH]),
            down: weights(rng, [WIDTH, 4 * WIDTH]),
        }
    }

    fn forward(&self, x: &States) -> States {
        let (y, scale) = (norm(x, &self.gains[0]), (HEADS as f32 / WIDTH as f32).sqrt());
        let [q, k, v] =
            self.projections.each_ref().map(|w| comprehend!(#[grad] [b, t, h, d] = sum(y[b, t, i] * w[h, d, i] for i)));
        // Each head favours what is near, at a rate of its own, so the model needs no table of positions.
        let mixed = comprehend! { #[grad]
            let s[b, h, t, u] = scale * sum(q[b, t, h, d] * k[b, u, h, d] for d) - (t - u) as f32 * (-2.0 * h as f32).exp2();
            let total[b, h, t] = logsumexp(s[b, h, t, u] for u in 0..=t);
            [b, t, h, d] = sum((s[b, h, t, u] - total[b, h, t]).exp() * v[b, u, h, d] for u in 0..=t)
        };
        let x = comprehend!(#[grad] [b, t, o] = x[b, t, o] + sum(mixed[b, t, h, d] * self.out[o, h, d] for h, d));
        let hidden = gelu_tanh(&norm(&x, &self.gains[1]).matmul(&self.up.t()));
        comprehend!(#[grad] [b, t, o] = x[b, t, o] + sum(hidden[b, t, j] * self.down[o, j] for j))
    }
}

#[derive(Params)]
pub struct Model {
    /// It reads the bytes, and scores the next.
    table: Var<f32, R2>,
    layers: Vec<Layer>,
    gain: Var<f32, R1>,
}

impl Model {
    pub fn new(rng: &mut Rng) -> Self {
        let layers = (0..LAYERS).map(|_| Layer::new(rng)).collect();
        Self { layers, table: weights(rng, [VOCABULARY, WIDTH]), gain: weights(rng, [WIDTH]) }
    }

    fn states(&self, tokens: &Tokens) -> States {
        let x = comprehend!(#[grad] [b, t, d] = self.table[tokens[b, t], d]);
        norm(&self.layers.iter().fold(x, |x, layer| layer.forward(&x)), &self.gain)
    }

    /// The mean cross-entropy of each byte that follows one of the tokens.
    pub fn loss(&self, tokens: &Tokens, next: &Tokens) -> Var<f32, R0> {
        let x = self.states(tokens);
        comprehend! { #[grad]
            let score[b, t, c] = sum(x[b, t, d] * self.table[c, d] for d);
            mean(logsumexp(score[b, t, c] for c) - score[b, t, next[b, t]] for b, t)
        }
    }

    /// Draws the byte that follows some.
    pub fn draw(&self, text: &[u8], rng: &mut Rng) -> Result<u8, tensor::Error> {
        let recent = &text[text.len().saturating_sub(CONTEXT)..];
        let tokens = TensorView::from_slice([1, recent.len()], recent)?.to(self.table.device())?;
        let (x, table, last) = (no_grad(|| self.states(&tokens)).into_value(), self.table.value(), recent.len() - 1);
        // Adding Gumbel's noise to the scores draws from their softmax, here at a temperature of a half.
        let noise: Tensor<f32, R1> = rng.uniform(VOCABULARY, 0.0..1.0);
        Ok(comprehend!(argmax(2.0 * sum(x[0, last, d] * table[c, d] for d) - (-noise[c].ln()).ln() for c)) as u8)
    }
}

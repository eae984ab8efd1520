//! The network. Every step is a kernel, so it runs wherever its weights are.

use anyhow::{Context, Result, ensure};
use tensor::prelude::*;
use tensor::ufuncs::gelu_tanh;

use crate::Source;
use crate::checkpoint::{Checkpoint, Config};

/// One row for each token.
type Rows = Tensor<f32, R2>;

struct Norm {
    gain: Tensor<f32, R1>,
    bias: Tensor<f32, R1>,
    epsilon: f32,
}

impl Norm {
    fn load(file: &Checkpoint, name: &str, config: &Config) -> Result<Self> {
        let get = |part| file.get(&format!("{name}.{part}"), [config.width]);
        Ok(Self { gain: get("weight")?, bias: get("bias")?, epsilon: config.epsilon })
    }

    fn apply(&self, x: &TensorRef<f32, R2>) -> Rows {
        comprehend! {
            let centre[t] = mean(x[t, c] for c);
            let scale[t] = 1.0 / (mean((x[t, c] - centre[t]).powi(2) for c) + self.epsilon).sqrt();
            [t, c] = (x[t, c] - centre[t]) * scale[t] * self.gain[c] + self.bias[c]
        }
    }
}

struct Linear {
    weight: Tensor<f32, R2>,
    bias: Tensor<f32, R1>,
}

impl Linear {
    fn load(file: &Checkpoint, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let weight = file.get(&format!("{name}.weight"), [inputs, outputs])?;
        Ok(Self { weight, bias: file.get(&format!("{name}.bias"), [outputs])? })
    }

    fn apply(&self, x: &Rows) -> Rows {
        comprehend!([t, o] = sum(x[t, i] * self.weight[i, o] for i) + self.bias[o])
    }

    fn apply_gelu(&self, x: &Rows) -> Rows {
        comprehend!([t, o] = gelu_tanh(sum(x[t, i] * self.weight[i, o] for i) + self.bias[o]))
    }

    fn add_to(&self, stream: &mut Rows, x: &Rows) {
        comprehend!(stream[t, o] += sum(x[t, i] * self.weight[i, o] for i) + self.bias[o] for t, o);
    }
}

/// One block's keys and values, by head, position and feature.
struct Memory {
    keys: Tensor<f32, R3>,
    values: Tensor<f32, R3>,
}

impl Memory {
    /// Stores the keys and values of the tokens from position `start` on, and lets each attend to those up to itself.
    fn attend(&mut self, projected: Rows, start: usize) -> Rows {
        let ([tokens, _], [heads, _, size]) = (projected.shape(), self.keys.shape());
        let qkv = projected.into_shape([tokens, 3, heads, size]);
        comprehend! {
            self.keys[h, start + t, d] = qkv[t, 1, h, d] for h, t, d;
            self.values[h, start + t, d] = qkv[t, 2, h, d] for h, t, d;
        }

        let [keys, values] = [&self.keys, &self.values].map(|all| all.slice(s![.., ..start + tokens, ..]));
        let scale = 1.0 / (size as f32).sqrt();
        let mixed = comprehend! {
            let product[h, t, s] = sum(qkv[t, 0, h, d] * keys[h, s, d] for d);
            let score[h, t, s] = product[h, t, s] * scale + if s <= start + t { 0.0 } else { f32::NEG_INFINITY };
            let top[h, t] = max(score[h, t, s] for s);
            let weight[h, t, s] = (score[h, t, s] - top[h, t]).exp();
            let total[h, t] = sum(weight[h, t, s] for s);
            [t, h, d] = sum(weight[h, t, s] * values[h, s, d] for s) / total[h, t]
        };
        mixed.into_shape([tokens, heads * size])
    }
}

struct Block {
    attention_norm: Norm,
    attention_in: Linear,
    attention_out: Linear,
    network_norm: Norm,
    network_in: Linear,
    network_out: Linear,
}

impl Block {
    fn load(file: &Checkpoint, layer: usize, config: &Config) -> Result<Self> {
        let (width, inner) = (config.width, config.inner_width());
        let norm = |name| Norm::load(file, &format!("h.{layer}.{name}"), config);
        let linear = |name, inputs, outputs| Linear::load(file, &format!("h.{layer}.{name}"), inputs, outputs);
        Ok(Self {
            attention_norm: norm("ln_1")?,
            attention_in: linear("attn.c_attn", width, 3 * width)?,
            attention_out: linear("attn.c_proj", width, width)?,
            network_norm: norm("ln_2")?,
            network_in: linear("mlp.c_fc", width, inner)?,
            network_out: linear("mlp.c_proj", inner, width)?,
        })
    }

    fn update(&self, stream: &mut Rows, memory: &mut Memory, start: usize) {
        let mixed = memory.attend(self.attention_in.apply(&self.attention_norm.apply(stream)), start);
        self.attention_out.add_to(stream, &mixed);
        let hidden = self.network_in.apply_gelu(&self.network_norm.apply(stream));
        self.network_out.add_to(stream, &hidden);
    }
}

/// The keys and values of the tokens that a model has read. It is allocated once, and written in place.
pub struct Cache {
    layers: Vec<Memory>,
    len: usize,
    capacity: usize,
}

impl Cache {
    /// Whether there is no room for another token.
    pub fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

/// A GPT-2 language model of any size.
pub struct Gpt2 {
    config: Config,
    embedding: Tensor<f32, R2>,
    positions: Tensor<f32, R2>,
    blocks: Vec<Block>,
    norm: Norm,
}

impl Gpt2 {
    /// Reads the weights onto `device`.
    pub fn load(source: &Source, device: Device) -> Result<Self> {
        let config = Config::read(&source.file("config.json")?)?;
        let file = Checkpoint::open(source.file("model.safetensors")?, device)?;
        Ok(Self {
            embedding: file.get("wte.weight", [config.vocabulary, config.width])?,
            positions: file.get("wpe.weight", [config.context, config.width])?,
            blocks: (0..config.layers).map(|layer| Block::load(&file, layer, &config)).collect::<Result<_>>()?,
            norm: Norm::load(&file, "ln_f", &config)?,
            config,
        })
    }

    /// The model's sizes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// An empty cache, with room for the longest text.
    pub fn cache(&self) -> Result<Cache> {
        let Config { heads, context, width, .. } = self.config;
        let zeros = || Tensor::zeros_on([heads, context, width / heads], self.embedding.device());
        let layers = self.blocks.iter().map(|_| Ok(Memory { keys: zeros()?, values: zeros()? }));
        Ok(Cache { layers: layers.collect::<Result<_>>()?, len: 0, capacity: context })
    }

    /// Reads `tokens` after those in `cache`, and gives the logits of the token that follows them.
    pub fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor<f32, R1>> {
        let (start, Config { context, vocabulary, .. }) = (cache.len, &self.config);
        let end = start + tokens.len();
        let highest = tokens.iter().max().context("there is no token to read")?;
        ensure!((*highest as usize) < *vocabulary, "token {highest} is outside the vocabulary of {vocabulary}");
        ensure!(end <= *context, "the text has {end} tokens, but the model reads at most {context}");

        let mut stream = comprehend!([t, c] = self.embedding[tokens[t], c] + self.positions[start + t, c]);
        for (block, memory) in self.blocks.iter().zip(&mut cache.layers) {
            block.update(&mut stream, memory, start);
        }
        cache.len = end;
        let last = self.norm.apply(&stream.slice(s![-1.., ..]));
        Ok(comprehend!([v] = sum(self.embedding[v, c] * last[0, c] for c)))
    }
}

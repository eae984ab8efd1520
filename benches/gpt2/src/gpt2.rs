//! GPT-2: learnt positions, layer norms and GELU.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tensor::prelude::*;
use tensor::ufuncs::gelu_tanh;

use crate::attention::{Memory, Place};
use crate::checkpoint::{Checkpoint, require};
use crate::matrix::{Linear, Matrix, Rows};
use crate::{Model, Outline, Source, Weights};

/// What a GPT-2's `config.json` says.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Config {
    /// The number of blocks.
    #[serde(rename = "n_layer")]
    pub layers: usize,
    /// The number of attention heads in a block.
    #[serde(rename = "n_head")]
    pub heads: usize,
    /// The length of a token's vector.
    #[serde(rename = "n_embd")]
    pub width: usize,
    /// The most tokens that a text can have.
    #[serde(rename = "n_positions")]
    pub context: usize,
    /// The number of different tokens.
    #[serde(rename = "vocab_size")]
    pub vocabulary: usize,
    /// The token that separates texts.
    #[serde(rename = "eos_token_id")]
    pub end_of_text: u32,
    /// What a layer norm adds to the variance.
    #[serde(rename = "layer_norm_epsilon")]
    pub epsilon: f32,
    /// The width inside a block's feed-forward network, unless that is four times `width`.
    #[serde(rename = "n_inner")]
    pub inner: Option<usize>,
}

impl Config {
    /// DistilGPT-2's sizes.
    pub const DISTILGPT2: Self = Self {
        layers: 6,
        heads: 12,
        width: 768,
        context: 1024,
        vocabulary: 50257,
        end_of_text: 50256,
        epsilon: 1e-5,
        inner: None,
    };

    pub(crate) fn inner_width(&self) -> usize {
        self.inner.unwrap_or(4 * self.width)
    }

    fn parse(json: Value) -> Result<Self> {
        let assumed = json!({
            "model_type": "gpt2",
            "activation_function": "gelu_new",
            "scale_attn_weights": true,
            "scale_attn_by_inverse_layer_idx": false,
            "tie_word_embeddings": true,
        });
        require(&json, &assumed)?;
        let config @ Self { width, heads, .. } = serde_json::from_value(json)?;
        ensure!(width > 0 && width.is_multiple_of(heads), "a width of {width} cannot be split into {heads} heads");
        Ok(config)
    }
}

struct Norm {
    gain: Tensor<f32, R1>,
    bias: Tensor<f32, R1>,
    epsilon: f32,
}

impl Norm {
    fn load(file: &Checkpoint, name: &str, config: &Config) -> Result<Self> {
        let get = |part| file.floats(&format!("{name}.{part}"), [config.width]);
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
        let linear = |name, inputs, outputs| -> Result<_> {
            let weight = file.transposed(&format!("h.{layer}.{name}.weight"), [inputs, outputs])?;
            Ok(Linear { weight, bias: Some(file.floats(&format!("h.{layer}.{name}.bias"), [outputs])?) })
        };
        Ok(Self {
            attention_norm: norm("ln_1")?,
            attention_in: linear("attn.c_attn", width, 3 * width)?,
            attention_out: linear("attn.c_proj", width, width)?,
            network_norm: norm("ln_2")?,
            network_in: linear("mlp.c_fc", width, inner)?,
            network_out: linear("mlp.c_proj", inner, width)?,
        })
    }

    fn update(&self, stream: &mut Rows, memory: &mut Memory, place: &Place<'_>) {
        let ([tokens, _], [heads, _, size]) = (stream.shape(), memory.values.shape());
        let all = self.attention_in.apply(&self.attention_norm.apply(stream)).into_shape([tokens, 3, heads, size]);
        *stream += self.attention_out.apply(&memory.attend([0, 1, 2].map(|part| all.index_axis(1, part)), place));
        let hidden = gelu_tanh(self.network_in.apply(&self.network_norm.apply(stream)));
        *stream += self.network_out.apply(&hidden);
    }
}

/// A GPT-2 language model of any size.
pub struct Gpt2 {
    config: Config,
    outline: Outline,
    embedding: Matrix,
    positions: Tensor<f32, R2>,
    blocks: Vec<Block>,
    norm: Norm,
}

impl Gpt2 {
    /// Reads the weights onto `device`. Without `weights`, its matrices stay as they are stored.
    pub fn load(source: &Source, weights: Option<Weights>, device: Device) -> Result<Self> {
        let config @ Config { layers, heads, width, context, vocabulary, end_of_text, .. } =
            source.config(Config::parse)?;
        let file = Checkpoint::open(source, "transformer.", weights, device)?;
        let (head_size, start, ends) = (width / heads, end_of_text, vec![end_of_text]);
        Ok(Self {
            embedding: file.embedding("wte.weight", [vocabulary, width])?,
            positions: file.floats("wpe.weight", [context, width])?,
            blocks: (0..layers).map(|layer| Block::load(&file, layer, &config)).collect::<Result<_>>()?,
            norm: Norm::load(&file, "ln_f", &config)?,
            outline: Outline {
                layers,
                heads,
                head_size,
                context,
                vocabulary,
                start,
                ends,
                bytes: file.bytes(),
                device,
            },
            config,
        })
    }

    /// The model's sizes.
    pub fn config(&self) -> &Config {
        &self.config
    }
}

impl Model for Gpt2 {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn blocks(&self, tokens: &Tensor<u32, R1>, place: &Place<'_>, memories: &mut [Memory]) -> Rows {
        let mut stream = self.embedding.rows(tokens);
        comprehend!(stream[t, c] += self.positions[place.start[] + t, c] for t, c);
        for (block, memory) in self.blocks.iter().zip(memories) {
            block.update(&mut stream, memory, place);
        }
        stream
    }

    fn logits(&self, stream: &TensorRef<f32, R2>) -> Rows {
        self.embedding.apply(&self.norm.apply(stream))
    }
}

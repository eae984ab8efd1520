//! Llama and its kin: rotary positions, grouped queries, RMS norms and a gated network.

use anyhow::{Context, Result};
use tensor::prelude::*;

use crate::attention::{Memory, Place};
use crate::checkpoint::Checkpoint;
use crate::llama_config::Config;
use crate::matrix::{Linear, Matrix, Rows};
use crate::{Model, Outline, Source, Weights};

struct Norm {
    gain: Tensor<f32, R1>,
    epsilon: f32,
}

impl Norm {
    fn load(file: &Checkpoint, name: &str, config: &Config) -> Result<Self> {
        Ok(Self { gain: file.floats(&format!("{name}.weight"), [config.width])?, epsilon: config.epsilon })
    }

    fn apply(&self, x: &TensorRef<f32, R2>) -> Rows {
        comprehend! {
            let scale[t] = 1.0 / (mean(x[t, c] * x[t, c] for c) + self.epsilon).sqrt();
            [t, c] = x[t, c] * scale[t] * self.gain[c]
        }
    }
}

/// The rotation of each pair of features, for each token.
struct Rotary {
    cos: Rows,
    /// It is negated for the first of the pair.
    sin: Tensor<f32, R3>,
    /// GGUF files put the two of a pair side by side, and others put them half a head apart.
    is_interleaved: bool,
}

impl Rotary {
    /// Splits rows into heads, and rotates each.
    fn apply(&self, x: Rows) -> Tensor<f32, R3> {
        let ([tokens, width], [_, pairs], Self { cos, sin, .. }) = (x.shape(), self.cos.shape(), self);
        let heads = width / (2 * pairs);
        let x = x.into_shape(if self.is_interleaved { [tokens, heads, pairs, 2] } else { [tokens, heads, 2, pairs] });
        let x = if self.is_interleaved { x.permute([0, 1, 3, 2]) } else { x.view() };
        let other = x.slice(s![.., .., ..;-1, ..]);
        let turned = comprehend!([t, h, p, d] = x[t, h, p, d] * cos[t, d] + other[t, h, p, d] * sin[t, p, d]);
        turned.into_shape([tokens, heads, 2 * pairs])
    }
}

struct Block {
    attention_norm: Norm,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_out: Linear,
    network_norm: Norm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Block {
    fn load(file: &Checkpoint, layer: usize, config: &Config) -> Result<Self> {
        let Config { width, inner, heads, shared_heads, head_size, .. } = *config;
        let name = |[usual, gguf]: [&str; 2]| match file.gguf() {
            None => format!("layers.{layer}.{usual}"),
            Some(_) => format!("blk.{layer}.{gguf}"),
        };
        let linear = |names, outputs, inputs| -> Result<_> {
            let weight = file.matrix(&format!("{}.weight", name(names)), [outputs, inputs])?;
            let bias = file.find(&format!("{}.bias", name(names))).map(|own| file.floats(&own, [outputs]));
            Ok(Linear { weight, bias: bias.transpose()? })
        };
        Ok(Self {
            attention_norm: Norm::load(file, &name(["input_layernorm", "attn_norm"]), config)?,
            query: linear(["self_attn.q_proj", "attn_q"], heads * head_size, width)?,
            key: linear(["self_attn.k_proj", "attn_k"], shared_heads * head_size, width)?,
            value: linear(["self_attn.v_proj", "attn_v"], shared_heads * head_size, width)?,
            attention_out: linear(["self_attn.o_proj", "attn_output"], width, heads * head_size)?,
            network_norm: Norm::load(file, &name(["post_attention_layernorm", "ffn_norm"]), config)?,
            gate: linear(["mlp.gate_proj", "ffn_gate"], inner, width)?,
            up: linear(["mlp.up_proj", "ffn_up"], inner, width)?,
            down: linear(["mlp.down_proj", "ffn_down"], width, inner)?,
        })
    }

    fn update(&self, stream: &mut Rows, memory: &mut Memory, rotary: &Rotary, place: &Place<'_>) {
        let x = self.attention_norm.apply(stream);
        let (q, k) = (rotary.apply(self.query.apply(&x)), rotary.apply(self.key.apply(&x)));
        let v = self.value.apply(&x).into_shape(k.shape());
        *stream += self.attention_out.apply(&memory.attend([q.view(), k.view(), v.view()], place));

        let x = self.network_norm.apply(stream);
        let (mut gate, up) = (self.gate.apply(&x), self.up.apply(&x));
        comprehend!(gate[t, i] = gate[t, i] / (1.0 + (-gate[t, i]).exp()) * up[t, i] for t, i);
        *stream += self.down.apply(&gate);
    }
}

/// A Llama-style language model of any size.
pub struct Llama {
    outline: Outline,
    embedding: Matrix,
    /// The matrix that gives the logits, unless the embedding does.
    head: Option<Matrix>,
    frequencies: Tensor<f32, R1>,
    is_interleaved: bool,
    blocks: Vec<Block>,
    norm: Norm,
}

impl Llama {
    /// Reads the weights onto `device`. Without `weights`, its matrices stay as they are stored.
    pub fn load(source: &Source, weights: Option<Weights>, device: Device) -> Result<Self> {
        let open = || Checkpoint::open(source, "model.", weights, device);
        let (config, file, [embedding, head, norm]) = if let Some(path) = source.gguf()? {
            let file = open()?;
            let config =
                Config::from_gguf(file.gguf().expect("it is one")).with_context(|| path.display().to_string())?;
            (config, file, ["token_embd.weight", "output.weight", "output_norm"])
        } else {
            (source.config(Config::parse)?, open()?, ["embed_tokens.weight", "lm_head.weight", "norm"])
        };
        let Config { layers, width, shared_heads: heads, head_size, context, vocabulary, start, .. } = config;
        let mut frequencies = Tensor::from_fn([head_size / 2], |[pair]| config.frequency(pair)).to(device)?;
        if let Some(name) = file.find("rope_freqs.weight") {
            frequencies /= file.floats::<R1>(&name, [head_size / 2])?;
        }
        // Converting a matrix holds it twice, so the largest come first.
        Ok(Self {
            embedding: file.embedding(embedding, [vocabulary, width])?,
            head: (!config.is_tied).then(|| file.embedding(head, [vocabulary, width])).transpose()?,
            frequencies,
            is_interleaved: file.gguf().is_some(),
            blocks: (0..layers).map(|layer| Block::load(&file, layer, &config)).collect::<Result<_>>()?,
            norm: Norm::load(&file, norm, &config)?,
            outline: Outline {
                layers,
                heads,
                head_size,
                context,
                vocabulary,
                start,
                ends: config.ends,
                bytes: file.bytes(),
                device,
            },
        })
    }
}

impl Model for Llama {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn blocks(&self, tokens: &Tensor<u32, R1>, place: &Place<'_>, memories: &mut [Memory]) -> Rows {
        let angle = comprehend!([t, d] = (place.start[] + t) as f32 * self.frequencies[d] for t in 0..tokens.len());
        let sin = comprehend!([t, p, d] = (2 * p - 1) as f32 * angle[t, d].sin() for p in 0..2);
        let rotary = Rotary { cos: angle.cos(), sin, is_interleaved: self.is_interleaved };
        let mut stream = self.embedding.rows(tokens);
        for (block, memory) in self.blocks.iter().zip(memories) {
            block.update(&mut stream, memory, &rotary, place);
        }
        stream
    }

    fn logits(&self, stream: &TensorRef<f32, R2>) -> Rows {
        self.head.as_ref().unwrap_or(&self.embedding).apply(&self.norm.apply(stream))
    }
}

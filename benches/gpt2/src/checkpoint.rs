//! Reading a model's sizes and weights, and checking that they agree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tensor::io::SafeTensors;
use tensor::prelude::*;

/// What `config.json` says.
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

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let json: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
            // Another value would load without complaint, and give wrong logits.
            let assumed = serde_json::json!({
                "model_type": "gpt2",
                "activation_function": "gelu_new",
                "scale_attn_weights": true,
                "scale_attn_by_inverse_layer_idx": false,
                "tie_word_embeddings": true,
            });
            for (key, value) in assumed.as_object().into_iter().flatten() {
                let given = json.get(key).unwrap_or(value);
                ensure!(given == value, "`{key}` is {given}, but only {value} is supported");
            }
            let config @ Self { width, heads, .. } = serde_json::from_value(json)?;
            ensure!(width > 0 && width.is_multiple_of(heads), "a width of {width} cannot be split into {heads} heads");
            Ok(config)
        };
        parse().with_context(|| path.display().to_string())
    }
}

/// An open `model.safetensors`.
pub(crate) struct Checkpoint {
    path: PathBuf,
    file: SafeTensors,
    /// Some checkpoints hold the network alone, and some hold it as a field of a language model.
    prefix: &'static str,
    device: Device,
}

impl Checkpoint {
    pub fn open(path: PathBuf, device: Device) -> Result<Self> {
        let file = SafeTensors::open(&path)?;
        let prefix = if file.names().contains(&"transformer.wte.weight") { "transformer." } else { "" };
        Ok(Self { path, file, prefix, device })
    }

    /// A weight of this shape, as `f32` on the device.
    pub fn get<R: Rank>(&self, name: &str, shape: R::Shape) -> Result<Tensor<f32, R>> {
        let name = format!("{}{name}", self.prefix);
        let stored = self.file.get_any(&name)?;
        let (path, found) = (self.path.display(), stored.shape());
        ensure!(found == shape.as_ref(), "{path}: `{name}` has shape {found:?}, but the configuration needs {shape:?}");
        let weight = if stored.dtype() == DType::F32 { stored.into_tensor()? } else { stored.cast().into_rank()? };
        Ok(weight.to(self.device)?)
    }
}

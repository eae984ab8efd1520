//! The sizes of a Llama-style model, from `config.json` or from a GGUF file's metadata.

use std::f32::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tensor::io::{Gguf, GgufValue};

use crate::checkpoint::require;

/// The most features in a head. A claimed size is not allocated until it is checked against a tensor.
const MOST_FEATURES: usize = 1 << 16;

pub(crate) struct Config {
    pub layers: usize,
    pub width: usize,
    pub inner: usize,
    /// The heads of the queries, and those of the keys and values.
    pub heads: usize,
    pub shared_heads: usize,
    pub head_size: usize,
    pub context: usize,
    pub vocabulary: usize,
    pub epsilon: f32,
    pub is_tied: bool,
    pub start: u32,
    pub ends: Vec<u32>,
    theta: f32,
    scaling: Scaling,
}

/// How rotary frequencies are lowered for a longer context.
enum Scaling {
    Linear(f32),
    Llama3(Llama3),
}

#[derive(Deserialize)]
struct Llama3 {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

#[derive(Deserialize)]
struct Json {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    vocab_size: usize,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
    bos_token_id: Option<u32>,
}

impl Config {
    pub fn parse(json: Value) -> Result<Self> {
        let kind = &json["model_type"];
        let is_known = ["llama", "mistral", "qwen2"].iter().any(|own| kind == own);
        ensure!(is_known, r#"`model_type` is {kind}, but only "llama", "mistral", "qwen2" and "gpt2" are supported"#);
        require(&json, &json!({ "hidden_act": "silu", "partial_rotary_factor": 1.0 }))?;

        let rotary = if json["rope_scaling"].is_object() { &json["rope_scaling"] } else { &json["rope_parameters"] };
        let theta = rotary["rope_theta"].as_f64().or(json["rope_theta"].as_f64()).unwrap_or(1e4) as f32;
        let scaling = match rotary["rope_type"].as_str().or(rotary["type"].as_str()) {
            None | Some("default") => Scaling::Linear(1.0),
            Some("linear") => {
                Scaling::Linear(rotary["factor"].as_f64().context("the rotary scaling has no `factor`")? as f32)
            }
            Some("llama3") => Scaling::Llama3(Llama3::deserialize(rotary)?),
            Some(other) => bail!("rotary scaling of the type `{other}` is not supported"),
        };
        let ends = match &json["eos_token_id"] {
            all @ Value::Array(_) => Vec::deserialize(all)?,
            one => Vec::from_iter(Option::<u32>::deserialize(one)?),
        };
        let own = Json::deserialize(&json)?;
        // Within one window, a sliding mask hides nothing.
        let window = own.sliding_window.filter(|_| own.use_sliding_window != Some(false));
        Self {
            layers: own.num_hidden_layers,
            width: own.hidden_size,
            inner: own.intermediate_size,
            heads: own.num_attention_heads,
            shared_heads: own.num_key_value_heads.unwrap_or(own.num_attention_heads),
            head_size: own.head_dim.unwrap_or(own.hidden_size / own.num_attention_heads.max(1)),
            context: own.max_position_embeddings.min(window.unwrap_or(usize::MAX)),
            vocabulary: own.vocab_size,
            epsilon: own.rms_norm_eps,
            is_tied: own.tie_word_embeddings,
            start: own.bos_token_id.or(ends.first().copied()).unwrap_or(0),
            ends,
            theta,
            scaling,
        }
        .checked()
    }

    pub fn from_gguf(file: &Gguf) -> Result<Self> {
        let get = |key: &str| file.metadata().get(key);
        let architecture = get("general.architecture").and_then(GgufValue::as_str).unwrap_or_default();
        ensure!(architecture == "llama", "the architecture is `{architecture}`, but only `llama` is supported");
        let count = |key: &str| {
            let value = get(&format!("llama.{key}")).and_then(GgufValue::as_u64).and_then(|own| own.try_into().ok());
            value.with_context(|| format!("there is no count `llama.{key}`"))
        };
        let float = |key: &str| get(&format!("llama.{key}")).and_then(GgufValue::as_f64).map(|own| own as f32);
        let token = |name: &str| get(&format!("tokenizer.ggml.{name}_token_id"))?.as_u64()?.try_into().ok();

        ensure!(count("expert_count").unwrap_or(0) == 0, "a mixture of experts is not supported");
        let (width, heads): (usize, usize) = (count("embedding_length")?, count("attention.head_count")?);
        let head_size = count("attention.key_length").unwrap_or(width / heads.max(1));
        ensure!(count("rope.dimension_count").unwrap_or(head_size) == head_size, "only part of each head is rotated");
        let scaling = match get("llama.rope.scaling.type").and_then(GgufValue::as_str) {
            Some("none") => 1.0,
            None | Some("linear") => float("rope.scaling.factor").or(float("rope.scale_linear")).unwrap_or(1.0),
            Some(other) => bail!("rotary scaling of the type `{other}` is not supported"),
        };
        Self {
            layers: count("block_count")?,
            width,
            inner: count("feed_forward_length")?,
            heads,
            shared_heads: count("attention.head_count_kv").unwrap_or(heads),
            head_size,
            context: count("context_length")?,
            vocabulary: *file
                .shape("token_embd.weight")
                .and_then(<[_]>::first)
                .context("there is no `token_embd.weight`")?,
            epsilon: float("attention.layer_norm_rms_epsilon")
                .context("there is no `llama.attention.layer_norm_rms_epsilon`")?,
            is_tied: file.shape("output.weight").is_none(),
            start: token("bos").unwrap_or(0),
            ends: ["eos", "eot", "eom"].into_iter().filter_map(token).collect(),
            theta: float("rope.freq_base").unwrap_or(1e4),
            scaling: Scaling::Linear(scaling),
        }
        .checked()
    }

    fn checked(self) -> Result<Self> {
        let Self { heads, shared_heads, head_size, .. } = self;
        ensure!((1..=MOST_FEATURES).contains(&heads), "there are {heads} heads");
        ensure!(heads.is_multiple_of(shared_heads), "{heads} heads cannot share {shared_heads} heads of keys evenly");
        let has_pairs = (2..=MOST_FEATURES).contains(&head_size) && head_size.is_multiple_of(2);
        ensure!(has_pairs, "a head of {head_size} features cannot be rotated in pairs");
        Ok(self)
    }

    /// The angle by which a pair of features turns from one position to the next.
    pub fn frequency(&self, pair: usize) -> f32 {
        let plain = 1.0 / self.theta.powf((2 * pair) as f32 / self.head_size as f32);
        match &self.scaling {
            Scaling::Linear(factor) => plain / factor,
            Scaling::Llama3(own) => {
                let turns = own.original_max_position_embeddings * plain / TAU;
                let kept =
                    ((turns - own.low_freq_factor) / (own.high_freq_factor - own.low_freq_factor)).clamp(0.0, 1.0);
                (1.0 - kept) * plain / own.factor + kept * plain
            }
        }
    }
}

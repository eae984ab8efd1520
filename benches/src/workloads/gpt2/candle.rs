//! GPT-2 in candle-core, with a cache that is written in place, and logits for the last position only.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Result, Tensor};
use tensor_gpt2::Config;

pub struct Gpt2 {
    config: Config,
    weights: HashMap<String, Tensor>,
    /// Each block's keys and values, by head, position and feature.
    cache: Vec<[Tensor; 2]>,
    /// What is added to the scores, to hide later positions.
    mask: Tensor,
}

impl Gpt2 {
    pub fn load(path: &Path, config: &Config) -> Result<Self> {
        let Config { layers, heads, context, width, .. } = *config;
        let weights = candle_core::safetensors::load(path, &Device::Cpu)?.into_iter();
        let weights = weights.map(|(name, weight)| (name.replace("transformer.", ""), weight)).collect();
        let zeros = || Tensor::zeros((heads, context, width / heads), DType::F32, &Device::Cpu);
        let cache = (0..layers).map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?;
        let mask = Tensor::tril2(context, DType::F32, &Device::Cpu)?.log()?;
        Ok(Self { config: config.clone(), weights, cache, mask })
    }

    fn parameters(&self, name: &str) -> [&Tensor; 2] {
        ["weight", "bias"].map(|part| &self.weights[&format!("{name}.{part}")])
    }

    fn norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [gain, bias] = self.parameters(name);
        let centred = x.broadcast_sub(&x.mean_keepdim(1)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(1)? + f64::from(self.config.epsilon))?.sqrt()?;
        centred.broadcast_div(&deviation)?.broadcast_mul(gain)?.broadcast_add(bias)
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.parameters(name);
        x.matmul(weight)?.broadcast_add(bias)
    }

    fn attend(&self, block: usize, projected: &Tensor, start: usize) -> Result<Tensor> {
        let (tokens, Config { heads, width, .. }) = (projected.dim(0)?, &self.config);
        let qkv = projected.reshape((tokens, 3, *heads, ()))?.permute((1, 2, 0, 3))?.contiguous()?;
        let [keys, values] = &self.cache[block];
        keys.slice_set(&qkv.get(1)?, 1, start)?;
        values.slice_set(&qkv.get(2)?, 1, start)?;

        let (keys, values) = (keys.narrow(1, 0, start + tokens)?, values.narrow(1, 0, start + tokens)?);
        let mut scores = (qkv.get(0)? / ((width / heads) as f64).sqrt())?.matmul(&keys.t()?)?;
        if tokens > 1 {
            scores = scores
                .broadcast_add(&self.mask.narrow(0, start, tokens)?.narrow(1, 0, start + tokens)?.contiguous()?)?;
        }
        let weights = scores.broadcast_sub(&scores.max_keepdim(2)?)?.exp()?;
        weights.matmul(&values)?.broadcast_div(&weights.sum_keepdim(2)?)?.transpose(0, 1)?.reshape((tokens, *width))
    }

    /// The logits after `tokens`, which begin at position `start`.
    pub fn read(&self, tokens: &[u32], start: usize) -> Result<Tensor> {
        let (embedding, positions) = (&self.weights["wte.weight"], &self.weights["wpe.weight"]);
        let embedded = embedding.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?;
        let mut x = (embedded + positions.narrow(0, start, tokens.len())?)?;
        for block in 0..self.config.layers {
            let name = |layer| format!("h.{block}.{layer}");
            let projected = self.linear(&name("attn.c_attn"), &self.norm(&name("ln_1"), &x)?)?;
            x = (x + self.linear(&name("attn.c_proj"), &self.attend(block, &projected, start)?)?)?;
            let hidden = self.linear(&name("mlp.c_fc"), &self.norm(&name("ln_2"), &x)?)?.gelu()?;
            x = (x + self.linear(&name("mlp.c_proj"), &hidden)?)?;
        }
        self.norm("ln_f", &x.narrow(0, tokens.len() - 1, 1)?)?.matmul(&embedding.t()?)?.squeeze(0)
    }

    /// The `steps` likeliest tokens in turn after `token`, which is at position `start`.
    pub fn decode(&self, mut token: u32, start: usize, steps: usize) -> Result<Tensor> {
        let mut tokens = Vec::new();
        for position in start..start + steps {
            token = self.read(&[token], position)?.argmax(0)?.to_scalar()?;
            tokens.push(token);
        }
        Tensor::new(tokens, &Device::Cpu)
    }
}

//! What every language model does: it reads tokens after those in a cache, and gives the logits of the next.

use anyhow::{Context, Result, ensure};
use tensor::prelude::*;

use crate::attention::{Memory, Place};
use crate::{Gpt2, Llama, Source, Weights};

/// A long prompt is read in parts of this many tokens, which bounds the memory of the activations.
const PART: usize = 256;

/// The sizes and the special tokens of a model.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The number of blocks.
    pub layers: usize,
    /// The heads of keys and values in a block.
    pub heads: usize,
    /// The features of a head.
    pub head_size: usize,
    /// The most tokens that a text can have.
    pub context: usize,
    /// The number of different tokens.
    pub vocabulary: usize,
    /// The token that a text of the model's own starts with.
    pub start: u32,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
    /// The bytes of all the weights.
    pub bytes: usize,
    /// Where they are.
    pub device: Device,
}

/// The keys and values of the tokens that a model has read. It is allocated once, and written in place.
pub struct Cache {
    pub(crate) layers: Vec<Memory>,
    pub(crate) len: usize,
    pub(crate) capacity: usize,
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

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.layers.iter().map(|own| size_of::<f32>() * (own.keys.len() + own.values.len())).sum()
    }
}

/// A network with its weights. Every step is a kernel, so it runs wherever those are.
pub trait Model {
    /// Its sizes.
    fn outline(&self) -> &Outline;

    /// Runs the blocks over some tokens, and gives the vector of each.
    #[doc(hidden)]
    fn blocks(&self, tokens: &Tensor<u32, R1>, place: &Place<'_>, memories: &mut [Memory]) -> Tensor<f32, R2>;

    /// The logits that follow each such vector.
    #[doc(hidden)]
    fn logits(&self, stream: &TensorRef<f32, R2>) -> Tensor<f32, R2>;

    /// An empty cache, with room for that many tokens, or for the longest text if that is less.
    fn cache(&self, tokens: usize) -> Result<Cache> {
        let Outline { layers, heads, head_size, context, device, .. } = *self.outline();
        let capacity = tokens.min(context);
        let zeros = |shape| Tensor::zeros_on(shape, device);
        let layers = (0..layers).map(|_| {
            Ok(Memory { keys: zeros([heads, head_size, capacity])?, values: zeros([heads, capacity, head_size])? })
        });
        Ok(Cache { layers: layers.collect::<Result<_>>()?, len: 0, capacity })
    }

    /// Reads `tokens` after those in `cache`, and gives the logits of the token that follows them.
    fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor<f32, R1>> {
        let (&Outline { vocabulary, device, .. }, end) = (self.outline(), cache.len + tokens.len());
        let highest = tokens.iter().max().context("there is no token to read")?;
        ensure!((*highest as usize) < vocabulary, "token {highest} is outside the vocabulary of {vocabulary}");
        ensure!(end <= cache.capacity, "the text has {end} tokens, but the model reads at most {}", cache.capacity);

        let mut stream = Tensor::zeros([0, 0]);
        for part in tokens.chunks(PART) {
            let (start, part) =
                (Tensor::full([], cache.len as i64).to(device)?, Tensor::from(part.to_vec()).to(device)?);
            stream = self.blocks(&part, &Place { start: &start, latest: cache.len }, &mut cache.layers);
            cache.len += part.len();
        }
        Ok(self.logits(&stream.slice(s![-1.., ..])).into_shape([vocabulary]))
    }
}

/// Reads a model of either kind onto `device`. Without `weights`, its matrices stay as they are stored.
pub fn load(source: &Source, weights: Option<Weights>, device: Device) -> Result<Box<dyn Model>> {
    if source.gguf()?.is_none() && source.config(|json| Ok(json.get("model_type").is_none_or(|own| own == "gpt2")))? {
        return Ok(Box::new(Gpt2::load(source, weights, device)?));
    }
    Ok(Box::new(Llama::load(source, weights, device)?))
}

//! Adds to a text a token at a time. On a device, each is one replay of a recorded step.

use anyhow::{Result, ensure};
use tensor::Graph;
use tensor::prelude::*;

use crate::attention::Place;
use crate::{Cache, Model, Sampler};

/// All that a step reads or changes.
struct State {
    cache: Cache,
    sampler: Sampler,
    /// The last token, and its position.
    token: Tensor<u32, R1>,
    position: Tensor<i64, R0>,
}

/// Writes the tokens that follow those in a cache.
pub struct Writer<'a>(Graph<'a, State>);

impl<'a> Writer<'a> {
    /// It goes on from `token`, which the model is yet to read.
    pub fn new(model: &'a dyn Model, cache: Cache, sampler: Sampler, token: u32) -> Result<Self> {
        let (device, vocabulary) = (model.outline().device, model.outline().vocabulary);
        ensure!((token as usize) < vocabulary, "token {token} is outside the vocabulary of {vocabulary}");
        let (token, position) = (tensor![token].to(device)?, Tensor::full([], cache.len as i64).to(device)?);
        let step = move |State { cache, sampler, token, position }: &mut State| {
            // A recording serves every position, so it attends to the whole cache, and masks what is later.
            let latest = if device == Device::Cpu { cache.len } else { cache.capacity - 1 };
            let stream = model.blocks(token, &Place { start: position, latest }, &mut cache.layers);
            token.assign(sampler.draw(&model.logits(&stream).index_axis(0, 0)));
            *position += 1;
        };
        Ok(Self(Graph::new(device, State { cache, sampler, token, position }, step)))
    }

    /// Forgets all but the first `len` tokens, and goes on from `token`. The recording is kept.
    pub fn rewind(&mut self, len: usize, token: u32) {
        let State { cache, token: last, position, .. } = &mut *self.0;
        cache.truncate(len);
        last.fill(token);
        position.fill(cache.len as i64);
    }

    /// The next token, unless the cache is full.
    pub fn write(&mut self) -> Result<Option<u32>> {
        if self.0.cache.is_full() {
            return Ok(None);
        }
        self.0.replay()?;
        self.0.cache.len += 1;
        Ok(self.0.token.to_vec().pop())
    }
}

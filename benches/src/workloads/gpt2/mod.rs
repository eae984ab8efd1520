//! DistilGPT-2 reads a prompt, then writes greedily. Our side is the model of `benches/gpt2`.

mod candle;

use std::env;
use std::path::PathBuf;

use tensor::prelude::*;
use tensor_gpt2::{DISTILGPT2, Gpt2, Model, Sampler, Source};

use super::Workload;
use crate::contest::Contest;
use crate::input::Input;

const PROMPT: usize = 128;
const STEPS: usize = 64;

pub fn workloads() -> Vec<Workload> {
    vec![Workload::new("gpt2/prompt", prompt), Workload::new("gpt2/decode", decode)]
}

/// Our model, the file of its weights, and a prompt. A random model's file lasts only as long as the source.
fn inputs(contest: &mut Contest) -> (Gpt2, PathBuf, Input<i64, 1>, Source) {
    let load = || -> anyhow::Result<_> {
        let source = Source::new(env::var_os("GPT2_MODEL").unwrap_or(DISTILGPT2.into()))?;
        Ok((Gpt2::load(&source, None, Device::Cpu)?, source.file("model.safetensors")?, source))
    };
    let (model, weights, source) =
        load().unwrap_or_else(|error| panic!("{error:#}; $GPT2_MODEL can name a folder, or be `random`"));
    let tokens = contest.uniform([PROMPT], 0.0..model.config().vocabulary as f64);
    (model, weights, tokens, source)
}

/// Fills the cache, and gives the logits after the prompt.
fn prompt(contest: &mut Contest) {
    let (model, weights, tokens, _source) = inputs(contest);
    let config = model.config();
    contest.python("gpt2_prompt", &[&weights, &config.heads, &tokens]);
    let tokens = tokens.tensor().cast::<u32>().to_vec();

    let theirs = || (candle::Gpt2::load(&weights, config).unwrap(), tokens.clone());
    contest.peer("candle", theirs, |(model, tokens)| model.read(tokens, 0));

    let mut cache = model.cache(PROMPT).unwrap();
    contest.ours(move || {
        cache.truncate(0);
        model.read(&tokens, &mut cache).unwrap()
    });
}

/// With all but the last token of the prompt in the cache, makes one pass for each new token.
fn decode(contest: &mut Contest) {
    let (model, weights, tokens, _source) = inputs(contest);
    let config = model.config();
    contest.python("gpt2_decode", &[&weights, &config.heads, &tokens, &STEPS]);
    let mut tokens = tokens.tensor().cast::<u32>().to_vec();
    let last = tokens.pop().expect("the prompt is not empty");

    let theirs = || {
        let model = candle::Gpt2::load(&weights, config).unwrap();
        model.read(&tokens, 0).unwrap();
        model
    };
    contest.peer("candle", theirs, move |model| model.decode(last, PROMPT - 1, STEPS));

    let (mut cache, mut sampler) = (model.cache(PROMPT + STEPS).unwrap(), Sampler::new(0.0, 0, Device::Cpu).unwrap());
    model.read(&tokens, &mut cache).unwrap();
    contest.ours(move || {
        cache.truncate(PROMPT - 1);
        let mut token = last;
        Tensor::from_fn([STEPS], |_| {
            token = sampler.choose(&model.read(&[token], &mut cache).unwrap());
            token
        })
    });
}

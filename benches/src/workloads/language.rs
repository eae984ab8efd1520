//! SmolLM2 in each format of weights, beside llama.cpp. Our side is the model of `benches/gpt2`.

use std::env;

use tensor::prelude::*;
use tensor_gpt2::{Llama, Model, SMOLLM2, Source};

use super::Workload;
use crate::contest::Contest;
use crate::input::Input;
use crate::suite::Suite;
use crate::values::Tolerance;

const PROMPT: usize = 128;
const STEPS: usize = 32;

/// The check needs a real text. After random tokens, the slightest rounding changes the logits.
const TEXT: &str = "A tensor is an array of numbers with any count of axes. A vector has one axis, and a matrix has two. \
    A language model keeps its weights in matrices, and reads a text as a list of tokens. ";

pub fn workloads() -> Vec<Workload> {
    let rows = |weights: &'static str| {
        [("prompt", 0, PROMPT, PROMPT), ("decode", PROMPT, PROMPT + STEPS, 1)].map(|(name, kept, len, each)| {
            let declare = move |contest: &mut Contest| {
                read(contest, weights, [kept, len, each]).unwrap_or_else(|error| panic!("{error:#}"))
            };
            Workload::of(Suite::LanguageModel, format!("language/{weights}/{name}"), declare)
        })
    };
    ["bf16", "q8", "q4"].into_iter().flat_map(rows).collect()
}

/// With the first `kept` of `len` tokens in the cache, reads the others `each` at a time, and gives the last logits.
fn read(contest: &mut Contest, weights: &str, [kept, len, each]: [usize; 3]) -> anyhow::Result<()> {
    let source = Source::new(env::var_os("LLAMA_MODEL").unwrap_or(SMOLLM2.into()))?;
    let tokens =
        source.tokenizer()?.encode(TEXT.repeat(8), true).map_err(anyhow::Error::from_boxed)?.get_ids()[..len].to_vec();

    crate::memory::start();
    let model = Llama::load(&source, Some(weights.parse()?), Device::Cpu)?;
    let mut cache = model.cache(len)?;
    model.read(&tokens[..PROMPT], &mut cache)?;
    contest.footprint = Some(crate::memory::stop() as f64 / (model.outline().bytes + cache.bytes()) as f64);

    // The peer reads the weights that loading has downloaded.
    let input = Input { shape: [len], data: tokens.iter().map(|&token| i64::from(token)).collect() };
    contest.python("language_model", &[&source.file("config.json")?, &weights, &input, &kept, &each]);
    // llama.cpp rounds the activations too.
    contest.tolerance = Tolerance { single: 0.2, outliers: 0.001 };
    contest.ours(move || {
        cache.truncate(kept);
        let logits = tokens[kept..].chunks(each).map(|part| model.read(part, &mut cache).unwrap());
        logits.reduce(|_, last| last).expect("there are tokens to read")
    });
    Ok(())
}

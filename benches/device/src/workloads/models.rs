//! Workloads of many launches: a recurrent layer, a training step and a language model.

use anyhow::{Context, Result, ensure};
use tensor::Graph;
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor_gpt2::{Config, Gpt2, Model, Sampler, Source, Writer};

use crate::bench::Bench;

/// The loss of this step is compared. It depends on the gradients and the updates of those before.
const CHECKED_STEP: usize = 6;

/// Both passes of a selective state-space layer: 8 sequences of 512 steps, with 512 channels of 16 states.
pub fn state_space(bench: &mut Bench) -> Result<()> {
    let (steps, batch, width, states) = (bench.side(512), 8, bench.side(512), 16);
    let a = bench.uniform([width, states], -2.0..0.0)?.require_grad();
    let mut leaf = |len, range| bench.uniform([steps, batch, len], range).map(Tensor::require_grad);
    let (x, dt) = (leaf(width, -1.0..1.0)?, leaf(width, 0.0..0.2)?);
    let (into, from) = (leaf(states, -1.0..1.0)?, leaf(states, -1.0..1.0)?);
    let gradients = || {
        let loss = comprehend! { #[grad]
            let h[t, b, d, n] =
                (dt[t, b, d] * a[d, n]).exp() * h[pad(t - 1), b, d, n] + dt[t, b, d] * x[t, b, d] * into[t, b, n] scan t;
            let y[t, b, d] = sum(h[t, b, d, n] * from[t, b, n] for n);
            sum(y[t, b, d] * y[t, b, d] for t, b, d)
        };
        loss.backward()
    };
    bench.check(gradients().get(&a).context("the loss depends on it")?)?;
    bench.race(None, &mut || _ = gradients())
}

/// A replayed step of Adam on a network of 784, 256, 256 and 10 units, with a batch of 64.
pub fn training_step(bench: &mut Bench) -> Result<()> {
    let (batch, units) = (64, [bench.side(784), bench.side(256), bench.side(256), 10]);
    let x = bench.uniform([batch, units[0]], -1.0..1.0)?.constant();
    let labels = bench.input(|rng| rng.integers([batch], 0..10i64))?;
    let mut layer = |n: usize| {
        let weights = bench.uniform([units[n + 1], units[n]], -0.1..0.1)?;
        anyhow::Ok((weights.require_grad(), bench.uniform([units[n + 1]], -0.1..0.1)?.require_grad()))
    };
    let state = ([layer(0)?, layer(1)?, layer(2)?], Adam::new(1e-4), Tensor::<f32, R0>::zeros_on([], bench.device)?);
    let mut graph = Graph::new(bench.device, state, |(layers, adam, last_loss)| {
        let [hidden @ .., (w, b)] = &*layers;
        let x = hidden
            .iter()
            .fold(x.clone(), |x, (w, b)| comprehend!(#[grad] [n, j] = (sum(x[n, i] * w[j, i] for i) + b[j]).tanh()));
        let loss = comprehend! { #[grad]
            let score[n, c] = sum(x[n, i] * w[c, i] for i) + b[c];
            mean(logsumexp(score[n, c] for c) - score[n, labels[n]] for n)
        };
        let gradients = loss.backward();
        *last_loss = loss.into_value();
        adam.step(layers, &gradients);
    });
    (0..CHECKED_STEP).try_for_each(|_| graph.replay())?;
    bench.check(&Tensor::<f32, R0>::full([], graph.2.item()))?;
    bench.race(None, &mut || graph.replay().expect("it has run before"))
}

/// With all but the last of 128 tokens in the cache, chooses 64 more, one replay each.
pub fn decode(bench: &mut Bench) -> Result<()> {
    let source = match std::env::var_os("GPT2_MODEL") {
        Some(model) => Source::new(model)?,
        None => {
            let full = Config::DISTILGPT2;
            let (width, vocabulary) = (full.heads * bench.side(full.width / full.heads), bench.side(full.vocabulary));
            Source::random(&Config { width, vocabulary, end_of_text: vocabulary as u32 - 1, ..full }, 0)?
        }
    };
    let (model, len, steps) = (Gpt2::load(&source, None, bench.device)?, bench.side(128), bench.side(64));
    let Config { heads, vocabulary, .. } = *model.config();
    let prompt = bench.input(|rng| rng.integers([len], 0..vocabulary as i64))?;
    let prompt: Vec<_> = prompt.iter().map(|&token| token as u32).collect();
    let (mut cache, mut sampler) = (model.cache(len + steps)?, Sampler::new(0.0, 0, bench.device)?);
    model.read(&prompt[..len - 1], &mut cache)?;

    // Rounding can break a near tie either way, so the peer reads our tokens, and the logits are compared.
    let (last, mut logits, mut tokens) = (prompt[len - 1], Vec::new(), Vec::new());
    for _ in 0..steps {
        let own = model.read(&[tokens.last().map_or(last, |&token| token as u32)], &mut cache)?;
        logits.extend(own.to_vec());
        tokens.push(i64::from(sampler.choose(&own)));
    }
    let logits = Tensor::from_fn([steps, vocabulary], |[step, token]| logits[step * vocabulary + token]);
    ensure!(logits.argmax_axis(1).to_vec() == tokens, "the device did not choose the likeliest tokens");
    bench.input(|_| Tensor::from_fn([steps], |[step]| tokens[step]))?;
    bench.input(|_| tensor![heads as i64])?;
    bench.file(source.file("model.safetensors")?);
    bench.check(&logits)?;

    let mut writer = Writer::new(&model, cache, sampler, last)?;
    let mut write = || {
        writer.rewind(len - 1, last);
        (0..steps).map(|_| Ok(i64::from(writer.write()?.context("the cache has room")?))).collect::<Result<Vec<_>>>()
    };
    ensure!(write()? == tokens, "the replays chose other tokens");
    bench.race(None, &mut || _ = write().expect("it has run before"))
}

//! Continues a text with a language model. Run with `--help` for the options.

mod options;
mod speller;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use tensor_gpt2::{Outline, Sampler, Source, Writer};

use options::Options;
use speller::Speller;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        // Whatever reads the text has had enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let Options { prompt, model, weights, device, count, temperature, seed } = Options::parse()?;
    let mut sampler = Sampler::new(temperature, seed, device)?;
    let source = Source::new(model)?;
    let tokenizer = source.tokenizer()?;
    let mut tokens = tokenizer.encode(prompt.as_str(), true).map_err(Error::from_boxed)?.get_ids().to_vec();
    let mut speller = Speller::new(tokenizer, &tokens);

    let model = tensor_gpt2::load(&source, weights, device)?;
    let Outline { context, start, ref ends, bytes, .. } = *model.outline();
    if tokens.is_empty() {
        tokens.push(start);
    }
    let given = tokens.len();
    ensure!(given <= context, "the prompt has {given} tokens, but the model reads at most {context}");

    let mut out = io::stdout().lock();
    let mut show = |text: &str| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    show(&prompt)?;

    let (mut cache, start) = (model.cache(given.saturating_add(count.get() - 1))?, Instant::now());
    let mut token = sampler.choose(&model.read(&tokens, &mut cache)?);
    let (reading, start) = (start.elapsed(), Instant::now());

    let cached = cache.bytes();
    let (mut writer, mut steps) = (Writer::new(&*model, cache, sampler, token)?, 0);
    while !ends.contains(&token) {
        show(&speller.step(token)?)?;
        let next = if steps + 1 < count.get() { writer.write()? } else { None };
        let Some(next) = next else { break };
        (token, steps) = (next, steps + 1);
    }
    let writing = start.elapsed();
    show("\n")?;

    if !ends.contains(&token) && steps + 1 < count.get() {
        eprintln!("stopped: the model reads at most {context} tokens");
    }
    eprint!("{device}: read {given} tokens at {:.1} tokens/s", given as f64 / reading.as_secs_f64());
    // The first new token comes from reading the prompt, so it is not in the second rate.
    if steps > 0 {
        eprint!(", wrote {} at {:.1} tokens/s", steps + 1, steps as f64 / writing.as_secs_f64());
    }
    eprintln!("; weights {:.1} MB, cache {:.1} MB", bytes as f64 / 1e6, cached as f64 / 1e6);
    Ok(())
}

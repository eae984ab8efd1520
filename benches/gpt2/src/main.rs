//! Continues a text with GPT-2. Run with `--help` for the options.

mod options;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use tensor_gpt2::{Gpt2, Sampler, Source};

use options::Options;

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
    let Options { prompt, model, device, count, temperature, seed } = Options::parse()?;
    let mut sampler = Sampler::new(temperature, seed, device)?;
    let source = Source::new(model)?;
    let (tokenizer, model) = (source.tokenizer()?, Gpt2::load(&source, device)?);
    let (context, end_of_text) = (model.config().context, model.config().end_of_text);

    let mut tokens = tokenizer.encode(prompt.as_str(), false).map_err(Error::from_boxed)?.get_ids().to_vec();
    if tokens.is_empty() {
        tokens.push(end_of_text);
    }
    let given = tokens.len();
    ensure!(given <= context, "the prompt has {given} tokens, but the model reads at most {context}");

    let mut out = io::stdout().lock();
    let mut show = |text: &str| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    show(&prompt)?;

    let (mut cache, start) = (model.cache()?, Instant::now());
    let mut token = sampler.choose(&model.read(&tokens, &mut cache)?);
    let (reading, start) = (start.elapsed(), Instant::now());

    // A token can end inside a character, so the stream holds text back until it is whole.
    let (mut stream, mut steps) = (tokenizer.decode_stream(true), 0);
    while token != end_of_text {
        show(&stream.step(token).map_err(Error::from_boxed)?.unwrap_or_default())?;
        if steps + 1 == count.get() || cache.is_full() {
            break;
        }
        token = sampler.choose(&model.read(&[token], &mut cache)?);
        steps += 1;
    }
    let writing = start.elapsed();
    show("\n")?;

    if token != end_of_text && steps + 1 < count.get() {
        eprintln!("stopped: the model reads at most {context} tokens");
    }
    eprint!("{device}: read {given} tokens at {:.1} tokens/s", given as f64 / reading.as_secs_f64());
    // The first new token comes from reading the prompt, so it is not in the second rate.
    if steps > 0 {
        eprint!(", wrote {} at {:.1} tokens/s", steps + 1, steps as f64 / writing.as_secs_f64());
    }
    eprintln!();
    Ok(())
}

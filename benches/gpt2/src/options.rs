//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process;

use anyhow::{Context, Result, anyhow, bail};
use lexopt::prelude::*;
use tensor::Device;
use tensor_gpt2::{SMOLLM2, Weights};

const USAGE: &str = "\
Usage: cargo run --release -p tensor-gpt2 -- [PROMPT] [OPTION]...

Continues PROMPT, or starts a text of its own.

  --model NAME     A folder, a GGUF file, or a model on the Hugging Face hub: a Llama-style one or a GPT-2
                   (default: HuggingFaceTB/SmolLM2-135M-Instruct);
                   random or random:SEED is DistilGPT-2's shape with random weights, and needs no download
  --weights TYPE   f32, bf16, q8 or q4 (default: as they are stored); or a GGUF file, which is then the model
  --device DEVICE  Where to run, such as cpu or cuda:0 (default: cpu)
  --tokens N       The most tokens to add (default: 64)
  --temperature T  How freely to choose them; 0 takes the likeliest (default: 0.8)
  --seed N         The seed of those choices (default: 0)";

pub struct Options {
    pub prompt: String,
    pub model: PathBuf,
    pub weights: Option<Weights>,
    pub device: Device,
    pub count: NonZeroUsize,
    pub temperature: f32,
    pub seed: u64,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut options = Options {
            prompt: String::new(),
            model: SMOLLM2.into(),
            weights: None,
            device: Device::Cpu,
            count: NonZeroUsize::new(64).expect("it is not zero"),
            temperature: 0.8,
            seed: 0,
        };
        let (mut parser, mut file) = (lexopt::Parser::from_env(), None);
        while let Some(argument) = parser.next()? {
            let named = |option| move |error| anyhow!("`--{option}`: {error}");
            match argument {
                Value(prompt) if options.prompt.is_empty() => options.prompt = prompt.string()?,
                Value(_) => bail!("there is more than one prompt; put quotes around its words"),
                Long("model") => options.model = parser.value()?.into(),
                Long("weights") => match PathBuf::from(parser.value()?) {
                    path if path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf")) => file = Some(path),
                    name => options.weights = Some(name.to_string_lossy().parse().context("`--weights`")?),
                },
                Long("device") => options.device = parser.value()?.string()?.parse()?,
                Long("tokens") => options.count = parser.value()?.parse().map_err(named("tokens"))?,
                Long("temperature") => options.temperature = parser.value()?.parse().map_err(named("temperature"))?,
                Long("seed") => options.seed = parser.value()?.parse().map_err(named("seed"))?,
                Short('h') | Long("help") => {
                    println!("{USAGE}");
                    process::exit(0);
                }
                _ => bail!("{}\n\n{USAGE}", argument.unexpected()),
            }
        }
        Ok(Self { model: file.unwrap_or(options.model), ..options })
    }
}

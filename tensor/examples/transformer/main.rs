//! Trains a small transformer on a text file, and then has it write. With `--checkpoint`, a run that is stopped and
//! started again takes the very steps that it would have taken.
//!
//! ```text
//! cargo run --release -p tensor-dsl --example transformer -- README.md
//! cargo run --release -p tensor-dsl --example transformer -- book.txt --steps 5000 --checkpoint run.safetensors --device cuda:0
//! ```

mod model;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use lexopt::prelude::*;
use model::{CONTEXT, Model};
use tensor::Graph;
use tensor::io::{SafeTensors, save_params};
use tensor::optim::Adam;
use tensor::prelude::*;

const USAGE: &str = "usage: transformer TEXT [--steps N] [--batch N] [--checkpoint FILE] [--device DEVICE]";
const LEARNING_RATE: f64 = 0.004;
/// The rate rises for this many steps, and then falls with their square root.
const WARM_UP: f64 = 100.0;
/// The steps between reports, each of which saves the run.
const REPORT: usize = 25;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Options {
    text: PathBuf,
    /// With those that the checkpoint has taken.
    steps: usize,
    batch: usize,
    checkpoint: Option<PathBuf>,
    device: Device,
}

impl Options {
    fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let (mut parser, mut text) = (lexopt::Parser::from_args(arguments), None);
        let (mut steps, mut batch, mut checkpoint, mut device) = (500, 16, None, Device::Cpu);
        while let Some(argument) = parser.next()? {
            match argument {
                Long("steps") => steps = parser.value()?.parse()?,
                Long("batch") => batch = parser.value()?.parse::<std::num::NonZero<usize>>()?.get(),
                Long("checkpoint") => checkpoint = Some(parser.value()?.into()),
                Long("device") => device = parser.value()?.parse()?,
                Value(path) if text.is_none() => text = Some(path.into()),
                _ => return Err(format!("{}\n{USAGE}", argument.unexpected()).into()),
            }
        }
        Ok(Self { text: text.ok_or(USAGE)?, steps, batch, checkpoint, device })
    }
}

/// All that decides the next step.
#[derive(Params)]
struct Run {
    model: Model,
    adam: Adam,
    rng: Rng,
    losses: Vec<f32>,
    /// The checksum of the text, and the number of passages in a step.
    data: (u32, usize),
}

impl Run {
    /// A new run, unless the checkpoint exists.
    fn open(options: &Options, text: &[u8]) -> Result<Self> {
        let (mut rng, data) = (Rng::seed(0).on(options.device)?, (crc32fast::hash(text), options.batch));
        let mut run = Self { model: Model::new(&mut rng), adam: Adam::new(0.0), rng, losses: Vec::new(), data };
        if let Some(path) = options.checkpoint.as_ref().filter(|path| path.exists()) {
            SafeTensors::open(path)?.load_into(&mut run)?;
            if run.data != data {
                return Err(format!("{} is of a run with another text or `--batch`", path.display()).into());
            }
            println!("resuming after step {}", run.losses.len());
        }
        Ok(run)
    }

    /// The loss of some random passages, and its gradients.
    fn differentiate(&mut self, text: &Tensor<u8, R1>) -> Slope {
        let starts: Tensor<i64, R1> = self.rng.integers(self.data.1, 0..(text.len() - CONTEXT) as i64);
        let [tokens, next] = [0, 1].map(|shift| comprehend!([b, t] = text[starts[b] + t + shift] for t in 0..CONTEXT));
        let loss = self.model.loss(&tokens, &next);
        Slope { loss: loss.value().to_owned(), gradients: loss.into_gradients() }
    }

    /// Clipping reads the gradients' norm on the host, so this is no part of a graph.
    fn descend(&mut self, Slope { loss, gradients }: &mut Slope) {
        self.losses.push(loss.item());
        gradients.clip_norm(1.0);
        let age = self.losses.len() as f64 / WARM_UP;
        self.adam.set_learning_rate(LEARNING_RATE * age.min(age.sqrt().recip()));
        self.adam.step(&mut self.model, gradients);
    }
}

struct Slope {
    loss: Tensor<f32, R0>,
    gradients: Gradients,
}

/// A file's text as UTF-8, with plain line ends.
fn read_text(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n").into_bytes();
    match text.len() {
        _ if is_malformed => Err(format!("{} is not UTF-8, nor UTF-16 with a byte order mark", path.display()).into()),
        len @ ..=CONTEXT => Err(format!("{} has {len} bytes of text, and needs over {CONTEXT}", path.display()).into()),
        _ => Ok(text),
    }
}

fn train(options: &Options, text: &[u8]) -> Result<Run> {
    let (run, text) = (Run::open(options, text)?, TensorView::from_slice([text.len()], text)?.to(options.device)?);
    // On a device, the launches of both passes are recorded, and are then queued as one.
    let mut graph = Graph::new(options.device, (run, None), |(run, slope)| {
        // The last gradients make room for the next.
        *slope = None;
        *slope = Some(run.differentiate(&text));
    });
    while graph.0.losses.len() < options.steps {
        let (start, first) = (Instant::now(), graph.0.losses.len());
        let last = options.steps.min((first + 1).next_multiple_of(REPORT));
        for _ in first..last {
            graph.replay()?;
            let (run, slope) = &mut *graph;
            run.descend(slope.as_mut().expect("the step has made it"));
        }
        let loss = graph.0.losses[first..].iter().sum::<f32>() / (last - first) as f32;
        let rate = ((last - first) * options.batch * CONTEXT) as f64 / start.elapsed().as_secs_f64();
        println!("step {last:5}/{}  loss {loss:.4}  {rate:.0} bytes a second", options.steps);
        options.checkpoint.iter().try_for_each(|path| save_params(path, &graph.0))?;
    }
    Ok(graph.into_state().0)
}

fn experiment(options: &Options) -> Result<()> {
    let text = read_text(&options.text)?;
    let (Run { model, mut rng, .. }, mut written) = (train(options, &text)?, text[..16].to_vec());
    for _ in 0..400 {
        written.push(model.draw(&written, &mut rng)?);
    }
    println!("\n{}", String::from_utf8_lossy(&written).replace(|own: char| own.is_control() && own != '\n', " "));
    Ok(())
}

fn main() -> ExitCode {
    match Options::parse(std::env::args_os().skip(1)).and_then(|options| experiment(&options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

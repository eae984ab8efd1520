//! The worker: checks each workload against its peers, times the sides in turn, and reports a row.

use std::mem;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use tensor::IntoShape;
use tensor::io::write_npy;
use tensor::prelude::*;

use crate::options::Options;
use crate::peers::Peers;
use crate::workloads;

/// Calls are batched until a sample lasts this many seconds.
const SAMPLE: f64 = 0.02;
const SAMPLES: usize = 9;

/// Ends a workload's part of standard error, where the next may have written by the time that the supervisor looks.
pub const END: &str = "-- end of the workload --\n";

/// What the worker prints for a workload, as one line of JSON. Times are medians, in seconds.
#[derive(Default, Deserialize, Serialize)]
pub struct Row {
    pub ours: f64,
    pub peers: Vec<(String, f64)>,
    /// How many bytes a call has to read and write, if that is what bounds it.
    pub bytes: Option<usize>,
    /// Failed comparisons, and failures of the peers.
    pub problems: Vec<String>,
    /// What the peers are, if they were started for this row.
    pub description: Option<String>,
}

pub struct Bench {
    pub device: Device,
    pub row: Row,
    shrink: usize,
    wants_peers: bool,
    /// They are started when they are needed, and again after a failure.
    peers: Option<Peers>,
    /// Why they could not be started. That is not tried twice.
    absence: Option<String>,
    /// When to give up on the peers, so that our side can be timed before the supervisor's limit.
    deadline: Instant,
    folder: TempDir,
    name: &'static str,
    rng: Rng,
    inputs: Vec<PathBuf>,
}

/// Runs the workloads with exactly the given names. An error may have spoilt the device's context, so it ends the
/// process, and the supervisor starts another for the rest.
pub fn serve(options: &Options) -> Result<()> {
    let mut bench = Bench {
        device: options.device,
        row: Row::default(),
        shrink: options.shrink,
        wants_peers: options.peers,
        peers: None,
        absence: None,
        deadline: Instant::now(),
        folder: TempDir::new()?,
        name: "",
        rng: Rng::seed(1),
        inputs: Vec::new(),
    };
    for name in &options.names {
        let (name, _, run) = workloads::ALL.iter().find(|(own, ..)| own == name).context("no such workload")?;
        (bench.name, bench.rng, bench.inputs) = (name, Rng::seed(1), Vec::new());
        bench.deadline = Instant::now() + options.limit * 2 / 3;
        run(&mut bench)?;
        eprint!("{END}");
        println!("{}", serde_json::to_string(&mem::take(&mut bench.row))?);
    }
    Ok(())
}

impl Bench {
    /// The next argument of the peers' function. It is made on the CPU, so that a fault in the device's random numbers
    /// does not fail every workload.
    pub fn input<T: Element, R: Rank>(&mut self, make: impl FnOnce(&mut Rng) -> Tensor<T, R>) -> Result<Tensor<T, R>> {
        let (tensor, path) = (make(&mut self.rng), self.folder.path().join(format!("{}.npy", self.inputs.len())));
        if self.wants_peers {
            write_npy(&path, &tensor)?;
        }
        self.inputs.push(path);
        Ok(tensor.to(self.device)?)
    }

    /// The next argument, as a file that the peers read themselves.
    pub fn file(&mut self, path: PathBuf) {
        self.inputs.push(path);
    }

    pub fn side(&self, full: usize) -> usize {
        (full / self.shrink).max(4)
    }

    /// An argument of floats in a range.
    pub fn uniform<R: Rank>(&mut self, shape: impl IntoShape<R>, range: Range<f32>) -> Result<Tensor<f32, R>> {
        self.input(|rng| rng.uniform(shape, range))
    }

    /// A square argument of floats in `0.1..1`.
    pub fn square(&mut self, side: usize) -> Result<Tensor<f32, R2>> {
        let side = self.side(side);
        self.uniform([side, side], 0.1..1.0)
    }

    /// Loads the workload's peers, and notes in the row those whose first result is not this one.
    pub fn check<T: Element, R: Rank>(&mut self, result: &TensorRef<T, R>) -> Result<()> {
        if !self.wants_peers {
            return Ok(());
        }
        let path = self.folder.path().join("result.npy");
        if T::DTYPE == DType::I32 { write_npy(&path, result) } else { write_npy(&path, &result.cast::<f32>()) }?;
        self.start_peers();
        let problems: Vec<String> = self.ask("load", json!([self.name, self.inputs, path]));
        self.row.problems.extend(problems);
        Ok(())
    }

    fn start_peers(&mut self) {
        if self.peers.is_none() && self.absence.is_none() {
            let card = if let Device::Cuda(card) = self.device { Some(card) } else { None };
            match Peers::start(self.folder.path(), card, self.deadline) {
                Ok(peers) => (self.row.description, self.peers) = (Some(peers.description.clone()), Some(peers)),
                Err(error) => self.absence = Some(format!("unchecked, since the peers did not start: {error:#}")),
            }
        }
        self.row.problems.extend(self.absence.clone());
    }

    /// The peers' reply, which is empty if there are none. If they fail, the row says so and goes on without them.
    fn ask<T: DeserializeOwned>(&mut self, method: &str, arguments: Value) -> Vec<T> {
        let Some(peers) = &mut self.peers else { return Vec::new() };
        peers.request(method, arguments, self.deadline).unwrap_or_else(|error| {
            self.row.problems.push(format!("the peers failed: {error:#}"));
            self.peers = None;
            Vec::new()
        })
    }

    /// Checks and times a call that makes a new tensor, and has to move these many bytes.
    pub fn run<T: Element, R: Rank>(&mut self, bytes: Option<usize>, call: impl Fn() -> Tensor<T, R>) -> Result<()> {
        self.check(&call())?;
        self.race(bytes, &mut || _ = call())
    }

    /// Times the sides in turn, and puts their medians in the row.
    pub fn race(&mut self, bytes: Option<usize>, call: &mut dyn FnMut()) -> Result<()> {
        let device = self.device;
        let mut sample = |count: usize| {
            device.synchronize()?;
            let start = Instant::now();
            (0..count).for_each(|_| call());
            device.synchronize().map(|()| start.elapsed().as_secs_f64() / count as f64)
        };
        let count = (SAMPLE / sample(1).and_then(|_| sample(3))?).ceil() as usize;
        let (mut ours, mut rounds) = (Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            ours.push(sample(count)?);
            rounds.push(self.ask::<(String, f64)>("sample", json!([SAMPLE])));
        }
        let times = |peer: usize| rounds.iter().filter_map(|round| Some(round.get(peer)?.1)).collect();
        let peers = rounds[0].iter().enumerate().map(|(peer, (name, _))| (name.clone(), median(times(peer))));
        (self.row.ours, self.row.peers, self.row.bytes) = (median(ours), peers.collect(), bytes);
        Ok(())
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

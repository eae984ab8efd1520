//! Checks a workload against its peers, times the sides in turn, and prints its row.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;
use tensor::io::write_npy;
use tensor::prelude::*;

use crate::peers::Peers;

/// Calls are batched until a sample lasts this many seconds.
const SAMPLE: f64 = 0.02;
const SAMPLES: usize = 9;

pub struct Bench {
    pub device: Device,
    shrink: usize,
    rng: Rng,
    peers: Option<Peers>,
    folder: TempDir,
    /// Bytes read and written in a second by a large copy: the faster of ours and PyTorch's.
    bandwidth: f64,
    name: &'static str,
    target: &'static str,
    inputs: Vec<PathBuf>,
}

pub fn shown(seconds: f64) -> String {
    if seconds < 1e-3 { format!("{:.1} µs", seconds * 1e6) } else { format!("{:.2} ms", seconds * 1e3) }
}

impl Bench {
    pub fn new(device: Device, shrink: usize) -> Result<Self> {
        let (folder, card) = (TempDir::new()?, if let Device::Cuda(card) = device { Some(card) } else { None });
        let peers =
            Peers::start(folder.path(), card).inspect_err(|error| eprintln!("skipping the peers: {error:#}")).ok();
        println!("Ours on {device}; the peers on {}.\n", peers.as_ref().map_or("nothing", |(_, name)| name));
        println!(
            "| Workload | Ours | Fastest peer | Ratio | Of a copy's bandwidth | Target |\n|---|---|---|---|---|---|"
        );
        let (rng, peers) = (Rng::seed(1).on(device)?, peers.map(|(peers, _)| peers));
        let mut bench =
            Self { device, shrink, rng, peers, folder, bandwidth: 0.0, name: "copy", target: "", inputs: Vec::new() };
        let x = bench.square(8192)?;
        let (mut y, bytes) = (x.clone(), 8 * x.len());
        bench.check(&y)?;
        bench.bandwidth = bytes as f64 / bench.race(None, &mut || y.assign(&x))?;
        Ok(bench)
    }

    pub fn begin(&mut self, name: &'static str, target: &'static str) {
        (self.name, self.target, self.inputs) = (name, target, Vec::new());
    }

    /// The next argument of the peers' function.
    pub fn input<T: Element, R: Rank>(&mut self, make: impl FnOnce(&mut Rng) -> Tensor<T, R>) -> Result<Tensor<T, R>> {
        let (tensor, path) = (make(&mut self.rng), self.folder.path().join(format!("{}.npy", self.inputs.len())));
        write_npy(&path, &tensor)?;
        self.inputs.push(path);
        Ok(tensor)
    }

    /// The next argument, as a file that the peers read themselves.
    pub fn file(&mut self, path: PathBuf) {
        self.inputs.push(path);
    }

    pub fn side(&self, full: usize) -> usize {
        (full / self.shrink).max(4)
    }

    /// A square argument of floats in `0.1..1`.
    pub fn square(&mut self, side: usize) -> Result<Tensor<f32, R2>> {
        let side = self.side(side);
        self.input(|rng| rng.uniform([side, side], 0.1..1.0))
    }

    /// Loads the workload's peers, which stop the run unless their first result is this one.
    pub fn check<T: Element, R: Rank>(&mut self, result: &TensorRef<T, R>) -> Result<()> {
        let path = self.folder.path().join("result.npy");
        if T::DTYPE == DType::I32 { write_npy(&path, result) } else { write_npy(&path, &result.cast::<f32>()) }?;
        self.peers.as_mut().map(|peers| peers.request("load", json!([self.name, self.inputs, path]))).transpose()?;
        Ok(())
    }

    /// Checks and times a call that makes a new tensor, and has to move these many bytes.
    pub fn run<T: Element, R: Rank>(&mut self, bytes: Option<usize>, call: impl Fn() -> Tensor<T, R>) -> Result<()> {
        self.check(&call())?;
        self.race(bytes, &mut || _ = call()).map(drop)
    }

    /// Prints the medians, and gives the least.
    pub fn race(&mut self, bytes: Option<usize>, call: &mut dyn FnMut()) -> Result<f64> {
        let device = self.device;
        let mut sample = |count: usize| {
            device.synchronize()?;
            let start = Instant::now();
            (0..count).for_each(|_| call());
            device.synchronize().map(|()| start.elapsed().as_secs_f64() / count as f64)
        };
        let count = (SAMPLE / sample(1).and_then(|_| sample(3))?).ceil() as usize;
        let mut sides: Vec<(String, Vec<f64>)> = Vec::new();
        for _ in 0..SAMPLES {
            let mut round = vec![("ours".to_owned(), sample(count)?)];
            if let Some(peers) = &mut self.peers {
                round.extend(serde_json::from_value::<Vec<(String, f64)>>(peers.request("sample", json!([SAMPLE]))?)?);
            }
            sides.resize_with(round.len(), Default::default);
            for ((name, samples), (own, seconds)) in sides.iter_mut().zip(round) {
                *name = own;
                samples.push(seconds);
            }
        }
        sides.iter_mut().for_each(|(_, samples)| samples.sort_by(f64::total_cmp));
        let mut medians = sides.iter().map(|(name, samples)| (name, samples[SAMPLES / 2]));
        let (ours, best) =
            (medians.next().map_or(f64::NAN, |(_, own)| own), medians.min_by(|a, b| a.1.total_cmp(&b.1)));
        let peer =
            best.map_or(" | ".to_owned(), |(name, theirs)| format!("{name} {} | {:.2}×", shown(theirs), theirs / ours));
        let share =
            bytes.map_or(String::new(), |bytes| format!("{:.0}%", 100.0 * bytes as f64 / ours / self.bandwidth));
        println!("| {} | {} | {peer} | {share} | {} |", self.name, shown(ours), self.target);
        Ok(best.map_or(ours, |(_, theirs)| ours.min(theirs)))
    }
}

//! Times the GPU workloads beside their peers, and prints a Markdown table of ratios.

mod bench;
mod peers;
mod workloads;

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use lexopt::prelude::*;
use tensor::prelude::*;

use bench::Bench;

const USAGE: &str = "usage: tensor-device-benches [--device cuda:0] [--shrink N] [NAME]...

Runs the workloads whose names contain any NAME. `--shrink` divides each side by N, to try them on a slow device.
PyTorch and CuPy run under $PYTHON, and are skipped if it lacks them.";

fn main() -> Result<()> {
    let (mut parser, mut device, mut shrink, mut filters) =
        (lexopt::Parser::from_env(), Device::Cuda(0), 1, Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("device") => device = parser.value()?.parse()?,
            Long("shrink") => shrink = parser.value()?.parse::<std::num::NonZero<usize>>()?.get(),
            Long("first-call") => return first_call(device),
            Value(name) => filters.push(name.string()?),
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(argument.unexpected().into()),
        }
    }
    device.synchronize()?;
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let mut bench = Bench::new(device, shrink)?;
    for (name, target, run) in workloads::ALL.iter().filter(|(name, ..)| is_chosen(name)) {
        bench.begin(name, target);
        run(&mut bench)?;
    }
    if is_chosen("first-call") {
        let cache = tempfile::tempdir()?;
        for (name, target) in [("first call", "150 ms"), ("first call, from the disk cache", "10 ms")] {
            let mut child = Command::new(std::env::current_exe()?);
            let output = child
                .args(["--device", &device.to_string(), "--first-call"])
                .env("TENSOR_CACHE_DIR", cache.path())
                .output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            println!(
                "| {name} | {} | | | | under {target} |",
                bench::shown(String::from_utf8(output.stdout)?.trim().parse()?)
            );
        }
    }
    Ok(())
}

/// Prints the seconds that a new kernel takes, on a device that has run another.
fn first_call(device: Device) -> Result<()> {
    let x = Tensor::<f32, R1>::ones_on([1024], device)?;
    device.synchronize()?;
    let start = Instant::now();
    fuse!(x * (1.0 + x.exp()).ln().tanh());
    device.synchronize()?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

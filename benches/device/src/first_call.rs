//! How long a kernel's first call takes. Each measurement needs a process of its own.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use tensor::prelude::*;

use crate::bench::Bench;
use crate::process::this_program;

/// Measures it with the kernel in the disk cache, or with an empty cache.
pub fn measure(bench: &mut Bench, is_cached: bool) -> Result<()> {
    let (cache, mut command) = (tempfile::tempdir()?, this_program("--first-call", bench.device)?);
    // NVIDIA's libraries have a cache of their own.
    command.env("TENSOR_CACHE_DIR", cache.path()).env("CUDA_CACHE_DISABLE", "1").stderr(Stdio::inherit());
    for _ in 0..=usize::from(is_cached) {
        let output = command.output()?;
        ensure!(output.status.success(), "its process ended with {}", output.status);
        bench.row.ours = String::from_utf8(output.stdout)?.trim().parse()?;
    }
    Ok(())
}

/// Prints the seconds that a new kernel takes, on a device that has run another.
pub fn serve(device: Device) -> Result<()> {
    let x = Tensor::<f32, R1>::ones_on([1024], device)?;
    device.synchronize()?;
    let start = Instant::now();
    fuse!(x * (1.0 + x.exp()).ln().tanh());
    device.synchronize()?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

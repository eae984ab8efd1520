//! Takes the first steps on a device, and says how far it came.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use tensor::prelude::*;

/// What starts the line of each step that has succeeded. The first step is to open the device.
pub const STEP: &str = "ok: ";

pub fn serve(device: Device) -> Result<()> {
    let outcome = steps(device);
    // Only Linux has this file.
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths: BTreeSet<_> = maps.lines().filter_map(|line| line.find('/').map(|start| &line[start..])).collect();
    for path in paths {
        if ["/libcuda.", "/libnvrtc", "/libcublas", "/libOpenCL."].iter().any(|library| path.contains(library)) {
            println!("loaded {path}");
        }
    }
    outcome
}

fn steps(device: Device) -> Result<()> {
    device.synchronize()?;
    ensure!(Device::all().contains(&device), "`Device::all`, which the tests ask, leaves out {device}");
    println!("{STEP}opened {device}");

    let (mut x, other) = (tensor![[1.0f32, 2.0], [3.0, 4.0]].to(device)?, tensor![[2.0f32, 3.0], [4.0, 5.0]]);
    x += 1.0;
    device.synchronize()?;
    ensure!(x.to_vec() == other.to_vec(), "a kernel gave {x:?} and not {other:?}");
    println!("{STEP}a kernel, with its upload and download");

    let ones = Tensor::<f32, R2>::ones_on([64, 64], device)?;
    let product = try_comprehend!([i, j] = sum(ones[i, k] * ones[k, j] for k))?;
    ensure!(product.iter().all(|&value| value == 64.0), "a product of matrices is wrong");
    ensure!(!matches!(device, Device::Cuda(_)) || device.stats().blas_calls > 0, "cuBLAS did not take a product");
    println!("{STEP}a product of matrices");
    Ok(())
}

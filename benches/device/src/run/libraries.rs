//! Finds a library path on which the device works.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use tensor::Device;

use super::job::Jobs;
use super::report::{Outcome, Report};
use crate::options::Options;
use crate::probe::STEP;
use crate::process::{python, this_program};

const PART: &str = "device";

/// Prints where Python's packages keep NVIDIA's libraries: PyPI's `nvidia-*`, older PyTorch, and conda.
const PACKAGES: &str = "import glob, sys
for root in sys.path: print(*glob.glob(root + '/nvidia/*/lib'), root + '/torch/lib', sep='\\n')
print(sys.prefix + '/lib')";

/// Gives `jobs` the path on which the probe comes furthest, and says whether the device opens there.
pub fn find(options: &Options, jobs: &mut Jobs, report: &Report) -> Result<bool> {
    let (start, is_cuda) = (Instant::now(), matches!(options.device, Device::Cuda(_)));
    if is_cuda {
        let query = ["--query-gpu=name,driver_version,memory.total,compute_cap", "--format=csv,noheader"];
        let (outcome, cards) = jobs.run(Command::new("nvidia-smi").args(query));
        report.note(&format!("nvidia-smi: {}", if outcome.is_pass() { cards.trim() } else { outcome.reason() }));
    }
    let steps = |output: &str| output.lines().filter(|line| line.starts_with(STEP)).count();
    let (mut best, mut best_path) = (probe(options, jobs)?, None);
    let paths = if is_cuda && !best.0.is_pass() { candidates(jobs)? } else { Vec::new() };
    for path in paths {
        jobs.library_path = Some(path.clone());
        let (outcome, output) = probe(options, jobs)?;
        report.log(&format!("the probe with LD_LIBRARY_PATH={}", path.display()), &output);
        let is_last = matches!(outcome, Outcome::Passed | Outcome::TimedOut | Outcome::Stopped);
        if steps(&output) > steps(&best.1) {
            (best, best_path) = ((outcome, output), Some(path));
        }
        if is_last {
            break;
        }
    }
    let (outcome, output) = best;
    best_path.iter().for_each(|path| report.note(&format!("LD_LIBRARY_PATH={}", path.display())));
    output.lines().filter(|line| line.starts_with("loaded ")).for_each(|line| report.note(line));
    report.record(PART, &options.device.to_string(), &outcome, start, &output);
    jobs.library_path = best_path;
    Ok(steps(&output) > 0)
}

/// Most tests pass on the CPU alone once the device is lost, so this shows whether it was.
pub fn probe_again(options: &Options, jobs: &Jobs, report: &Report) -> Result<()> {
    if !jobs.are_stopped() {
        let (start, (outcome, output)) = (Instant::now(), probe(options, jobs)?);
        report.record(PART, &format!("{} after the tests", options.device), &outcome, start, &output);
    }
    Ok(())
}

fn probe(options: &Options, jobs: &Jobs) -> Result<(Outcome, String)> {
    Ok(jobs.run(&mut this_program("--probe", options.device)?))
}

/// Library paths to try. Python's comes first, since the peers use those libraries; then each toolkit; then all.
fn candidates(jobs: &Jobs) -> Result<Vec<OsString>> {
    let split = |variable| env::var_os(variable).map_or(Vec::new(), |path| env::split_paths(&path).collect());
    let packages = jobs.run(python().args(["-c", PACKAGES])).1.lines().map(PathBuf::from).collect();
    let compilers = split("PATH").into_iter().filter_map(|folder| folder.join("nvcc").canonicalize().ok());
    let mut toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].map(split).concat();
    toolkits.extend(compilers.filter_map(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));

    let mut groups: Vec<Vec<PathBuf>> = vec![packages];
    groups.extend(toolkits.iter().map(|root| vec![root.join("lib64"), root.join("lib")]));
    groups.iter_mut().for_each(|group| group.retain(|folder| holds(folder, &["libnvrtc", "libcublas", "libnvJit"])));
    groups.push(groups.concat());

    // Containers and WSL mount the driver's library where the loader may not look.
    let mut drivers = ["/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"].map(PathBuf::from).to_vec();
    drivers.retain(|folder| holds(folder, &["libcuda."]));
    let (given, mut paths) = (split("LD_LIBRARY_PATH"), Vec::new());
    for group in groups.into_iter().filter(|group| !group.is_empty() || !drivers.is_empty()) {
        let path = env::join_paths([&group, &given, &drivers].into_iter().flatten())?;
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn holds(folder: &std::path::Path, libraries: &[&str]) -> bool {
    let mut files = folder.read_dir().into_iter().flatten().flatten();
    files.any(|file| libraries.iter().any(|library| file.file_name().to_string_lossy().starts_with(library)))
}

//! Times the library beside its peers and prints a Markdown table of ratios. Run with `--help` for the options.

mod contest;
mod input;
mod memory;
mod options;
mod plain;
mod python;
mod report;
mod side;
mod suite;
mod timing;
mod values;
mod workloads;

use std::env;
use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use contest::Contest;
use options::Options;
use python::Python;
use report::Measurement;
use workloads::Workload;

/// The peers read these once, when they start, so each thread count gets a process of its own.
const THREAD_VARIABLES: [&str; 6] = [
    "RAYON_NUM_THREADS",
    "CANDLE_NUM_THREADS",
    "MATMUL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
];

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let options = Options::parse()?;
    let workloads = workloads::matching(&options.filters)?;
    if options.list {
        workloads.iter().for_each(|workload| println!("{}", workload.name));
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(!cfg!(debug_assertions), "timings of a debug build mean nothing: run with `--release`");
    if let Some(threads) = options.child {
        // The sides run on the main thread, as Python's do. On another, whether glibc keeps a large freed block
        // depends on what earlier workloads left in that thread's heap.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build()?;
        return pool.install(|| measure(&workloads, &options, threads));
    }

    let mut measurements = Vec::new();
    let mut succeeded = true;
    for &threads in &options.threads {
        succeeded &= measure_in_child(threads, &mut measurements)?;
    }
    measurements.sort_by_key(|measured| workloads.iter().position(|workload| workload.name == measured.workload));
    print!("{}", report::table(&measurements, &options));
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs this program again on `threads` threads, and says whether every workload could be measured.
fn measure_in_child(threads: usize, measurements: &mut Vec<Measurement>) -> Result<bool> {
    let mut child = Command::new(env::current_exe()?)
        .arg(format!("--child={threads}"))
        .args(env::args_os().skip(1))
        .envs(THREAD_VARIABLES.map(|name| (name, threads.to_string())))
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the measuring process")?;
    for line in BufReader::new(child.stdout.take().expect("stdout is piped")).lines() {
        let measurement: Measurement = serde_json::from_str(&line?)?;
        eprintln!("{measurement}");
        measurements.push(measurement);
    }
    let status = child.wait()?;
    if !status.success() {
        eprintln!("error: the run on {threads} thread(s) is incomplete ({status})");
    }
    Ok(status.success())
}

/// Prints one line of JSON for each workload. One that fails does not stop the others.
fn measure(workloads: &[Workload], options: &Options, threads: usize) -> Result<ExitCode> {
    #[cfg(feature = "peers")]
    faer::set_global_parallelism(if threads == 1 { faer::Par::Seq } else { faer::Par::rayon(threads) });
    let python = if options.python { Python::start(threads) } else { None };

    let mut code = ExitCode::SUCCESS;
    for workload in workloads {
        let contest = Contest::new(options, threads, python.as_ref());
        let outcome = catch_unwind(AssertUnwindSafe(|| contest.hold(workload)));
        match outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            Ok(measurement) => println!("{}", serde_json::to_string(&measurement)?),
            Err(error) => {
                eprintln!("error: {}: {error:#}", workload.name);
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;
use std::{process, thread};

use anyhow::{Result, anyhow, bail};
use lexopt::prelude::*;
use tensor::Device;

const USAGE: &str = "\
Usage: run [tests | benches] [NAME]... [OPTION]...

Runs the tests, then the benchmarks, whose names contain any NAME. A failure is reported, and the run goes on.
The exit status is 0 only if the device works and everything that was chosen ran and passed.

  --device DEVICE       such as cuda:1 or opencl:0:0 (default: cuda:0)
  --out FOLDER          where results are added as they come (default: a new temporary folder)
  --stop-after SECONDS  when to stop and sum up; the tests get half, if benchmarks follow
  --limit SECONDS       how long one test or workload may take (default: 180)
  --skip NAME           leaves out those whose names contain NAME; it can be repeated
  --list                prints the names, and runs nothing
  --jobs N              how many tests run at once (default: one for each core, up to 16)
  --ignored             runs the tests marked #[ignore] in place of the others
  --tests FOLDER        where the test programs are; the pack's script gives it
  --shrink N            divides the benchmarks' sides by N, for a slow device
  --ours                times our side unchecked, without the peers

PyTorch and CuPy run under $PYTHON (default: python3). With SANITIZE=1, tests run under compute-sanitizer.";

/// What this process is for. The supervisor starts the others, by options that the usage leaves out.
#[derive(Clone, Copy)]
pub enum Role {
    Supervisor,
    Probe,
    Worker,
    FirstCall,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Tests,
    Benches,
}

pub struct Options {
    pub role: Role,
    pub part: Option<Part>,
    pub names: Vec<String>,
    skipped: Vec<String>,
    pub device: Device,
    pub out: Option<PathBuf>,
    pub stop_after: Option<Duration>,
    pub limit: Duration,
    pub list: bool,
    pub jobs: usize,
    pub ignored: bool,
    pub tests: Option<PathBuf>,
    pub shrink: usize,
    pub peers: bool,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut options = Self {
            role: Role::Supervisor,
            part: None,
            names: Vec::new(),
            skipped: Vec::new(),
            device: Device::Cuda(0),
            out: None,
            stop_after: None,
            limit: Duration::from_secs(180),
            list: false,
            // Each test holds a context on the card, of some hundreds of megabytes.
            jobs: thread::available_parallelism().map_or(1, NonZero::get).min(16),
            ignored: false,
            tests: None,
            shrink: 1,
            peers: true,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(name) if name == "tests" && options.part.is_none() => options.part = Some(Part::Tests),
                Value(name) if name == "benches" && options.part.is_none() => options.part = Some(Part::Benches),
                Value(name) => options.names.push(name.string()?),
                Long("device") => options.device = parser.value()?.string()?.parse()?,
                Long("out") => options.out = Some(parser.value()?.into()),
                Long("stop-after") => options.stop_after = Some(seconds(&mut parser, "stop-after")?),
                Long("limit") => options.limit = seconds(&mut parser, "limit")?,
                Long("skip") => options.skipped.push(parser.value()?.string()?),
                Long("list") => options.list = true,
                Long("jobs") => options.jobs = positive(&mut parser, "jobs")? as usize,
                Long("ignored") => options.ignored = true,
                Long("tests") => options.tests = Some(parser.value()?.into()),
                Long("shrink") => options.shrink = positive(&mut parser, "shrink")? as usize,
                Long("ours") => options.peers = false,
                Long("probe") => options.role = Role::Probe,
                Long("worker") => options.role = Role::Worker,
                Long("first-call") => options.role = Role::FirstCall,
                Short('h') | Long("help") => {
                    println!("{USAGE}");
                    process::exit(0);
                }
                _ => bail!("{}\n\n{USAGE}", argument.unexpected()),
            }
        }
        Ok(options)
    }

    /// Whether the test or workload of this name is to run.
    pub fn chooses(&self, name: &str) -> bool {
        (self.names.is_empty() || self.names.iter().any(|part| name.contains(part))) && !self.skips(name)
    }

    pub fn skips(&self, name: &str) -> bool {
        self.skipped.iter().any(|part| name.contains(part))
    }
}

fn positive(parser: &mut lexopt::Parser, option: &str) -> Result<u32> {
    parser.value()?.parse().map(NonZero::<u32>::get).map_err(|error| anyhow!("`--{option}`: {error}"))
}

fn seconds(parser: &mut lexopt::Parser, option: &str) -> Result<Duration> {
    Ok(Duration::from_secs(positive(parser, option)?.into()))
}

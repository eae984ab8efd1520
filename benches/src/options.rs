//! The command line.

use std::num::{NonZeroU16, NonZeroUsize};
use std::{process, thread};

use anyhow::{Context, Result};
use lexopt::prelude::*;

const USAGE: &str = "\
Usage: cargo run --release -p tensor-benches -- [FILTER]... [OPTION]...

Runs the workloads whose names contain any FILTER, or all of them.

  --threads 1,2  Thread counts (default: one, then all)
  --longer 5     Take that many times the samples, for a machine whose speed wanders
  --all          Show every peer's time, and also run the peers that take many seconds
  --no-python    Leave out NumPy and PyTorch
  --ours         Time this library alone, without checking its results
  --list         Print the workloads' names

NumPy and PyTorch run under $PYTHON (default: python3). burn needs `--features burn`, before the `--`.";

pub struct Options {
    pub filters: Vec<String>,
    pub threads: Vec<usize>,
    pub longer: usize,
    pub all: bool,
    pub peers: bool,
    pub python: bool,
    pub list: bool,
    /// The thread count, in a process that this program started to measure it.
    pub child: Option<usize>,
}

impl Options {
    pub fn parse() -> Result<Self> {
        let mut options = Options {
            filters: Vec::new(),
            threads: vec![1, thread::available_parallelism()?.get()],
            longer: 1,
            all: false,
            peers: true,
            python: true,
            list: false,
            child: None,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(filter) => options.filters.push(filter.string()?),
                Long("threads") => options.threads = thread_counts(&parser.value()?.string()?)?,
                Long("longer") => options.longer = parser.value()?.parse::<NonZeroU16>()?.get().into(),
                Long("all") => options.all = true,
                Long("no-python") => options.python = false,
                Long("ours") => (options.peers, options.python) = (false, false),
                Long("list") => options.list = true,
                Long("child") => options.child = Some(parser.value()?.parse()?),
                Short('h') | Long("help") => {
                    println!("{USAGE}");
                    process::exit(0);
                }
                _ => anyhow::bail!("{}\n\n{USAGE}", argument.unexpected()),
            }
        }
        options.threads.sort_unstable();
        options.threads.dedup();
        Ok(options)
    }
}

fn thread_counts(list: &str) -> Result<Vec<usize>> {
    let counts: Result<_, _> = list.split(',').map(|count| count.parse().map(NonZeroUsize::get)).collect();
    counts.with_context(|| format!("`--threads` takes positive counts such as `1,2`, not `{list}`"))
}

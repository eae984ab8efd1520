//! The results: written as they come, so that a run which is killed leaves them behind, and summed up at the end.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};

/// The log keeps this many bytes from each end of a job's output.
const LOGGED: usize = 8 << 10;
/// The terminal gets this many failures, of at most so many bytes, so that the summary fits the end of a log.
const SHOWN: usize = 25;
const REASON: usize = 240;

#[derive(Clone)]
pub enum Outcome {
    Passed,
    /// A test passed, but shows nothing about the device's kernels.
    NoKernel,
    Failed(String),
    Crashed(String),
    TimedOut,
    /// The run ended first.
    Stopped,
}

impl Outcome {
    pub fn is_pass(&self) -> bool {
        matches!(self, Self::Passed | Self::NoKernel)
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::NoKernel => "passed with no kernel",
            Self::Failed(_) => "FAILED",
            Self::Crashed(_) => "CRASHED",
            Self::TimedOut => "TIMED OUT",
            Self::Stopped => "STOPPED",
        }
    }

    pub fn reason(&self) -> &str {
        if let Self::Failed(reason) | Self::Crashed(reason) = self { reason } else { "" }
    }

    /// A failure with the last panic or error in a job's output as its reason, or else the last line.
    pub fn explained_by(self, output: &str) -> Self {
        let Self::Failed(status) = &self else { return self };
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let panic = lines.windows(2).rev().find_map(|pair| Some([pair[0].split_once(" panicked at ")?.1, pair[1]]));
        let error = || lines.iter().rev().find_map(|line| line.strip_prefix("error: ")).map(str::to_owned);
        let last = || format!("{status}: {}", lines.last().unwrap_or(&"no output"));
        Self::Failed(panic.map(|panic| panic.join(" ")).or_else(error).unwrap_or_else(last))
    }
}

pub struct Report {
    folder: PathBuf,
    start: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The parts and names that have no outcome yet.
    waiting: Vec<(&'static str, String)>,
    counts: BTreeMap<&'static str, BTreeMap<&'static str, usize>>,
    failures: Vec<String>,
    notes: Vec<String>,
    table: String,
    /// Why a result could not be written.
    loss: Option<String>,
}

impl Report {
    /// For a run of these parts and names. What an earlier run wrote to the folder is kept.
    pub fn new(folder: Option<&Path>, names: &[(&'static str, &str)]) -> Result<Self> {
        let folder = match folder {
            Some(folder) => folder.to_owned(),
            None => tempfile::Builder::new().prefix("tensor-results-").tempdir()?.keep(),
        };
        let command = format!("\n# run {}", env::args().skip(1).collect::<Vec<_>>().join(" "));
        let begin = || fs::create_dir_all(&folder).and_then(|()| append(&folder.join("summary.txt"), &command));
        begin().with_context(|| format!("cannot write the results to {}", folder.display()))?;
        show(&format!("The results go to {}.", folder.display()));
        let waiting = names.iter().map(|&(part, name)| (part, name.to_owned())).collect();
        Ok(Self { folder, start: Instant::now(), state: Mutex::new(State { waiting, ..State::default() }) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, file: &str, text: &str) {
        let (path, mut state) = (self.folder.join(file), self.state());
        if let Err(error) = append(&path, text) {
            state.loss = Some(format!("cannot write to {}: {error}", path.display()));
        }
    }

    /// A fact about the machine, for the summary.
    pub fn note(&self, note: &str) {
        if !self.state().notes.iter().any(|own| own == note) {
            self.state().notes.push(note.to_owned());
            self.write("summary.txt", note);
        }
    }

    pub fn log(&self, title: &str, output: &str) {
        let head = &output[..output.floor_char_boundary(LOGGED)];
        let tail = &output[output.ceil_char_boundary(output.len().saturating_sub(LOGGED)).max(head.len())..];
        let gap = if head.len() + tail.len() < output.len() { "\n[...]\n" } else { "" };
        self.write("log.txt", &format!("==== {title}\n{head}{gap}{tail}"));
    }

    pub fn table(&self, line: &str) {
        self.state().table += &format!("{line}\n");
        self.write("benches.md", line);
    }

    /// The outcome of a job that began at `start`, and what it printed.
    pub fn record(&self, part: &'static str, name: &str, outcome: &Outcome, start: Instant, output: &str) {
        let (word, seconds) = (outcome.word(), start.elapsed().as_secs_f64());
        let reason = outcome.reason().replace(['\t', '\n'], " ");
        let short = &reason[..reason.floor_char_boundary(REASON)];
        let line = format!("{word} {part} {name} ({seconds:.1} s){}{short}", if short.is_empty() { "" } else { ": " });
        self.write("results.tsv", &format!("{part}\t{name}\t{word}\t{seconds:.1}\t{reason}"));
        if !output.is_empty() {
            self.log(&line, output);
        }
        show(&line);
        let mut state = self.state();
        state.waiting.retain(|own| (own.0, own.1.as_str()) != (part, name));
        *state.counts.entry(part).or_default().entry(word).or_default() += 1;
        state.failures.extend((!outcome.is_pass()).then_some(line));
    }

    /// Writes and prints the summary, and says whether everything ran and passed.
    pub fn sum_up(self) -> bool {
        let waiting = self.state().waiting.clone();
        for (part, name) in &waiting {
            self.write("results.tsv", &format!("{part}\t{name}\tNOT RUN\t\t"));
            *self.state().counts.entry(part).or_default().entry("NOT RUN").or_default() += 1;
        }
        let State { counts, mut failures, notes, table, loss, .. } = std::mem::take(&mut *self.state());
        failures.extend(loss);
        let passed = failures.is_empty() && waiting.is_empty();
        let mut totals = Vec::new();
        for (part, counts) in counts {
            let counts: Vec<_> = counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
            totals.push(format!("{part}: {}", counts.join(", ")));
        }
        let verdict = if passed { "PASSED" } else { "FAILED" };
        totals.push(format!("{verdict} in {} s; see {}", self.start.elapsed().as_secs(), self.folder.display()));
        self.write("summary.txt", &[&failures[..], &totals].concat().join("\n"));

        if failures.len() > SHOWN {
            let rest = failures.split_off(SHOWN).len();
            failures.push(format!("and {rest} more"));
        }
        show(&[vec![table], notes, failures, totals].concat().join("\n"));
        passed
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    File::options().create(true).append(true).open(path)?.write_all(format!("{text}\n").as_bytes())
}

/// Unlike `println!`, this lets the run go on when the terminal has gone.
fn show(text: &str) {
    _ = writeln!(io::stdout(), "{text}");
}

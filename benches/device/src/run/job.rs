//! A process with a time limit, whose output is kept and whose children end with it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use tempfile::{NamedTempFile, TempDir};
use tensor::Device;

use super::report::Outcome;
use crate::options::Options;
use crate::process::lines;

const POLL: Duration = Duration::from_millis(10);

/// What all jobs share.
pub struct Jobs {
    /// When every job is stopped.
    pub deadline: Option<Instant>,
    /// Their `LD_LIBRARY_PATH`, unless it is ours.
    pub library_path: Option<OsString>,
    limit: Duration,
    interrupted: Arc<AtomicBool>,
    environment: Vec<(&'static str, OsString)>,
    /// Their temporary folder, since a job that is killed leaves its files behind.
    pub scratch: TempDir,
}

impl Jobs {
    pub fn new(options: &Options) -> Result<Self> {
        let (interrupted, scratch) = (Arc::new(AtomicBool::new(false)), TempDir::new()?);
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let empty = scratch.path().join("empty");
        fs::create_dir(&empty)?;
        // Tests use every device that they find. Another kind would take time, and could pass for the chosen one.
        let hidden = match options.device {
            Device::Cuda(_) => ("OCL_ICD_VENDORS", empty.into()),
            _ => ("CUDA_VISIBLE_DEVICES", OsString::new()),
        };
        let mut environment = vec![hidden, ("TMPDIR", scratch.path().into())];
        // What `torch.compile` has made is worth keeping for the next run.
        if env::var_os("TORCHINDUCTOR_CACHE_DIR").is_none() {
            environment.push(("TORCHINDUCTOR_CACHE_DIR", env::temp_dir().join("tensor-torchinductor").into()));
        }
        Ok(Self { deadline: None, library_path: None, limit: options.limit, interrupted, environment, scratch })
    }

    /// Whether the time is up, or a signal has asked for an end.
    pub fn are_stopped(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Runs a command to its end, and gives all that it printed.
    pub fn run(&self, command: &mut Command) -> (Outcome, String) {
        match self.start(command, false) {
            Ok(mut job) => {
                let outcome = job.next_line().expect_err("its output is not piped");
                let output = job.output();
                (outcome.explained_by(&output), output)
            }
            Err(error) => (Outcome::Failed(format!("{error:#}")), String::new()),
        }
    }

    /// Starts a command. If it `replies`, its standard output is kept apart, for `next_line`.
    pub fn start(&self, command: &mut Command, replies: bool) -> Result<Job<'_>> {
        let file = NamedTempFile::new_in(&self.scratch)?;
        let writer = || file.as_file().try_clone().map(Stdio::from);
        command.stdin(Stdio::null()).stderr(writer()?).stdout(if replies { Stdio::piped() } else { writer()? });
        command.envs(self.environment.clone()).envs(self.library_path.iter().map(|path| ("LD_LIBRARY_PATH", path)));
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let output = file.reopen()?;
        let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Job { jobs: self, lines: lines(&mut child), child, output })
    }
}

pub struct Job<'a> {
    jobs: &'a Jobs,
    child: Child,
    lines: Receiver<String>,
    output: File,
}

impl Job<'_> {
    /// The next reply, or else how the job has ended. The time limit starts anew.
    pub fn next_line(&mut self) -> Result<String, Outcome> {
        let start = Instant::now();
        loop {
            if let Ok(line) = self.lines.try_recv() {
                return Ok(line);
            }
            if let Some(status) = self.child.try_wait().map_err(|error| Outcome::Failed(error.to_string()))? {
                // Its last replies may be on their way. The pipe closes once its children have gone too.
                self.kill();
                return self.lines.recv_timeout(Duration::from_secs(5)).map_err(|_| match status.code() {
                    Some(0) => Outcome::Passed,
                    Some(_) => Outcome::Failed(status.to_string()),
                    None => Outcome::Crashed(status.to_string()),
                });
            }
            if self.jobs.are_stopped() {
                return Err(Outcome::Stopped);
            }
            if start.elapsed() > self.jobs.limit {
                return Err(Outcome::TimedOut);
            }
            thread::sleep(POLL);
        }
    }

    /// What it has printed since this was last asked, other than replies.
    pub fn output(&mut self) -> String {
        let mut bytes = Vec::new();
        _ = self.output.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn kill(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        _ = self.child.kill();
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.kill();
        // A process that is stuck in the card's driver outlives even that signal.
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(5) {
            thread::sleep(POLL);
        }
    }
}

//! Runs each test in a process of its own, since after a bad access every CUDA call of a process fails.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use super::job::Jobs;
use super::report::{Outcome, Report};
use crate::options::{Options, Part};

pub const PART: &str = "tests";

pub struct Test {
    /// Such as `devices/transfers::counts`.
    pub name: String,
    program: PathBuf,
    /// Its name within the program, or why the program could not list its tests.
    case: Result<String, (Outcome, String)>,
}

/// The tests to run. The programs take turns, so that a run which is cut short has sampled them all.
pub fn chosen(options: &Options, jobs: &Jobs) -> Result<Vec<Test>> {
    let Some(folder) = &options.tests else {
        ensure!(options.part != Some(Part::Tests), "there are no tests outside a pack; see benches/device/pack");
        return Ok(Vec::new());
    };
    let mut tests = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        let (program, suite) = (entry.path(), entry.file_name().display().to_string());
        let list = |only: &[&str]| match jobs.run(Command::new(&program).args(["--list", "--format=terse"]).args(only))
        {
            (Outcome::Passed, output) => {
                Ok(output.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect::<Vec<_>>())
            }
            failure => Err(failure),
        };
        match list(&[]).and_then(|all| Ok((all, list(&["--ignored"])?))) {
            Ok((all, ignored)) => {
                let cases = all.into_iter().filter(|case| ignored.contains(case) == options.ignored);
                let own = cases.map(|case| Test {
                    name: format!("{suite}/{case}"),
                    program: program.clone(),
                    case: Ok(case),
                });
                tests.extend(own.filter(|test| options.chooses(&test.name)).enumerate());
            }
            Err(failure) => tests.push((0, Test { name: format!("{suite}/"), program, case: Err(failure) })),
        }
    }
    tests.sort_by(|(a, first), (b, second)| (a, &first.name).cmp(&(b, &second.name)));
    Ok(tests.into_iter().map(|(_, test)| test).collect())
}

pub fn run(tests: &[Test], options: &Options, jobs: &Jobs, report: &Report) -> Result<()> {
    let (start, next, used_device) = (Instant::now(), AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        while let Some(test) = tests.get(next.fetch_add(1, Relaxed)).filter(|_| !jobs.are_stopped()) {
            let (start, kernels) = (Instant::now(), tempfile::tempdir_in(&jobs.scratch)?);
            let (mut outcome, output) = match &test.case {
                Ok(case) => jobs.run(command(test, case).env("TENSOR_DUMP_DIR", kernels.path())),
                Err(failure) => failure.clone(),
            };
            // A test that finds no device may run on the CPU alone, and pass. Only a kernel's source shows otherwise.
            let has_kernels = fs::read_dir(&kernels)?.next().is_some();
            used_device.fetch_or(has_kernels, Relaxed);
            if outcome.is_pass() && !output.contains("test result: ok. 1 passed") {
                outcome = Outcome::Failed("it ended without a result".to_owned()).explained_by(&output);
            } else if outcome.is_pass() && !has_kernels {
                outcome = Outcome::NoKernel;
            }
            report.record(PART, &test.name, &outcome, start, if outcome.is_pass() { "" } else { &output });
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..options.jobs.min(tests.len())).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("supervising a test does not panic"))
    })?;
    if !used_device.into_inner() {
        let outcome = Outcome::Failed("no test built a kernel for the device".to_owned());
        report.record("device", &format!("{} in the tests", options.device), &outcome, start, "");
    }
    Ok(())
}

fn command(test: &Test, case: &str) -> Command {
    let is_sanitized = env::var_os("SANITIZE").is_some_and(|value| !value.is_empty() && value != "0");
    let mut command = if is_sanitized { Command::new("compute-sanitizer") } else { Command::new(&test.program) };
    if is_sanitized {
        // Some tests never touch the card, and some ask it for what it has to refuse.
        command.args(["--error-exitcode=1", "--require-cuda-init=no", "--report-api-errors=no"]).arg(&test.program);
    }
    // What the harness captures is lost in a crash or a hang.
    command.args(["--exact", case, "--include-ignored", "--nocapture"]).env("TENSOR_TEST_NO_SKIPS", "1");
    command
}

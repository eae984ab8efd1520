//! The supervisor. Whatever touches the device is a job in another process, so that no failure ends the run.

mod benches;
mod job;
mod libraries;
mod report;
mod table;
mod tests;

use std::time::Instant;

use anyhow::{Result, ensure};

use self::job::Jobs;
use self::report::{Outcome, Report};
use crate::options::{Options, Part};

/// Runs all that the options choose, and says whether it passed.
pub fn all(options: &Options) -> Result<bool> {
    let (start, mut jobs) = (Instant::now(), Jobs::new(options)?);
    let tests = if options.part == Some(Part::Benches) { Vec::new() } else { tests::chosen(options, &jobs)? };
    let workloads = if options.part == Some(Part::Tests) { Vec::new() } else { benches::chosen(options) };
    let tests_names = tests.iter().map(|test| (tests::PART, test.name.as_str()));
    let names: Vec<_> = tests_names.chain(workloads.iter().map(|(name, ..)| (benches::PART, *name))).collect();
    for part in &options.names {
        ensure!(names.iter().any(|(_, name)| name.contains(part)), "nothing chosen has `{part}` in its name");
    }
    ensure!(!names.is_empty(), "there is nothing to run");
    if options.list {
        names.iter().for_each(|(part, name)| println!("{part} {name}"));
        return Ok(true);
    }

    let report = Report::new(options.out.as_deref(), &names)?;
    jobs.deadline = options.stop_after.map(|time| start + time);
    let mut parts = || {
        if !libraries::find(options, &mut jobs, &report)? {
            return Ok(());
        }
        if !tests.is_empty() {
            let share = if workloads.is_empty() { 1 } else { 2 };
            jobs.deadline = options.stop_after.map(|time| start + time / share);
            tests::run(&tests, options, &jobs, &report)?;
            jobs.deadline = options.stop_after.map(|time| start + time);
            libraries::probe_again(options, &jobs, &report)?;
        }
        benches::run(&workloads, options, &jobs, &report)
    };
    if let Err(error) = parts() {
        report.record("run", "supervisor", &Outcome::Failed(format!("{error:#}")), start, "");
    }
    Ok(report.sum_up())
}

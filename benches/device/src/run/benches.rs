//! Hands the workloads to a worker, and those after a failure to a new one. Starting the peers takes seconds, so a
//! worker is kept for as long as it succeeds.

use std::time::Instant;

use anyhow::Result;

use super::job::Jobs;
use super::report::{Outcome, Report};
use super::table::{self, Table};
use crate::bench::{END, Row};
use crate::options::Options;
use crate::process::this_program;
use crate::workloads::{ALL, COPY, Workload};

pub const PART: &str = "benches";

/// The workloads to run. If there are any, the copy that they are measured against comes first.
pub fn chosen(options: &Options) -> Vec<&'static Workload> {
    let has_any = ALL.iter().any(|(name, ..)| options.chooses(name));
    ALL.iter()
        .filter(|(name, ..)| options.chooses(name) || (has_any && *name == COPY && !options.skips(name)))
        .collect()
}

pub fn run(mut workloads: &[&Workload], options: &Options, jobs: &Jobs, report: &Report) -> Result<()> {
    if workloads.is_empty() || jobs.are_stopped() {
        return Ok(());
    }
    let unchecked = if options.peers { "" } else { ", unchecked" };
    let sizes = if options.shrink == 1 { String::new() } else { format!(", with sides divided by {}", options.shrink) };
    report.table(&format!("\nOurs on {}{unchecked}{sizes}.\n\n{}", options.device, table::HEADER));

    let mut table = Table::default();
    while !workloads.is_empty() && !jobs.are_stopped() {
        let mut command = this_program("--worker", options.device)?;
        command.args([format!("--shrink={}", options.shrink), format!("--limit={}", options.limit.as_secs())]);
        command.args((!options.peers).then_some("--ours")).args(workloads.iter().map(|(name, ..)| name));
        let (mut worker, mut unread) = (jobs.start(&mut command, true)?, String::new());
        while let Some(&&(name, target, _)) = workloads.split_off_first() {
            let (start, mut output) = (Instant::now(), String::new());
            // A driver may print too.
            let row = loop {
                match worker.next_line().map(|line| serde_json::from_str::<Row>(&line).map_err(|_| line)) {
                    Ok(Ok(row)) => break Ok(row),
                    Ok(Err(line)) => output += &(line + "\n"),
                    Err(outcome) => break Err(outcome),
                }
            };
            unread += &worker.output();
            let (own, later) = unread.split_once(END).unwrap_or((&unread, ""));
            output += own;
            unread = later.to_owned();
            let outcome = match &row {
                Ok(row) if row.problems.is_empty() => Outcome::Passed,
                Ok(row) => Outcome::Failed(row.problems.join("; ")),
                Err(Outcome::Passed) => Outcome::Failed("it ended without a result".to_owned()),
                Err(outcome) => outcome.clone().explained_by(&output),
            };
            if let Ok(Row { description: Some(peers), .. }) = &row {
                report.note(&format!("peers: {peers}"));
            }
            report.table(&table.line(name, target, row.as_ref().ok(), &outcome));
            report.record(PART, name, &outcome, start, &output);
            if row.is_err() {
                break;
            }
        }
    }
    Ok(())
}

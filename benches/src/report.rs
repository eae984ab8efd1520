//! Measurements, and the Markdown table of them.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::options::Options;
use crate::side::Role;
use crate::suite::Suite;

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub role: Role,
    pub seconds: f64,
    /// The most bytes that a call holds, if that was measured.
    pub peak: Option<usize>,
}

/// Every side of one workload on one thread count.
#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub workload: String,
    pub suite: Suite,
    pub threads: usize,
    /// The Python libraries that did not take part.
    pub absent: Vec<String>,
    pub timings: Vec<Timing>,
    /// The most memory that loading and running a model holds, over that of its weights and its cache.
    pub footprint: Option<f64>,
}

impl Measurement {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Timing> {
        self.timings.iter().filter(move |timing| timing.role == role)
    }

    /// The fastest peer's time over that of one of our spellings.
    fn ratio(&self, ours: &Timing) -> Option<f64> {
        let fastest = self.with_role(Role::Peer).map(|peer| peer.seconds).reduce(f64::min)?;
        Some((fastest + self.suite.allowance()) / ours.seconds)
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.name.is_empty() { "ours" } else { &self.name }, duration(self.seconds))
    }
}

/// The line that shows progress.
impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}: {}", self.workload, self.threads, list(self.timings.iter()))
    }
}

/// The table's headings. A column with nothing in it is left out.
const HEADINGS: [&str; 12] = [
    "Workload",
    "Threads",
    "Ours",
    "Fastest peer",
    "Peer's time",
    "Ratio",
    "Over forward",
    "Speed-up",
    "Peak",
    "Peer's peak",
    "Footprint",
    "Also",
];

pub fn table(measurements: &[Measurement], options: &Options) -> String {
    let rows: Vec<_> = measurements
        .iter()
        .flat_map(|measured| measured.with_role(Role::Ours).map(|ours| row(measured, ours, measurements, options.all)))
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    let columns: Vec<_> = (0..HEADINGS.len())
        .filter_map(|column| {
            let widest = rows.iter().map(|row| row[column].chars().count()).max().filter(|&width| width > 0)?;
            Some((column, widest.max(HEADINGS[column].len())))
        })
        .collect();
    let line = |cell: &dyn Fn(usize, usize) -> String| {
        let cells = columns.iter().map(|&(column, width)| format!("| {:width$} ", cell(column, width)));
        cells.collect::<String>() + "|\n"
    };

    let mut text = line(&|column, _| HEADINGS[column].to_owned()) + &line(&|_, width| "-".repeat(width));
    text.extend(rows.iter().map(|row| line(&|column, _| row[column].clone())));
    text + &summary(measurements) + &caveat(&measurements[0], options)
}

fn row(measured: &Measurement, ours: &Timing, measurements: &[Measurement], all: bool) -> [String; HEADINGS.len()] {
    let mut peers: Vec<_> = measured.with_role(Role::Peer).collect();
    peers.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let forward = measured.with_role(Role::Forward).next();
    let [peer, peer_time] = peers.first().map(|peer| [peer.name.clone(), duration(peer.seconds)]).unwrap_or_default();
    let ratio = measured.ratio(ours).map(times).unwrap_or_default();
    let cost = forward.map(|forward| format!("{:.2}×", ours.seconds / forward.seconds)).unwrap_or_default();

    let serial = measurements.iter().find(|other| other.workload == measured.workload && other.threads == 1);
    let serial = serial.and_then(|serial| serial.with_role(Role::Ours).find(|timing| timing.name == ours.name));
    let speed_up = match serial {
        Some(serial) if measured.threads > 1 => format!("{:.2}×", serial.seconds / ours.seconds),
        _ => String::new(),
    };

    let name = match ours.name.as_str() {
        "" => measured.workload.clone(),
        spelling => format!("{} by `{spelling}`", measured.workload),
    };
    let peer_peak = peers.first().and_then(|peer| peer.peak).map(size).unwrap_or_default();
    let also = list(peers.into_iter().skip(1).filter(|_| all).chain(forward));
    let (threads, peak) = (measured.threads.to_string(), ours.peak.map(size).unwrap_or_default());
    let footprint = measured.footprint.map(|own| format!("{own:.2}×")).unwrap_or_default();
    [name, threads, duration(ours.seconds), peer, peer_time, ratio, cost, speed_up, peak, peer_peak, footprint, also]
}

/// A line for each suite and thread count: the geometric mean and the floor of the rows that ran.
fn summary(measurements: &[Measurement]) -> String {
    let counts = BTreeSet::from_iter(measurements.iter().map(|measured| measured.threads));
    let line = |(suite, threads): (Suite, usize)| {
        let own = measurements.iter().filter(|measured| measured.suite == suite && measured.threads == threads);
        let ratios = own.flat_map(|measured| {
            measured.with_role(Role::Ours).filter_map(|ours| Some((measured.ratio(ours)?, &measured.workload)))
        });
        let ratios: Vec<_> = ratios.collect();
        let (floor, worst) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mean = (ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let targets = suite
            .targets()
            .map_or("no slower than the last release".into(), |[mean, floor]| format!("{mean}×, {floor}×"));
        let (name, rows, mean, floor) = (suite.name(), ratios.len(), times(mean), times(*floor));
        Some(format!("| {name} | {threads} | {rows} | {mean} | {floor} | {worst} | {targets} |\n"))
    };
    let lines: String = Suite::ALL
        .into_iter()
        .flat_map(|suite| counts.iter().map(move |&threads| (suite, threads)))
        .filter_map(line)
        .collect();
    let heading = "\n| Suite | Threads | Rows | Mean | Floor | Worst row | Targets |\n|---|---|---|---|---|---|---|\n";
    if lines.is_empty() { lines } else { heading.to_owned() + &lines }
}

/// A ratio, rounded down so that a miss never prints as its target.
fn times(ratio: f64) -> String {
    let places = if ratio < 0.1 { 3 } else { 2 };
    format!("{:.places$}×", (ratio * 10f64.powi(places as i32)).floor() / 10f64.powi(places as i32))
}

fn size(bytes: usize) -> String {
    match bytes {
        ..10_000 => format!("{bytes} B"),
        10_000..10_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{} MB", bytes / 1_000_000),
    }
}

/// A table that lacks peers must say so, or its ratios would mislead.
fn caveat(measured: &Measurement, options: &Options) -> String {
    if !options.peers {
        return "\nNo peer ran, so the results are unchecked.\n".to_owned();
    }
    let mut absent = measured.absent.clone();
    if !cfg!(feature = "peers") {
        absent.extend(["candle".to_owned(), "faer".to_owned()]);
    }
    if !cfg!(feature = "burn") {
        absent.push("burn".to_owned());
    }
    if absent.is_empty() { String::new() } else { format!("\nMeasured without {}.\n", absent.join(", ")) }
}

fn list<'a>(timings: impl Iterator<Item = &'a Timing>) -> String {
    timings.map(Timing::to_string).collect::<Vec<_>>().join(", ")
}

/// Three significant digits and a unit.
fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= size).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

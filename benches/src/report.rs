//! Measurements, and the Markdown table of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::options::Options;
use crate::side::Role;

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub role: Role,
    pub seconds: f64,
}

/// Every side of one workload on one thread count.
#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub workload: String,
    pub threads: usize,
    pub target: f64,
    /// The Python libraries that did not take part.
    pub absent: Vec<String>,
    pub timings: Vec<Timing>,
}

impl Measurement {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Timing> {
        self.timings.iter().filter(move |timing| timing.role == role)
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
const HEADINGS: [&str; 10] =
    ["Workload", "Threads", "Ours", "Fastest peer", "Peer's time", "Ratio", "Target", "Met", "Speed-up", "Also"];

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
    text + &caveat(&measurements[0], options)
}

fn row(measured: &Measurement, ours: &Timing, measurements: &[Measurement], all: bool) -> [String; HEADINGS.len()] {
    let mut peers: Vec<_> = measured.with_role(Role::Peer).collect();
    peers.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let forward = measured.with_role(Role::Forward).next();
    let [peer, peer_time, ratio, target, met] =
        forward.or(peers.first().copied()).map_or_else(Default::default, |peer| {
            if peer.role == Role::Forward {
                let cost = ours.seconds / peer.seconds;
                let met = if cost <= measured.target { "yes" } else { "**no**" };
                let (cost, target) =
                    (format!("costs {:.2}×", (cost * 100.0).ceil() / 100.0), format!("≤ {}×", measured.target));
                return [peer.name.clone(), duration(peer.seconds), cost, target, met.to_owned()];
            }
            let ratio = peer.seconds / ours.seconds;
            let met = if ratio >= measured.target { "yes" } else { "**no**" };
            // Rounded down, so that a miss never prints as its target.
            let ratio = format!("{:.2}×", (ratio * 100.0).floor() / 100.0);
            [peer.name.clone(), duration(peer.seconds), ratio, format!("{}×", measured.target), met.to_owned()]
        });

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
    let others = peers.into_iter().skip(usize::from(forward.is_none())).filter(|_| all || forward.is_some());
    let also = list(others.chain(measured.with_role(Role::Reference)));
    [name, measured.threads.to_string(), duration(ours.seconds), peer, peer_time, ratio, target, met, speed_up, also]
}

/// A table that lacks peers must say so, or its verdicts would mislead.
fn caveat(measured: &Measurement, options: &Options) -> String {
    if !options.peers {
        return "\nNo peer ran, so the results are unchecked.\n".to_owned();
    }
    let mut absent = measured.absent.clone();
    if !cfg!(feature = "peers") {
        absent.extend(["candle".to_owned(), "faer".to_owned()]);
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

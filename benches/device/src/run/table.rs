//! The benchmarks' table, in Markdown.

use super::report::Outcome;
use crate::bench::Row;
use crate::workloads::COPY;

pub const HEADER: &str = "\
| Workload | Ours | Peers, fastest first | Ratio | Of a copy's bandwidth | Target | Outcome |
|---|---|---|---|---|---|---|";

#[derive(Default)]
pub struct Table {
    /// Bytes read and written in a second by a large copy: the faster of ours and PyTorch's.
    bandwidth: Option<f64>,
}

impl Table {
    pub fn line(&mut self, name: &str, target: &str, row: Option<&Row>, outcome: &Outcome) -> String {
        let cells = row.map(|row| self.cells(name, row)).unwrap_or_default();
        format!("| {name} | {} | {target} | {} |", cells.join(" | "), outcome.word())
    }

    fn cells(&mut self, name: &str, row: &Row) -> [String; 4] {
        let mut peers: Vec<_> = row.peers.iter().collect();
        peers.sort_by(|a, b| a.1.total_cmp(&b.1));
        let best = peers.first().map(|(_, seconds)| *seconds);
        if name == COPY {
            self.bandwidth = row.bytes.map(|bytes| bytes as f64 / best.unwrap_or(row.ours).min(row.ours));
        }
        let share = row.bytes.zip(self.bandwidth).map(|(bytes, bandwidth)| {
            let whole = if name == COPY { format!(" of {:.1} GB/s", bandwidth / 1e9) } else { String::new() };
            format!("{:.0}%{whole}", 100.0 * bytes as f64 / row.ours / bandwidth)
        });
        let peers: Vec<_> = peers.iter().map(|(name, seconds)| format!("{name} {}", shown(*seconds))).collect();
        let ratio = best.map(|theirs| format!("{:.2}×", theirs / row.ours));
        [shown(row.ours), peers.join(", "), ratio.unwrap_or_default(), share.unwrap_or_default()]
    }
}

fn shown(seconds: f64) -> String {
    if seconds < 1e-3 { format!("{:.1} µs", seconds * 1e6) } else { format!("{:.2} ms", seconds * 1e3) }
}

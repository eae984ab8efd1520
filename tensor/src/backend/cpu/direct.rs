//! Runs products of small matrices straight from their memory, with no packing.
//!
//! A tile that would cross the edge of the result is moved back to overlap the one before it.

use super::contract::work;
use super::copy::Grid;
use super::level::Level;
use super::lookahead::Lookahead;
use super::threads::{Cpu, share};
use super::tile::{Tile, Tiles};
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Axis, Forms, Nest, seek};
use crate::kernel::roles::{Roles, Side};

/// The most bytes that the wide factor spans, so that it stays in the first-level cache.
const COMPACT: usize = 36 << 10;
/// The most rows, so that one thread is enough for a matrix, and the most values that are added in order.
const MOST: usize = 384;

fn sides<'a>(nest: &'a Nest, roles: &Roles) -> Option<[&'a Axis; 3]> {
    match [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.axes(nest, side)) {
        [[rows], [lanes], [steps]] => Some([rows, lanes, steps]),
        _ => None,
    }
}

/// Whether a product that overwrites its result can be run this way.
pub(super) fn applies(level: Level, nest: &Nest, roles: &Roles, tiles: &dyn Tiles) -> bool {
    let Some([rows, lanes, steps]) = sides(nest, roles) else { return false };
    let (least_rows, least_lanes) = tiles.shape(level, 1, 1);
    nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
        && nest.ports[1..].iter().all(|port| lanes.steps[port.form] == port.size as isize)
        && (least_rows..=MOST).contains(&rows.len)
        && (lanes.len >= least_lanes && steps.len <= MOST)
        && steps.steps[nest.ports[1].form].unsigned_abs().max(lanes.len * nest.ports[1].size).saturating_mul(steps.len)
            <= COMPACT
}

/// The start and the size of each tile along a side, given the best size for what is left.
fn cuts(len: usize, best: impl Fn(usize) -> usize) -> impl Iterator<Item = (usize, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let size = best((len > done).then(|| len - done)?);
        let size = if size > len { best(size / 2) } else { size };
        done = len.min(done + size);
        Some((done - size, size))
    })
}

/// # Safety
/// As for [`contract::run`](super::contract::run), and the method [`applies`].
pub(super) unsafe fn run(cpu: Cpu, nest: &Nest, roles: &Roles, tiles: &dyn Tiles, cost: usize) -> Result<(), Fault> {
    let ([rows, lanes, steps], batch) =
        (sides(nest, roles).expect("the method applies"), roles.axes(nest, Side::Batch));
    let (level, count) = (cpu.level, roles.len(nest, Side::Batch));
    let across = || cuts(lanes.len, |left| tiles.shape(level, 1, left).1);
    let down = || cuts(rows.len, |left| tiles.shape(level, left, 1).0);
    let is_far = count > 1;
    let turns = if is_far { across().count() * down().count() * steps.len / 2 } else { 0 };
    share(cpu.threads(work(nest, cost)), count, &|tasks| {
        let (mut at, mut report) = (Forms::from_slice(&nest.origin), Report::default());
        for matrix in tasks {
            at.copy_from_slice(&nest.origin);
            seek(&mut at, batch, matrix);
            let grid = |port: usize, col: &Axis, row: &Axis| {
                let port = &nest.ports[port];
                Grid {
                    first: port.base.wrapping_offset(at[port.form]),
                    col: col.steps[port.form],
                    row: row.steps[port.form],
                }
            };
            let (narrow, wide, result) = (grid(0, rows, steps), grid(1, lanes, steps), grid(2, lanes, rows));
            // A small matrix is used up before the processor would notice the pattern, so the tiles take
            // turns to ask for the two factors that come next.
            let next = |port: usize, grid: Grid, across: &Axis| {
                let first = grid.first.wrapping_offset(batch[0].steps[nest.ports[port].form]);
                Lookahead::new(Grid { first, ..grid }, [across.len, steps.len], nest.ports[port].size, turns)
            };
            let mut ahead = [Lookahead::IDLE; 2];
            if is_far {
                ahead = [next(0, narrow, rows), next(1, wide, lanes)].map(|next| next.unwrap_or(Lookahead::IDLE));
            }
            let mut turn = 0;
            for (lane, width) in across() {
                for (row, height) in down() {
                    let (arguments, totals) = ([narrow.from(row, 0), wide.from(lane, 0)], result.from(lane, row));
                    let report = &raw mut report;
                    turn ^= 1;
                    let tile = Tile {
                        arguments: arguments.as_ptr(),
                        steps: steps.len,
                        rows: height,
                        lanes: width,
                        totals,
                        fresh: true,
                        report,
                        ahead: &raw mut ahead[turn],
                    };
                    // SAFETY: The caller's promise; the whole tile is inside this task's matrices.
                    unsafe { tiles.run(level, &tile) };
                }
            }
        }
        report.check()
    })
}

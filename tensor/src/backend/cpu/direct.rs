//! Runs products of small matrices with next to no planning, straight from their memory where that suits the tiles.
//!
//! A tile that would cross the edge of the result is moved back to overlap the one before it.

use super::contract::{pays, work};
use super::copy::{Grid, Transfer};
use super::level::Level;
use super::lookahead::Lookahead;
use super::scratch::{Carver, with_scratch};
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
    let ((least_rows, least_lanes), wide) = (tiles.shape(level, 1, 1), &nest.ports[1]);
    let leap = if lanes.steps[wide.form] == wide.size as isize { steps.steps[wide.form].unsigned_abs() } else { 0 };
    nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
        && (least_rows..=MOST).contains(&rows.len)
        && steps.len <= MOST
        && leap.max(lanes.len * wide.size).saturating_mul(steps.len) <= COMPACT
        && (lanes.len >= least_lanes || pays(nest, roles))
}

/// The start and the size of each tile along a side, given the best size for what is left. A tile that is larger
/// than the side starts with it.
pub(super) fn cuts(len: usize, best: impl Fn(usize) -> usize) -> impl Iterator<Item = (usize, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let size = best((len > done).then(|| len - done)?);
        done = len.min(done + size);
        Some((done.saturating_sub(size), size))
    })
}

/// # Safety
/// As for [`contract::run`](super::contract::run), and the method [`applies`].
pub(super) unsafe fn run(cpu: Cpu, nest: &Nest, roles: &Roles, tiles: &dyn Tiles, cost: usize) -> Result<(), Fault> {
    let ([rows, lanes, steps], batch) =
        (sides(nest, roles).expect("the method applies"), roles.axes(nest, Side::Batch));
    let (level, count, size) = (cpu.level, roles.len(nest, Side::Batch), nest.destination().size);
    let (tallest, widest) = tiles.shape(level, 1 << 20, 1 << 20);
    let across = || cuts(lanes.len, |left| if left >= widest { widest } else { tiles.shape(level, 1, left).1 });
    let down = || {
        cuts(
            rows.len,
            |left| if left >= 2 * tallest { tallest } else { tiles.shape(level, left.min(rows.len & !1), 1).0 },
        )
    };
    let turns = if count > 1 { across().count() * down().count() * steps.len / 2 } else { 0 };

    // The wide factor and the result each go through dense rows of scratch memory, unless they have whole vectors.
    let (pitch, mut carver) = (tiles.shape(level, 1, lanes.len).1 * size, Carver::default());
    let is_padded = pitch > lanes.len * size;
    let [packed, staged] = [(1, steps), (2, rows)].map(|(port, lines)| {
        (is_padded || lanes.steps[nest.ports[port].form] != size as isize).then(|| carver.take(lines.len * pitch))
    });
    let worker = |tasks: &mut dyn Iterator<Item = usize>, scratch: *mut u8| {
        let [packed, staged] =
            [packed, staged].map(|at| at.map(|at| Grid::rows(scratch.wrapping_add(at), size, pitch)));
        if let Some(packed) = packed.filter(|_| is_padded) {
            // SAFETY: These bytes were carved for it. The lanes beyond the matrix stay zero.
            unsafe { packed.first.write_bytes(0, steps.len * pitch) };
        }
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
            let next = |port: usize, grid: Grid, side: &Axis| {
                let first = grid.first.wrapping_offset(batch[0].steps[nest.ports[port].form]);
                Lookahead::new(Grid { first, ..grid }, [side.len, steps.len], size, turns).unwrap_or(Lookahead::IDLE)
            };
            let mut ahead =
                if count > 1 { [next(0, narrow, rows), next(1, wide, lanes)] } else { [Lookahead::IDLE; 2] };
            let mut turn = 0;
            for (lane, width) in across() {
                let (wide, result, cols) = (wide.from(lane, 0), result.from(lane, 0), width.min(lanes.len));
                // SAFETY: The caller's promise. Each tile is inside this task's matrices, or their copies.
                unsafe {
                    if let Some(target) = packed {
                        Transfer { source: wide, target, cols, rows: steps.len }.run(level, size);
                    }
                    for (row, height) in down() {
                        let arguments = [narrow.from(row, 0), packed.unwrap_or(wide)];
                        turn ^= 1;
                        let tile = Tile {
                            arguments: arguments.as_ptr(),
                            steps: steps.len,
                            rows: height,
                            lanes: width,
                            totals: staged.unwrap_or(result).from(0, row),
                            fresh: true,
                            report: &raw mut report,
                            ahead: &raw mut ahead[turn],
                        };
                        tiles.run(level, &tile);
                    }
                    if let Some(source) = staged {
                        Transfer { source, target: result, cols, rows: rows.len }.run(level, size);
                    }
                }
            }
        }
        report.check()
    };
    share(cpu.threads(work(nest, cost)), count, &|tasks| match carver.bytes {
        0 => worker(tasks, std::ptr::null_mut()),
        bytes => with_scratch(bytes, &mut |scratch| worker(tasks, scratch)),
    })
}

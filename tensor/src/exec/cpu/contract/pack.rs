//! Copies part of a contraction's operand to dense rows, even when its rows and columns each span several axes.

use std::ops::Range;

use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::{Layers, Transfer};
use crate::exec::cpu::stage::gather::{Block, Piece};
use crate::ir::fault::Fault;
use crate::ir::nest::{Axis, Edge, Flow, Forms, Port, advance, seek};
use crate::plan::target::Level;

/// The number of distant rows that are read along together.
const ABREAST: usize = 8;

/// Consecutive positions of some axes, which are innermost first and at least one.
#[derive(Clone)]
pub(crate) struct Positions<'a> {
    pub axes: &'a [Axis],
    pub range: Range<usize>,
}

/// `count` runs of `len` positions of the first axis, from the side's position `start` on.
pub(crate) struct Patch {
    pub start: usize,
    pub len: usize,
    pub count: usize,
}

/// Covers `range` with patches of axes whose first two have the lengths `width` and `height`.
pub(crate) fn patches(range: Range<usize>, width: usize, height: usize) -> impl Iterator<Item = Patch> {
    let Range { mut start, end } = range;
    std::iter::from_fn(move || {
        let patch = match end - start {
            0 => return None,
            len if end <= width => Patch { start, len, count: 1 },
            left => {
                let len = left.min(width - start % width);
                let count = if len == width { (left / width).min(height - start / width % height) } else { 1 };
                Patch { start, len, count }
            }
        };
        start += patch.len * patch.count;
        Some(patch)
    })
}

/// # Safety
/// `corner` is a position of the nest at the start of both sides' axes, whose ranges are within them.
/// `target` has room for the part, and the port is not guarded.
pub(crate) unsafe fn pack(
    level: Level,
    source: (&Bound<'_>, &Port),
    corner: &[isize],
    cols: &Positions<'_>,
    rows: &Positions<'_>,
    target: Grid,
) -> Result<(), Fault> {
    // SAFETY: The part is in the nest, and `target` has room for it.
    unsafe { pack_seeing(level, source, corner, [cols, rows], target, &mut |_, _, _| {}) }
}

/// The same, where `seen` hears of each piece and where it goes.
///
/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn pack_seeing(
    level: Level,
    (nest, port): (&Bound<'_>, &Port),
    corner: &[isize],
    [cols, rows]: [&Positions<'_>; 2],
    target: Grid,
    seen: &mut dyn FnMut(&Piece<'_>, Grid, Layers),
) -> Result<(), Fault> {
    let (along, down) = (&cols.axes[0], &rows.axes[0]);
    let mut at = Forms::from_slice(corner);
    for patch in patches(cols.range.clone(), along.len, cols.axes.get(1).map_or(1, |axis| axis.len)) {
        for run in patches(rows.range.clone(), down.len, 1) {
            at.copy_from_slice(corner);
            seek(&mut at, cols.axes, patch.start);
            seek(&mut at, rows.axes, run.start);
            let first = target.from(patch.start - cols.range.start, run.start - rows.range.start);
            // The part has three dimensions. A block has the first, and one along which the pieces differ or else the longer.
            let lines = (cols.axes.get(1).unwrap_or(down), patch.count, target.col * patch.len as isize);
            let steps = (down, run.len, target.row);
            let differs = |&(axis, len, _): &(&Axis, usize, isize)| {
                let moves = |edge: &Edge| axis.steps[edge.form] != 0;
                len > 1 && (port.flow == Flow::Index || nest.edges_of(port).iter().any(moves))
            };
            let is_planar = (differs(&lines), patch.count) > (differs(&steps), run.len);
            let (inner, outer) = if is_planar { (lines, steps) } else { (steps, lines) };
            let count = if differs(&outer) { 1 } else { outer.1 };
            let layers = Layers { count, source: outer.0.steps[port.form], target: outer.2 };
            for n in 0..(outer.1 / count) as isize {
                let block = Block {
                    nest,
                    at: &at,
                    col_steps: &along.steps,
                    row_steps: &inner.0.steps,
                    cols: patch.len,
                    rows: inner.1,
                };
                let target = Grid { first: first.first.wrapping_offset(n * outer.2), col: target.col, row: inner.2 };
                // SAFETY: Each layer is a piece of the part, so it is in the nest and `target` has room for it.
                unsafe { block.fetch_layers(level, port, (target, layers), seen) }?;
                advance(&mut at, outer.0, 1);
            }
        }
    }
    Ok(())
}

/// Copies distant rows in the order of their addresses, to panels of `width` columns that start `depth` rows apart.
///
/// # Safety
/// As for [`Transfer::run`], except that the target is the first of the panels.
pub(crate) unsafe fn pack_panels(level: Level, transfer: Transfer, [width, depth]: [usize; 2], size: usize) {
    for row in (0..transfer.rows).step_by(ABREAST) {
        for (panel, col) in (0..transfer.cols).step_by(width).enumerate() {
            let part = transfer.part(col, row, width.min(transfer.cols - col), ABREAST.min(transfer.rows - row));
            // SAFETY: The part is within the source and within one panel, and those do not overlap.
            unsafe { Transfer { target: transfer.target.from(0, panel * depth + row), ..part }.run(level, size) };
        }
    }
}

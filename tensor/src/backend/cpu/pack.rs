//! Copies part of a contraction's operand to dense rows, when its rows and columns each span several axes.

use std::ops::Range;

use super::copy::Grid;
use super::fetch::Block;
use super::level::Level;
use crate::kernel::context::Fault;
use crate::kernel::nest::{Axis, Forms, Nest, Port, advance, seek};

/// Consecutive positions of some axes, which are innermost first and at least one.
#[derive(Clone)]
pub(super) struct Side<'a> {
    pub axes: &'a [Axis],
    pub range: Range<usize>,
}

/// `count` runs of `len` positions of the first axis, from the side's position `start` on.
pub(super) struct Patch {
    pub start: usize,
    pub len: usize,
    pub count: usize,
}

/// Covers `range` with patches of axes whose first two have the lengths `width` and `height`.
pub(super) fn patches(range: Range<usize>, width: usize, height: usize) -> impl Iterator<Item = Patch> {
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
pub(super) unsafe fn pack(
    level: Level,
    (nest, port): (&Nest, &Port),
    corner: &[isize],
    cols: &Side<'_>,
    rows: &Side<'_>,
    target: Grid,
) -> Result<(), Fault> {
    let (along, down) = (&cols.axes[0], &rows.axes[0]);
    let mut at = Forms::from_slice(corner);
    for patch in patches(cols.range.clone(), along.len, cols.axes.get(1).map_or(1, |axis| axis.len)) {
        for run in patches(rows.range.clone(), down.len, 1) {
            at.copy_from_slice(corner);
            seek(&mut at, cols.axes, patch.start);
            seek(&mut at, rows.axes, run.start);
            let first = target.from(patch.start - cols.range.start, run.start - rows.range.start);
            // The part has three dimensions; each fetch takes the first and the longer of the others.
            let lines = (cols.axes.get(1).unwrap_or(down), patch.count, target.col * patch.len as isize);
            let steps = (down, run.len, target.row);
            let (inner, outer) = if patch.count > run.len { (lines, steps) } else { (steps, lines) };
            for n in 0..outer.1 as isize {
                let block = Block {
                    nest,
                    at: &at,
                    col_steps: &along.steps,
                    row_steps: &inner.0.steps,
                    cols: patch.len,
                    rows: inner.1,
                };
                let target = Grid { first: first.first.wrapping_offset(n * outer.2), col: target.col, row: inner.2 };
                // SAFETY: The caller's promise, for a piece of the part.
                unsafe { block.fetch(level, port, target, &mut |_| {}) }?;
                advance(&mut at, outer.0, 1);
            }
        }
    }
    Ok(())
}

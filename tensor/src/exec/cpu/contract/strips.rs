//! Runs products of small matrices straight from their memory, where that suits the tiles.
//!
//! One strip of the wide factor stays in the first-level cache while every row passes over it.
//! A tile that would cross the edge of the result is moved back to overlap the one before it.

use std::ops::Range;

use super::micro_kernel::Tile;
use super::products::Products;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::fault::Fault;
use crate::ir::nest::{Axis, Forms, advance, seek};
use crate::plan::cpu::product::Strips;
use crate::plan::cpu::tile_shapes::TileKind;
use crate::plan::roles::Side;
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// The start and the size of each tile along a side, given the best size for what is left. A tile that is larger
/// than the side starts with it.
pub(crate) fn overlapping(len: usize, best: impl Fn(usize) -> usize) -> impl Iterator<Item = (usize, usize)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let size = best((len > done).then(|| len - done)?);
        done = len.min(done + size);
        Some((done.saturating_sub(size), size))
    })
}

/// The `n`th whole piece of a side. The last takes what is left over, so that its tiles overlap no other piece.
fn piece(n: usize, unit: usize, len: usize) -> Range<usize> {
    n * unit..if (n + 2) * unit <= len { (n + 1) * unit } else { len }
}

/// # Safety
/// The nest is valid, has the products' type, and the plan is its own.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    plan: &Strips,
    threads: usize,
    products: &Products,
) -> Result<(), Fault> {
    let (&Strips { ref roles, height, width, copies, pitch, bytes, epilogue }, size) = (plan, products.dtype.size());
    let fresh = epilogue == Epilogue::Store;
    let [down, across, along] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| &roles.axes(nest, side)[0]);
    let (batch, count, steps) = (roles.axes(nest, Side::Batch), roles.len(nest, Side::Batch), along.len);
    let shape = |rows: usize, lanes: usize| TileKind::Product.shape(level, products.dtype, rows, lanes);
    let (strips, bands, (tallest, widest)) = (across.len / width, down.len / height, shape(1 << 20, 1 << 20));
    let matrix = |at: &[isize], port: usize, [row, col]: [&Axis; 2]| {
        let port = &nest.ports[port];
        Grid { first: nest.address(port, at), col: col.steps[port.form], row: row.steps[port.form] }
    };
    let run_task = |task: usize, at: &mut [isize], [packed, staged]: [Option<Grid>; 2]| {
        let (rows, lanes) = (piece(task / strips % bands, height, down.len), piece(task % strips, width, across.len));
        at.copy_from_slice(nest.origin);
        seek(at, batch, task / strips / bands);
        advance(at, down, rows.start);
        advance(at, across, lanes.start);
        let (left, right, result) =
            (matrix(at, 0, [down, along]), matrix(at, 1, [along, across]), matrix(at, 2, [down, across]));
        let (rows, lanes, mut ahead) = (rows.len(), lanes.len(), [Prefetcher::IDLE; 2]);
        if bands * strips == 1 && count > 1 {
            // A small matrix is used up before the processor would notice the pattern, so the tiles take turns to
            // prefetch the two factors that come next.
            let turns = lanes.div_ceil(widest) * rows.div_ceil(tallest) * steps / 2;
            ahead = [(0, left, [steps, rows]), (1, right, [lanes, steps])].map(|(port, grid, lens)| {
                let first = grid.first.wrapping_offset(batch[0].steps[nest.ports[port].form]);
                Prefetcher::new(Grid { first, ..grid }, lens, size, turns).unwrap_or(Prefetcher::IDLE)
            });
        }
        let (mut turn, mut report) = (0, Report::default());
        let best_rows = |left: usize| if left >= 2 * tallest { tallest } else { shape(left.min(rows & !1), 1).0 };
        for (lane, width) in overlapping(lanes, |left| shape(1, left).1) {
            let (wide, result, cols) = (right.from(lane, 0), result.from(lane, 0), width.min(lanes));
            // SAFETY: Each tile is inside the matrices, or their copies, and its results are this task's alone.
            unsafe {
                if let Some(target) = packed {
                    Transfer { source: wide, target, cols, rows: steps }.run(level, size);
                }
                let (wide, totals) = (packed.unwrap_or(wide), staged.unwrap_or(result));
                for (row, rows) in overlapping(rows, best_rows) {
                    let (arguments, totals) = ([left.from(0, row).transposed(), wide], totals.from(0, row));
                    turn ^= 1;
                    let (arguments, report, ahead) = (arguments.as_ptr(), &raw mut report, &raw mut ahead[turn]);
                    products
                        .tiles
                        .run(level, &Tile { arguments, steps, rows, lanes: width, totals, fresh, report, ahead });
                }
                if let Some(source) = staged {
                    Transfer { source, target: result, cols, rows }.run(level, size);
                }
            }
        }
        report.check()
    };
    share(threads, count * bands * strips, &|tasks| {
        with_scratch(bytes, &mut |scratch| {
            let copies =
                copies.map(|offset| offset.map(|offset| Grid::rows(scratch.wrapping_add(offset), size, pitch)));
            if let Some(packed) = copies[0].filter(|_| pitch > across.len * size) {
                // SAFETY: These bytes were carved for the wide factor. The lanes beyond the matrix stay zero.
                unsafe { packed.first.write_bytes(0, steps * pitch) };
            }
            let mut at = Forms::from_slice(nest.origin);
            tasks.try_for_each(|task| run_task(task, &mut at, copies))
        })
    })
}

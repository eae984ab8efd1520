//! The macro-kernel: runs a register tile over one block of a contraction, and packs the operands for that.
//!
//! A block of the wide operands stays in cache while every row passes over it, a few at a time, from the first level.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::micro_kernel::{Tile, Tiles};
use super::pack::{Positions, pack, pack_panels, patches};
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::Aligned;
use crate::exec::cpu::reduce::fold::Fold;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::{DISTANT, Transfer};
use crate::ir::fault::Fault;
use crate::ir::nest::Port;
use crate::plan::cpu::tile_shapes::{MAX_ROW_BYTES, MAX_ROWS};
use crate::plan::cpu::tiling::{Panel, Tiling};
use crate::plan::roles::Side;
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// The macros give a tile no more arguments than this.
const MAX_ARGUMENTS: usize = 8;

pub(crate) struct MacroKernel<'a> {
    pub level: Level,
    pub nest: &'a Bound<'a>,
    pub tiles: &'a dyn Tiles,
    /// Merges totals.
    pub fold: &'a dyn Fold,
    pub tiling: &'a Tiling,
}

/// One task's part of one block of steps.
#[derive(Clone)]
pub(crate) struct Area<'a> {
    pub corner: &'a [isize],
    /// Where the narrow operands are packed, and the wide ones.
    pub scratch: [*mut u8; 2],
    pub rows: Range<usize>,
    pub lanes: Range<usize>,
    pub steps: Range<usize>,
    /// The block's first step.
    pub first_step: usize,
}

/// Where a tile starts along a side, its size there, and how much of that is used.
type Placed = (usize, usize, usize);

/// The tiles along a part's lanes.
#[derive(Default)]
pub(crate) struct TileColumns {
    /// Each has its offset in the destination, if it is dense there.
    cuts: SmallVec<[(Placed, Option<isize>); 64]>,
    /// Their wide arguments, each with its position.
    wide: SmallVec<[(usize, Grid); 64]>,
}

// SAFETY: It only holds addresses; the functions that follow them are unsafe.
unsafe impl Sync for Area<'_> {}
// SAFETY: It only holds addresses, and threads only read the elements there.
unsafe impl Sync for TileColumns {}

impl Area<'_> {
    /// An operand where it lies, from one of its side's positions on, if it is a plain matrix.
    #[inline]
    fn in_place(&self, nest: &Bound<'_>, port: &Port, operand: &Panel, position: usize) -> Option<Grid> {
        let (first, (col, row)) = (nest.address(port, self.corner), operand.strides?);
        Some(Grid { first, col, row }.from(position, self.steps.start))
    }
}

impl MacroKernel<'_> {
    fn side(&self, role: Side, range: Range<usize>) -> Positions<'_> {
        Positions { axes: self.tiling.roles.axes(self.nest, role), range }
    }

    fn ports(&self, wide: bool) -> impl Iterator<Item = (usize, &Port, &Panel)> {
        let all = self.nest.ports.iter().zip(&self.tiling.panels).enumerate();
        all.map(|(n, (port, operand))| (n, port, operand)).filter(move |(_, _, operand)| operand.wide == wide)
    }

    /// An operand from one of its side's positions on, as a tile reads it. `whole` tiles may be read in place.
    #[inline]
    fn grid(&self, part: &Area<'_>, port: &Port, operand: &Panel, position: usize, whole: bool) -> Grid {
        let (size, packed) = (port.value_size(), part.scratch[usize::from(operand.wide)].wrapping_add(operand.offset));
        match part.in_place(self.nest, port, operand, position) {
            Some(grid) if whole && operand.is_in_place() => grid,
            _ if operand.wide => {
                let lane = position - part.lanes.start;
                let (panel, lane) = if lane < self.tiling.packed_lanes {
                    (0, lane)
                } else {
                    (lane / self.tiling.packed_lanes, lane % self.tiling.packed_lanes)
                };
                let row = panel * self.tiling.depth + (part.steps.start - part.first_step);
                Grid::rows(packed, size, operand.pitch).from(lane, row)
            }
            _ => Grid::rows(packed, size, operand.pitch).from(0, position - part.rows.start).transposed(),
        }
    }

    /// The tiles that cover `range` of a side.
    fn cuts(&self, wide: bool, range: Range<usize>) -> impl Iterator<Item = Placed> {
        let Range { mut start, end } = range;
        std::iter::from_fn(move || {
            let left = (end > start).then(|| end - start)?;
            let (rows, lanes) = self.tiles.shape(self.level, left, left);
            let size = if wide { lanes } else { rows };
            start += size;
            Some((start - size, size, size.min(left)))
        })
    }

    /// Packs one side's operands. A partial tile is filled with copies of its last position, on which
    /// the body can do nothing that it would not do anyway.
    ///
    /// # Safety
    /// The part is in the nest and within the tiling, for which its scratch memory was carved. No other thread uses
    /// the memory that it packs.
    pub unsafe fn pack(&self, part: &Area<'_>, wide: bool) -> Result<(), Fault> {
        let range = if wide { part.lanes.clone() } else { part.rows.clone() };
        let (last, size, used) = self.cuts(wide, range.clone()).last().expect("a part is not empty");
        let steps = self.side(Side::Steps, part.steps.clone());
        for (_, port, operand) in self.ports(wide) {
            let first = match operand.is_in_place() {
                true if used == size => continue,
                true => last,
                false => range.start,
            };
            let grid = |position: usize| self.grid(part, port, operand, position, false);
            let has_distant_rows = |source: &Grid| {
                let is_dense = port.widen.is_none() && source.col == port.size as isize;
                wide && !operand.is_in_place() && is_dense && source.row.unsigned_abs() >= DISTANT
            };
            // SAFETY: The part is in the nest, and its panels are this thread's alone and have room for whole tiles.
            unsafe {
                if let Some(source) = part.in_place(self.nest, port, operand, first).filter(has_distant_rows) {
                    let transfer = Transfer { source, target: grid(first), cols: range.len(), rows: part.steps.len() };
                    pack_panels(self.level, transfer, [self.tiling.packed_lanes, self.tiling.depth], port.size);
                } else if wide {
                    for panel in patches(first - range.start..range.len(), self.tiling.packed_lanes, 1) {
                        let start = range.start + panel.start;
                        pack(
                            self.level,
                            (self.nest, port),
                            part.corner,
                            &self.side(Side::Lanes, start..start + panel.len),
                            &steps,
                            grid(start),
                        )?;
                    }
                } else {
                    pack(
                        self.level,
                        (self.nest, port),
                        part.corner,
                        &steps,
                        &self.side(Side::Rows, first..range.end),
                        grid(first).transposed(),
                    )?;
                }
                if used < size {
                    let (source, target) = (Grid { col: 0, ..grid(last).from(used - 1, 0) }, grid(last).from(used, 0));
                    Transfer { source, target, cols: size - used, rows: part.steps.len() }
                        .run(self.level, port.value_size());
                }
            }
        }
        Ok(())
    }

    /// The destination's offset at a position of a side, and its step there.
    #[inline]
    fn place(&self, role: Side, mut position: usize) -> (isize, isize) {
        let (axes, form) = (self.tiling.roles.axes(self.nest, role), self.nest.destination().form);
        let step = axes[0].steps[form];
        if position < self.tiling.straight[role as usize] {
            return (position as isize * step, step);
        }
        let offset = axes.iter().fold(0, |offset, axis| {
            let along = position % axis.len;
            position /= axis.len;
            offset + along as isize * axis.steps[form]
        });
        (offset, step)
    }

    /// Calls `visit` with each evenly spaced piece of an area of the destination, and where the piece starts in it.
    #[inline]
    fn pieces(
        &self,
        part: &Area<'_>,
        rows: Range<usize>,
        lanes: Range<usize>,
        mut visit: impl FnMut(Grid, [usize; 4]),
    ) {
        let port = self.nest.destination();
        for down in patches(rows.clone(), self.tiling.straight[Side::Rows as usize], 1) {
            for along in patches(lanes.clone(), self.tiling.straight[Side::Lanes as usize], 1) {
                let ((top, row), (left, col)) =
                    (self.place(Side::Rows, down.start), self.place(Side::Lanes, along.start));
                let first = self.nest.address(port, part.corner).wrapping_offset(top + left);
                visit(
                    Grid { first, col, row },
                    [along.start - lanes.start, down.start - rows.start, along.len, down.len],
                );
            }
        }
    }

    /// Runs a tile whose totals belong to an area of the destination that is not simply dense rows.
    ///
    /// # Safety
    /// The tile is valid but for its totals. The area is the part of it that is used, and is this thread's alone.
    #[inline(never)]
    unsafe fn uneven_tile(&self, part: &Area<'_>, tile: Tile, rows: Range<usize>, lanes: Range<usize>) {
        type Totals = Aligned<[u8; MAX_ROWS * MAX_ROW_BYTES]>;
        let (level, size) = (self.level, self.nest.destination().size);
        let (mut new, mut old) = (MaybeUninit::<Totals>::uninit(), MaybeUninit::<Totals>::uninit());
        let [new, old] =
            [&mut new, &mut old].map(|totals| Grid::rows(totals.as_mut_ptr().cast(), size, tile.lanes * size));
        let mut computed = false;
        // SAFETY: The tile's arguments are valid, the area is this thread's alone, and either buffer holds any tile.
        self.pieces(part, rows, lanes, |target, [col, row, cols, rows]| unsafe {
            if !std::mem::replace(&mut computed, true) {
                self.tiles.run(level, &Tile { totals: new, fresh: true, ..tile });
            }
            let source = new.from(col, row);
            if !tile.fresh {
                Transfer { source: target, target: old, cols, rows }.run(level, size);
                (0..rows).for_each(|row| self.fold.merge(level, source.at(0, row), old.at(0, row), cols));
            }
            Transfer { source, target, cols, rows }.run(level, size);
        });
    }

    /// Where a tile starts in the destination and its step there, if it is whole and evenly spaced.
    fn spaced(&self, role: Side, (start, size, used): Placed) -> Option<(isize, isize)> {
        let straight = self.tiling.straight[role as usize];
        (used == size && (start + size <= straight || start % straight + size <= straight))
            .then(|| self.place(role, start))
    }

    /// Lists the tiles along a part's lanes, and then the wide arguments of each.
    pub fn columns(&self, part: &Area<'_>, columns: &mut TileColumns) {
        let size = self.nest.destination().size as isize;
        columns.cuts.clear();
        columns.wide.clear();
        for cut in self.cuts(true, part.lanes.clone()) {
            columns
                .cuts
                .push((cut, self.spaced(Side::Lanes, cut).filter(|place| place.1 == size).map(|place| place.0)));
            self.ports(true).for_each(|(n, port, operand)| {
                columns.wide.push((n, self.grid(part, port, operand, cut.0, cut.1 == cut.2)))
            });
        }
    }

    /// Prefetches, over that many steps, what a later part reads of one side's far operand.
    fn prefetcher(&self, part: &Area<'_>, wide: bool, steps: usize) -> Option<Prefetcher> {
        let (_, port, operand) = self.ports(wide).find(|(_, _, operand)| operand.far)?;
        let side = if wide { &part.lanes } else { &part.rows };
        Prefetcher::new(
            part.in_place(self.nest, port, operand, side.start)?,
            [side.len(), part.steps.len()],
            port.size,
            steps,
        )
    }

    /// The same for a later part's totals, which are taken to be evenly spaced.
    fn totals_ahead(&self, part: &Area<'_>, steps: usize) -> Option<Prefetcher> {
        let ((top, row), (left, col)) =
            (self.place(Side::Rows, part.rows.start), self.place(Side::Lanes, part.lanes.start));
        let port = self.nest.destination();
        let first = self.nest.address(port, part.corner).wrapping_offset(top + left);
        Prefetcher::new(Grid { first, col, row }, [part.lanes.len(), part.rows.len()], port.size, steps)
    }

    /// Runs every tile of a part whose operands are packed. The tiles take turns to move on each of `ahead`.
    ///
    /// # Safety
    /// As for [`bands`](Self::bands), and the narrow operands are packed too.
    unsafe fn run_tiles(&self, part: &Area<'_>, columns: &TileColumns, ahead: &mut [Prefetcher]) -> Result<(), Fault> {
        let mut turn = 0;
        let mut arguments = [Grid::rows(std::ptr::null_mut(), 0, 0); MAX_ARGUMENTS];
        let (mut report, fresh) = (Report::default(), part.steps.start == 0 && self.tiling.epilogue == Epilogue::Store);
        let (port, each) = (self.nest.destination(), self.tiling.roles.wide.count_ones() as usize);
        let corner = self.nest.address(port, part.corner);
        for cut @ (row, rows, used_rows) in self.cuts(false, part.rows.clone()) {
            self.ports(false)
                .for_each(|(n, port, operand)| arguments[n] = self.grid(part, port, operand, row, used_rows == rows));
            let down = self.spaced(Side::Rows, cut);
            for (&((lane, lanes, used), left), wide) in columns.cuts.iter().zip(columns.wide.chunks(each)) {
                wide.iter().for_each(|&(n, grid)| arguments[n] = grid);
                let (steps, totals) = (part.steps.len(), arguments[0]);
                turn = if turn + 1 < ahead.len() { turn + 1 } else { 0 };
                let (arguments, report, ahead) = (arguments.as_ptr(), &raw mut report, &raw mut ahead[turn]);
                let tile = Tile { arguments, steps, rows, lanes, totals, fresh, report, ahead };
                // SAFETY: Each argument is whole in place, or packed and filled out.
                unsafe {
                    match down.zip(left) {
                        Some(((top, pitch), left)) => {
                            let totals = Grid { first: corner.offset(top + left), col: port.size as isize, row: pitch };
                            self.tiles.run(self.level, &Tile { totals, ..tile });
                        }
                        None => self.uneven_tile(part, tile, row..row + used_rows, lane..lane + used),
                    }
                }
            }
        }
        report.check()
    }

    /// Runs a part whose wide operands are packed and listed, a band of rows at a time.
    ///
    /// # Safety
    /// As for [`pack`](Self::pack), and no other thread uses the part's area of the destination.
    pub unsafe fn bands(&self, part: &Area<'_>, columns: &TileColumns) -> Result<(), Fault> {
        let Tiling { lens: [_, _, steps, _], depth, band, tile: (tile_rows, tile_lanes), far_totals, .. } =
            *self.tiling;
        let (mut part, Range { start: top, end: bottom }, lanes) = (part.clone(), part.rows.clone(), &part.lanes);
        let [far_wide, far_narrow] = [true, false].map(|wide| self.ports(wide).any(|(_, _, operand)| operand.far));
        let turns = [far_wide, far_narrow, far_totals].into_iter().filter(|&far| far).count().max(1);
        let each = lanes.len().div_ceil(tile_lanes) * part.steps.len() / turns;
        // After the last block, this thread will probably go on to the next strip.
        let (later, left) = if part.steps.end < steps { (part.steps.end, lanes.start) } else { (0, lanes.end) };
        let mut next = Area { rows: 0..0, lanes: left..left + lanes.len(), steps: later..later + depth, ..part };
        let wide = self.prefetcher(&next, true, (bottom - top).div_ceil(tile_rows) * each);
        let mut ahead = [wide.unwrap_or(Prefetcher::IDLE); 3];
        for row in (top..bottom).step_by(band) {
            part.rows = row..bottom.min(row + band);
            let (below, start) = if part.rows.end < bottom { (part.rows.end, part.steps.start) } else { (top, later) };
            (next.rows, next.steps) = (below..bottom.min(below + band), start..start + depth);
            next.lanes = if below == top { left..left + lanes.len() } else { lanes.clone() };
            let during = part.rows.len().div_ceil(tile_rows) * each;
            let totals = far_totals.then(|| self.totals_ahead(&next, during)).flatten();
            let others = self.prefetcher(&next, false, during).into_iter().chain(totals);
            ahead[..turns].iter_mut().rev().zip(others).for_each(|(turn, other)| *turn = other);
            // SAFETY: The band is in the part, whose wide operands are packed. Its rows are packed before they are run.
            unsafe {
                self.pack(&part, false)?;
                self.run_tiles(&part, columns, &mut ahead[..turns])?;
            }
        }
        Ok(())
    }
}

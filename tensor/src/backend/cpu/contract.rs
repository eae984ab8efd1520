//! Drives a register tile over a contraction, packing its operands into blocks that stay in cache.
//!
//! A block of the wide operands stays in the second-level cache while every row passes over it, a few
//! at a time, from the first. Blocks along the reduced axes depend on the sizes alone, so the result
//! does not depend on the threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use super::copy::{Grid, Transfer, prefetch};
use super::fold::Fold;
use super::level::Level;
use super::pack::{Side, pack, patches};
use super::scratch::{Carver, with_scratch};
use super::threads::{Cpu, share};
use super::tile::{MAX_ROW_BYTES, MAX_ROWS, Tile, Tiles};
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Flow, Forms, Nest, Port, seek};
use crate::kernel::roles::{Roles, Side as Role};

/// The bytes of one row along a block of steps, and of a block of the wide operands.
const STEP_BYTES: usize = 1536;
const WIDE_BYTES: usize = 512 << 10;
/// The rows that are packed at a time.
const ROW_BLOCK: usize = 48;
/// A tile of this many steps lasts long enough to hide a fetch from memory.
const LONG: usize = 128;
/// The macros give a tile no more arguments than this.
const MAX_ARGUMENTS: usize = 8;
/// An operand that spans no more than this is in cache however it is laid out.
const COMPACT: usize = 32 << 10;

/// What to contract, and how.
#[derive(Clone, Copy)]
pub(crate) struct Contraction<'a> {
    pub tiles: &'a dyn Tiles,
    /// Merges totals.
    pub fold: &'a dyn Fold,
    /// Whether the results are combined with what the destination holds.
    pub accumulate: bool,
    pub cost: usize,
}

/// Whether tiles beat vectorising a single axis.
pub(crate) fn pays(nest: &Nest, roles: &Roles) -> bool {
    let [rows, lanes, steps] = [Role::Rows, Role::Lanes, Role::Steps].map(|side| roles.len(nest, side));
    // A batch of tiny matrices is better vectorised across the batch.
    let crowded = rows * lanes * steps <= 256 && roles.len(nest, Role::Batch) >= 16;
    let gainful = !crowded && rows >= 2 && steps >= 2 && (lanes >= 8 || (lanes >= 2 && steps < 32 * lanes));
    gainful && nest.ports.iter().all(|port| port.guard.is_none() && port.flow != Flow::Fixed)
}

/// The work of running tiles of this `cost` over a nest. They keep every arithmetic unit busy.
pub(crate) fn work(nest: &Nest, cost: usize) -> usize {
    (nest.volume() / 8).saturating_mul(cost * nest.destination().size.max(4))
}

#[derive(Clone, Copy)]
struct Operand {
    wide: bool,
    /// The steps in bytes along its side and along the reduced axis, if whole tiles can be read in place.
    direct: Option<(isize, isize)>,
    /// Where it is packed, and the length in bytes of a packed row.
    offset: usize,
    pitch: usize,
}

struct Driver<'a> {
    level: Level,
    nest: &'a Nest,
    roles: &'a Roles,
    job: Contraction<'a>,
    operands: SmallVec<[Operand; 8]>,
    /// The steps in a block, and the lanes that are packed side by side.
    depth: usize,
    panel: usize,
    /// For the rows and the lanes, how many positions are evenly spaced in the destination.
    straight: [usize; 2],
    /// Whether the rows are too many to be in cache.
    far: bool,
}

/// One task's part of one block of steps.
struct Part<'a> {
    corner: &'a [isize],
    scratch: *mut u8,
    rows: Range<usize>,
    lanes: Range<usize>,
    steps: Range<usize>,
}

impl Driver<'_> {
    fn side(&self, role: Role, range: Range<usize>) -> Side<'_> {
        Side { axes: self.roles.axes(self.nest, role), range }
    }

    fn ports(&self, wide: bool) -> impl Iterator<Item = (usize, &Port, &Operand)> {
        let all = self.nest.ports.iter().zip(&self.operands).enumerate();
        all.map(|(n, (port, operand))| (n, port, operand)).filter(move |(_, _, operand)| operand.wide == wide)
    }

    /// An operand from one of its side's positions on, as a tile reads it. `whole` tiles may be read in place.
    #[inline]
    fn grid(&self, part: &Part<'_>, port: &Port, operand: &Operand, position: usize, whole: bool) -> Grid {
        let (size, packed) = (port.value_size(), part.scratch.wrapping_add(operand.offset));
        match operand.direct {
            Some((col, row)) if whole => Grid { first: port.base.wrapping_offset(part.corner[port.form]), col, row }
                .from(position, part.steps.start),
            _ if operand.wide => {
                let lane = position - part.lanes.start;
                let (panel, lane) = if lane < self.panel { (0, lane) } else { (lane / self.panel, lane % self.panel) };
                Grid::rows(packed, size, operand.pitch).from(lane, panel * self.depth)
            }
            _ => Grid::rows(packed, size, operand.pitch).from(0, position - part.rows.start).transposed(),
        }
    }

    /// The tiles along a side: where each starts, its size, and how much of it is in `range`.
    fn cuts(&self, wide: bool, range: Range<usize>) -> impl Iterator<Item = (usize, usize, usize)> {
        let Range { mut start, end } = range;
        std::iter::from_fn(move || {
            let left = (end > start).then(|| end - start)?;
            let (rows, lanes) = self.job.tiles.shape(self.level, left, left);
            let size = if wide { lanes } else { rows };
            start += size;
            Some((start - size, size, size.min(left)))
        })
    }

    /// Packs one side's operands. A partial tile is filled with copies of its last position, on which
    /// the body can do nothing that it would not do anyway.
    unsafe fn pack(&self, part: &Part<'_>, wide: bool) -> Result<(), Fault> {
        let range = if wide { part.lanes.clone() } else { part.rows.clone() };
        let (last, size, used) = self.cuts(wide, range.clone()).last().expect("a part is not empty");
        let steps = self.side(Role::Steps, part.steps.clone());
        for (_, port, operand) in self.ports(wide) {
            let first = match operand.direct {
                Some(_) if used == size => continue,
                Some(_) => last,
                None => range.start,
            };
            let grid = |position: usize| self.grid(part, port, operand, position, false);
            // SAFETY: The part is in the nest, and the scratch memory was carved for the largest.
            unsafe {
                if wide {
                    for panel in patches(first - range.start..range.len(), self.panel, 1) {
                        let start = range.start + panel.start;
                        pack(
                            self.level,
                            (self.nest, port),
                            part.corner,
                            &self.side(Role::Lanes, start..start + panel.len),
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
                        &self.side(Role::Rows, first..range.end),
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
    fn place(&self, role: Role, mut position: usize) -> (isize, isize) {
        let (axes, form) = (self.roles.axes(self.nest, role), self.nest.destination().form);
        let step = axes[0].steps[form];
        if position < self.straight[role as usize] {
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
        part: &Part<'_>,
        rows: Range<usize>,
        lanes: Range<usize>,
        mut visit: impl FnMut(Grid, [usize; 4]),
    ) {
        let port = self.nest.destination();
        for down in patches(rows.clone(), self.straight[Role::Rows as usize], 1) {
            for along in patches(lanes.clone(), self.straight[Role::Lanes as usize], 1) {
                let ((top, row), (left, col)) =
                    (self.place(Role::Rows, down.start), self.place(Role::Lanes, along.start));
                let first = port.base.wrapping_offset(part.corner[port.form] + top + left);
                visit(
                    Grid { first, col, row },
                    [along.start - lanes.start, down.start - rows.start, along.len, down.len],
                );
            }
        }
    }

    /// Runs a tile whose totals belong to an area of the destination that is not simply dense rows.
    #[inline(never)]
    unsafe fn uneven_tile(&self, part: &Part<'_>, tile: Tile, rows: Range<usize>, lanes: Range<usize>) {
        #[repr(align(64))]
        struct Totals(#[allow(dead_code)] [u8; MAX_ROWS * MAX_ROW_BYTES]);
        let (level, size) = (self.level, self.nest.destination().size);
        let (mut new, mut old) = (MaybeUninit::<Totals>::uninit(), MaybeUninit::<Totals>::uninit());
        let [new, old] =
            [&mut new, &mut old].map(|totals| Grid::rows(totals.as_mut_ptr().cast(), size, tile.lanes * size));
        let mut computed = false;
        // SAFETY: The caller vouches for the tile and the area; either buffer holds any tile.
        self.pieces(part, rows, lanes, |target, [col, row, cols, rows]| unsafe {
            if !std::mem::replace(&mut computed, true) {
                self.job.tiles.run(level, &Tile { totals: new, fresh: true, ..tile });
            }
            let source = new.from(col, row);
            if !tile.fresh {
                Transfer { source: target, target: old, cols, rows }.run(level, size);
                (0..rows).for_each(|row| self.job.fold.merge(level, source.at(0, row), old.at(0, row), cols));
            }
            Transfer { source, target, cols, rows }.run(level, size);
        });
    }

    /// Where a tile starts in the destination and its step there, if it is whole and evenly spaced.
    fn spaced(&self, role: Role, (start, size, used): (usize, usize, usize)) -> Option<(isize, isize)> {
        let straight = self.straight[role as usize];
        (used == size && (start + size <= straight || start % straight + size <= straight))
            .then(|| self.place(role, start))
    }

    /// Lists the tiles along a part's lanes, and then the wide arguments of each.
    fn columns(&self, part: &Part<'_>, columns: &mut Columns) {
        let size = self.nest.destination().size as isize;
        columns.0.clear();
        columns.1.clear();
        for cut in self.cuts(true, part.lanes.clone()) {
            columns.0.push((cut, self.spaced(Role::Lanes, cut).filter(|place| place.1 == size).map(|place| place.0)));
            self.ports(true).for_each(|(n, port, operand)| {
                columns.1.push((n, self.grid(part, port, operand, cut.0, cut.1 == cut.2)))
            });
        }
    }

    /// Runs every tile of a part whose operands are packed.
    unsafe fn sweep(&self, part: &Part<'_>, (columns, wide): &Columns) -> Result<(), Fault> {
        let mut arguments = [Grid::rows(part.scratch, 0, 0); MAX_ARGUMENTS];
        let (mut report, fresh) = (Report::default(), part.steps.start == 0 && !self.job.accumulate);
        let (port, each) = (self.nest.destination(), self.roles.wide.count_ones() as usize);
        let corner = port.base.wrapping_offset(part.corner[port.form]);
        for cut @ (row, rows, used_rows) in self.cuts(false, part.rows.clone()) {
            self.ports(false)
                .for_each(|(n, port, operand)| arguments[n] = self.grid(part, port, operand, row, used_rows == rows));
            let down = self.spaced(Role::Rows, cut);
            for (column, (&((lane, lanes, used), left), wide)) in columns.iter().zip(wide.chunks(each)).enumerate() {
                // Each tile asks for a share of the rows that come next, if those are read in place.
                for (n, port, _) in self.ports(false).filter(|(_, _, operand)| self.far && operand.direct.is_some()) {
                    let (next, share) = (
                        arguments[n].from(rows * (1 + LONG / part.steps.len()), 0).transposed(),
                        rows.div_ceil(columns.len()),
                    );
                    if next.col == port.size as isize {
                        prefetch(
                            next.from(0, column * share),
                            part.steps.len() * port.size,
                            share.min(rows.saturating_sub(column * share)),
                        );
                    }
                }
                wide.iter().for_each(|&(n, grid)| arguments[n] = grid);
                let (steps, totals) = (part.steps.len(), arguments[0]);
                let tile =
                    Tile { arguments: arguments.as_ptr(), steps, rows, lanes, totals, fresh, report: &raw mut report };
                // SAFETY: Each argument is whole in place, or packed and filled out.
                unsafe {
                    match down.zip(left) {
                        Some(((top, pitch), left)) => {
                            let totals = Grid { first: corner.offset(top + left), col: port.size as isize, row: pitch };
                            if steps >= LONG {
                                prefetch(totals, lanes * port.size, rows);
                            }
                            self.job.tiles.run(self.level, &Tile { totals, ..tile });
                        }
                        None => self.uneven_tile(part, tile, row..row + used_rows, lane..lane + used),
                    }
                }
            }
        }
        report.check()
    }
}

/// For each tile along the lanes: its start, size and used part, and its offset in the destination if
/// it is dense there. Then the tiles' wide arguments, each with its position.
type Columns = (SmallVec<[((usize, usize, usize), Option<isize>); 64]>, SmallVec<[(usize, Grid); 64]>);

/// The length of each of the fewest equal blocks of at most `most` that cover `len`, as a multiple of `unit`.
fn even(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil((most / unit).max(1) * unit)).next_multiple_of(unit)
}

/// # Safety
/// The nest is not empty, and has been given `roles`. Its ports are valid at every position and have the
/// tile's types once widened. Its destination has no edges, and an element for each kept position.
pub(crate) unsafe fn run(cpu: Cpu, nest: &Nest, roles: &Roles, job: Contraction<'_>) -> Result<(), Fault> {
    let [rows, lanes, steps, batches] =
        [Role::Rows, Role::Lanes, Role::Steps, Role::Batch].map(|side| roles.len(nest, side));
    let (sources, (tile_rows, tile_lanes)) =
        (&nest.ports[..nest.ports.len() - 1], job.tiles.shape(cpu.level, 1 << 20, 1 << 20));
    let is_wide = |n: usize| roles.wide >> n & 1 == 1;
    let bytes = |wide: bool| {
        sources
            .iter()
            .enumerate()
            .filter(|(n, _)| is_wide(*n) == wide)
            .map(|(_, port)| port.value_size())
            .sum::<usize>()
            .max(1)
    };
    let depth = even(steps, (STEP_BYTES / bytes(false).min(4)).min(4 * STEP_BYTES / bytes(true)), 1);

    let threads = cpu.threads(work(nest, job.cost));
    let wanted = if threads > 1 { (2 * threads).div_ceil(batches) } else { 1 };
    let mut width = even(
        lanes,
        (WIDE_BYTES / bytes(true) / depth).min(64 * tile_lanes / roles.wide.count_ones() as usize),
        tile_lanes,
    );
    if threads > 1 && batches < 4 * threads && lanes >= rows / 4 {
        width = lanes.div_ceil(lanes.div_ceil(width).next_multiple_of(threads)).next_multiple_of(tile_lanes);
    }
    let strips = lanes.div_ceil(width);
    let bands = if threads > 1 && !(strips * batches).is_multiple_of(threads) {
        wanted.div_ceil(strips).next_multiple_of(threads)
    } else {
        1
    };
    let height = rows.div_ceil(if strips * batches < 8 * threads { bands } else { 1 }).next_multiple_of(tile_rows);
    let bands = rows.div_ceil(height);

    let step_axes = roles.axes(nest, Role::Steps);
    let panel = if roles.axes(nest, Role::Lanes).len() > 1 { width } else { tile_lanes };
    let mut carver = Carver::default();
    let operand = |(n, port): (usize, &Port)| {
        let (wide, size) = (is_wide(n), port.value_size());
        let direct = match (roles.axes(nest, if wide { Role::Lanes } else { Role::Rows }), step_axes) {
            ([side], [step]) if port.edges.is_empty() && port.widen.is_none() && port.flow == Flow::Read => {
                let (along, down) = (side.steps[port.form], step.steps[port.form]);
                let compact = down.unsigned_abs().saturating_mul(depth) <= COMPACT;
                let worthwhile =
                    if wide { along == size as isize && (compact || rows <= 2 * tile_rows) } else { compact };
                worthwhile.then_some((along, down))
            }
            _ => None,
        };
        let pitch = match wide {
            true if panel == tile_lanes => panel * size,
            _ => (if wide { panel } else { depth } * size).next_multiple_of(64) | 64,
        };
        let lines = if wide { depth * width.div_ceil(panel) } else { height.min(ROW_BLOCK) + MAX_ROWS };
        Operand { wide, direct, offset: carver.take(pitch * lines), pitch }
    };
    let operands = sources.iter().enumerate().map(operand).collect();
    let straight = [Role::Rows, Role::Lanes].map(|role| roles.straight(nest, role, nest.destination()));
    let driver = Driver {
        level: cpu.level,
        nest,
        roles,
        job,
        operands,
        depth,
        panel,
        straight,
        far: rows.saturating_mul(steps) >= WIDE_BYTES / 4,
    };

    share(threads, batches * strips * bands, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let (mut corner, mut columns) = (Forms::from_slice(&nest.origin), Columns::default());
            tasks.try_for_each(|task| {
                let (top, left) = (task % bands * height, task / bands % strips * width);
                corner.copy_from_slice(&nest.origin);
                seek(&mut corner, roles.axes(nest, Role::Batch), task / bands / strips);
                let (bottom, lanes) = (rows.min(top + height), left..lanes.min(left + width));
                for step in (0..steps).step_by(depth) {
                    let mut part = Part {
                        corner: &corner,
                        scratch,
                        rows: top..bottom,
                        lanes: lanes.clone(),
                        steps: step..steps.min(step + depth),
                    };
                    // SAFETY: The caller's promise, and each task has its own area of the destination.
                    unsafe {
                        driver.pack(&part, true)?;
                        driver.columns(&part, &mut columns);
                        for row in (top..bottom).step_by(ROW_BLOCK) {
                            part.rows = row..bottom.min(row + ROW_BLOCK);
                            driver.pack(&part, false)?;
                            driver.sweep(&part, &columns)?;
                        }
                    }
                }
                Ok(())
            })
        })
    })
}

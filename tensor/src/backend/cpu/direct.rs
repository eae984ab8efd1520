//! Runs products with a short sum and next to no planning, straight from their memory where that suits the tiles.
//!
//! One strip of the wide factor stays in the first-level cache while every row passes over it.
//! A tile that would cross the edge of the result is moved back to overlap the one before it.

use std::ops::{Range, RangeInclusive};

use super::contract::pays;
use super::copy::{Grid, Transfer};
use super::cutting::CACHED;
use super::level::Level;
use super::lookahead::Lookahead;
use super::matrices::Matrices;
use super::scratch::{Carver, with_scratch};
use super::threads::{Cpu, share};
use super::tile::{Tile, Tiles};
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Forms, Nest, seek};
use crate::kernel::roles::{Roles, Side};

/// The most bytes that the wide factor spans, so that it stays in the first-level cache.
const COMPACT: usize = 36 << 10;
/// The most rows and steps in that case.
const MOST: usize = 384;
/// A wide factor that spans more is packed a strip at a time, which this many rows repay.
const FEWEST_ROWS: usize = 64;
/// The steps in that case. They are added in order, and with fewer the result is better written along its rows.
const PACKED_STEPS: RangeInclusive<usize> = 32..=512;
/// Each strip passes over the narrow factor and the result, which have at most these bytes.
const NEAR: [usize; 2] = [1 << 20, 4 << 20];

/// The product of a batch that starts where the forms are `at`, if each side is one axis.
fn matrices(nest: &Nest, roles: &Roles, at: &[isize]) -> Option<Matrices> {
    match [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.axes(nest, side)) {
        [[rows], [lanes], [steps]] => Some(Matrices::in_nest(nest, at, [rows, lanes, steps])),
        _ => None,
    }
}

/// Whether matrices with elements of this size are small enough.
#[inline]
pub(super) fn fits(&Matrices { rows, lanes, steps, grids: [_, wide, _] }: &Matrices, size: usize) -> bool {
    let leap = if wide.col == size as isize { wide.row.unsigned_abs() } else { 0 };
    rows <= MOST && steps <= MOST && leap.max(lanes.saturating_mul(size)).saturating_mul(steps) <= COMPACT
}

/// Whether they are small enough if the wide factor is packed, in strips of that many lanes.
fn fits_packed(
    &Matrices { rows, lanes, steps, grids: [left, _, result] }: &Matrices,
    size: usize,
    strip: usize,
) -> bool {
    // A tile reads a line for each step of a transposed factor, which has to be well within the second-level cache.
    let is_near = left.row == size as isize && left.col.unsigned_abs().saturating_mul(steps) < CACHED / 2;
    (left.col == size as isize || is_near)
        && result.col == size as isize
        && rows >= FEWEST_ROWS
        && lanes >= 2 * strip
        && PACKED_STEPS.contains(&steps)
        && strip * size * steps <= COMPACT
        && [steps, lanes].into_iter().zip(NEAR).all(|(cols, most)| rows.saturating_mul(cols) <= most / size)
}

/// Whether a product that overwrites its result can be run this way.
pub(super) fn applies(level: Level, nest: &Nest, roles: &Roles, tiles: &dyn Tiles) -> bool {
    let Some(matrices) = matrices(nest, roles, &nest.origin) else { return false };
    let (least_rows, least_lanes) = tiles.shape(level, 1, 1);
    let (size, strip) = (nest.destination().size, tiles.shape(level, 1 << 20, 1 << 20).1);
    // Narrower vectors have no unrolled tile, and the gemm crate is faster.
    let may_pack = level.registers().0 >= 32;
    nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
        && (fits(&matrices, size) || (may_pack && fits_packed(&matrices, size, strip)))
        && matrices.rows >= least_rows
        && (matrices.lanes >= least_lanes || pays(nest, roles))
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

/// How products of one shape and layout are covered with tiles.
struct Tiling<'a> {
    level: Level,
    tiles: &'a dyn Tiles,
    size: usize,
    /// The rows and lanes of the largest tile.
    largest: (usize, usize),
    /// The wide factor and the result each go through dense rows of scratch memory, unless they have whole vectors.
    /// These are their offsets there, the length of a row, and the size of both.
    copies: [Option<usize>; 2],
    pitch: usize,
    bytes: usize,
}

impl<'a> Tiling<'a> {
    /// If it `packs`, the wide factor is always copied.
    #[inline]
    fn new(level: Level, tiles: &'a dyn Tiles, size: usize, matrices: &Matrices, packs: bool) -> Self {
        let Matrices { rows, lanes, steps, grids: [_, wide, result] } = *matrices;
        let (pitch, mut carver) = (tiles.shape(level, 1, lanes).1 * size, Carver::default());
        let copies = [(wide, steps, packs), (result, rows, false)].map(|(grid, lines, always)| {
            (always || pitch > lanes * size || grid.col != size as isize).then(|| carver.take(lines * pitch))
        });
        Self { level, tiles, size, largest: tiles.shape(level, 1 << 20, 1 << 20), copies, pitch, bytes: carver.bytes }
    }

    fn across(&self, lanes: usize) -> impl Iterator<Item = (usize, usize)> {
        let widest = self.largest.1;
        cuts(lanes, move |left| if left >= widest { widest } else { self.tiles.shape(self.level, 1, left).1 })
    }

    fn down(&self, rows: usize) -> impl Iterator<Item = (usize, usize)> {
        let tallest = self.largest.0;
        cuts(
            rows,
            move |left| {
                if left >= 2 * tallest { tallest } else { self.tiles.shape(self.level, left.min(rows & !1), 1).0 }
            },
        )
    }

    /// Lends `work` the scratch memory for these matrices.
    #[inline]
    fn lend(&self, matrices: &Matrices, mut work: impl FnMut(*mut u8) -> Result<(), Fault>) -> Result<(), Fault> {
        if self.bytes == 0 {
            return work(std::ptr::null_mut());
        }
        with_scratch(self.bytes, &mut |scratch| {
            if let Some(offset) = self.copies[0].filter(|_| self.pitch > matrices.lanes * self.size) {
                // SAFETY: These bytes were carved for the wide factor. The lanes beyond the matrix stay zero.
                unsafe { scratch.add(offset).write_bytes(0, matrices.steps * self.pitch) };
            }
            work(scratch)
        })
    }

    /// Runs one product. Its tiles take turns to move on each of `ahead`.
    ///
    /// # Safety
    /// As for [`run_one`], and the scratch memory is what [`lend`](Self::lend) gave.
    unsafe fn run(&self, matrices: &Matrices, scratch: *mut u8, mut ahead: [Lookahead; 2]) -> Result<(), Fault> {
        let Self { level, size, pitch, .. } = *self;
        let Matrices { rows, lanes, steps, grids: [left, wide, result] } = *matrices;
        let [packed, staged] = self.copies.map(|at| at.map(|at| Grid::rows(scratch.wrapping_add(at), size, pitch)));
        let (mut turn, mut report) = (0, Report::default());
        for (lane, width) in self.across(lanes) {
            let (wide, result, cols) = (wide.from(lane, 0), result.from(lane, 0), width.min(lanes));
            // SAFETY: The caller's promise. Each tile is inside the matrices, or their copies.
            unsafe {
                if let Some(target) = packed {
                    Transfer { source: wide, target, cols, rows: steps }.run(level, size);
                }
                let (wide, totals) = (packed.unwrap_or(wide), staged.unwrap_or(result));
                for (row, height) in self.down(rows) {
                    let arguments = [left.from(0, row).transposed(), wide];
                    turn ^= 1;
                    let tile = Tile {
                        arguments: arguments.as_ptr(),
                        steps,
                        rows: height,
                        lanes: width,
                        totals: totals.from(0, row),
                        fresh: true,
                        report: &raw mut report,
                        ahead: &raw mut ahead[turn],
                    };
                    self.tiles.run(level, &tile);
                }
                if let Some(source) = staged {
                    Transfer { source, target: result, cols, rows }.run(level, size);
                }
            }
        }
        report.check()
    }
}

/// # Safety
/// The matrices are valid, have the tiles' type of this size and at least two rows, and are small enough for [`fits`].
/// Nothing else uses the result.
pub(super) unsafe fn run_one(level: Level, matrices: &Matrices, tiles: &dyn Tiles, size: usize) -> Result<(), Fault> {
    let tiling = Tiling::new(level, tiles, size, matrices, false);
    // SAFETY: The caller's promise.
    tiling.lend(matrices, |scratch| unsafe { tiling.run(matrices, scratch, [Lookahead::IDLE; 2]) })
}

/// The `n`th whole piece of a side. The last takes what is left over, so that its tiles overlap no other piece.
fn piece(n: usize, unit: usize, len: usize) -> Range<usize> {
    n * unit..if (n + 2) * unit <= len { (n + 1) * unit } else { len }
}

/// # Safety
/// As for [`contract::run`](super::contract::run), and the method [`applies`].
pub(super) unsafe fn run(cpu: Cpu, nest: &Nest, roles: &Roles, tiles: &dyn Tiles, work: usize) -> Result<(), Fault> {
    let product = |at: &[isize]| matrices(nest, roles, at).expect("the method applies");
    let (first, size) = (product(&nest.origin), nest.destination().size);
    let (batch, count) = (roles.axes(nest, Side::Batch), roles.len(nest, Side::Batch));
    let (threads, packs) = (cpu.threads(work), !fits(&first, size));
    let (Matrices { rows, lanes, steps, .. }, tiling) = (first, Tiling::new(cpu.level, tiles, size, &first, packs));
    // A task is a product of the batch. If there are too few of those it is a strip of one, at least a cache
    // line wide, or else some of that strip's rows.
    let wanted = if threads > 1 { (8 * threads).div_ceil(count) } else { 1 };
    let width = if packs || wanted > 1 { tiling.largest.1.max(64 / size).min(lanes) } else { lanes };
    let height = (rows / wanted.div_ceil(lanes / width)).max(FEWEST_ROWS).next_multiple_of(tiling.largest.0).min(rows);
    let (strips, bands) = (lanes / width, rows / height);
    let turns = tiling.across(width).count() * tiling.down(height).count() * steps / 2;
    let is_far = count.saturating_mul(lanes * steps * size) > CACHED;
    share(threads, count * bands * strips, &|tasks| {
        tiling.lend(&product(&nest.origin), |scratch| {
            let mut at = Forms::from_slice(&nest.origin);
            tasks.try_for_each(|task| {
                at.copy_from_slice(&nest.origin);
                seek(&mut at, batch, task / strips / bands);
                let matrices =
                    product(&at).part(piece(task / strips % bands, height, rows), piece(task % strips, width, lanes));
                let mut ahead = [Lookahead::IDLE; 2];
                if bands * strips == 1 && count > 1 {
                    // A small matrix is used up before the processor would notice the pattern, so the tiles ask
                    // for the two factors that come next.
                    ahead = [(0, [steps, rows]), (1, [lanes, steps])].map(|(port, lens)| {
                        let grid = matrices.grids[port];
                        let first = grid.first.wrapping_offset(batch[0].steps[nest.ports[port].form]);
                        Lookahead::new(Grid { first, ..grid }, lens, size, turns).unwrap_or(Lookahead::IDLE)
                    });
                } else if is_far {
                    let next = matrices.grids[1].from(width, 0);
                    ahead[0] = Lookahead::new(next, [width, steps], size, turns).unwrap_or(Lookahead::IDLE);
                }
                // SAFETY: The caller's promise, and each part of each result is one task's.
                unsafe { tiling.run(&matrices, scratch, ahead) }
            })
        })
    })
}

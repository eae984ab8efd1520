//! Sums a window's taps, by tiles that read each tap where it lies in a slab.

use super::contract::{Contraction, work};
use super::copy::{Grid, Transfer};
use super::direct::cuts;
use super::level::Level;
use super::lookahead::Lookahead;
use super::pack::pack;
use super::scratch::{Carver, odd_lines, with_scratch};
use super::slab::Slab;
use super::threads::{Cpu, share};
use super::tile::{MAX_ROWS, Tile};
use super::window::Window;
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Forms, Nest, seek};
use crate::kernel::roles::Side;

/// One thread's memory, and what it holds.
struct Worker<'a> {
    level: Level,
    nest: &'a Nest,
    job: Contraction<'a>,
    slab: Slab<'a>,
    /// Dense rows with a weight for each tap, and the group that they are from.
    weights: Grid,
    group: Option<usize>,
    /// Room for a tile's rows of results over a whole slab, and for one more.
    staged: Grid,
}

impl Worker<'_> {
    unsafe fn load(&mut self, group: usize, n: usize) -> Result<(), Fault> {
        let Self { level, nest, ref mut slab, .. } = *self;
        // SAFETY: The caller's promise. There is room for all the weights.
        unsafe {
            slab.load(level, group, n)?;
            if self.group.replace(group) != Some(group) {
                let (taps, rows) = (slab.whole(Side::Steps), slab.whole(Side::Rows));
                pack(level, (nest, &nest.ports[0]), &slab.at, &taps, &rows, self.weights)?;
            }
        }
        Ok(())
    }

    /// The slab's results in one row, with a column for each position along a plane's first axis.
    fn results(&self, row: usize) -> Grid {
        let (port, plane, mut at) = (self.nest.destination(), &self.slab.plane, Forms::from_slice(&self.slab.at));
        seek(&mut at, self.slab.whole(Side::Rows).axes, row);
        let step = |axis: usize| plane.get(axis).map_or(0, |axis| axis.steps[port.form]);
        Grid { first: port.base.wrapping_offset(at[port.form]), col: step(0), row: step(1) }
    }

    /// Computes the results of what has been loaded.
    unsafe fn sweep(&self) -> Result<(), Fault> {
        let Self { level, job, staged, ref slab, .. } = *self;
        let (port, all, steps) = (self.nest.destination(), slab.whole(Side::Rows), slab.whole(Side::Steps).range.len());
        let (size, area, cols, first) = (port.size, slab.positions().range.len(), slab.plane[0].len, self.results(0));
        let is_flat = first.col == size as isize && (area == cols || first.row == (cols * size) as isize);
        let in_place = is_flat && all.axes.len() == 1 && !job.accumulate;
        let (mut report, mut ahead, mut row) = (Report::default(), Lookahead::IDLE, 0);
        while row < all.range.len() {
            let (rows, narrow) = job.tiles.shape(level, all.range.len() - row, 1);
            let wide = job.tiles.shape(level, rows, area).1;
            let totals =
                if in_place { Grid { row: all.axes[0].steps[port.form], ..first }.from(0, row) } else { staged };
            let mut arguments = [self.weights.transposed().from(row, 0), slab.listed()];
            for (lane, lanes) in cuts(area, |left| if 2 * left > wide && area >= wide { wide } else { narrow }) {
                arguments[1].col = (lane * size) as isize;
                let (arguments, report, ahead) = (arguments.as_ptr(), &raw mut report, &raw mut ahead);
                let tile =
                    Tile { arguments, steps, rows, lanes, totals: totals.from(lane, 0), fresh: true, report, ahead };
                // SAFETY: The caller's promise. A slab fills the narrow tile, so every tile is inside it.
                unsafe { job.tiles.run(level, &tile) };
            }
            for n in 0..if in_place { 0 } else { rows } {
                let [source, old] = [n, MAX_ROWS].map(|n| Grid::rows(staged.at(0, n), size, cols * size));
                let store = Transfer { source, target: self.results(row + n), cols, rows: area / cols };
                // SAFETY: The caller vouches for the destination, and the tiles have filled this row.
                unsafe {
                    if job.accumulate {
                        Transfer { source: store.target, target: old, ..store }.run(level, size);
                        job.fold.merge(level, source.first, old.first, area);
                    }
                    store.run(level, size);
                }
            }
            row += rows;
        }
        report.check()
    }
}

/// # Safety
/// As for [`contract::run`](super::contract::run). The window's positions are kept, and the tiles are a
/// [`Slider`](super::tile::Slider).
pub(super) unsafe fn run(cpu: Cpu, nest: &Nest, mut window: Window, job: Contraction<'_>) -> Result<(), Fault> {
    let (threads, size) = (cpu.threads(work(nest, job.cost)), nest.destination().size);
    if threads > 1 {
        window.split(nest, 4 * threads);
    }
    let ([groups, slabs], [rows, taps]) =
        (window.len(nest), [Side::Rows, Side::Steps].map(|side| window.roles.len(nest, side)));
    let (pitch, mut carver) = (odd_lines(window.area * size), Carver::default());
    let sizes = [Slab::bytes(nest, &window), rows * taps * size, (MAX_ROWS + 1) * pitch];
    let parts = sizes.map(|bytes| carver.take(bytes));
    share(threads, groups * slabs, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let [slab, weights, staged] = parts.map(|offset| scratch.wrapping_add(offset));
            let mut worker = Worker {
                level: cpu.level,
                nest,
                job,
                slab: Slab::new(nest, &window, slab),
                weights: Grid::rows(weights, size, taps * size),
                group: None,
                staged: Grid::rows(staged, size, pitch),
            };
            // SAFETY: The caller's promise. Each task has its own results, and the memory was carved for the largest.
            tasks.try_for_each(|task| unsafe { worker.load(task / slabs, task % slabs).and_then(|()| worker.sweep()) })
        })
    })
}

//! Sums a window's taps, by tiles that read each tap where it lies in a slab.

use super::micro_kernel::{Tile, Tiles};
use super::pack::{Positions, pack};
use super::products::Products;
use super::slab::Slab;
use super::strips::overlapping;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::reduce::fold::Fold;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, seek};
use crate::plan::arena::{Carver, odd_lines};
use crate::plan::cpu::tile_shapes::MAX_ROWS;
use crate::plan::cpu::window::Window;
use crate::plan::roles::Side;
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// One thread's memory, and what it holds.
struct Worker<'a> {
    level: Level,
    nest: &'a Bound<'a>,
    window: &'a Window,
    tiles: &'a dyn Tiles,
    /// What merges totals with the destination's, if they are added to it.
    merger: Option<&'a dyn Fold>,
    slab: Slab<'a>,
    /// Dense rows with a weight for each tap, and the group that they are from.
    weights: Grid,
    group: Option<usize>,
    /// Room for a tile's rows of results over a whole slab, and for one more.
    staged: Grid,
}

impl Worker<'_> {
    /// # Safety
    /// As for [`Slab::load`], and `weights` has room for those of a group.
    unsafe fn load(&mut self, group: usize, n: usize) -> Result<(), Fault> {
        let Self { level, nest, window, ref mut slab, .. } = *self;
        // SAFETY: The nest is valid, its window has this slab, and there is room for that and for all the weights.
        unsafe {
            slab.load(level, group, n)?;
            if let Some(row) = window.weights_in_place(nest) {
                self.weights = Grid { first: nest.address(&nest.ports[0], &slab.at), row, ..self.weights };
            } else if self.group.replace(group) != Some(group) {
                let (taps, rows) =
                    (Positions { axes: &window.summed, ..slab.whole(Side::Steps) }, slab.whole(Side::Rows));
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
        Grid { first: self.nest.address(port, &at), col: step(0), row: step(1) }
    }

    /// Computes the results of what has been loaded.
    ///
    /// # Safety
    /// A slab has been loaded, and no other thread uses its results.
    unsafe fn compute(&self) -> Result<(), Fault> {
        let Self { level, tiles, merger, staged, ref slab, .. } = *self;
        let (port, all, steps) = (self.nest.destination(), slab.whole(Side::Rows), slab.whole(Side::Steps).range.len());
        let (size, area, cols, first) = (port.size, slab.positions().range.len(), slab.plane[0].len, self.results(0));
        let is_flat = first.col == size as isize && (area == cols || first.row == (cols * size) as isize);
        let in_place = is_flat && all.axes.len() == 1 && merger.is_none();
        let (mut report, mut ahead, mut row) = (Report::default(), Prefetcher::IDLE, 0);
        while row < all.range.len() {
            let (rows, narrow) = tiles.shape(level, all.range.len() - row, 1);
            let wide = tiles.shape(level, rows, area).1;
            let totals =
                if in_place { Grid { row: all.axes[0].steps[port.form], ..first }.from(0, row) } else { staged };
            let mut arguments = [self.weights.transposed().from(row, 0), slab.listed()];
            for (lane, lanes) in overlapping(area, |left| if 2 * left > wide && area >= wide { wide } else { narrow }) {
                arguments[1].col = (lane * size) as isize;
                let (arguments, report, ahead) = (arguments.as_ptr(), &raw mut report, &raw mut ahead);
                let tile =
                    Tile { arguments, steps, rows, lanes, totals: totals.from(lane, 0), fresh: true, report, ahead };
                // SAFETY: The weights and the slab are loaded. A slab fills the narrow tile, so each tile is inside it.
                unsafe { tiles.run(level, &tile) };
            }
            for n in 0..if in_place { 0 } else { rows } {
                let [source, old] = [n, MAX_ROWS].map(|n| Grid::rows(staged.at(0, n), size, cols * size));
                let store = Transfer { source, target: self.results(row + n), cols, rows: area / cols };
                // SAFETY: This row of the destination is this task's alone, and the tiles have filled its staged copy.
                unsafe {
                    if let Some(fold) = merger {
                        Transfer { source: store.target, target: old, ..store }.run(level, size);
                        fold.merge(level, source.first, old.first, area);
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
/// The nest is valid, and the window, whose positions are kept, was found in it. The products are of its type.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    window: &Window,
    epilogue: Epilogue,
    threads: usize,
    products: &Products,
) -> Result<(), Fault> {
    let (size, (tiles, _)) = (nest.destination().size, products.windows());
    let ([groups, slabs], [rows, taps]) =
        (window.len(nest), [Side::Rows, Side::Steps].map(|side| window.roles.len(nest, side)));
    let (pitch, mut carver) = (odd_lines(window.area * size), Carver::default());
    let copied = if window.weights_in_place(nest).is_some() { 0 } else { rows * taps };
    let sizes = [Slab::bytes(nest, window), copied * size, (MAX_ROWS + 1) * pitch];
    let parts = sizes.map(|bytes| carver.take(bytes));
    share(threads, groups * slabs, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let [slab, weights, staged] = parts.map(|offset| scratch.wrapping_add(offset));
            let mut worker = Worker {
                level,
                nest,
                window,
                tiles,
                merger: (epilogue == Epilogue::Accumulate).then_some(products.fold),
                slab: Slab::new(nest, window, slab),
                weights: Grid::rows(weights, size, taps * size),
                group: None,
                staged: Grid::rows(staged, size, pitch),
            };
            // SAFETY: Each task has its own slab of the window and its own results, and the memory fits the largest.
            tasks
                .try_for_each(|task| unsafe { worker.load(task / slabs, task % slabs).and_then(|()| worker.compute()) })
        })
    })
}

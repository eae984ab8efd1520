//! Sums over a window's positions, as the gradient of a convolution's weights does, by products with a slab.

use super::dots::{DOT_ROWS, Dots};
use super::micro_kernel::Tile;
use super::pack::{Positions, pack};
use super::products::Products;
use super::slab::Slab;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::plan::arena::{Carver, odd_lines};
use crate::plan::cpu::blocking::part;
use crate::plan::cpu::window::Window;
use crate::plan::roles::Side;
use crate::plan::target::Level;

/// The bytes of the other factor that tiles pass over at a time. They stay in the first-level cache.
const PANEL: usize = 20 << 10;

/// What adds a slab's products to a list of totals.
#[derive(Clone, Copy)]
struct Correlation<'a> {
    level: Level,
    nest: &'a Bound<'a>,
    window: &'a Window,
    products: &'a Products,
    /// Room for copies of part of the other factor.
    copies: *mut u8,
}

impl Correlation<'_> {
    /// Takes a few rows of the other factor at a time. The taps are innermost in the totals.
    ///
    /// # Safety
    /// The slab is loaded, and there is a total for each row and tap, which is initialised unless it is `fresh`.
    unsafe fn by_dots(&self, slab: &Slab<'_>, totals: *mut u8, fresh: bool) -> Result<(), Fault> {
        let (Self { level, nest, window, .. }, positions, listed) = (*self, slab.positions(), slab.taps());
        let (size, all, len) = (nest.destination().size, slab.whole(Side::Rows), positions.range.len());
        let rows = Grid::rows(self.copies, size, odd_lines(window.area * size));
        all.range.clone().step_by(DOT_ROWS).try_for_each(|row| {
            let lines = Positions { range: row..all.range.end.min(row + DOT_ROWS), ..all };
            let totals = Grid::rows(totals, size, listed.len() * size).from(0, row);
            // SAFETY: The copies have room for these rows.
            unsafe {
                pack(level, (nest, &nest.ports[0]), &slab.at, &positions, &lines, rows)?;
                self.products.windows().1(level, &Dots { rows, count: lines.range.len(), listed, len, totals, fresh });
            }
            Ok(())
        })
    }

    /// Takes a transposed panel of it at a time. Its rows are innermost in the totals.
    ///
    /// # Safety
    /// As for [`by_dots`](Self::by_dots), and the window [has tiles](Window::has_tiles).
    unsafe fn by_tiles(&self, slab: &Slab<'_>, totals: *mut u8, fresh: bool) -> Result<(), Fault> {
        let (Self { level, nest, window, products: &Products { tiles, .. }, .. }, listed) = (*self, slab.taps());
        let (size, all, positions) = (nest.destination().size, slab.whole(Side::Rows), slab.positions());
        let (totals, together) = (Grid::rows(totals, size, all.range.end * size), window.planes / window.slide.period);
        let (mut report, mut ahead, mut lane) = (Report::default(), Prefetcher::IDLE, 0);
        while lane < all.range.end {
            let lanes = tiles.shape(level, 1, all.range.end - lane).1;
            let (panel, cols) =
                (Grid::rows(self.copies, size, lanes * size), Positions { range: lane..lane + lanes, ..all });
            let count = (positions.range.end * lanes * size).div_ceil(PANEL - lanes * size);
            for range in (0..count).map(|n| part(positions.range.end, count, n)) {
                let (first, steps, mut tap) = (range.start, range.len(), 0);
                // SAFETY: The copies have room for a panel.
                unsafe {
                    pack(level, (nest, &nest.ports[0]), &slab.at, &cols, &Positions { range, ..positions }, panel)
                }?;
                while tap < listed.len() {
                    let rows = tiles.shape(level, together - tap % together, lanes).0;
                    let planes = Grid { first: listed[tap].cast_mut(), col: window.pitch as isize, row: size as isize };
                    let (arguments, totals) = ([planes.from(0, first), panel], totals.from(lane, tap));
                    let (arguments, report, ahead) = (arguments.as_ptr(), &raw mut report, &raw mut ahead);
                    let tile =
                        Tile { arguments, steps, rows, lanes, totals, fresh: fresh && first == 0, report, ahead };
                    // SAFETY: These taps have consecutive planes. Their number is even, so the tile stays among them.
                    unsafe { tiles.run(level, &tile) };
                    tap += rows;
                }
            }
            lane += lanes;
        }
        Ok(())
    }
}

/// # Safety
/// The nest is valid, and the window, whose positions are reduced, was found in it. The products are of its type.
/// Its destination is dense, with the groups outermost, and there is one such for each of the `parts`.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    window: &Window,
    parts: usize,
    threads: usize,
    products: &Products,
) -> Result<(), Fault> {
    let (size, mut carver) = (nest.destination().size, Carver::default());
    let ([groups, slabs], [rows, taps]) =
        (window.len(nest), [Side::Rows, Side::Lanes].map(|side| window.roles.len(nest, side)));
    let copies = if window.has_tiles { PANEL } else { DOT_ROWS * odd_lines(window.area * size) };
    let [planes, copies] = [Slab::bytes(nest, window), copies].map(|bytes| carver.take(bytes));
    let add = if window.has_tiles { Correlation::by_tiles } else { Correlation::by_dots };
    share(threads, groups * parts, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let mut slab = Slab::new(nest, window, scratch.wrapping_add(planes));
            let correlation = Correlation { level, nest, window, products, copies: scratch.wrapping_add(copies) };
            tasks.try_for_each(|task| {
                let (group, own) = (task / parts, task % parts);
                let totals = nest.base(nest.destination()).wrapping_add((own * groups + group) * rows * taps * size);
                // SAFETY: The group has these slabs, the memory was carved for the largest, and the totals are this task's.
                part(slabs, parts, own).enumerate().try_for_each(|(done, n)| unsafe {
                    slab.load(level, group, n)?;
                    add(&correlation, &slab, totals, done == 0)
                })
            })
        })
    })
}

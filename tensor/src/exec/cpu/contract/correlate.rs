//! Sums over a window's positions, as the gradient of a convolution's weights does, by dot products with a slab.

use super::dots::{DOT_ROWS, Dots};
use super::pack::{Positions, pack};
use super::products::Products;
use super::slab::Slab;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::plan::arena::{Carver, odd_lines};
use crate::plan::cpu::blocking::part;
use crate::plan::cpu::window::Window;
use crate::plan::roles::Side;
use crate::plan::target::Level;

/// # Safety
/// The nest is valid, and the window, whose positions are reduced, was found in it. The products are of its type.
/// Its destination is dense, in the order taps, rows, groups, and there is one such for each of the `parts`.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    window: &Window,
    parts: usize,
    threads: usize,
    products: &Products,
) -> Result<(), Fault> {
    let (size, (_, multiply), mut carver) = (nest.destination().size, products.windows(), Carver::default());
    let ([groups, slabs], [rows, taps]) =
        (window.len(nest), [Side::Rows, Side::Lanes].map(|side| window.roles.len(nest, side)));
    let pitch = odd_lines(window.area * size);
    let [planes, image] = [Slab::bytes(nest, window), DOT_ROWS * pitch].map(|bytes| carver.take(bytes));

    // Adds a slab's products to a list of totals, copying a few rows of the other factor to `image` at a time.
    let add = |slab: &Slab<'_>, image: Grid, totals: Grid, fresh: bool| {
        let (positions, listed) = (slab.positions(), slab.taps());
        (0..rows).step_by(DOT_ROWS).try_for_each(|row| {
            let lines = Positions { range: row..rows.min(row + DOT_ROWS), ..slab.whole(Side::Rows) };
            let (count, len, totals) = (lines.range.len(), positions.range.len(), totals.from(0, row));
            // SAFETY: The slab is loaded, `image` has room for these rows, and there is a total for each row and tap.
            unsafe {
                pack(level, (nest, &nest.ports[0]), &slab.at, &positions, &lines, image)?;
                multiply(level, &Dots { rows: image, count, listed, len, totals, fresh });
            }
            Ok(())
        })
    };
    share(threads, groups * parts, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let mut slab = Slab::new(nest, window, scratch.wrapping_add(planes));
            tasks.try_for_each(|task| {
                let (group, own) = (task / parts, task % parts);
                let totals =
                    Grid::rows(nest.base(nest.destination()), size, taps * size).from(0, (own * groups + group) * rows);
                part(slabs, parts, own).enumerate().try_for_each(|(done, n)| {
                    // SAFETY: The group has this slab, and the memory was carved for the largest.
                    unsafe { slab.load(level, group, n) }?;
                    add(&slab, Grid::rows(scratch.wrapping_add(image), size, pitch), totals, done == 0)
                })
            })
        })
    })
}

//! Sums over a window's positions, as the gradient of a convolution's weights does, by dot products with a slab.

use smallvec::SmallVec;

use super::contract::{Contraction, work};
use super::copy::Grid;
use super::dots::{self, Dots, ROWS};
use super::pack::{self, pack};
use super::reduce::{self, Reduction};
use super::scratch::{Carver, odd_lines, with_scratch, with_small_scratch};
use super::slab::Slab;
use super::threads::{Cpu, Partitioned, share};
use super::window::{Window, part};
use crate::kernel::context::Fault;
use crate::kernel::nest::{Flow, Nest};
use crate::kernel::roles::Side;

/// A group's slabs are totalled in parts, to have this many tasks whatever the number of threads.
const TASKS: usize = 32;

/// The nest that adds up the parts' totals. They are dense, in the order taps, rows, parts, groups.
fn totalling(nest: &Nest, window: &Window, parts: usize, totals: *mut u8) -> Nest {
    let (port, mut sum) = (nest.destination(), Nest::default());
    let side = |side: Side| window.roles.axes(nest, side).iter().map(|axis| (axis.len, Some(axis.steps[port.form])));
    let axes: SmallVec<[_; 8]> =
        side(Side::Lanes).chain(side(Side::Rows)).chain([(parts, None)]).chain(side(Side::Batch)).collect();
    axes.iter().for_each(|&(len, step)| sum.push_axis(len, step.is_none()));
    let dense = |axis: usize| axes[..axis].iter().fold(port.size, |bytes, (len, _)| bytes * len) as isize;
    sum.push_port(Flow::Read, totals, port.size, dense);
    let first = port.base.wrapping_offset(nest.origin[port.form]);
    sum.push_port(Flow::Write, first, port.size, |axis| axes[axis].1.unwrap_or(0));
    sum
}

/// # Safety
/// As for [`contract::run`](super::contract::run). The window's positions are reduced, and `multiply` is for its type.
pub(super) unsafe fn run(
    cpu: Cpu,
    nest: &Nest,
    window: &Window,
    job: Contraction<'_>,
    multiply: dots::Run,
) -> Result<(), Fault> {
    let (level, size, mut carver) = (cpu.level, nest.destination().size, Carver::default());
    let ([groups, slabs], [rows, taps]) =
        (window.len(nest), [Side::Rows, Side::Lanes].map(|side| window.roles.len(nest, side)));
    // A part's slabs are added in order, so many slabs need more parts to keep their accuracy.
    let (parts, list) = (TASKS.div_ceil(groups).clamp(slabs.isqrt(), slabs), rows * taps * size);
    let pitch = odd_lines(window.area * size);
    let [planes, image] = [Slab::bytes(nest, window), ROWS * pitch].map(|bytes| carver.take(bytes));

    // Adds a slab's products to a list of totals, copying a few rows of the other factor to `image` at a time.
    let add = |slab: &Slab<'_>, image: Grid, totals: Grid, fresh: bool| {
        let (positions, listed) = (slab.positions(), slab.taps());
        (0..rows).step_by(ROWS).try_for_each(|row| {
            let lines = pack::Side { range: row..rows.min(row + ROWS), ..slab.whole(Side::Rows) };
            let (count, len, totals) = (lines.range.len(), positions.range.len(), totals.from(0, row));
            // SAFETY: The caller's promise; the slab is loaded, and the list has a total for each row and tap.
            unsafe {
                pack(level, (nest, &nest.ports[0]), &slab.at, &positions, &lines, image)?;
                multiply(level, &Dots { rows: image, count, listed, len, totals, fresh });
            }
            Ok(())
        })
    };
    with_small_scratch((groups * parts).saturating_mul(list), &mut |memory| {
        let lists = Partitioned(memory);
        share(cpu.threads(work(nest, job.cost)), groups * parts, &|tasks| {
            with_scratch(carver.bytes, &mut |scratch| {
                let mut slab = Slab::new(nest, window, scratch.wrapping_add(planes));
                tasks.try_for_each(|task| {
                    let totals = Grid::rows(lists.at(task * list), size, taps * size);
                    part(slabs, parts, task % parts).enumerate().try_for_each(|(done, n)| {
                        // SAFETY: The caller's promise, and the memory was carved for the largest slab.
                        unsafe { slab.load(level, task / parts, n) }?;
                        add(&slab, Grid::rows(scratch.wrapping_add(image), size, pitch), totals, done == 0)
                    })
                })
            })
        })?;
        let sum = Reduction { body: None, fold: job.fold.plain(), accumulate: job.accumulate, start: 0, cost: 1 };
        // SAFETY: The caller vouches for the destination. Each part has a slab, so each task has filled its list.
        unsafe { reduce::run(cpu, &mut totalling(nest, window, parts, memory), sum) }
    })
}

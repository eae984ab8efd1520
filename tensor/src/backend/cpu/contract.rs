//! Runs a contraction in register tiles, a block at a time, and shares the work among threads.
//!
//! Either each thread has its own areas of the result and packs what they need, or the threads take on each block together.

use std::ops::Range;

use smallvec::SmallVec;

use super::cutting::{CACHED, Cutting};
use super::fold::Fold;
use super::reduce::{self, Reduction};
use super::scratch::{Scratch, with_scratch, with_small_scratch};
use super::sweep::{Columns, Driver, Part};
use super::tasks::Tasks;
use super::threads::{Cpu, share};
use super::tile::{MAX_ROWS, Tiles};
use crate::base::formula::Reducer;
use crate::kernel::context::Fault;
use crate::kernel::nest::{Flow, Forms, Nest, advance, seek};
use crate::kernel::roles::{Roles, Side as Role};

/// A thread packs at least this many steps of a block, and this many bytes.
const PACKED_STEPS: usize = 32;
const PACKED_BYTES: usize = 32 << 10;
/// The most steps of a float sum whose blocks are added in order.
const LONG_SUM: usize = 1 << 14;
/// The least side of a result that fills enough lanes.
pub(super) const NARROW: usize = 8;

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
    // Dot products use whole vectors, but would fetch large rows once for each lane.
    let beats_dots = steps < 32 * lanes || (rows >= MAX_ROWS && rows.saturating_mul(steps) > CACHED / 4);
    let gainful = !crowded && rows >= 2 && steps >= 2 && (lanes >= NARROW || (lanes >= 2 && beats_dots));
    gainful && nest.ports.iter().all(|port| port.guard.is_none() && port.flow != Flow::Fixed)
}

/// The work of running tiles of this `cost` over a nest. They keep every arithmetic unit busy.
pub(crate) fn work(nest: &Nest, cost: usize) -> usize {
    work_of(nest.volume(), nest, cost)
}

fn work_of(positions: usize, nest: &Nest, cost: usize) -> usize {
    (positions / 8).saturating_mul(cost * nest.destination().size.max(4))
}

/// The portions of `whole` that a thread takes, where each task is `unit` long.
fn portions(tasks: &mut Tasks<'_>, whole: &Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    tasks.batches().map(move |batch| whole.start + batch.start * unit..whole.end.min(whole.start + batch.end * unit))
}

/// Shares out the packing of a block's wide operands, which take `wide_bytes`, and then its rows.
///
/// # Safety
/// As for [`run`]. The block has that much scratch memory for those operands, and `columns` lists its tiles.
/// Each thread brings its own for the narrow ones.
unsafe fn jointly(
    driver: &Driver<'_>,
    block: &Part<'_>,
    columns: &Columns,
    threads: usize,
    wide_bytes: usize,
) -> Result<(), Fault> {
    let Cutting { tile: (tile_rows, _), depth, bytes, .. } = driver.cutting;
    let unit = (PACKED_BYTES * depth / wide_bytes.max(1)).max(PACKED_STEPS);
    share(threads, block.steps.len().div_ceil(unit), &|tasks| {
        // SAFETY: The caller's promise, and each step has its own packed memory.
        portions(tasks, &block.steps, unit)
            .try_for_each(|steps| unsafe { driver.pack(&Part { steps, ..block.clone() }, true) })
    })?;
    share(threads, block.rows.len().div_ceil(tile_rows), &|tasks| {
        with_scratch(bytes, &mut |own| {
            portions(tasks, &block.rows, tile_rows).try_for_each(|rows| {
                // SAFETY: The caller's promise. The wide operands are now only read, and each row is one thread's.
                unsafe { driver.bands(&Part { rows, scratch: [own, block.scratch[1]], ..block.clone() }, columns) }
            })
        })
    })
}

/// # Safety
/// The nest is not empty, and has been given `roles`. Its ports are valid at every position and have the
/// tile's types once widened. Its destination has no edges, and an element for each kept position.
pub(crate) unsafe fn run(cpu: Cpu, nest: &Nest, roles: &Roles, job: Contraction<'_>) -> Result<(), Fault> {
    // SAFETY: Each part has some of the nest's steps, and its destination or a dense one of the same shape.
    unsafe {
        pairwise(cpu, nest, roles, job, &|part, accumulate| {
            in_blocks(cpu, part, roles, Contraction { accumulate, ..job })
        })
    }
}

/// Has `run` take a contraction, and tells it whether to add to its destination. Blocks of steps are added to the
/// totals in order, so a long sum of floats is halved until few are, and the halves are added pairwise.
///
/// # Safety
/// As for [`run`], and `run` computes any nest that has these roles.
pub(super) unsafe fn pairwise(
    cpu: Cpu,
    nest: &Nest,
    roles: &Roles,
    job: Contraction<'_>,
    run: &dyn Fn(&Nest, bool) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let rounds = |reducer: Reducer| reducer.operator.adds() && !reducer.identity.dtype.is_integer();
    if roles.len(nest, Role::Steps) <= LONG_SUM || !rounds(job.fold.reducer()) {
        return run(nest, job.accumulate);
    }
    let mut part = nest.clone();
    if !job.accumulate {
        let axis = (0..nest.axes.len()).rfind(|&axis| nest.axes[axis].reduced && nest.axes[axis].len > 1);
        let axis = axis.expect("a long sum has an axis");
        let half = nest.axes[axis].len / 2;
        return [(half, false), (nest.axes[axis].len - half, true)].into_iter().try_for_each(|(len, accumulate)| {
            advance(&mut part.origin, &nest.axes[axis], if accumulate { half } else { 0 });
            part.axes[axis].len = len;
            // SAFETY: The half is part of the nest, and the first has written the totals that the second adds to.
            unsafe { pairwise(cpu, &part, roles, Contraction { accumulate, ..job }, run) }
        });
    }
    // The sum is taken in a dense copy of the destination, with the axes in its order, and then added to that.
    let (port, mut adding) = (nest.destination(), Nest::default());
    let mut kept: SmallVec<[usize; 8]> = (0..nest.axes.len()).filter(|&axis| !nest.axes[axis].reduced).collect();
    kept.sort_by_key(|&axis| nest.axes[axis].steps[port.form].unsigned_abs());
    let bytes = kept.iter().fold(port.size, |step, &axis| {
        part.axes[axis].steps[port.form] = step as isize;
        adding.push_axis(nest.axes[axis].len, false);
        step * nest.axes[axis].len
    });
    let totals = Scratch::new(bytes)?;
    (part.origin[port.form], part.ports[nest.ports.len() - 1].base) = (0, totals.as_ptr());
    for (own, flow) in [(&part, Flow::Read), (nest, Flow::Update)] {
        let first = own.destination().base.wrapping_offset(own.origin[port.form]);
        adding.push_port(flow, first, port.size, |axis| own.axes[kept[axis]].steps[port.form]);
    }
    adding.push_axis(1, true);
    let sum = Reduction { body: None, fold: job.fold.plain(), accumulate: true, start: 0, cost: 1 };
    // SAFETY: The copy has an element for each kept position, and is filled before it is read.
    unsafe {
        pairwise(cpu, &part, roles, Contraction { accumulate: false, ..job }, run)?;
        reduce::run(cpu, &mut adding, sum)
    }
}

/// # Safety
/// As for [`run`].
unsafe fn in_blocks(cpu: Cpu, nest: &Nest, roles: &Roles, job: Contraction<'_>) -> Result<(), Fault> {
    let threads = cpu.threads(work(nest, job.cost));
    let is_worth_sharing = |positions: usize| cpu.threads(work_of(positions, nest, job.cost)) == threads;
    let cutting = Cutting::new(nest, roles, job.tiles.shape(cpu.level, 1 << 20, 1 << 20), threads, is_worth_sharing);
    let driver = Driver { level: cpu.level, nest, roles, job, cutting };
    let Cutting { lens: [rows, lanes, steps, batches], height, width, depth, bytes, joint_bytes, .. } = driver.cutting;
    let (bands, strips) = (rows.div_ceil(height), lanes.div_ceil(width));
    let areas = |tasks: &mut dyn Iterator<Item = usize>, scratch: *mut u8| {
        let (mut corner, mut columns) = (Forms::from_slice(&nest.origin), Columns::default());
        for task in tasks {
            let (top, left) = (task % bands * height, task / bands % strips * width);
            corner.copy_from_slice(&nest.origin);
            seek(&mut corner, roles.axes(nest, Role::Batch), task / bands / strips);
            for first_step in (0..steps).step_by(depth) {
                let (rows, lanes) = (top..rows.min(top + height), left..lanes.min(left + width));
                let steps = first_step..steps.min(first_step + depth);
                let block = Part { corner: &corner, scratch: [scratch; 2], rows, lanes, steps, first_step };
                driver.columns(&block, &mut columns);
                // SAFETY: The caller's promise, and each task has its own area of the destination.
                unsafe {
                    match joint_bytes {
                        Some(wide_bytes) => jointly(&driver, &block, &columns, threads, wide_bytes),
                        None => driver.pack(&block, true).and_then(|()| driver.bands(&block, &columns)),
                    }
                }?;
            }
        }
        Ok(())
    };
    let count = batches * strips * bands;
    match joint_bytes {
        Some(bytes) => with_small_scratch(bytes, &mut |scratch| areas(&mut (0..count), scratch)),
        None => share(threads, count, &|tasks| with_scratch(bytes, &mut |scratch| areas(tasks, scratch))),
    }
}

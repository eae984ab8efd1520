//! Runs a contraction in register tiles, a block at a time, and shares the work among threads.
//!
//! Either each thread has its own areas of the result and packs what they need, or the threads take on each block together.

use std::ops::Range;

use super::macro_kernel::{Area, MacroKernel, TileColumns};
use crate::exec::cpu::memory::scratch::{with_scratch, with_small_scratch};
use crate::exec::cpu::parallel::queue::Tasks;
use crate::exec::cpu::parallel::share;
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, seek};
use crate::plan::cpu::tiling::Tiling;
use crate::plan::roles::Side;

/// A thread packs at least this many steps of a block, and this many bytes.
const PACKED_STEPS: usize = 32;
const PACKED_BYTES: usize = 32 << 10;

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
    kernel: &MacroKernel<'_>,
    block: &Area<'_>,
    columns: &TileColumns,
    threads: usize,
    wide_bytes: usize,
) -> Result<(), Fault> {
    let Tiling { tile: (tile_rows, _), depth, bytes, .. } = *kernel.tiling;
    let unit = (PACKED_BYTES * depth / wide_bytes.max(1)).max(PACKED_STEPS);
    share(threads, block.steps.len().div_ceil(unit), &|tasks| {
        // SAFETY: These steps are the block's, and each has its own packed memory.
        portions(tasks, &block.steps, unit)
            .try_for_each(|steps| unsafe { kernel.pack(&Area { steps, ..block.clone() }, true) })
    })?;
    share(threads, block.rows.len().div_ceil(tile_rows), &|tasks| {
        with_scratch(bytes, &mut |own| {
            portions(tasks, &block.rows, tile_rows).try_for_each(|rows| {
                // SAFETY: The wide operands are packed and now only read, and each of the block's rows is one thread's.
                unsafe { kernel.bands(&Area { rows, scratch: [own, block.scratch[1]], ..block.clone() }, columns) }
            })
        })
    })
}

/// # Safety
/// The kernel's nest is valid, has its tile's types once widened, and the tiling is its own.
pub(crate) unsafe fn run(kernel: &MacroKernel<'_>, threads: usize) -> Result<(), Fault> {
    let MacroKernel { nest, tiling, .. } = *kernel;
    let Tiling { ref roles, lens: [rows, lanes, steps, batches], height, width, depth, bytes, joint_bytes, .. } =
        *tiling;
    let (bands, strips) = (rows.div_ceil(height), lanes.div_ceil(width));
    let areas = |tasks: &mut dyn Iterator<Item = usize>, scratch: *mut u8| {
        let (mut corner, mut columns) = (Forms::from_slice(nest.origin), TileColumns::default());
        for task in tasks {
            let (top, left) = (task % bands * height, task / bands % strips * width);
            corner.copy_from_slice(nest.origin);
            seek(&mut corner, roles.axes(nest, Side::Batch), task / bands / strips);
            for first_step in (0..steps).step_by(depth) {
                let (rows, lanes) = (top..rows.min(top + height), left..lanes.min(left + width));
                let steps = first_step..steps.min(first_step + depth);
                let block = Area { corner: &corner, scratch: [scratch; 2], rows, lanes, steps, first_step };
                kernel.columns(&block, &mut columns);
                // SAFETY: The block is in the nest, its memory fits the tiling, and each task has its own results.
                unsafe {
                    match joint_bytes {
                        Some(wide_bytes) => jointly(kernel, &block, &columns, threads, wide_bytes),
                        None => kernel.pack(&block, true).and_then(|()| kernel.bands(&block, &columns)),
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

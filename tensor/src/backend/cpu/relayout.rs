//! Copies elements from one layout to another, with no body to run.

use std::ptr;

use super::blocking::{Blocking, SHORT};
use super::copy::Transfer;
use super::level::Level;
use super::map::{self, Blocks, Stacks};
use super::row::Rows;
use super::threads::{Cpu, share};
use crate::kernel::context::Report;
use crate::kernel::nest::{Forms, Nest};
use crate::layout::COLLIDING;

/// Blocks no wider or higher than this have no vector transposes.
const NARROW: usize = 8;
/// A tile is transposed straight into the target only within this many bytes. Beyond, each cache line is waited for.
const NEAR: usize = 1 << 20;

/// A body that gives its argument, which has this many bytes.
struct Identity(usize);

impl Rows for Identity {
    unsafe fn row(&self, _: Level, ports: *const *mut u8, len: usize, _: &mut Report) {
        // SAFETY: The caller's promise.
        unsafe { ptr::copy_nonoverlapping(*ports, *ports.add(1), len * self.0) }
    }
}

/// Says whether it did the copy, which it does not if the blocks would be tiny or thin, or scratch memory is refused.
///
/// # Safety
/// The nest has a source and a target, with elements of one size at every position, and no edges. It is not empty.
/// The target overlaps neither itself nor the source.
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest) -> bool {
    map::arrange(nest);
    let (size, threads) = (nest.ports[0].size, cpu.threads(map::work(nest, 0)));
    let (width, height, pitch) = (nest.axes[0].len, nest.axes[1].len, nest.axes[1].steps[nest.destination().form]);
    if width * height < SHORT || (width < NARROW && pitch != (width * size) as isize) {
        return false;
    }
    // The system's `memcpy` suits its method to the length.
    let limit = if threads == 1 { nest.volume() } else { nest.volume() / (4 * threads) }.max(2 * SHORT);
    let blocking = Blocking::new(nest, &nest.ports, 0, SHORT, limit);
    let is_square = blocking.transposing && !blocking.flat && blocking.rows > NARROW;
    if is_square && (pitch.unsigned_abs().is_multiple_of(COLLIDING) || width * height * size > NEAR) {
        // SAFETY: The caller's promise.
        return unsafe { map::run(cpu, nest, &Identity(size), 0) }.is_ok();
    }
    let nest = &*nest;
    let steps = [0, 1].map(|port| nest.axes.get(2).map_or(0, |axis| axis.steps[nest.ports[port].form]));
    let stacks = Stacks::new(Blocks::new(nest, blocking), limit);
    share(threads, stacks.count, &|tasks| {
        let mut at = Forms::from_slice(&nest.origin);
        for n in tasks {
            let (block, layers) = stacks.get(n, &mut at);
            let (mut source, mut target) = (block.grid(&nest.ports[0]), block.grid(&nest.ports[1]));
            for _ in 0..layers {
                // SAFETY: The caller's promise, and each block is one task's.
                unsafe { Transfer { source, target, cols: block.cols, rows: block.rows }.run(cpu.level, size) };
                source.first = source.first.wrapping_offset(steps[0]);
                target.first = target.first.wrapping_offset(steps[1]);
            }
        }
        Ok(())
    })
    .is_ok()
}

//! Runs the nests in which each position has its own results.

use super::bound::Bound;
use super::copy::Transfer;
use super::gather::Block;
use super::stager::Stager;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::body::row::Rows;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::ir::fault::Fault;
use crate::ir::formula::Value;
use crate::ir::nest::{Forms, Port};
use crate::plan::cpu::blocking::Blocks;
use crate::plan::cpu::map::StagedMap;
use crate::plan::target::Level;

/// A body that gives its argument, which has this many bytes.
pub(crate) struct Verbatim(pub usize);

impl Rows for Verbatim {
    unsafe fn row(&self, _: Level, ports: *const *mut u8, len: usize, _: &mut Report) {
        // SAFETY: Both ports have `len` elements of this size, and a result overlaps nothing.
        unsafe { std::ptr::copy_nonoverlapping(*ports, *ports.add(1), len * self.0) }
    }
}

/// # Safety
/// The nest is valid, its ports are the body's, and the plan is its own.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    plan: &StagedMap,
    threads: usize,
    body: &dyn Rows,
) -> Result<(), Fault> {
    share(threads, plan.blocks.count, &|tasks| {
        with_scratch(plan.bytes, &mut |scratch| {
            // SAFETY: The nest is valid.
            let (mut stager, mut at) =
                (unsafe { Stager::new(level, nest, &plan.staging, scratch) }, Forms::from_slice(nest.origin));
            tasks.try_for_each(|n| {
                let (block, layers) = Block::nth(nest, &plan.blocks, n, &mut at);
                // SAFETY: The block is in the nest and within the plan's blocking, and is this task's alone.
                unsafe { stager.run_layers(body, &block, layers) }
            })
        })
    })
}

/// # Safety
/// The nest is valid, and has a source and a destination of one size. If the source has edges, the destination is
/// dense along the first axis.
pub(crate) unsafe fn copy(level: Level, nest: &Bound<'_>, blocks: &Blocks, threads: usize) -> Result<(), Fault> {
    let [from, to] = &nest.ports[..] else { unreachable!("a copy has two ports") };
    share(threads, blocks.count, &|tasks| {
        let mut at = Forms::from_slice(nest.origin);
        tasks.try_for_each(|n| {
            let (block, layers) = Block::nth(nest, blocks, n, &mut at);
            let (mut source, mut target) = (block.grid(from), block.grid(to));
            if !from.edges.is_empty() {
                let target = Grid { col: to.size as isize, ..target };
                // SAFETY: The block is in the nest, and its part of the destination is dense rows.
                return unsafe {
                    match block.picks_rows(from) && from.guard.is_none() {
                        true => block.pick_rows(level, from, target),
                        false => block.fetch(level, from, target),
                    }
                };
            }
            for _ in 0..layers {
                // SAFETY: Both grids are a block of the nest, which is this task's alone.
                unsafe { Transfer { source, target, cols: block.cols, rows: block.rows }.run(level, to.size) };
                let step = |port: &Port| nest.axes.get(2).map_or(0, |axis| axis.steps[port.form]);
                (source.first, target.first) =
                    (source.first.wrapping_offset(step(from)), target.first.wrapping_offset(step(to)));
            }
            Ok(())
        })
    })
}

/// # Safety
/// The nest is valid, and its destination has the value's type.
pub(crate) unsafe fn fill(level: Level, nest: &Bound<'_>, blocks: &Blocks, mut value: Value) -> Result<(), Fault> {
    let (mut at, source) = (Forms::from_slice(nest.origin), Grid::rows(value.bytes.as_mut_ptr(), 0, 0));
    // SAFETY: Each block is in the nest, and the source has the one value at every position.
    (0..blocks.count)
        .try_for_each(|n| unsafe { Block::nth(nest, blocks, n, &mut at).0.store(level, nest.destination(), source) })
}

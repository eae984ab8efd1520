//! Runs a body once for each element of its results.

use smallvec::SmallVec;

use super::blocking::{Blocking, SHORT, crosses, is_staged};
use super::feed::Feeder;
use super::fetch::Block;
use super::row::Rows;
use super::scratch::{Carver, with_scratch};
use super::threads::{Cpu, WORK_PER_BYTE, share};
use crate::kernel::context::{Fault, Report};
use crate::kernel::interior::peel;
use crate::kernel::nest::{Forms, Nest, Port, seek};

/// The most positions in a block: enough to hide the cost of starting one.
pub(super) const BLOCK: usize = 1 << 14;
/// A body of this cost, over this many bytes, waits for memory and not for arithmetic.
const LIGHT: usize = 8;
const FAR: usize = 8 << 20;

/// The work of running a body of this `cost` over a nest.
pub(crate) fn work(nest: &Nest, cost: usize) -> usize {
    let bytes: usize =
        nest.ports.iter().map(|port| if port.edges.is_empty() { port.size } else { 2 * port.size }).sum();
    nest.volume().saturating_mul(cost + bytes * WORK_PER_BYTE)
}

/// Orders and merges the axes, and brings the two that blocks run along to the front.
pub(crate) fn arrange(nest: &mut Nest) {
    nest.sort_axes();
    nest.face_forwards();
    nest.merge_axes();
    if nest.axes.is_empty() {
        nest.bring(None, 0, false);
    }
    let (width, others) = (nest.axes[0].len, 1..nest.axes.len());
    let crossing = nest.ports.iter().find_map(|port| {
        let denser = others.clone().filter(|&axis| crosses(nest, port, axis));
        denser.min_by_key(|&axis| nest.pace(port, &nest.axes[axis]).unsigned_abs())
    });
    let longest = others.clone().max_by_key(|&axis| nest.axes[axis].len);
    let down = crossing.or(others.clone().next());
    // Two short axes would make blocks too small to pay for themselves.
    let tiny = down.is_some_and(|axis| width.saturating_mul(nest.axes[axis].len) < 2 * SHORT);
    nest.bring(if tiny { longest } else { down }, 1, false);
}

/// Whether an arranged nest is run in square tiles.
pub(crate) fn is_tiled(nest: &Nest) -> bool {
    Blocking::new(nest, &nest.ports, 0, SHORT, BLOCK).transposing
}

/// The blocks of an arranged nest, in order.
pub(super) struct Blocks<'a> {
    nest: &'a Nest,
    blocking: Blocking,
    across: usize,
    down: usize,
    pub count: usize,
}

impl<'a> Blocks<'a> {
    pub fn new(nest: &'a Nest, blocking: Blocking) -> Self {
        let (across, down) = (nest.axes[0].len.div_ceil(blocking.cols), nest.axes[1].len.div_ceil(blocking.rows));
        let count = nest.axes[2..].iter().fold(across * down, |count, axis| count * axis.len);
        Self { nest, blocking, across, down, count }
    }

    /// The `n`th block, whose corner is kept in `at`.
    pub fn get<'b>(&'b self, n: usize, at: &'b mut [isize]) -> Block<'b> {
        let Self { nest, blocking, across, down, .. } = *self;
        let (col, row) = (n % across * blocking.cols, n / across % down * blocking.rows);
        let steps = nest.axes[0].steps.iter().zip(&nest.axes[1].steps);
        for ((value, &origin), (along, down)) in at.iter_mut().zip(&nest.origin).zip(steps) {
            *value =
                origin.wrapping_add(along.wrapping_mul(col as isize)).wrapping_add(down.wrapping_mul(row as isize));
        }
        seek(at, &nest.axes[2..], n / across / down);
        Block::new(nest, at, blocking.cols.min(nest.axes[0].len - col), blocking.rows.min(nest.axes[1].len - row))
    }
}

/// The blocks as tasks. Where each is a whole plane, and small, a task is several *layers* of them along the third axis.
pub(super) struct Stacks<'a> {
    blocks: Blocks<'a>,
    /// The blocks along that axis, or 1 if they are not stacked; the most in a task; and the tasks along it.
    depth: usize,
    layers: usize,
    along: usize,
    pub count: usize,
}

impl<'a> Stacks<'a> {
    /// A task of several blocks has at most `limit` positions.
    pub fn new(blocks: Blocks<'a>, limit: usize) -> Self {
        let is_plane = blocks.across * blocks.down == 1 && blocks.nest.edges.is_empty();
        let Some(depth) = blocks.nest.axes.get(2).filter(|_| is_plane).map(|axis| axis.len) else {
            return Self { count: blocks.count, blocks, depth: 1, layers: 1, along: 1 };
        };
        let layers = (limit / (blocks.blocking.cols * blocks.blocking.rows)).max(1);
        let along = depth.div_ceil(layers);
        Self { count: blocks.count / depth * along, blocks, depth, layers, along }
    }

    /// The first block of the `n`th task, whose corner is kept in `at`, and its number of layers.
    pub fn get<'b>(&'b self, n: usize, at: &'b mut [isize]) -> (Block<'b>, usize) {
        let (pile, layer) = if self.along == 1 { (n, 0) } else { (n / self.along, n % self.along * self.layers) };
        (self.blocks.get(pile * self.depth + layer, at), self.layers.min(self.depth - layer))
    }
}

/// # Safety
/// The nest's ports are the body's, valid at every position, and no two positions share a result.
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest, body: &dyn Rows, cost: usize) -> Result<(), Fault> {
    if nest.volume() == 0 {
        return Ok(());
    }
    if nest.edges.is_empty() {
        // SAFETY: The caller's promise.
        return unsafe { run_whole(cpu, nest, body, cost) };
    }
    nest.sort_axes();
    // SAFETY: The caller's promise, for parts of the nest.
    let mut part = |part: &mut Nest| unsafe { run_whole(cpu, part, body, cost) };
    peel(nest, &mut part).and_then(|()| part(nest))
}

/// Whether a body of this cost waits for memory and not for arithmetic.
pub(super) fn streams(nest: &Nest, cost: usize) -> bool {
    cost <= LIGHT && is_far(nest)
}

fn is_far(nest: &Nest) -> bool {
    work(nest, 0) > FAR * WORK_PER_BYTE
}

unsafe fn run_whole(cpu: Cpu, nest: &mut Nest, body: &dyn Rows, cost: usize) -> Result<(), Fault> {
    arrange(nest);
    let threads = cpu.threads(work(nest, cost));
    let level = if streams(nest, cost) { cpu.level.for_streaming() } else { cpu.level };
    if threads == 1 && nest.volume() == nest.axes[0].len && nest.ports.iter().all(|port| !is_staged(nest, port, false))
    {
        let first = |port: &Port| port.base.wrapping_offset(nest.origin[port.form]);
        let (mut ports, mut report) = (SmallVec::<[*mut u8; 20]>::new(), Report::default());
        nest.ports.iter().for_each(|port| ports.push(first(port)));
        // SAFETY: The caller's promise, and each port is one dense row or one value.
        unsafe { body.row(level, ports.as_ptr(), nest.axes[0].len, &mut report) };
        return report.check();
    }
    let portion = nest.volume() / (8 * threads);
    let limit = if threads > 1 { portion.clamp(2 * SHORT, 2 * BLOCK) } else { 4 * BLOCK };
    let guarded = nest.ports.iter().any(|port| port.guard.is_some());
    let blocking = Blocking::new(nest, &nest.ports, if guarded { size_of::<u32>() } else { 0 }, SHORT, limit);
    let blocking = if cpu.may_allocate && is_far(nest) { blocking.widened(nest, portion) } else { blocking };
    let (stacks, mut carver) = (Stacks::new(Blocks::new(nest, blocking), limit), Carver::default());
    let feeder = Feeder::new(level, nest, &nest.ports, blocking, false, &mut carver);
    share(threads, stacks.count, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            let (mut feeder, mut at) = (feeder.clone(), Forms::from_slice(&nest.origin));
            feeder.scratch = scratch;
            tasks.try_for_each(|n| {
                let (block, layers) = stacks.get(n, &mut at);
                // SAFETY: The caller's promise, and each block is one task's.
                unsafe { feeder.run_layers(body, &block, layers) }
            })
        })
    })
}

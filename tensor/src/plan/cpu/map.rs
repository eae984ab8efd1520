//! Plans nests in which each position has its own results: maps, copies and scans.

use super::blocking::{BLOCK, Blocking, Blocks, SHORT, Staging, crosses, is_shuffled};
use crate::ir::nest::Nest;
use crate::plan::Planner;
use crate::plan::arena::Carver;
use crate::plan::cost::map_work;
use crate::plan::interior::peel;
use crate::plan::schedule::{Epilogue, Label, Method};
use crate::plan::work::Work;

/// This many bytes come from main memory.
const FAR: usize = 8 << 20;
/// Rows that are a multiple of this many bytes apart share too few cache sets to hold a tile.
const COLLIDING: usize = 512;
/// Blocks no higher than this have no vector transposes.
const LOW: usize = 8;
/// The most columns of a scan whose totals are kept together.
const SCAN_WIDTH: usize = 4096;

pub(crate) struct StagedMap {
    pub blocks: Blocks,
    pub staging: Staging,
    /// The scratch memory of one thread.
    pub bytes: usize,
}

/// A task of a scan has this many columns, of this many positions along the outer axis.
pub(crate) struct Scanning {
    pub width: usize,
    pub together: usize,
}

/// Orders and merges the axes, and brings the two that blocks run along to the front.
fn arrange(nest: &mut Nest) {
    nest.sort_axes();
    nest.face_forwards();
    nest.merge_axes();
    if nest.axes.is_empty() {
        nest.bring(None, 0, false);
    }
    let (width, others) = (nest.axes[0].len, 1..nest.axes.len());
    let crossing = nest.ports.iter().filter(|port| !is_shuffled(nest, port)).find_map(|port| {
        let denser = others.clone().filter(|&axis| crosses(nest, port, axis));
        denser.min_by_key(|&axis| nest.pace(port, &nest.axes[axis]).unsigned_abs())
    });
    let longest = others.clone().max_by_key(|&axis| nest.axes[axis].len);
    let down = crossing.or(others.clone().next());
    // Two short axes would make blocks too small to pay for themselves.
    let tiny = down.is_some_and(|axis| width.saturating_mul(nest.axes[axis].len) < 2 * SHORT);
    nest.bring(if tiny { longest } else { down }, 1, false);
}

fn is_far(nest: &Nest) -> bool {
    map_work(nest, 0) > FAR
}

impl Planner<'_> {
    pub(super) fn map(&mut self, mut work: Work) {
        if let Some(text) = work.distinct {
            let reach = self.buffers[work.nest.destination().operand()].reach();
            self.emit(work.clone(), Label::Part("check"), Method::Distinct(text, reach), 1);
        }
        let name = work.map_name();
        work.nest.sort_axes();
        if self.flattens(&mut work.nest) {
            return self.staged(work, Label::Kernel(name));
        }
        for border in peel(&mut work.nest) {
            self.staged(work.over(border), Label::Part("border"));
        }
        self.staged(work, Label::Kernel(name));
    }

    /// Flattens the first axes of a sorted nest, and says whether it did.
    fn flattens(&mut self, nest: &mut Nest) -> bool {
        let mut flat = nest.clone();
        flat.face_forwards();
        flat.merge_axes();
        self.flatten(&mut flat, false).map(|_| *nest = flat).is_some()
    }

    fn staged(&mut self, mut work: Work, label: Label) {
        arrange(&mut work.nest);
        let (nest, caches, mut carver) = (&work.nest, self.target.caches, Carver::default());
        let threads = self.threads(map_work(nest, work.cost));
        let portion = nest.volume() / (8 * threads);
        let limit = if threads > 1 { portion.clamp(2 * SHORT, 2 * BLOCK) } else { 4 * BLOCK };
        let misses = if nest.ports.iter().any(|port| port.guard.is_some()) { size_of::<u32>() } else { 0 };
        let blocking = Blocking::new(caches, nest, &nest.ports, misses, SHORT, limit);
        let blocking = if self.may_allocate && is_far(nest) { blocking.widened(nest, portion) } else { blocking };
        let prefetches = blocking.transposing && blocking.rows <= LOW && is_far(nest);
        let map = StagedMap {
            blocks: Blocks::new(nest, blocking, limit),
            staging: Staging { prefetches, ..Staging::new(nest, &nest.ports, blocking, false, &mut carver) },
            bytes: carver.bytes,
        };
        self.emit(work, label, Method::Staged(map), threads);
    }

    pub(super) fn copy(&mut self, mut work: Work) {
        arrange(&mut work.nest);
        if is_shuffled(&work.nest, &work.nest.ports[0]) {
            let label = Label::Kernel(work.map_name());
            return self.staged(work, label);
        }
        let (nest, caches, label) = (&work.nest, self.target.caches, Label::Kernel(work.map_name()));
        let (port, threads) = (nest.destination(), self.threads(map_work(nest, 0)));
        // The system's `memcpy` suits its method to the length. A gather lands in its destination, and stages nothing.
        let limit = if threads == 1 { nest.volume() } else { nest.volume() / (4 * threads) }.max(2 * SHORT);
        let staged = if nest.edges.is_empty() { &nest.ports[..] } else { &[] };
        let blocking = Blocking::new(caches, nest, staged, 0, SHORT, limit);
        // A tile is transposed straight into the destination only where that stays in cache.
        let collides = nest.axes[1].steps[port.form].unsigned_abs().is_multiple_of(COLLIDING);
        let is_near = !collides && nest.axes[0].len * nest.axes[1].len * port.size <= 2 * caches.second;
        if blocking.transposing && !blocking.flat && blocking.rows > LOW && !is_near {
            return self.staged(work, label);
        }
        let blocks = Blocks::new(nest, blocking, limit);
        self.emit(work, label, Method::Copy(blocks), threads);
    }

    /// Gives every element of the destination the result of reducing nothing, unless that is to be added to.
    pub(in crate::plan) fn identity(&mut self, mut work: Work, label: Label) {
        let nest = &mut work.nest;
        nest.axes.retain(|axis| !axis.is_reduced());
        if work.epilogue == Epilogue::Store && nest.volume() > 0 {
            nest.ports.drain(..nest.ports.len() - 1);
            arrange(nest);
            let blocks = Blocks::new(nest, Blocking::new(self.target.caches, nest, &[], 0, 0, BLOCK), 0);
            self.emit(work, label, Method::Identity(blocks), 1);
        }
    }

    /// The nest has three axes, of which the second is serial, and both its ports are dense.
    pub(super) fn scan(&mut self, work: Work) {
        let [inner, len, outer] = [0, 1, 2].map(|axis| work.nest.axes[axis].len);
        let threads = self.threads(work.nest.volume().saturating_mul(if inner == 1 { 64 } else { 16 }));
        let width = if outer < threads { inner.div_ceil(threads).clamp(64, SCAN_WIDTH) } else { SCAN_WIDTH };
        let scanning = Scanning { width: width.min(inner), together: (SCAN_WIDTH / (len * inner)).max(1) };
        self.emit(work, Label::Kernel("scan"), Method::Scan(scanning), threads);
    }
}

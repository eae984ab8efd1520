//! Chooses how threads share a nest.
//!
//! Sizes are settings of a kernel wherever they can be, so that new sizes seldom need new source.

use std::slice::from_ref;

use super::draft::{AxisGroup, Draft};
use super::product::suits_tile;
use super::recipe::{Ending, LOCAL_BYTES, PER_THREAD, Scheme, Setting, Vectors, WARP};
use crate::base::needs_drivers;
use crate::driver::THREADS;
use crate::ir::formula::Reducer;
use crate::ir::nest::{Axis, AxisKind, Flow, Nest, Port, Source};
use crate::ir::problem::{Broadcasting, Task, WIDEST_ACCESS};
use crate::ir::view::View;
use crate::plan::Planner;
use crate::plan::schedule::Epilogue;
use crate::plan::work::Work;

/// This many groups keep a large card busy.
const GROUPS: usize = 1024;
/// The elements that each thread of a scan takes, and the bytes that it takes through local memory.
const SCAN_RUN: usize = 32;
const STAGED_RUN_BYTES: usize = 64;
/// The side of a square that is turned in local memory, and that of one whose elements are at most two bytes.
const SQUARE: usize = 32;
const NARROW_SQUARE: usize = 64;
/// With fewer positions, better accesses would save nothing beside the launch, and are not worth one more kernel.
const FEW_POSITIONS: usize = 4096;

fn is_stored(flow: Flow) -> bool {
    !matches!(flow, Flow::Fixed | Flow::Index)
}

/// The least power of two that is at least `len`, or else `most`.
fn covering(len: usize, most: usize) -> usize {
    len.min(most).next_power_of_two()
}

pub(super) fn arrange_map(nest: &mut Nest) {
    nest.axes.iter_mut().for_each(|axis| axis.kind = AxisKind::Parallel);
    nest.face_forwards();
    nest.sort_axes();
    nest.merge_axes();
    nest.bring(nest.axes.first().map(|_| 0), 0, false);
}

/// An axis along which some sources are dense, if they are not along the first; those sources; and a square's side.
fn transposed(nest: &Nest) -> Option<(usize, u64, usize)> {
    let is_narrow = nest.ports.iter().all(|port| port.size <= 2 || !is_stored(port.flow));
    let staged = |axis: usize| {
        let shortest = nest.axes[0].len.min(nest.axes[axis].len);
        let side = if is_narrow && shortest >= NARROW_SQUARE { NARROW_SQUARE } else { SQUARE };
        let mut room = LOCAL_BYTES / (side * (side + 4));
        let sources = nest.ports.iter().take(64).enumerate().filter(|(_, port)| {
            let [inner, own] = [0, axis].map(|axis| nest.axes[axis].steps[port.form].unsigned_abs());
            let is_turned = port.flow == Flow::Read && port.edges.is_empty() && own == port.size && inner > own;
            is_turned && room.checked_sub(port.size).inspect(|left| room = *left).is_some()
        });
        let ports = sources.fold(0, |set, (n, _)| set | 1 << n);
        (ports != 0 && shortest >= SQUARE / 2).then_some((axis, ports, side))
    };
    (1..nest.axes.len()).find_map(staged)
}

impl Planner<'_> {
    pub(in crate::plan) fn on_device(&mut self, mut work: Work) {
        needs_drivers!();
        match work.task {
            Task::Map => match work.distinct {
                Some(text) => self.launch_checked(&mut work, text),
                None => self.launch_map(&mut work),
            },
            Task::Copy => self.launch_map(&mut work),
            Task::Scatter(operator, dtype) => self.launch_scatter(&mut work, operator, dtype),
            Task::Reduce { .. } => match self.wide(&work).filter(|&wide| suits_tile(&work.nest, wide)) {
                Some(wide) => self.launch_tiles(&mut work, wide),
                None => self.launch_reduction(&mut work),
            },
            Task::Product(dtype) => self.launch_product(work, dtype),
            Task::Scan(reducer) => self.launch_scan(&work, reducer),
        }
    }

    pub(super) fn reducer(&self, work: &Work) -> Reducer {
        work.reducer().expect("the work reduces").checking(self.checks)
    }

    /// The ports that vary along the lanes of a tile around a body, if one may be used.
    pub(super) fn wide(&self, work: &Work) -> Option<u64> {
        let Task::Reduce { wide, .. } = work.task else { return None };
        wide.filter(|_| !self.reducer(work).is_ordered())
    }

    fn launch_map(&mut self, work: &mut Work) {
        arrange_map(&mut work.nest);
        let (nest, name) = (&work.nest, work.map_name());
        let stored = || nest.ports.iter().filter(|port| is_stored(port.flow));
        let width = WIDEST_ACCESS / stored().map(|port| port.size).fold(2, usize::max);
        if let ([axis], []) = (&nest.axes[..], &nest.edges[..])
            && stored().all(|port| axis.len == 1 || axis.steps[port.form] == port.size as isize)
        {
            let mut draft = self.draft(work, Scheme::Dense(width), &[AxisGroup::one(axis)]);
            draft.set(Setting::Aligned, stored().all(|port| self.has_wide_accesses(nest, port, width, &[])));
            return self.launch(work, name, &[draft], axis.len.div_ceil(width * THREADS));
        }
        if let Some(uniform) = self.uniform_ports(nest, width) {
            let nest = &mut work.nest;
            nest.split(0, width);
            nest.bring(Some(nest.axes.len() - 1), 1, false);
            let sides = [AxisGroup::one(&work.nest.axes[0]), AxisGroup::of(&work.nest.axes[1..])];
            let draft = self.draft(work, Scheme::Runs { width, uniform }, &sides);
            return self.launch(work, name, &[draft], sides[1].len().div_ceil(THREADS));
        }
        let Some((axis, staged, side)) = transposed(nest) else {
            let (draft, groups) = self.strided(work, Ending::Store, &[]);
            return self.launch(work, name, &[draft], groups);
        };
        work.nest.bring(Some(axis), 1, false);
        let axes = &work.nest.axes;
        let sides = [AxisGroup::one(&axes[0]), AxisGroup::one(&axes[1]), AxisGroup::of(&axes[2..])];
        let groups = axes[..2].iter().fold(sides[2].len(), |groups, axis| groups * axis.len.div_ceil(side));
        self.launch(work, name, &[self.draft(work, Scheme::Transposed { staged, side }, &sides)], groups)
    }

    /// The ports that have one element along an arranged map's inner axis, if all the others have wide accesses there.
    fn uniform_ports(&self, nest: &Nest, width: usize) -> Option<u64> {
        let suits = nest.volume() >= FEW_POSITIONS && nest.axes[0].len.is_multiple_of(width) && nest.ports.len() <= 64;
        nest.ports.iter().enumerate().try_fold(suits.then_some(0)?, |uniform, (n, port)| {
            if !port.flow.writes() && (port.flow == Flow::Fixed || !nest.varies(port, &nest.axes[0])) {
                return Some(uniform | 1 << n);
            }
            let is_plain = port.guard.is_none() && (port.edges.is_empty() || !port.flow.writes());
            (port.flow == Flow::Index || (is_plain && self.has_wide_accesses(nest, port, width, &[])))
                .then_some(uniform)
        })
    }

    /// A strided map of an arranged nest, and its number of groups. If one group takes it all, there are sides `around` it.
    pub(super) fn strided(&self, work: &Work, ending: Ending, around: &[AxisGroup<'_>]) -> (Draft, usize) {
        let (inner, outer) = (&work.nest.axes[0], AxisGroup::of(&work.nest.axes[1..]));
        let across = covering(inner.len.div_ceil(PER_THREAD).max(inner.len.min(WARP)), THREADS);
        let pieces = inner.len.div_ceil(across * PER_THREAD);
        let sides = Vec::from_iter([AxisGroup::one(inner), outer].into_iter().chain(around.iter().copied()));
        let mut draft = self.draft(work, Scheme::Strided(ending), &sides);
        draft.set(Setting::LogThreads, across.ilog2()).set(Setting::Pieces, pieces);
        (draft, pieces.saturating_mul(outer.len().div_ceil(THREADS / across)))
    }

    /// The vectors along an axis of a reduction, if its largest source can be loaded in those.
    fn vectors(&self, nest: &Nest, axis: usize, reducer: Reducer) -> Option<Vectors> {
        let (is_kept, mut nest) = (!nest.axes.get(axis)?.is_reduced(), nest.clone());
        nest.bring(Some(axis), 0, false);
        let bytes = |port: &Port| {
            let axes = nest.axes.iter().filter(|axis| nest.varies(port, axis));
            axes.fold(port.size, |bytes, axis| bytes.saturating_mul(axis.len))
        };
        let sources = || nest.sources().iter().enumerate().take(64).filter(|(_, port)| port.flow == Flow::Read);
        let (largest, port) = sources().max_by_key(|(_, port)| bytes(port))?;
        let width = WIDEST_ACCESS / port.size.max(2);
        let set = |test: &dyn Fn(&Port) -> bool| {
            sources().filter(|(_, port)| port.guard.is_none() && test(port)).fold(0u64, |set, (n, _)| set | 1 << n)
        };
        let wide = set(&|port| self.has_wide_accesses(&nest, port, width, &[]));
        let uniform = set(&|port| !nest.varies(port, &nest.axes[0]));
        // The threads' totals meet in local memory, perhaps each with a tally.
        let fits = !is_kept || width * THREADS * (reducer.identity.dtype.size() + size_of::<i64>()) <= LOCAL_BYTES;
        let suits = width > 1 && nest.axes[0].len.is_multiple_of(width) && nest.volume() >= FEW_POSITIONS;
        (suits && fits && wide >> largest & 1 == 1).then_some(Vectors { width, is_kept, wide, uniform })
    }

    /// A reduction, its number of groups, and the number of parts that each result is cut into.
    pub(super) fn reduction(&mut self, work: &mut Work, around: &[AxisGroup<'_>]) -> (Draft, usize, usize) {
        let reducer = self.reducer(work);
        if reducer.is_ordered() {
            work.nest.sort_keeping_order()
        } else {
            work.nest.sort_by_sources()
        }
        work.nest.merge_axes();
        let nest = &mut work.nest;
        let first_reduced = nest.axes.partition_point(|axis| !axis.is_reduced());
        let (kept, reduced) = nest.axes.split_at(first_reduced);
        let spread = |axes: &[Axis]| axes.first().map_or(usize::MAX, |axis| nest.spread(axis));
        let neighbours = spread(reduced) <= spread(kept);
        let densest = if neighbours { first_reduced } else { 0 };
        let vectors = self.vectors(nest, densest, reducer).filter(|_| around.is_empty() && !reducer.is_ordered());
        // The vector becomes the last axis.
        if let Some(Vectors { width, .. }) = vectors {
            nest.split(densest, width);
            let last = nest.axes.len() - 1;
            nest.axes.swap(densest, last);
        }
        let (axes, vector) = work.nest.axes.split_at(work.nest.axes.len() - usize::from(vectors.is_some()));
        let sides = [AxisGroup::of(&axes[..first_reduced]), AxisGroup::tight(&axes[first_reduced..])];
        let width = vectors.map_or(1, |own| own.width);
        let [results, count] = sides.map(|side| side.len());
        let lanes = match neighbours {
            _ if reducer.is_ordered() => 1,
            true => covering(count.div_ceil(PER_THREAD).max(count.min(WARP)), THREADS),
            false => covering(count.div_ceil(2 * PER_THREAD), THREADS / covering(results, WARP)),
        };
        // A row has one group for all its results.
        let lanes = if around.is_empty() { lanes } else { lanes.min(THREADS / covering(results, THREADS)) };
        let tiles = results.div_ceil(THREADS / lanes);
        let parts = if !around.is_empty() || reducer.is_ordered() {
            1
        } else {
            (GROUPS / tiles).min(count * width / (lanes * WARP)).max(1)
        };
        let sides = sides.into_iter().chain(vector.iter().map(AxisGroup::one)).chain(around.iter().copied());
        let mut draft = self.draft(work, Scheme::Reduce(reducer, vectors), &Vec::from_iter(sides));
        draft.set(Setting::LogThreads, lanes.ilog2()).set(Setting::Neighbours, neighbours);
        draft.set(Setting::Parts, parts).set(Setting::PartLen, count.div_ceil(parts));
        draft.set(Setting::Accumulates, work.epilogue == Epilogue::Accumulate).set(Setting::Start, work.start as u64);
        let results = if neighbours { results } else { results * width };
        for dtype in draft.step.partials() {
            draft.arguments.buffers.push((self.temporary(dtype, if parts > 1 { parts * results } else { 0 }), true));
        }
        (draft, tiles, parts)
    }

    pub(super) fn launch_reduction(&mut self, work: &mut Work) {
        let name = if matches!(work.task, Task::Product(_)) { "dot" } else { "reduce" };
        let (mut draft, tiles, parts) = self.reduction(work, &[]);
        self.launch(work, name, from_ref(&draft), tiles * parts);
        if parts > 1 {
            draft.set(Setting::Parts, 1).set(Setting::PartLen, 0).set(Setting::Partials, parts);
            self.launch(work, name, &[draft], tiles);
        }
    }

    /// Finds the total of each run, scans those in the same way, and then scans each run.
    fn launch_scan(&mut self, work: &Work, reducer: Reducer) {
        let [inner, along, outer] = &work.nest.axes[..] else { unreachable!("a scan has three axes") };
        let dtype = reducer.identity.dtype;
        // With no axis inside the scanned one, neighbouring threads would read a run apart.
        let is_staged = inner.len == 1 && along.len >= WARP && work.nest.volume() >= FEW_POSITIONS;
        let staged = (is_staged && !reducer.is_ordered()).then(|| STAGED_RUN_BYTES / dtype.size().max(4));
        let run = if reducer.is_ordered() { along.len } else { staged.unwrap_or(SCAN_RUN) };
        let runs = along.len.div_ceil(run);
        let threads = inner.len * runs * outer.len;
        let totals = self.temporary(dtype, threads);
        let mut draft = self.draft(work, Scheme::Scan(reducer, staged), &[inner, along, outer].map(AxisGroup::one));
        draft.set(Setting::RunLen, run).arguments.buffers.push((totals, true));
        if runs > 1 {
            self.launch(work, "scan", from_ref(draft.set(Setting::TotalsOnly, true)), threads.div_ceil(THREADS));
            let shape = [outer.len, runs, inner.len];
            let mut nest =
                Broadcasting { shape: &shape, serial: 0b10, ..Broadcasting::default() }.nest(&[View::fresh(dtype); 2]);
            nest.ports.iter_mut().for_each(|port| port.source = Source::Elements(totals));
            nest.ports[0].flow = Flow::Read;
            self.launch_scan(&work.over(nest), reducer);
        }
        self.launch(work, "scan", from_ref(draft.set(Setting::TotalsOnly, false)), threads.div_ceil(THREADS))
    }
}

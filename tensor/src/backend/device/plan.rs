//! Chooses how threads share a nest.
//!
//! Sizes are settings of a kernel wherever they can be, so that new sizes seldom need new source.

use smallvec::SmallVec;

use super::draft::{Draft, Side};
use super::recipe::{Ending, LOCAL_BYTES, PER_THREAD, Port, SCAN_RUN, SETTINGS, Scheme, TRANSPOSED_TILE};
use super::{Launcher, Task, Typing, Work};
use crate::base::formula::{Operator, Reducer};
use crate::base::{DType, Error};
use crate::driver::THREADS;
use crate::kernel::context::Fault;
use crate::kernel::nest::{Axis, Flow, Nest};
use crate::kernel::roles::is_matrix_product;

/// This many groups keep a large card busy.
const GROUPS: usize = 1024;
/// Neighbouring threads that read together.
const WARP: usize = 32;
/// A fused row has at least this many positions, or most of its group would idle.
const SHORTEST_ROW: usize = 64;
/// With few rows, fusing pays only if they are as short as this.
const FEW_ROWS: usize = 128;
const SHORT_ROW: usize = 1 << 14;

fn is_stored(flow: Flow) -> bool {
    !matches!(flow, Flow::Fixed | Flow::Index)
}

/// The least power of two that is at least `len`, or else `most`.
fn covering(len: usize, most: usize) -> usize {
    len.min(most).next_power_of_two()
}

fn arrange_map(nest: &mut Nest) {
    nest.axes.iter_mut().for_each(|axis| axis.reduced = false);
    nest.face_forwards();
    nest.sort_axes();
    nest.merge_axes();
    nest.bring(nest.axes.first().map(|_| 0), 0, false);
}

/// An axis along which some sources are dense, and those sources, if they are not along the first.
fn transposed(nest: &Nest) -> Option<(usize, u64)> {
    let staged = |axis: usize| {
        let mut room = LOCAL_BYTES / (TRANSPOSED_TILE * (TRANSPOSED_TILE + 1));
        let sources = nest.ports.iter().take(64).enumerate().filter(|(_, port)| {
            let [inner, own] = [0, axis].map(|axis| nest.axes[axis].steps[port.form].unsigned_abs());
            let is_turned = port.flow == Flow::Read && port.edges.is_empty() && own == port.size && inner > own;
            is_turned && room.checked_sub(port.size.max(4)).inspect(|left| room = *left).is_some()
        });
        sources.fold(0, |set, (n, _)| set | 1 << n)
    };
    let is_long = |axis: &usize| nest.axes[0].len.min(nest.axes[*axis].len) >= TRANSPOSED_TILE / 2;
    (1..nest.axes.len()).filter(is_long).map(|axis| (axis, staged(axis))).find(|(_, ports)| *ports != 0)
}

impl Launcher {
    /// Queues the kernels of some work.
    ///
    /// # Safety
    /// The nest's ports have the work's types, which are those of its formula. They are valid at every position,
    /// in operands that have been admitted, and results that share an element are reduced or scattered.
    pub unsafe fn run(&mut self, mut work: Work) -> Result<(), Error> {
        if work.nest.axes.iter().any(|axis| axis.len == 0 && !(axis.reduced && work.reduces())) {
            return Ok(());
        }
        // SAFETY: The caller's promise.
        unsafe {
            match work.task {
                Task::Map => self.map(&mut work),
                Task::CheckedMap(text) => self.checked_map(&mut work, text),
                Task::Scatter { operator, checked, crowded } => self.scatter(&mut work, operator, checked, crowded),
                Task::Reduce { reducer, .. } if reducer.finds && work.nest.volume() == 0 => {
                    Err(Fault::NoCandidate.into_error(self.operation))
                }
                Task::Reduce { wide: Some(wide), .. } if super::product::suits_tile(&work.nest, wide) => {
                    self.tile(&mut work, wide)
                }
                Task::Reduce { .. } => self.reduce(&mut work),
                Task::Product { dtype, accumulate, .. } => self.product(work, dtype, accumulate),
                Task::Scan(reducer) => self.scan(&work, reducer),
            }
        }
    }

    unsafe fn map(&mut self, work: &mut Work) -> Result<(), Error> {
        arrange_map(&mut work.nest);
        let nest = &work.nest;
        let mut stored = nest.ports.iter().filter(|port| is_stored(port.flow));
        let name = match () {
            () if nest.edges.iter().any(|edge| !edge.table.is_null()) => "gather",
            () if !nest.edges.is_empty() => "stencil",
            () => "map",
        };
        // SAFETY: The caller's promise, and each scheme gets the sides that it lists.
        unsafe {
            if let ([axis], "map") = (&nest.axes[..], name)
                && stored.clone().all(|port| axis.len == 1 || axis.steps[port.form] == port.size as isize)
            {
                let width = 16 / stored.by_ref().map(|port| port.size).fold(2, usize::max);
                let mut draft = self.draft(work, Scheme::Dense(width), &[Side::one(axis)], &[])?;
                let is_aligned =
                    |n: usize| draft.words[SETTINGS + draft.step.before(n).forms].is_multiple_of(width as u64);
                draft.words[0] =
                    (0..nest.ports.len()).filter(|&n| is_stored(nest.ports[n].flow)).all(is_aligned).into();
                return self.launch(name, &[draft], axis.len.div_ceil(width * THREADS));
            }
            let Some((axis, staged)) = transposed(nest) else {
                let (draft, groups) = self.strided(work, Ending::Store, None)?;
                return self.launch(name, &[draft], groups);
            };
            work.nest.bring(Some(axis), 1, false);
            let axes = &work.nest.axes;
            let sides = [Side::one(&axes[0]), Side::one(&axes[1]), Side::of(&axes[2..])];
            let groups =
                axes[..2].iter().fold(sides[2].len(), |groups, axis| groups * axis.len.div_ceil(TRANSPOSED_TILE));
            let draft = self.draft(work, Scheme::Transposed(staged), &sides, &[])?;
            self.launch(name, &[draft], groups)
        }
    }

    /// A strided map of an arranged nest, and its number of groups.
    unsafe fn strided(&mut self, work: &Work, ending: Ending, row: Option<Side<'_>>) -> Result<(Draft, usize), Error> {
        let (inner, outer) = (&work.nest.axes[0], Side::of(&work.nest.axes[1..]));
        let across = covering(inner.len.div_ceil(PER_THREAD).max(inner.len.min(WARP)), THREADS);
        let pieces = inner.len.div_ceil(across * PER_THREAD);
        let sides: SmallVec<[Side<'_>; 3]> = [Side::one(inner), outer].into_iter().chain(row).collect();
        // SAFETY: The caller's promise.
        let draft = unsafe { self.draft(work, Scheme::Strided(ending), &sides, &[across.ilog2() as usize, pieces]) }?;
        Ok((draft, pieces.saturating_mul(outer.len().div_ceil(THREADS / across))))
    }

    /// Combines atomically, unless the order matters or no atomic operation is wide enough.
    unsafe fn scatter(
        &mut self,
        work: &mut Work,
        operator: Operator,
        checked: bool,
        crowded: bool,
    ) -> Result<(), Error> {
        let Some(&Typing::Element(dtype)) = work.types.last() else { unreachable!("a destination is an element") };
        let adds_floats = operator.adds() && !dtype.is_integer();
        let is_ordered = operator.is_ordered(dtype) || (checked && operator == Operator::Prod);
        // SAFETY: The work is a scatter's, each ending gets the sides that it lists, and there is room for an error
        // for each element of the destination's buffer.
        unsafe {
            if is_ordered || (dtype.size() > 8 && !adds_floats) {
                work.nest.sort_keeping_order();
                work.nest.merge_axes();
                let (rows, colliding) = work.nest.axes.split_at(work.nest.axes.partition_point(|axis| !axis.reduced));
                let (scheme, sides) =
                    (Scheme::Strided(Ending::ScatterInOrder { operator, checked }), [colliding, rows].map(Side::of));
                let draft = self.draft(work, scheme, &sides, &[])?;
                return self.launch("scatter", &[draft], sides[1].len().div_ceil(THREADS));
            }
            arrange_map(&mut work.nest);
            if !(adds_floats && crowded) {
                let (draft, groups) = self.strided(work, Ending::Scatter { operator, checked }, None)?;
                return self.launch("scatter", &[draft], groups);
            }
            let (mut draft, groups) = self.strided(work, Ending::Compensated(operator), None)?;
            let bytes = self.region(work.nest.destination().base)?.bytes;
            draft.buffers.push((self.spare(bytes)?, true));
            (0..3).try_for_each(|phase| {
                draft.words[2] = phase;
                self.launch("scatter", std::slice::from_ref(&draft), groups)
            })
        }
    }

    /// Every position signs its element in a buffer of marks, and then looks whether its mark has stayed.
    unsafe fn checked_map(&mut self, work: &mut Work, text: &'static str) -> Result<(), Error> {
        arrange_map(&mut work.nest);
        let (mut nest, target) = (work.nest.clone(), work.nest.destination());
        nest.ports.drain(..nest.ports.len() - 1);
        let claim = Work {
            nest,
            types: work.types.last().copied().into_iter().collect(),
            formula: work.formula.clone(),
            task: work.task,
        };
        // SAFETY: The caller's promise, and there is a mark for each element of the destination's buffer.
        unsafe {
            let (mut draft, groups) = self.strided(&claim, Ending::Claim(text), None)?;
            let elements = self.region(target.base)?.bytes / target.size;
            draft.buffers[0] = (self.spare(elements.saturating_mul(8))?, true);
            let Port::Element(marks) = &mut draft.step.ports[0] else { unreachable!("a destination is an element") };
            marks.stored = DType::I64;
            for phase in [0, 1] {
                draft.words[2] = phase;
                self.launch("scatter", std::slice::from_ref(&draft), groups)?;
            }
            let (draft, groups) = self.strided(work, Ending::StoreIfSound(text), None)?;
            self.launch("scatter", &[draft], groups)
        }
    }

    /// A reduction, its number of groups, and the number of parts that each result is cut into.
    unsafe fn reduction(&mut self, work: &mut Work, row: Option<Side<'_>>) -> Result<(Draft, usize, usize), Error> {
        let (reducer, accumulate, start) = work.reduction();
        if reducer.is_ordered() {
            work.nest.sort_keeping_order()
        } else {
            work.nest.sort_by_sources()
        }
        work.nest.merge_axes();
        let nest = &work.nest;
        let (kept, reduced) = nest.axes.split_at(nest.axes.partition_point(|axis| !axis.reduced));
        let spread = |axes: &[Axis]| axes.first().map_or(usize::MAX, |axis| nest.spread(axis));
        let (neighbours, sides) = (spread(reduced) <= spread(kept), [Side::of(kept), Side::tight(reduced)]);
        let [results, count] = sides.map(|side| side.len());
        let lanes = match neighbours {
            _ if reducer.is_ordered() => 1,
            true => covering(count.div_ceil(PER_THREAD).max(count.min(WARP)), THREADS),
            false => covering(count.div_ceil(2 * PER_THREAD), THREADS / covering(results, WARP)),
        };
        // A row has one group for all its results.
        let lanes = if row.is_some() { lanes.min(THREADS / covering(results, THREADS)) } else { lanes };
        let tiles = results.div_ceil(THREADS / lanes);
        let parts =
            if row.is_some() || reducer.is_ordered() { 1 } else { (GROUPS / tiles).min(count / (lanes * WARP)).max(1) };
        let settings = [
            lanes.ilog2() as usize,
            neighbours.into(),
            parts,
            count.div_ceil(parts),
            0,
            accumulate.into(),
            start as usize,
        ];
        let sides: SmallVec<[Side<'_>; 3]> = sides.into_iter().chain(row).collect();
        // SAFETY: The caller's promise.
        let mut draft = unsafe { self.draft(work, Scheme::Reduce(reducer), &sides, &settings) }?;
        for dtype in draft.step.partials() {
            draft.buffers.push((self.spare(if parts > 1 { parts * results * dtype.size() } else { 0 })?, true));
        }
        Ok((draft, tiles, parts))
    }

    pub(super) unsafe fn reduce(&mut self, work: &mut Work) -> Result<(), Error> {
        let name = if matches!(work.task, Task::Product { .. }) { "dot" } else { "reduce" };
        // SAFETY: The caller's promise. The second launch reads what the first has written.
        unsafe {
            let (mut draft, tiles, parts) = self.reduction(work, None)?;
            self.launch(name, std::slice::from_ref(&draft), tiles * parts)?;
            draft.words[2..5].copy_from_slice(&[1, 0, parts as u64]);
            if parts > 1 { self.launch(name, &[draft], tiles) } else { Ok(()) }
        }
    }

    /// Finds the total of each run, scans those in the same way, and then scans each run.
    unsafe fn scan(&mut self, work: &Work, reducer: Reducer) -> Result<(), Error> {
        let [inner, along, outer] = &work.nest.axes[..] else { unreachable!("a scan has three axes") };
        let run = if reducer.is_ordered() { along.len } else { SCAN_RUN };
        let (dtype, runs) = (reducer.identity.dtype, along.len.div_ceil(run));
        let threads = inner.len * runs * outer.len;
        let totals = self.temporary(dtype, threads * dtype.size())?;
        // SAFETY: The caller's promise, and there is a total for each thread.
        unsafe {
            let mut draft =
                self.draft(work, Scheme::Scan(reducer), &[inner, along, outer].map(Side::one), &[1, run])?;
            draft.buffers.push((self.region(totals)?.memory, true));
            if runs > 1 {
                self.launch("scan", std::slice::from_ref(&draft), threads.div_ceil(THREADS))?;
                self.run(Work::scan(reducer, [outer.len, runs, inner.len], totals, totals))?;
            }
            draft.words[0] = 0;
            self.launch("scan", &[draft], threads.div_ceil(THREADS))
        }
    }

    /// Whether some work is best run as one kernel in which each group takes a row. Each has the positions of
    /// the axes that its rows are along.
    pub fn fuses(steps: &[(Work, SmallVec<[usize; 4]>)]) -> bool {
        let Some(((Work { nest, .. }, along), [_, ..])) = steps.split_first() else { return false };
        let rows = along.iter().map(|&axis| nest.axes[axis].len).product::<usize>();
        let volumes = || steps.iter().map(|(work, _)| work.nest.volume());
        let longest = volumes().max().unwrap_or(0) / rows.max(1);
        let densest = (0..nest.axes.len())
            .filter(|&axis| nest.axes[axis].len > 1)
            .min_by_key(|&axis| nest.spread(&nest.axes[axis]));
        let results =
            |work: &Work| work.nest.axes.iter().filter(|axis| !axis.reduced).map(|axis| axis.len).product::<usize>();
        volumes().all(|volume| volume > 0)
            && steps.iter().all(|(work, _)| !work.reduces() || results(work) / rows <= THREADS)
            && densest.is_some_and(|axis| !along.contains(&axis))
            && longest >= SHORTEST_ROW
            && (rows >= FEW_ROWS || longest <= SHORT_ROW)
    }

    /// Queues that kernel.
    ///
    /// # Safety
    /// As for [`run`](Self::run). Each step [can fuse](Work::can_fuse), and no row uses what another writes.
    pub unsafe fn run_rows(&mut self, steps: Vec<(Work, SmallVec<[usize; 4]>)>) -> Result<(), Error> {
        let (mut drafts, mut rows) = (Vec::new(), 0);
        for (mut work, along) in steps {
            let axes: SmallVec<[Axis; 4]> = along.iter().rev().map(|&axis| work.nest.axes[axis].clone()).collect();
            along.iter().for_each(|&axis| work.nest.axes[axis].len = 1);
            let row = Side::of(&axes);
            rows = row.len();
            // SAFETY: The caller's promise.
            drafts.push(unsafe {
                if work.reduces() {
                    self.reduction(&mut work, Some(row))?.0
                } else {
                    arrange_map(&mut work.nest);
                    self.strided(&work, Ending::Store, Some(row))?.0
                }
            });
        }
        // SAFETY: The caller's promise.
        unsafe { self.launch("rows", &drafts, rows) }
    }
}

impl Work {
    fn reduces(&self) -> bool {
        matches!(self.task, Task::Reduce { .. } | Task::Product { .. })
    }

    /// Whether it can be a step of a fused kernel, and would not be faster in tiles.
    pub fn can_fuse(&self) -> bool {
        match self.task {
            Task::Map | Task::Reduce { wide: None, .. } => true,
            Task::Product { .. } => self.nest.ports.len() == 3 && !is_matrix_product(&self.nest),
            _ => false,
        }
    }

    /// The running results along the middle axis of a dense `source`.
    pub fn scan(reducer: Reducer, [outer, len, inner]: [usize; 3], source: *mut u8, target: *mut u8) -> Self {
        let (mut nest, dtype) = (Nest::default(), reducer.identity.dtype);
        [inner, len, outer].into_iter().for_each(|len| nest.push_axis(len, false));
        for (flow, base) in [(Flow::Read, source), (Flow::Write, target)] {
            nest.push_port(flow, base, dtype.size(), |axis| ([1, inner, inner * len][axis] * dtype.size()) as isize);
        }
        let types = [Typing::Element(dtype); 2].into_iter().collect();
        Self { nest, types, formula: crate::base::formula::Formula::copy(), task: Task::Scan(reducer) }
    }
}

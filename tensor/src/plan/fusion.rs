//! Groups consecutive jobs that can run a few rows at a time, so that their temporaries stay in cache.
//!
//! A *common axis* of a group is one kept index of each job, all with the same range, such that whatever the group
//! writes is only ever subscripted by those, bare and on one axis. Fixing its value then selects a part of the work
//! that is independent of every other.

use std::ops::Range;

use smallvec::SmallVec;

use super::buffer::Buffer;
use super::schedule::{Epilogue, LoopAxis};
use super::{cost, decoding};
use crate::base::Few;
use crate::ir::nest::AxisKind;
use crate::ir::program::{Access, Load, Position, Program, Role, Stage, StageKind, Subscript};
use crate::ir::ranges::Ranges;

/// The elements of its largest operand that a chunk should cover.
const CHUNK: usize = 1 << 15;
/// A chunk should read runs of at least this many bytes.
const RUN: usize = 2048;
/// A product packs the factor that all chunks share once for each. These many rows pay for a small and a large one.
const ROWS: [usize; 2] = [96, 576];
const LARGE_FACTOR: usize = 1 << 14;
/// It has fewer if their results would be more than this many, and more than that factor has elements.
const MOST_RESULTS: usize = 1 << 19;
/// The most axes that are cut. Each may double the bodies of the loop.
const MOST_AXES: usize = 4;

/// A stage that runs, perhaps with others inlined into its direct form.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub number: usize,
    pub stage: &'static Stage,
    /// Its own destination, or that of the next stage.
    pub store: &'static Access,
    pub epilogue: Epilogue,
    pub is_direct: bool,
    /// The recurrence that runs it in each step.
    pub recurrence: Option<usize>,
    /// The pass of a traversal that runs it for each chunk.
    pub pass: Option<usize>,
}

/// An index of each job of a group.
type CommonAxis = Vec<usize>;

/// Jobs that run together.
pub(super) struct Group {
    pub jobs: Range<usize>,
    pub axes: Vec<LoopAxis>,
    /// The temporaries that no other group uses, so that only a chunk of each need exist.
    pub chunked: Vec<usize>,
}

/// A use of an operand by a job: each axis's index if it is bare, and whether the job writes it.
#[derive(Clone)]
pub(super) struct Touch {
    pub operand: usize,
    pub indices: SmallVec<[Option<usize>; 4]>,
    pub writes: bool,
}

impl Touch {
    pub fn axis_of(&self, index: usize) -> Option<usize> {
        self.indices.iter().position(|&other| other == Some(index))
    }
}

impl Job {
    /// One that stores the values of a stage's staged form.
    pub fn spare(program: &Program, number: usize) -> Self {
        let (stage, epilogue) = (&program.stages[number], Epilogue::Store);
        Self { number, stage, store: &stage.store, epilogue, is_direct: false, recurrence: None, pass: None }
    }

    /// The same without the filter of its mask.
    pub fn unfiltered(&self, program: &Program) -> Self {
        let number = self.stage.mask.map_or(self.number, |own| own.unfiltered);
        Self { number, stage: &program.stages[number], ..*self }
    }

    /// Whether the values of one of its indices each have their own elements of the destination.
    pub fn keeps(&self, index: usize) -> bool {
        match self.stage.kind {
            StageKind::Scatter => self.store.subscripts.iter().any(|own| own.bare() == Some(index)),
            _ => self.stage.kept.contains(&index),
        }
    }

    pub fn stages(&self, ranges: &Ranges<'_>) -> impl Iterator<Item = &'static Stage> + use<> {
        let (stages, inlined) = (ranges.program.stages, self.stage.direct.split_last().filter(|_| self.is_direct));
        inlined.into_iter().flat_map(|parts| parts.1).map(|part| &stages[part.stage]).chain([self.stage])
    }

    fn is_stored(&self, ranges: &Ranges<'_>, operand: usize) -> bool {
        !self.is_direct || ranges.program.operands[operand].role != Role::Inlined
    }

    /// Its accesses to memory, the destination last.
    pub fn accesses(&self, ranges: &Ranges<'_>) -> impl Iterator<Item = &'static Access> {
        self.stages(ranges)
            .flat_map(Stage::reads)
            .filter(|read| self.is_stored(ranges, read.operand))
            .chain([self.store])
    }

    pub fn touches(&self, ranges: &Ranges<'_>) -> Vec<Touch> {
        let mut touches = Vec::new();
        for access in self.accesses(ranges) {
            for operand in access.tables().filter(|&table| self.is_stored(ranges, table)) {
                let indices = ranges.program.operands[operand].axes.iter().map(|&index| Some(index)).collect();
                touches.push(Touch { operand, indices, writes: false });
            }
            let indices = access.subscripts.iter().map(Subscript::bare).collect();
            touches.push(Touch { operand: access.operand, indices, writes: std::ptr::eq(access, self.store) });
        }
        for load in self.stages(ranges).flat_map(|stage| stage.loads) {
            if let &Load::Table(operand) = load {
                touches.push(Touch { operand, indices: SmallVec::new(), writes: false });
            }
        }
        touches
    }

    /// Whether it reads or writes an operand.
    pub fn uses(&self, ranges: &Ranges<'_>, operand: usize) -> bool {
        self.touches(ranges).iter().any(|touch| touch.operand == operand)
    }

    pub fn has_index(&self, ranges: &Ranges<'_>, index: usize) -> bool {
        self.stages(ranges).any(|stage| stage.indices().any(|own| own == index))
    }

    /// A rough measure of its work, as threads count it.
    pub fn work(&self, ranges: &Ranges<'_>) -> usize {
        let Stage { kind, cost, direct, .. } = *self.stage;
        if self.is_direct {
            let parts = direct.iter().map(|part| {
                ranges.volume(part.loops.iter().copied()).saturating_mul(part.cost) / cost::thinning(ranges, part)
            });
            return cost::direct_work(parts.fold(0, usize::saturating_add));
        }
        ranges.volume(self.stage.indices()).saturating_mul(if kind == StageKind::Product { 1 } else { cost + 4 })
    }

    /// Whether it does the same work when it is run in parts.
    fn is_divisible(&self) -> bool {
        let (&Stage { kind, loads, .. }, subscripts) = (self.stage, self.store.subscripts);
        let diagonal = (1..subscripts.len())
            .any(|axis| subscripts[axis].bare().is_some() && subscripts[..axis].contains(&subscripts[axis]));
        !diagonal
            && self.pass.is_none()
            && !matches!(kind, StageKind::CheckedMap | StageKind::Fill)
            && (kind != StageKind::Product || loads.len() == 2 || self.is_direct)
    }
}

/// The indices that an access depends on.
pub(super) fn indices_of(ranges: &Ranges<'_>, access: &Access) -> SmallVec<[usize; 8]> {
    let mut indices = SmallVec::<[usize; 8]>::new();
    for subscript in access.subscripts {
        match &subscript.position {
            Position::Affine(affine) => indices.extend(affine.terms.iter().map(|term| term.0)),
            Position::Gathered(table) => indices.extend_from_slice(ranges.program.operands[*table].axes),
        }
    }
    indices.sort_few_by_key(|&own| own);
    indices.dedup();
    indices
}

/// A group that grows from the first of some jobs.
struct Growth<'a> {
    ranges: &'a Ranges<'a>,
    jobs: &'a [Job],
    /// Those of each job so far.
    touches: Vec<Vec<Touch>>,
    common: Vec<CommonAxis>,
    /// Whether an axis goes on through a job that shares no operand along it, by an index of the same name.
    follows_names: bool,
}

impl<'a> Growth<'a> {
    fn new(ranges: &'a Ranges<'a>, jobs: &'a [Job]) -> Self {
        let is_written = |index: &&usize| jobs[0].store.subscripts.iter().any(|own| own.bare() == Some(**index));
        let common = jobs[0].stage.kept.iter().filter(is_written).map(|&index| vec![index]).collect();
        Self { ranges, jobs, touches: vec![jobs[0].touches(ranges)], common, follows_names: false }
    }

    /// Adds the next job, and keeps the axes that go on through it.
    fn extend(&mut self) {
        self.touches.push(self.jobs[self.touches.len()].touches(self.ranges));
        let (mut common, mut taken) = (std::mem::take(&mut self.common), Vec::new());
        common.retain_mut(|axis| {
            let by_name = || if self.follows_names { self.continuation(axis, true) } else { None };
            let index = self.continuation(axis, false).or_else(by_name).filter(|index| !taken.contains(index));
            taken.extend(index);
            axis.extend(index);
            index.is_some()
        });
        self.common = common;
    }

    /// The axes that go on through every job, if there are any.
    fn through_all(mut self) -> Option<Vec<CommonAxis>> {
        (1..self.jobs.len()).for_each(|_| self.extend());
        (self.jobs.iter().all(Job::is_divisible) && !self.common.is_empty()).then_some(self.common)
    }

    /// The index of the latest job that continues a common axis, through an operand or else `by_name`.
    fn continuation(&self, common: &[usize], by_name: bool) -> Option<usize> {
        let (ranges, (latest, earlier)) = (self.ranges, self.touches.split_last().expect("a group has a job"));
        let job = &self.jobs[earlier.len()];
        job.stage.kept.iter().copied().find(|&index| {
            let links = || {
                earlier.iter().zip(common).flat_map(|(touches, &index)| touches.iter().map(move |touch| (touch, index)))
            };
            let [name, first] = [index, common[0]].map(|own| ranges.program.indices[own].name);
            let (mut linked, mut consistent) = (by_name && name == first, true);
            for touch in latest {
                let axis = touch.axis_of(index);
                consistent &= !touch.writes || axis.is_some();
                for (other, theirs) in links().filter(|(other, _)| other.operand == touch.operand) {
                    let agrees = axis.is_some() && other.axis_of(theirs) == axis;
                    linked |= agrees;
                    consistent &= agrees || !(touch.writes || other.writes);
                }
            }
            // Cutting an index cuts it in every job that has it.
            let mut others = self.jobs.iter().zip(common).filter(|(_, theirs)| **theirs != index);
            let apart =
                others.all(|(other, &theirs)| !other.has_index(ranges, index) && !job.has_index(ranges, theirs));
            linked && consistent && apart && ranges.spans[index] == ranges.spans[common[0]]
        })
    }

    /// The shortest chunk of a common axis that keeps runs of memory long, and products efficient.
    fn shortest(&self, buffers: &[Buffer], common: &[usize]) -> usize {
        let (ranges, mut shortest) = (self.ranges, 1);
        for ((job @ Job { stage, .. }, touches), &index) in self.jobs.iter().zip(&self.touches).zip(common) {
            shortest = shortest.max(decoding::shortest_chunk(ranges, job, index));
            for touch in touches {
                let (Some(axis), axes) = (touch.axis_of(index), &buffers[touch.operand].axes) else { continue };
                let stride = axes[axis].stride.unsigned_abs();
                if stride > 0 && axes.iter().any(|other| other.span.len > 1 && other.stride.unsigned_abs() > stride) {
                    shortest = shortest.max(RUN.div_ceil(stride));
                }
            }
            for shared in stage.reads().filter(|_| !stage.reduced.is_empty()).map(|read| indices_of(ranges, read)) {
                let (own, rest): (Vec<_>, Vec<_>) = stage.kept.iter().copied().partition(|kept| shared.contains(kept));
                // An index that every factor has is only a batch's.
                let is_lane = |own: &usize| stage.reads().any(|read| !indices_of(ranges, read).contains(own));
                if own.iter().any(is_lane) && !own.contains(&index) {
                    let size = ranges.volume(own.iter().chain(stage.reduced).copied());
                    let rows = ranges.volume(rest.into_iter().filter(|&kept| kept != index)).max(1);
                    let (lanes, depth) = (ranges.volume(own).max(1), ranges.volume(stage.reduced.iter().copied()));
                    let wanted = ROWS[usize::from(size > LARGE_FACTOR)].min((MOST_RESULTS / lanes).max(depth));
                    shortest = shortest.max(wanted.div_ceil(rows));
                }
            }
        }
        shortest
    }

    /// The common axes that are worth cutting into chunks of that many elements, outermost first.
    fn axes(&self, buffers: &[Buffer], elements: usize) -> Vec<LoopAxis> {
        let (ranges, mut axes, mut divided) = (self.ranges, Vec::new(), 1);
        for common in &self.common {
            let covered = |(job, &index): (&Job, &usize)| {
                let size = |access: &Access| {
                    let whole = ranges.shape(access.operand).into_iter().fold(1, usize::saturating_mul);
                    let mut indices = indices_of(ranges, access);
                    indices.retain(|own| job.has_index(ranges, *own));
                    indices.contains(&index).then(|| whole.min(ranges.volume(indices)))
                };
                job.accesses(ranges).filter_map(size).max()
            };
            let largest = self.jobs.iter().zip(common).filter_map(covered).max().unwrap_or(0) / divided;
            if largest <= 2 * elements || axes.len() == MOST_AXES {
                break;
            }
            let len = ranges.spans[common[0]].len;
            let least = (elements / largest.div_ceil(len)).max(self.shortest(buffers, common));
            if least.saturating_mul(2) <= len {
                // An index that a subscript divides is split within each chunk.
                let quotients =
                    ranges.program.operands.iter().flat_map(|own| own.quotient).flat_map(|own| own.divisions);
                let divisors = quotients.filter(|own| common.contains(&own.index)).map(|own| ranges.value(own.divisor));
                let unit = divisors.filter(|&own| own > 0 && own as usize <= len / 2).max().unwrap_or(1) as usize;
                let chunk = len.div_ceil(len / least).next_multiple_of(unit).min(len);
                axes.push(LoopAxis::new(AxisKind::Parallel, len, chunk, common.clone()));
                divided *= len / least;
            }
        }
        axes
    }
}

/// Cuts jobs into groups, whose chunks are `scale` times the CPU's. `buffers` gives every operand's layout as a whole.
/// `summed` gives the group from a job on that is cut along reduced indices, which is taken where it goes further.
pub(super) fn groups(
    ranges: &Ranges<'_>,
    buffers: &[Buffer],
    jobs: &[Job],
    scale: usize,
    summed: impl Fn(usize) -> Option<Group>,
) -> Vec<Group> {
    let (mut groups, mut start) = (Vec::new(), 0);
    while let [first, rest @ ..] = &jobs[start..] {
        let mut group = Group { jobs: start..start + 1, axes: Vec::new(), chunked: Vec::new() };
        let is_large = first.stages(ranges).any(|stage| ranges.volume(stage.indices()) > 2 * CHUNK * scale);
        if is_large && first.is_divisible() && !rest.is_empty() {
            let mut growth = Growth::new(ranges, &jobs[start..]);
            for job in rest.iter().take_while(|job| job.is_divisible() && job.recurrence == first.recurrence) {
                growth.extend();
                match growth.axes(buffers, CHUNK * scale) {
                    axes if axes.is_empty() => break,
                    // Nothing is gained by following the others if it has nothing to do.
                    _ if ranges.volume(job.stage.indices()) == 0 => {}
                    axes => (group.axes, group.jobs.end) = (axes, start + growth.touches.len()),
                }
            }
        }
        for operand in jobs[group.jobs.clone()].iter().filter(|_| !group.axes.is_empty()).map(|job| job.store.operand) {
            let mut others = jobs[..start].iter().chain(&jobs[group.jobs.end..]);
            let (own, mut ordered) = (
                &ranges.program.operands[operand],
                first.recurrence.iter().flat_map(|&own| ranges.program.recurrences[own].ordered),
            );
            if own.role.is_temporary()
                && !ordered.any(|index| own.axes.contains(&index.0))
                && !others.any(|job| job.uses(ranges, operand))
                && !group.chunked.contains(&operand)
            {
                group.chunked.push(operand);
            }
        }
        let group = summed(start).filter(|own| own.jobs.end > group.jobs.end).unwrap_or(group);
        start = group.jobs.end;
        groups.push(group);
    }
    groups
}

/// The common axes of some jobs, if there are any. Each combination of their values is an independent row.
pub(super) fn common_axes(ranges: &Ranges<'_>, jobs: &[Job]) -> Option<Vec<CommonAxis>> {
    Growth::new(ranges, jobs).through_all()
}

/// Those of the steps of a recurrence, whose rows are independent from step to step too.
pub(super) fn lanes(ranges: &Ranges<'_>, jobs: &[Job]) -> Vec<CommonAxis> {
    let touches = Vec::from_iter(jobs.iter().map(|job| job.touches(ranges)));
    let stays_in_place = |common: &CommonAxis| {
        let all = || {
            touches
                .iter()
                .zip(common)
                .flat_map(|(own, &index)| own.iter().map(move |touch| (touch, touch.axis_of(index))))
        };
        all()
            .filter(|own| own.0.writes)
            .all(|(written, axis)| all().all(|own| own.0.operand != written.operand || own.1 == axis))
    };
    // A step may start a tensor that only its later jobs link to the others.
    let growth = Growth { follows_names: true, ..Growth::new(ranges, jobs) };
    growth.through_all().into_iter().flatten().filter(stays_in_place).collect()
}

/// How many of the jobs after the first `count`, which are a recurrence's, can run on each block of its steps in turn.
/// Each gives its index along the ordered one, `time`.
pub(super) fn followers(ranges: &Ranges<'_>, jobs: &[Job], count: usize, time: usize) -> Vec<usize> {
    let touches = jobs[..count].iter().map(|job| job.touches(ranges)).collect();
    let (mut growth, mut indices) =
        (Growth { ranges, jobs, touches, common: vec![vec![time; count]], follows_names: false }, Vec::new());
    for _ in jobs[count..].iter().take_while(|job| job.is_divisible() && job.recurrence.is_none()) {
        growth.extend();
        let Some(common) = growth.common.first() else { break };
        indices = common[count..].to_vec();
    }
    indices
}

//! Plans a direct form: the variant that suits the operands, the threads, and the care that a scatter takes.

use super::Planner;
use super::arena::KEPT;
use super::bind::{Binder, Reach};
use super::buffer::Buffer;
use super::cost;
use super::fusion::Job;
use super::schedule::{Label, Method};
use super::work::Work;
use crate::ir::nest::Nest;
use crate::ir::problem::Task;
use crate::ir::program::{Lanewise, Part, Stage, StageKind};
use crate::ir::ranges::Span;

/// The most lanes in a strip.
pub const STRIP: usize = 128;
/// The rows that a wavefront runs together.
pub const BAND: usize = 6;
/// The most values that a scatter adds plainly to a row.
pub(crate) const RUN: u32 = 64;
/// The most bytes that it may hold in copies of halves, and those for each.
const HELD_BYTES: usize = 4 << 20;
const HELD_ELEMENT: usize = 32;
/// A value that is less than this fraction of its element is compensated.
const TOLERANCE: f64 = 64.0;
/// Every value is, where the elements get this many on average. A test that goes either way would cost more.
const CROWD: usize = 32;
/// Elements that get this many, and span no more than that many bytes, each have a total of their own instead.
const TOTALLED: usize = 6;
const TOTALLED_BYTES: usize = 1 << 20;
/// Clearing this many bytes takes about one scalar instruction. Beyond what a thread keeps, a new page takes that many.
const CLEARED: f64 = 8.0;
const NEW_PAGE: f64 = 5000.0;
/// Finding a row that is held takes this many.
const HELD_ROW: f64 = 150.0;

/// The size of the spare of a crowded row with that many bytes: its sums, its errors and its address.
#[inline(always)]
pub(crate) fn spare_bytes(row: usize) -> usize {
    (2 * row + size_of::<usize>()).next_multiple_of(64)
}

/// Which of the loop nests that a macro wrote is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variant {
    /// The one for any strides.
    Plain,
    /// The same, with its short loops unrolled for this length. With 1 it has none, and only knows that rows are dense.
    Unrolled(usize),
    /// The one that runs strips of an index as vectors.
    Lanewise,
    /// The one of a recurrence that takes a step in each of a few rows in turn.
    Wavefront,
}

/// How a scatter keeps its sums of floats accurate.
#[derive(Clone, Copy)]
pub(crate) struct Accuracy {
    /// The bytes of its rows' counters or its elements' errors or totals, and in a run, the byte offset that the first is for.
    pub bytes: usize,
    pub lowest: isize,
    /// For rows: the shift from an offset to its counter's number, their length, and the bytes of the spares of all that
    /// can be crowded.
    pub shift: u32,
    pub row: usize,
    pub pool: usize,
    /// For elements: a value is compensated if it is less than the element over this.
    pub tolerance: f64,
    /// Whether the values go to a total for each element, which is added to that at the end.
    pub has_totals: bool,
}

impl Accuracy {
    /// Where no element gets many values.
    pub const PLAIN: Self = Self { bytes: 0, lowest: 0, shift: 0, row: 0, pool: 0, tolerance: 0.0, has_totals: false };
}

pub(crate) struct DirectLoop {
    pub variant: Variant,
    /// The index whose range threads share, and the length of each task's part.
    pub split: Option<(usize, usize)>,
    pub accuracy: Accuracy,
    /// The elements that this is for, unless it is plain.
    pub reach: Option<Reach>,
}

impl DirectLoop {
    pub const PLAIN: Self = Self { variant: Variant::Plain, split: None, accuracy: Accuracy::PLAIN, reach: None };
}

impl Variant {
    /// The stages that it runs, the last of which is `root`.
    pub fn parts(self, root: &Stage) -> &'static [Part] {
        root.lanewise.as_ref().filter(|_| self == Self::Lanewise).map_or(root.direct, |own| own.parts)
    }
}

/// Whether each operand's last axes, that many, have this length, and they and the axis before them are dense.
pub(super) fn are_packed(buffers: &[Buffer], packed: &[(usize, usize)], len: usize) -> bool {
    packed.iter().all(|&(operand, count)| {
        let Buffer { axes, dtype, .. } = &buffers[operand];
        axes.iter().rev().take(count + 1).zip(0..).all(|(axis, back)| {
            let is_dense = axis.span.len <= 1 || axis.stride == (dtype.size() * len.pow(back)) as isize;
            is_dense && (back as usize == count || axis.span == Span { start: 0, len })
        })
    })
}

impl Planner<'_> {
    /// The variants of a stage's direct form that these ranges and layouts allow.
    fn variants(&self, binder: &Binder<'_>, root: &Stage) -> impl Iterator<Item = Variant> {
        let unrolled = root.unrolled.as_ref().and_then(|own| {
            let span = own.indices.first().map_or(Span { start: 0, len: 1 }, |&index| binder.spans[index]);
            let is_whole = |&index: &usize| binder.spans[index] == span && binder.ranges.spans[index] == span;
            let fits = span.start == 0 && own.lens.contains(&span.len) && own.indices.iter().all(is_whole);
            (fits && are_packed(&self.buffers, own.packed, span.len)).then_some(Variant::Unrolled(span.len))
        });
        let lanewise = root.lanewise.as_ref().filter(|own| are_packed(&self.buffers, own.packed, 1));
        let special = unrolled.into_iter().chain(lanewise.map(|_| Variant::Lanewise));
        special.filter(|_| self.target.level.has_variants()).chain([Variant::Plain])
    }

    /// The best way to run the direct form that ends in a stage, with its cost. There is none if it is a scatter that
    /// would hold too much.
    pub(super) fn direct_loop(&self, binder: &Binder<'_>, number: usize) -> Option<(DirectLoop, f64)> {
        let root = &binder.ranges.program.stages[number];
        let mut plans = self.variants(binder, root).filter_map(|variant| {
            let (own, care) = self.care(binder, number, variant)?;
            Some((own, cost::direct(binder.ranges, &self.buffers, variant.parts(root), Some(root), variant) + care))
        });
        if self.target.overrides.strategy.is_some() { plans.next() } else { plans.min_by(|a, b| a.1.total_cmp(&b.1)) }
    }

    /// A variant with what a scatter needs to stay accurate, and the cost of that.
    fn care(&self, binder: &Binder<'_>, number: usize, variant: Variant) -> Option<(DirectLoop, f64)> {
        let (root, plain) = (&binder.ranges.program.stages[number], DirectLoop { variant, ..DirectLoop::PLAIN });
        let (Task::Scatter(operator, dtype), buffer) = (self.problem.tasks[number], &self.buffers[root.store.operand])
        else {
            return Some((plain, 0.0));
        };
        let along =
            root.lanewise.as_ref().filter(|own| variant == Variant::Lanewise && own.by_rows).map(|own| own.index);
        let (writes, elements) = (binder.ranges.volume(root.indices()), buffer.bytes() / buffer.dtype.size());
        let len = along.map_or(1, |index| binder.ranges.spans[index].len);
        let rows = writes / len;
        if buffer.dtype != dtype {
            // The staged form would hold a wide copy of them all.
            let fits = elements.min(writes).saturating_mul(HELD_ELEMENT) <= HELD_BYTES.max(2 * buffer.bytes());
            return fits.then_some((plain, rows as f64 * HELD_ROW));
        }
        let Some(reach) = binder.crowding(root, buffer).reach.filter(|_| operator.drifts(dtype)) else {
            return Some((plain, 0.0));
        };
        let span = reach.span();
        let crowd = binder.volume(&Vec::from_iter(root.indices())) / (span / dtype.size() + 1);
        let accuracy = if along.is_some() {
            let axes = buffer.axes[..buffer.axes.len() - 1].iter().filter(|axis| axis.span.len > 1);
            let shift = axes.map(|axis| axis.stride.unsigned_abs()).min().map_or(isize::BITS - 1, usize::ilog2);
            let (counters, crowded) = ((span >> shift) + 1, rows / RUN as usize);
            let spares = Some(crowded.min(counters)).filter(|&own| own < (u32::MAX / RUN - 1) as usize)?;
            let pool = spares.checked_mul(spare_bytes(len * dtype.size()))?;
            Accuracy { bytes: counters * size_of::<u32>(), shift, row: len, pool, ..Accuracy::PLAIN }
        } else if crowd >= TOTALLED && span <= TOTALLED_BYTES {
            Accuracy { bytes: 2 * (span + dtype.size()), has_totals: true, ..Accuracy::PLAIN }
        } else {
            let tolerance = if crowd >= CROWD { 0.0 } else { TOLERANCE };
            Accuracy { bytes: span + dtype.size(), tolerance, ..Accuracy::PLAIN }
        };
        // Writes that are not by rows are taken one at a time, and so do not vectorise.
        let each = if variant == Variant::Lanewise && along.is_none() { 12.0 } else { 4.0 };
        let pages = if accuracy.bytes > KEPT { rows.min(accuracy.bytes >> 12) } else { 0 };
        let cost = rows as f64 * each + pages as f64 * NEW_PAGE + accuracy.bytes.min(KEPT) as f64 / CLEARED;
        Some((DirectLoop { accuracy, reach: Some(reach), ..plain }, cost))
    }

    pub(super) fn direct(&mut self, binder: &Binder<'_>, job: &Job) {
        let (stage, (mut own, cost)) =
            (job.stage, self.direct_loop(binder, job.number).expect("a chunk holds no more than the whole"));
        let share = binder.ranges.volume(stage.kept.iter().copied()) as f64 / binder.volume(stage.kept) as f64;
        // Few instructions may move many bytes.
        let moved = binder.volume(stage.kept).saturating_mul(2 * self.buffers[stage.store.operand].dtype.size());
        let work = cost::direct_work((cost / share) as usize).max(moved);
        let (threads, parts) = (self.threads(work), own.variant.parts(stage));
        // Threads share an index whose values have their own elements: the first that has enough for them.
        let lane = stage.lanewise.as_ref().filter(|_| own.variant == Variant::Lanewise);
        let is_fixed = |index: usize| match own.variant {
            Variant::Unrolled(_) => stage.unrolled.as_ref().is_some_and(|own| own.indices.contains(&index)),
            // The parts of a row would share its counter.
            _ => {
                own.accuracy.bytes > 0
                    && matches!(lane, Some(&Lanewise { index: along, by_rows: true, .. }) if along == index)
            }
        };
        let loops = parts[parts.len() - 1]
            .loops
            .iter()
            .copied()
            .filter(|&index| stage.kept.contains(&index) && !is_fixed(index));
        let apart = loops.filter(|&index| {
            !matches!(stage.kind, StageKind::Scatter | StageKind::Fill) || binder.separates(&stage.store, index)
        });
        let unit = |index: usize| if lane.is_some_and(|own| own.index == index) { STRIP / 2 } else { 1 };
        let tasks = |&index: &usize| binder.spans[index].len.div_ceil(unit(index)).min(4 * threads);
        let index = apart.rev().max_by_key(tasks).filter(|_| threads > 1);
        own.split =
            index.map(|index| (index, binder.spans[index].len.div_ceil(16 * threads).next_multiple_of(unit(index))));
        let work = Work::new(job.number, self.problem.tasks[job.number], Nest::default(), stage.cost);
        self.emit(work, Label::Kernel("direct"), Method::Direct(own), if index.is_some() { threads } else { 1 });
    }
}

//! Plans a recurrence: as one direct form, with its lanes in chunks, or a step at a time, with the steps planned once.

use std::cmp::Reverse;
use std::mem::{replace, take};
use std::ops::Range;

use super::direct::{BAND, Variant, are_packed};
use super::fusion::{Group, Job, followers, lanes};
use super::program::{MARGIN, unit_jobs};
use super::schedule::{Label, Loop, LoopAxis, Method, Step};
use super::sliding::Sliding;
use super::target::Target;
use super::work::Work;
use super::{Planner, cost};
use crate::base::{DType, Few};
use crate::ir::nest::{AxisKind, Nest};
use crate::ir::program::{Access, Position, Recurrence, StageKind};
use crate::ir::ranges::Ranges;

/// Starting the direct form of one unit takes this many scalar instructions.
const START: f64 = 400.0;
/// Lanes that have their own memory for each step are run this many together, so that their steps overlap.
const OVERLAPPED: usize = 8;
/// Those that only update a state are run in chunks of this many, which stay in cache.
const CACHED: usize = 1024;
/// Threads share lanes in multiples of this many.
const SHARED: usize = 64;

/// A free index whose values are independent.
pub(super) struct Lane {
    pub axis: LoopAxis,
    /// Its stride and that of the last ordered index, in an access that has both; or else its stride in the state.
    pub pace: usize,
    step: Option<usize>,
}

/// The ordered indices as the axes of a loop, with some of the steps of the first.
pub(super) fn serial(ranges: &Ranges<'_>, recurrence: usize, steps: Option<Range<usize>>) -> Vec<LoopAxis> {
    let axis = |&(index, reversed): &(usize, bool)| LoopAxis {
        reversed,
        ..LoopAxis::new(AxisKind::Serial, ranges.spans[index].len, 1, vec![index])
    };
    let mut axes = Vec::from_iter(ranges.program.recurrences[recurrence].ordered.iter().map(axis));
    steps.inspect(|own| (axes[0].first, axes[0].len) = (own.start, own.len()));
    axes
}

/// The steps of the first ordered index in which the subscripts that move with it are inside their axes. The base cases
/// are planned apart from those, which then need no boundary.
fn interior(ranges: &Ranges<'_>, recurrence: usize) -> Range<usize> {
    let index = ranges.program.recurrences[recurrence].ordered[0].0;
    let (span, accesses) =
        (ranges.spans[index], ranges.program.steps(recurrence).flat_map(|own| own.reads().chain([&own.store])));
    let subscripts = accesses
        .flat_map(|own| own.subscripts.iter().enumerate().map(|(axis, subscript)| (own.operand, axis, subscript)));
    let inside = subscripts.filter_map(|(operand, axis, subscript)| {
        let Position::Affine(affine) = &subscript.position else { return None };
        let pace = i128::from(ranges.value(affine.terms.iter().find(|term| term.0 == index)?.1));
        let ((low, high), axis) = (ranges.extremes(affine, ranges.spans, Some(index)), ranges.axis(operand, axis));
        let (before, after) = (i128::from(axis.start).checked_sub(low)?, i128::from(axis.end() - 1).checked_sub(high)?);
        let (least, greatest) = if pace > 0 { (before, after) } else { (-after, -before) };
        Some(-(-least).checked_div_euclid(pace.abs())?..greatest.div_euclid(pace.abs()).checked_add(1)?)
    });
    let all = inside.fold(i128::from(span.start)..span.end().into(), |all, own| {
        let both = all.start.max(own.start)..all.end.min(own.end);
        if 2 * both.end.saturating_sub(both.start).max(0) >= span.len as i128 && both.start <= both.end {
            both
        } else {
            all
        }
    });
    (all.start - i128::from(span.start)) as usize..(all.end - i128::from(span.start)) as usize
}

impl Planner<'_> {
    /// Has `plan` work inside the loops over these ordered indices, unless they have no step.
    pub(super) fn inside<V>(&mut self, serial: Vec<LoopAxis>, plan: impl FnOnce(&mut Self) -> V) -> Option<V> {
        serial.iter().all(|axis| axis.len > 0).then(|| {
            let around = self.serial.len();
            self.serial.extend(serial);
            let value = plan(self);
            self.serial.truncate(around);
            value
        })
    }

    /// The same for most of the steps of a recurrence, if there is one.
    pub(super) fn in_typical_step<V>(
        &mut self,
        ranges: &Ranges<'_>,
        recurrence: Option<usize>,
        plan: impl FnOnce(&mut Self) -> V,
    ) -> Option<V> {
        self.inside(recurrence.map_or(Vec::new(), |own| serial(ranges, own, Some(interior(ranges, own)))), plan)
    }

    /// Plans loops around what `step` plans: one for the interior, and one for the base cases at either end.
    /// Some temporaries keep only these `windows` of their steps.
    pub(super) fn step_by_step(
        &mut self,
        ranges: &Ranges<'_>,
        recurrence: usize,
        windows: &[Sliding],
        step: &dyn Fn(&mut Self),
    ) {
        let (inner, (index, reversed)) =
            (interior(ranges, recurrence), ranges.program.recurrences[recurrence].ordered[0]);
        let mut stretches = [0..inner.start, inner.clone(), inner.end..ranges.spans[index].len];
        if reversed {
            stretches.reverse();
        }
        for axes in stretches.map(|steps| serial(ranges, recurrence, Some(steps))) {
            let before = take(&mut self.steps);
            let runs = self.inside(axes.clone(), step).is_some();
            let bodies = vec![replace(&mut self.steps, before)];
            self.steps.extend(runs.then(|| Step::Loop(Loop { bodies, windows: windows.to_vec(), ..Loop::over(axes) })));
        }
    }

    /// The variant of a recurrence's direct form to run, unless it does better a step at a time. `costs` has those of each
    /// unit's two forms.
    pub(super) fn fused(
        &self,
        ranges: &Ranges<'_>,
        types: &[DType],
        recurrence: usize,
        costs: &[Option<[f64; 2]>],
    ) -> Option<Variant> {
        let (program, Recurrence { ordered, direct, strips, skew, .. }) =
            (ranges.program, &ranges.program.recurrences[recurrence]);
        let units = || program.units.iter().zip(costs).filter(|own| own.0.recurrence == Some(recurrence));
        let each = units().map(|own| own.1.map(|[direct, staged]| (MARGIN * staged).min(direct + START)));
        let (apart, jobs) =
            (each.sum::<Option<f64>>()?, Vec::from_iter(units().flat_map(|own| unit_jobs(ranges, types, own.0, true))));
        let (has_variants, is_forced) = (self.target.level.has_variants(), self.target.overrides.strategy.is_some());
        let cost = |parts, variant| (variant, cost::direct(ranges, &self.buffers, parts, None, variant));
        let strips = strips.filter(|own| has_variants && are_packed(&self.buffers, own.0, 1));
        // Narrow rows overlap by themselves, and would leave a wavefront few whole fronts.
        let width = ordered.last().map_or(0, |own| ranges.spans[own.0].len);
        if *skew > 0 && strips.is_some() && (is_forced || width >= 8 * BAND * skew) {
            return Some(Variant::Wavefront);
        }
        let strips = strips.filter(|_| *skew == 0).map(|own| cost(own.1, Variant::Lanewise));
        let plain = (!direct.is_empty()).then(|| cost(direct, Variant::Plain))?;
        let (variant, cost) = strips.filter(|own| is_forced || own.1 < plain.1).unwrap_or(plain);
        // Threads can share a large step, or else the lanes. That must not depend on how many there are.
        let lanes = self.lanes(ranges, &jobs);
        let is_shared = !Target::is_serial(cost::direct_work(apart as usize)) && lanes.is_empty();
        // A step across rows would touch a cache line for each element, where this form goes along a few at a time.
        let is_across_rows = lanes.last().is_some_and(|own| own.step.is_some_and(|step| step < own.pace))
            && program.steps(recurrence).all(|own| own.kind != StageKind::Product || own.kept.len() < 2);
        (is_forced || is_across_rows || (cost < 1.25 * apart && !is_shared)).then_some(variant)
    }

    /// The lanes of a recurrence's jobs, from the widest stride to the narrowest.
    pub(super) fn lanes(&self, ranges: &Ranges<'_>, jobs: &[Job]) -> Vec<Lane> {
        let ordered = ranges.program.recurrences[jobs[0].recurrence.expect("they are a recurrence's")].ordered;
        let time = ordered[ordered.len() - 1].0;
        let stride = |access: &Access, index: usize| {
            let mut axes = access.subscripts.iter().zip(&self.buffers[access.operand].axes);
            axes.find(|own| matches!(own.0.position, Position::Affine(affine) if affine.mentions(index)))
                .map(|own| own.1.stride.unsigned_abs())
        };
        let mut lanes = Vec::from_iter(lanes(ranges, jobs).into_iter().map(|indices| {
            let accesses =
                jobs.iter().zip(&indices).flat_map(|(job, &index)| job.accesses(ranges).map(move |own| (own, index)));
            let timed =
                accesses.filter_map(|(own, index)| Some((stride(own, index)?, Some(stride(own, time)?)))).last();
            let (pace, step) = timed.unwrap_or((stride(jobs[0].store, indices[0]).unwrap_or(0), None));
            let len = ranges.spans[indices[0]].len;
            Lane { axis: LoopAxis::new(AxisKind::Parallel, len, len, indices), pace, step }
        }));
        lanes.retain(|own| own.axis.len > 1);
        lanes.sort_few_by_key(|own| Reverse(own.pace));
        lanes
    }

    /// The chunks of those that its direct form is run for.
    fn lane_axes(&self, ranges: &Ranges<'_>, jobs: &[Job], threads: usize) -> Vec<LoopAxis> {
        let mut lanes = self.lanes(ranges, jobs);
        let mut volume = jobs.iter().map(|job| ranges.volume(job.stage.kept.iter().copied())).max().unwrap_or(1);
        let mut tasks = 1;
        for Lane { axis, pace, step } in &mut lanes {
            let wanted = match *step {
                None => CACHED,
                Some(step) if *pace <= step => usize::MAX,
                // Rows that are a power of two apart compete for the same sets of the cache.
                Some(_) => {
                    if pace.is_multiple_of(1024) {
                        OVERLAPPED / 2
                    } else {
                        OVERLAPPED
                    }
                }
            };
            volume = (volume / axis.len).max(1);
            let share = axis.len.div_ceil(threads.div_ceil(tasks)).next_multiple_of(SHARED.div_ceil(volume));
            axis.chunk = (wanted / volume).min(share).clamp(1, axis.len);
            (volume, tasks) = (volume * axis.chunk, tasks * axis.chunks());
        }
        lanes.into_iter().map(|own| own.axis).filter(|axis| axis.chunks() > 1).take(4).collect()
    }

    /// Plans the direct form of the recurrence that has its `own` of all jobs. Some of the `later` groups run on each block
    /// of its steps, if those then need not all be kept. It gives their number.
    pub(super) fn as_one(
        &mut self,
        ranges: &Ranges<'_>,
        all: &[Job],
        own: Range<usize>,
        later: &[Group],
        variant: Variant,
    ) -> usize {
        let jobs = &all[own.clone()];
        let recurrence = jobs[0].recurrence.expect("they are a recurrence's");
        let mut ordered = serial(ranges, recurrence, None);
        let steps = ranges.volume(ordered.iter().map(|axis| axis.indices[0]));
        let threads =
            self.threads(jobs.iter().map(|job| job.work(ranges)).fold(0, usize::saturating_add).saturating_mul(steps));
        let axes = self.lane_axes(ranges, jobs, threads);
        let mut indices = followers(ranges, &all[own.start..], own.len(), ordered[0].indices[0]);
        let follows = |group: &&Group| {
            group.jobs.end - own.end <= indices.len() && group.axes.iter().all(|own| own.kind != AxisKind::Reduce)
        };
        let mut later = &later[..later.iter().take_while(follows).take_while(|_| !ordered[0].reversed).count()];
        let mut after = &all[own.end..later.last().map_or(own.end, |group| group.jobs.end)];
        let stages =
            after.iter().zip(&indices).flat_map(|(job, &index)| job.stages(ranges).map(move |stage| (stage, index)));
        let least = if variant == Variant::Wavefront { 4 * BAND } else { 1 };
        let [mut windows, alone] =
            [&Vec::from_iter(stages)[..], &[]].map(|own| self.windows(ranges, recurrence, least, own));
        if windows.len() <= alone.len() {
            (windows, later, after) = (alone, &[], &[]);
        }
        self.shrink(&windows);
        indices.truncate(after.len());
        let lanes = |planner: &mut Self| {
            let work = Work::new(jobs[0].number, planner.problem.tasks[jobs[0].number], Nest::default(), 0);
            let run = |planner: &mut Self| {
                planner.emit(work.clone(), Label::Kernel("recurrence"), Method::Recurrence(recurrence, variant), 1)
            };
            vec![Step::Loop(Loop {
                threads: if axes.is_empty() { 1 } else { threads },
                ..Loop::around(axes.clone(), || planner.apart(run).0)
            })]
        };
        ordered.truncate(usize::from(!windows.is_empty()));
        for (axis, window) in ordered.iter_mut().zip(&windows) {
            axis.chunk = window.block;
            axis.indices.extend(&indices);
        }
        let (mut own, chunked) =
            (Loop { windows, ..Loop::over(ordered) }, later.iter().flat_map(|group| group.chunked.clone()));
        for covered in Loop::coverage(&own.axes) {
            let (binder, mut body) = (self.chunk(ranges, &own.axes, &covered), lanes(self));
            self.hold_chunks(&binder, &Vec::from_iter(chunked.clone()), &mut own.arena);
            body.extend(self.apart(|planner| after.iter().for_each(|job| planner.job(&binder, job))).0);
            own.bodies.push(body);
        }
        self.steps.push(Step::Loop(own));
        later.len()
    }
}

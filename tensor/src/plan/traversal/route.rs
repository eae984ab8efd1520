//! Sizes the chunks of a pass, and says how they are shared out.

use std::cmp::Reverse;

use super::Survey;
use super::itinerary::{Chunk, Cover, HalfSpace, Itinerary};
use super::region::Region;
use crate::base::Few;
use crate::ir::nest::AxisKind;
use crate::ir::program::{Inequality, StageKind};
use crate::ir::ranges::Ranges;
use crate::plan::cpu::blocking::even;
use crate::plan::fusion::{Job, indices_of};
use crate::plan::schedule::LoopAxis;

/// The sides of a square chunk to choose from. A few temporaries of the second stay in the second-level cache. The first
/// is for products that are at least that deep, and the others are for masks.
const SIDES: [usize; 4] = [512, 256, 128, 64];
/// Starting and ending a chunk's products costs as much as this many more rows and columns.
const EDGE: usize = 16;
/// The area that tests can ask for.
const FINE: usize = 12;
/// Chunks start at multiples of this, to fill their vectors.
const UNIT: usize = 16;
/// Results take their chunks in order, so there are at most this many along an axis that one lacks.
const MOST_IN_ORDER: usize = 1024;
/// With fewer tasks than this, a pair of axes is cut into as many bands.
const TASKS: usize = 16;
/// The most rows and columns of chunks that are looked at to compare sides.
const SAMPLES: usize = 128;

/// One pass over a region.
#[derive(Clone)]
pub(in crate::plan) struct Route {
    /// Their indices are the region's watched ones.
    pub axes: Vec<LoopAxis>,
    /// Each job's index along each.
    pub indices: Vec<Vec<usize>>,
    pub members: Vec<usize>,
    /// The positions of the sinks among the jobs, and those whose results start as the identity.
    pub sinks: Vec<usize>,
    pub starts: Vec<Job>,
    pub itinerary: Itinerary,
}

/// Where an inequality holds for some values of the indices that are not cut, or if `always`, for all.
pub(in crate::plan) fn half_space(ranges: &Ranges<'_>, limit: &Inequality, cut: &[usize], always: bool) -> HalfSpace {
    let [left, right] = limit.offsets.map(|own| i128::from(ranges.value(own)));
    let mut space =
        HalfSpace { scales: cut.iter().map(|_| 0).collect(), bound: i128::from(limit.slack) - left + right };
    for &(index, scale) in limit.terms {
        let (span, axis) = (ranges.spans[index], cut.iter().position(|&own| own == index));
        axis.inspect(|&axis| space.scales[axis] = scale);
        let is_last = axis.is_none() && (scale > 0) == always;
        space.bound -= i128::from(scale) * i128::from(if is_last { span.end() - 1 } else { span.start });
    }
    space
}

impl Route {
    pub(super) fn new(
        survey: &Survey<'_>,
        region: &Region,
        jobs: &[Job],
        indices: Vec<Vec<usize>>,
        sinks: Vec<usize>,
    ) -> Self {
        let (ranges, members) = (survey.ranges, Vec::from_iter(region.members.keys().copied()));
        // A filtered scatter has its subscripts checked by a read of its destination, which no thread may be writing.
        let is_probed = |&n: &usize| {
            let reads = |job: &Job| job.stage.reads().any(|own| own.operand == jobs[n].store.operand);
            jobs[n].stage.kind == StageKind::Scatter && jobs[..n].iter().any(reads)
        };
        let is_serial = sinks.iter().any(is_probed);
        let axes = region.spans.iter().enumerate().map(|(axis, span)| {
            let kind = AxisKind::reduced_if(is_serial || sinks.iter().any(|&n| !jobs[n].keeps(indices[n][axis])));
            LoopAxis::new(kind, span.len, 1, region.watched[axis].clone())
        });
        let axes = Vec::from_iter(axes);
        let spaces = |n: usize, always: bool| {
            let mask = jobs[n].stage.mask.filter(|own| if always { own.is_exact } else { own.skips });
            Vec::from_iter(
                mask.iter().flat_map(|own| own.limits).map(|own| half_space(ranges, own, &indices[n], always)),
            )
        };
        let itinerary = Itinerary {
            reaches: sinks.iter().map(|&n| spaces(n, false)).collect(),
            passes: (0..jobs.len()).flat_map(|n| spaces(n, true)).collect(),
            ..Itinerary::default()
        };
        let mut route = Self { axes, indices, members, sinks, starts: Vec::new(), itinerary };
        route.size(survey, jobs);
        route.share_out(jobs, is_serial);
        route
    }

    /// The two longest axes along which some reduction uses elements again, in order.
    fn matrix(&self, ranges: &Ranges<'_>, jobs: &[Job]) -> Vec<usize> {
        let is_reused = |axis: &usize| {
            jobs.iter().zip(&self.indices).filter(|own| !own.0.stage.reduced.is_empty()).any(|(job, indices)| {
                job.accesses(ranges).any(|own| !indices_of(ranges, own).contains(&indices[*axis]))
            })
        };
        let mut axes = Vec::from_iter(0..self.axes.len());
        axes.sort_few_by_key(|axis| Reverse((is_reused(axis), self.axes[*axis].len)));
        axes.truncate(2);
        axes.sort_few_by_key(|&own| own);
        axes
    }

    fn size(&mut self, survey: &Survey<'_>, jobs: &[Job]) {
        let (ranges, matrix) = (survey.ranges, self.matrix(survey.ranges, jobs));
        let volume = self.axes.iter().fold(1usize, |volume, axis| volume.saturating_mul(axis.len));
        let made = jobs.iter().map(|job| job.store.operand).filter(|own| self.members.contains(own));
        let each = made.map(|own| survey.buffers[own].bytes() / volume).max().unwrap_or(1).max(4) / 4;
        let depth =
            |(job, cut): (&Job, &Vec<usize>)| ranges.volume(job.stage.indices().filter(|own| !cut.contains(own)));
        let is_deep = jobs.iter().zip(&self.indices).map(depth).any(|depth| depth / each >= SIDES[1]);
        let is_masked = self.itinerary.reaches.iter().all(|own| !own.is_empty());
        let sides = &SIDES[usize::from(!is_deep)..if is_masked { SIDES.len() } else { 2 - usize::from(is_deep) }];
        let area = |side: usize| if survey.is_fine { FINE } else { (side * side * survey.scale / each).max(1) };
        let side = sides.iter().copied().min_by_key(|&side| {
            self.cut(&matrix, area(side));
            self.effort(&matrix)
        });
        self.cut(&matrix, area(side.expect("there is a side")));
        // What is left of a whole chunk goes to the other axes.
        let mut room = area(sides[0]) / self.axes.iter().map(|axis| axis.chunk).product::<usize>();
        for (_, axis) in self.axes.iter_mut().enumerate().rev().filter(|own| !matrix.contains(&own.0)) {
            axis.chunk = even(axis.len, room.max(1), 1).max(axis.chunk);
            room /= axis.chunk;
        }
    }

    /// Gives the matrix's axes chunks of about that area, and the others the least that they can have.
    fn cut(&mut self, matrix: &[usize], area: usize) {
        let least = |axis: &LoopAxis| if axis.kind == AxisKind::Reduce { axis.len.div_ceil(MOST_IN_ORDER) } else { 1 };
        self.axes.iter_mut().for_each(|axis| axis.chunk = least(axis));
        let rows = if let [rows, _] = *matrix { self.axes[rows].len.min(area.isqrt()) } else { 1 };
        let mut most = area / rows;
        for &axis in matrix.iter().rev() {
            let (own, unit) = (&mut self.axes[axis], if most < UNIT { 1 } else { UNIT });
            own.chunk = even(own.len, most.max(own.chunk), unit).min(own.len);
            most = area / own.chunk;
        }
    }

    /// The cost of the chunks of one matrix that are not empty.
    fn effort(&self, matrix: &[usize]) -> u128 {
        let (&[rows, cols], axes) = (matrix, &self.axes) else { return 0 };
        let sample = |axis: usize| (0..axes[axis].chunks()).step_by(axes[axis].chunks().div_ceil(SAMPLES));
        let (mut chunk, mut counts) = (Chunk::from_elem(0, axes.len()), [0u128; 2]);
        for place in sample(rows).flat_map(|row| sample(cols).map(move |col| (row, col))) {
            (chunk[rows], chunk[cols]) = place;
            counts = [counts[0] + u128::from(self.itinerary.cover(axes, &chunk) != Cover::Empty), counts[1] + 1];
        }
        let extent = |axis: usize| (axes[axis].len + EDGE * axes[axis].chunks()) as u128;
        extent(rows) * extent(cols) / counts[1] * counts[0]
    }

    /// Cuts the axes into bands. That changes the order of sums, so it follows from the sizes alone.
    fn share_out(&mut self, jobs: &[Job], is_serial: bool) {
        let Self { axes, indices, sinks, itinerary, .. } = self;
        let is_parallel = |axis: &LoopAxis| axis.kind == AxisKind::Parallel;
        itinerary.bands = axes.iter().map(|axis| if is_parallel(axis) { axis.chunks() } else { 1 }).collect();
        let serial = || (0..axes.len()).filter(|&axis| !is_parallel(&axes[axis]));
        let pairs = serial().flat_map(|first| serial().filter(move |&own| own > first).map(move |own| [first, own]));
        let bands = |pair: &[usize; 2]| pair.iter().map(|&axis| axes[axis].chunks()).fold(TASKS, usize::min);
        let suits = |pair: &[usize; 2]| sinks.iter().all(|&n| pair.iter().any(|&axis| jobs[n].keeps(indices[n][axis])));
        if itinerary.tasks() < TASKS && !is_serial {
            itinerary.pair = pairs.filter(suits).max_by_key(bands);
            itinerary.pair.inspect(|pair| pair.iter().for_each(|&axis| itinerary.bands[axis] = bands(pair)));
        }
    }
}

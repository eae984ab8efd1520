//! Plans the steps of a pass.

use std::mem::{replace, take};
use std::ops::Range;

use super::Route;
use super::itinerary::{Cover, Itinerary};
use crate::base::needs_drivers;
use crate::ir::nest::Axis;
use crate::ir::ranges::Ranges;
use crate::plan::Planner;
use crate::plan::arena::Arena;
use crate::plan::fusion::Job;
use crate::plan::schedule::{Label, Loop, LoopAxis, Step, Traversal};

impl Planner<'_> {
    pub(in crate::plan) fn traverse(&mut self, ranges: &Ranges<'_>, jobs: &[Job], route: &Route) {
        for job in &route.starts {
            let mut work = self.bind(&self.whole(ranges), job);
            if self.target.device.is_none() {
                self.identity(work, Label::Part("start"));
            } else {
                work.nest.axes.iter_mut().filter(|axis| axis.is_reduced()).for_each(|axis: &mut Axis| axis.len = 0);
                self.work(work);
            }
        }
        let meeting = |n: usize| {
            let lacked = route.axes.iter().zip(&route.indices[n]).filter(|(_, index)| !jobs[n].keeps(**index));
            (&jobs[n], lacked.map(|(axis, _)| axis.chunks()).fold(1, usize::saturating_mul))
        };
        self.with_lasting_errors(ranges, route.sinks.iter().copied().map(meeting), |own| match own.target.device {
            Some(_) => own.launch_traversal(ranges, jobs, route),
            None => own.loop_over_chunks(ranges, jobs, route),
        });
    }

    fn loop_over_chunks(&mut self, ranges: &Ranges<'_>, jobs: &[Job], route: &Route) {
        let (mut masked, itinerary) = (Loop::over(route.axes.clone()), route.itinerary.clone());
        let work = jobs.iter().map(|job| job.work(ranges)).fold(0, usize::saturating_add);
        // With too few tasks for the threads, they share each stage instead.
        masked.threads = Some(self.threads(work)).filter(|&own| 2 * itinerary.tasks() > own).unwrap_or(1);
        let (parallel, mut unmasked) = (replace(&mut self.parallel, masked.threads == 1), Vec::new());
        for covered in Loop::coverage(&route.axes) {
            let mut body =
                |cover| self.apart(|own| own.visit(ranges, jobs, route, (&covered, cover), &mut masked.arena)).0;
            unmasked.push(body(Cover::Full));
            let steps = if itinerary.passes.is_empty() { Vec::new() } else { body(Cover::Partial) };
            masked.bodies.push(steps);
        }
        self.parallel = parallel;
        self.steps.push(Step::Traversal(Traversal { masked, unmasked, itinerary }));
    }

    /// Plans the jobs for the chunks that cover some positions, whose members are in `arena`.
    fn visit(
        &mut self,
        ranges: &Ranges<'_>,
        jobs: &[Job],
        route: &Route,
        (covered, cover): (&[Range<usize>], Cover),
        arena: &mut Arena,
    ) {
        for (job, indices) in jobs.iter().zip(&route.indices) {
            let axes = route.axes.iter().zip(indices).map(|(axis, &index)| LoopAxis { indices: vec![index], ..*axis });
            let (binder, operand) = (self.chunk(ranges, &Vec::from_iter(axes), covered), job.store.operand);
            let defines = indices.iter().all(|index| ranges.program.operands[operand].axes.contains(index));
            if defines && route.members.contains(&operand) {
                self.hold_chunks(&binder, &[operand], arena);
            }
            let passes = cover == Cover::Full && job.stage.mask.is_some_and(|own| own.is_exact);
            self.job(&binder, &if passes { job.unfiltered(ranges.program) } else { *job });
        }
    }

    /// A device has the launches of each chunk listed.
    fn launch_traversal(&mut self, ranges: &Ranges<'_>, jobs: &[Job], route: &Route) {
        needs_drivers!();
        let (known, mut partials, mut arena) = (self.buffers.len(), Vec::new(), Arena::default());
        for chunk in Itinerary::all(&route.axes) {
            let (covered, cover) = (route.axes.iter().zip(&chunk), route.itinerary.cover(&route.axes, &chunk));
            if cover != Cover::Empty {
                let covered = Vec::from_iter(covered.map(|(axis, &n)| axis.range(n)));
                self.visit(ranges, jobs, route, (&covered, cover), &mut arena);
            }
            // The next chunk's partial results take the same numbers, and so the same memory.
            partials.extend(self.buffers.drain(known..).skip(partials.len()));
        }
        take(&mut arena.0).into_iter().for_each(|own| self.arena.add(own.operand, own.bytes, false));
        self.buffers.extend(partials);
    }
}

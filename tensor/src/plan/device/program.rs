//! Plans a comprehension for a device. Stages whose temporaries would be large are launched once for each chunk.

use std::mem::take;

use crate::base::needs_drivers;
use crate::ir::nest::{AxisKind, Source};
use crate::ir::problem::{Broadcasting, Task};
use crate::ir::ranges::Ranges;
use crate::ir::view::View;
use crate::plan::Planner;
use crate::plan::buffer::Buffer;
use crate::plan::fusion::{Group, Job, groups};
use crate::plan::schedule::{Epilogue, LoopAxis, Method, Run, Step, Uses};
use crate::plan::summed::CHUNK_BYTES;
use crate::plan::traversal::Route;
use crate::plan::work::Work;

/// A chunk that keeps a card busy is this many times one that stays in a core's cache.
const SCALE: usize = 256;
/// That of decoded weights, which are narrow so as to save memory, stays in a card's cache.
const DECODED_SCALE: usize = 16;
/// A plan lists the launches of at most this many chunks of a group.
const MOST_CHUNKS: usize = 1 << 14;

/// Marks the operands whose memory some steps take.
fn mark_operands(steps: &[Step], used: &mut [bool]) {
    for step in steps {
        match step {
            Step::Loop(own) => own.bodies.iter().for_each(|body| mark_operands(body, used)),
            Step::Run(Run { method: Method::Launch(launch), .. }) => {
                launch.buffers.iter().for_each(|&own| used[own] = true)
            }
            Step::Run(Run { method: Method::Blas(gemm, _, otherwise), .. }) => {
                [gemm.left, gemm.right, gemm.result].iter().for_each(|own| used[own.memory as usize] = true);
                mark_operands(otherwise, used);
            }
            _ => {}
        }
    }
}

impl Planner<'_> {
    pub(in crate::plan) fn launch_program(&mut self, ranges: &Ranges<'_>, jobs: &[Job]) {
        needs_drivers!();
        let scale = match () {
            () if self.target.overrides.eager => 1,
            () if ranges.program.decodings.iter().any(|own| self.is_narrow(ranges, own)) => DECODED_SCALE,
            () => SCALE,
        };
        let group = |jobs: &[Job]| {
            groups(ranges, &self.buffers, jobs, scale, |start| self.summed_group(ranges, jobs, start, scale))
        };
        let passes = self.traversals(ranges, jobs, &group(jobs), scale).ok().flatten();
        let is_listable =
            |own: &Route| own.axes.iter().map(LoopAxis::chunks).fold(1, usize::saturating_mul) <= MOST_CHUNKS;
        let (jobs, routes) =
            passes.filter(|own| own.1.iter().all(is_listable)).unwrap_or_else(|| (jobs.to_vec(), Vec::new()));
        let (jobs, mut cut) = (&jobs[..], group(&jobs));
        cut.retain(|Group { axes, chunked, .. }| {
            let bytes = chunked.iter().map(|&operand| self.buffers[operand].bytes()).fold(0, usize::saturating_add);
            bytes > 2 * CHUNK_BYTES * scale
                && axes.iter().map(LoopAxis::chunks).fold(1, usize::saturating_mul) <= MOST_CHUNKS
        });
        cut.retain(|group| self.stores_any(ranges, &jobs[group.jobs.clone()], &group.chunked));
        self.reserve(ranges, jobs, &cut, &routes);
        // A device's new memory is never zeroed.
        for (n, operand) in ranges.program.operands.iter().enumerate().filter(|(_, own)| own.zeroed) {
            let Buffer { dtype, .. } = self.buffers[n];
            let shape = [ranges.volume(operand.axes.iter().copied())];
            let mut nest = Broadcasting { shape: &shape, ..Broadcasting::default() }.nest(&[View::fresh(dtype)]);
            nest.ports[0].source = Source::Elements(n);
            self.work(Work { uses: Uses::Zeros, ..Work::new(jobs[0].number, Task::Map, nest, 0) });
        }
        let mut first = 0;
        for own in jobs.chunk_by(|a, b| (a.recurrence, a.pass) == (b.recurrence, b.pass)) {
            let part = first..first + own.len();
            let each = |planner: &mut Self| {
                let (whole, mut next) = (planner.whole(ranges), part.start);
                for group in cut.iter().filter(|group| part.contains(&group.jobs.start)) {
                    planner.launch_all(&whole, &jobs[next..group.jobs.start]);
                    let summed = group.axes.iter().filter(|axis| axis.kind == AxisKind::Reduce);
                    let last = (&jobs[group.jobs.end - 1], summed.map(LoopAxis::chunks).product());
                    planner.with_lasting_errors(ranges, [last], |own| {
                        own.launch_chunks(ranges, jobs[group.jobs.clone()].to_vec(), group)
                    });
                    next = group.jobs.end;
                }
                planner.launch_all(&whole, &jobs[next..part.end]);
            };
            let is_whole = cut.iter().all(|group| !part.contains(&group.jobs.start));
            match (own[0].recurrence, own[0].pass) {
                (Some(_), _) if is_whole && self.launch_steps(ranges, own) => {}
                (Some(recurrence), _) => self.step_by_step(ranges, recurrence, &[], &each),
                (None, Some(pass)) => self.traverse(ranges, own, &routes[pass]),
                (None, None) => each(self),
            }
            first = part.end;
        }
        // A value that is passed on in registers needs no memory.
        let mut used = vec![false; self.buffers.len()];
        mark_operands(&self.steps, &mut used);
        self.arena.0.retain(|own| used[own.operand]);
    }

    /// Whether some jobs would store any of these temporaries if they ran whole. Their kernels may pass them on in registers.
    fn stores_any(&mut self, ranges: &Ranges<'_>, jobs: &[Job], temporaries: &[usize]) -> bool {
        let (whole, known) = (self.whole(ranges), self.buffers.len());
        if jobs.iter().any(|job| job.recurrence.is_some() || matches!(self.problem.tasks[job.number], Task::Product(_)))
        {
            return true;
        }
        let steps = self.apart(|own| own.launch_all(&whole, jobs)).0;
        let mut used = vec![false; self.buffers.len()];
        mark_operands(&steps, &mut used);
        self.buffers.truncate(known);
        temporaries.iter().any(|&own| used[own])
    }

    fn launch_chunks(&mut self, ranges: &Ranges<'_>, mut jobs: Vec<Job>, Group { axes, chunked, .. }: &Group) {
        let (known, mut partials) = (self.buffers.len(), Vec::new());
        for mut n in 0..axes.iter().map(LoopAxis::chunks).product() {
            let mut covered = |axis: &LoopAxis| {
                let chunk = n % axis.chunks();
                n /= axis.chunks();
                axis.range(chunk)
            };
            let (binder, mut arena) =
                (self.chunk(ranges, axes, &Vec::from_iter(axes.iter().map(&mut covered))), take(&mut self.arena));
            self.hold_chunks(&binder, chunked, &mut arena);
            self.arena = arena;
            self.launch_all(&binder, &jobs);
            // The next chunk's partial results take the same numbers, and so the same memory.
            partials.extend(self.buffers.drain(known..).skip(partials.len()));
            if let (Some(last), AxisKind::Reduce) = (jobs.last_mut(), axes[0].kind) {
                last.epilogue = Epilogue::Accumulate;
            }
        }
        self.buffers.extend(partials);
    }
}

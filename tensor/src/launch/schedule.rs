//! Decides which of a comprehension's stages run together, and where its temporaries live.

use smallvec::SmallVec;

use super::program::Call;
use super::stage::Job;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::scratch::Carver;
use crate::base::Error;
use crate::kernel::bind::{Binder, Buffer, Extent};
use crate::kernel::fusion::{self, Group};
use crate::kernel::program::{Kind, Program, Role};
use crate::kernel::ranges::{OPERATION, Sized, Span};
use crate::layout::checked_len;

pub(super) type Buffers = SmallVec<[Buffer; 8]>;

/// Where a temporary lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// It is not a temporary, or it is skipped.
    Elsewhere,
    /// Whole, at this offset in the call's scratch memory.
    Whole(usize),
    /// A chunk at a time, in the scratch memory of the group that begins at this stage.
    Chunked(usize),
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Each operand as a whole. Those that the program owns have no address yet.
    pub buffers: Buffers,
    pub groups: SmallVec<[Group; 4]>,
    pub homes: SmallVec<[Home; 16]>,
    /// The size of the whole temporaries together.
    pub bytes: usize,
    /// The stages that are not run, because only stages with nothing to compute would use their values.
    idle: SmallVec<[usize; 4]>,
}

impl Schedule {
    /// Unless it `chunks`, as the CPU does, a group is one stage, or one and that which it forwards to.
    pub fn plan(&mut self, call: &Call<'_>, sized: &Sized<'_>, chunks: bool) -> Result<(), Error> {
        let stages = call.program.stages;
        for (operand, &dtype) in call.types.iter().enumerate() {
            let borrowed = call.operands.get(operand);
            let base = borrowed.map_or(std::ptr::null_mut(), |tensor| tensor.first);
            self.buffers.push(Buffer { operand, base, dtype, axes: SmallVec::new() });
            let buffer = &mut self.buffers[operand];
            for axis in 0..sized.rank(operand) {
                let stride = borrowed.map_or(0, |tensor| tensor.strides[axis].wrapping_mul(dtype.size() as isize));
                buffer.axes.push(Extent { span: sized.axis(operand, axis), stride });
            }
            if borrowed.is_none() {
                checked_len(OPERATION, &sized.shape(operand), dtype.size())?;
                buffer.pack();
            }
            self.homes.push(if call.program.operands[operand].role == Role::Temporary {
                Home::Whole(0)
            } else {
                Home::Elsewhere
            });
        }
        let mut start = 0;
        while start < stages.len() {
            let alone = || Group { stages: start..start + 1, cuts: SmallVec::new() };
            let mut group = if chunks { fusion::group(sized, &self.buffers, start) } else { alone() };
            if group.stages.end <= start + 2 && self.can_forward(call, start) {
                group = Group { stages: start..start + 2, cuts: SmallVec::new() };
            }
            for n in group.stages.clone() {
                let operand = stages[n].store.operand;
                if n + 1 < group.stages.end && self.can_forward(call, n) {
                    self.homes[operand] = Home::Elsewhere;
                } else if !group.cuts.is_empty() && group.confines(sized, operand) {
                    self.homes[operand] = Home::Chunked(start);
                }
            }
            start = group.stages.end;
            self.groups.push(group);
        }
        let mut carver = Carver::default();
        for (home, buffer) in self.homes.iter_mut().zip(&mut self.buffers).filter(|(home, _)| **home == Home::Whole(0))
        {
            *home = Home::Whole(carver.take(buffer.pack()));
        }
        self.bytes = carver.bytes;
        if sized.spans.iter().any(|span| span.len == 0) {
            self.find_idle(sized);
        }
        Ok(())
    }

    /// A part that was lifted out of an empty loop would never have run, so it must not be able to fail.
    fn find_idle(&mut self, sized: &Sized<'_>) {
        let Program { operands, statements, stages, .. } = sized.program;
        for (n, stage) in stages.iter().enumerate().rev() {
            let operand = stage.store.operand;
            let is_named = statements.iter().flat_map(|statement| statement.accesses).any(|own| own.operand == operand);
            let mut users =
                (n + 1..stages.len()).filter(|&later| fusion::uses(sized, &stages[later], operand)).peekable();
            let is_lifted = operands[operand].role == Role::Temporary && !is_named && users.peek().is_some();
            let is_empty = |later: usize| stages[later].indices().any(|index| sized.spans[index].len == 0);
            if is_lifted && users.all(|later| is_empty(later) || self.idle.contains(&later)) {
                self.idle.push(n);
            }
        }
    }

    /// Whether a stage can write to the destination that the next would only move its values to.
    fn can_forward(&self, call: &Call<'_>, n: usize) -> bool {
        let Some([stage, next]) = call.program.stages.get(n..n + 2) else { return false };
        matches!(next.kind, Kind::Forward { .. })
            && self.buffers[stage.store.operand].dtype == self.buffers[next.store.operand].dtype
    }

    /// Lays out the chunked temporaries of a group for these ranges, from `memory` on. Gives their size.
    pub fn place_chunks(
        &self,
        sized: &Sized<'_>,
        group: &Group,
        spans: &[Span],
        buffers: &mut [Buffer],
        memory: *mut u8,
    ) -> usize {
        let mut carver = Carver::default();
        for buffer in
            buffers.iter_mut().filter(|buffer| self.homes[buffer.operand] == Home::Chunked(group.stages.start))
        {
            let indices = sized.program.operands[buffer.operand].axes;
            buffer.axes.iter_mut().zip(indices).for_each(|(extent, &index)| extent.span = spans[index]);
            buffer.base = memory.wrapping_add(carver.take(buffer.pack()));
        }
        carver.bytes
    }

    /// The stages of a group that are not skipped.
    pub fn jobs<'a>(&'a self, call: &'a Call<'a>, group: &Group, binder: Binder<'a>) -> impl Iterator<Item = Job<'a>> {
        let (stages, range) = (call.program.stages, group.stages.clone());
        let forwards = move |n: usize| range.contains(&n) && range.contains(&(n + 1)) && self.can_forward(call, n);
        group.stages.clone().filter_map(move |n| {
            let last = &stages[n + usize::from(forwards(n))];
            let accumulate = forwards(n) && last.kind == Kind::Forward { add: true };
            ((n == 0 || !forwards(n - 1)) && !self.idle.contains(&n)).then(|| Job {
                binder,
                stage: &stages[n],
                code: call.code[n],
                store: &last.store,
                accumulate,
            })
        })
    }

    /// How many threads share out a group's chunks. With too few of those, threads share each stage instead.
    pub fn threads(cpu: Cpu, sized: &Sized<'_>, group: &Group) -> usize {
        let (chunks, threads) = (group.chunks(&sized.spans), cpu.threads(Self::work(sized, group)));
        if chunks >= 4 * threads || chunks.is_multiple_of(threads) { threads } else { 1 }
    }

    /// A rough measure of a group's work.
    pub fn work(sized: &Sized<'_>, group: &Group) -> usize {
        sized.program.stages[group.stages.clone()].iter().fold(0, |work: usize, stage| {
            let volume = stage.indices().fold(1usize, |volume, index| volume.saturating_mul(sized.spans[index].len));
            work.saturating_add(volume.saturating_mul(if stage.kind == Kind::Product { 1 } else { stage.cost + 4 }))
        })
    }
}

//! Keeps only the last steps of a recurrence's temporary, where no other is read.
//!
//! Its memory has room for a *block* of steps, after the few that those read. Its layout is still that of the whole, and its
//! address moves on for each block, when the last few steps are copied to the front.

use super::Planner;
use super::schedule::LoopAxis;
use crate::base::Mode;
use crate::ir::program::{Access, Load, Number, Position, Role, Stage};
use crate::ir::ranges::Ranges;

/// A block has about this many bytes, or the second if later statements run on each.
const BLOCK_BYTES: [usize; 2] = [256 << 10, 1 << 20];

/// A stage after a recurrence that runs on each block, with its index along the steps.
pub(super) type Follower = (&'static Stage, usize);

#[derive(Clone)]
pub(crate) struct Sliding {
    pub operand: usize,
    /// The bytes of a step.
    pub pitch: usize,
    /// The number of steps in all, in a block, and before one.
    len: usize,
    pub block: usize,
    pub kept: usize,
    reversed: bool,
}

impl Sliding {
    /// Where the first element would be while a block runs, in bytes from the start of the memory.
    fn first(&self, block: usize) -> isize {
        let steps = match self.reversed {
            true => ((block + 1) * self.block) as isize - self.len as isize,
            false => self.kept as isize - (block * self.block) as isize,
        };
        steps * self.pitch as isize
    }

    fn last(&self) -> isize {
        self.first((self.len - 1) / self.block)
    }

    /// For the `n`th chunk of a serial loop: where the first element would be, and if a block starts there, from where and
    /// to where the kept steps move. Each is in bytes from where that element would be after the last step.
    pub fn at(&self, axes: &[LoopAxis], n: usize) -> (isize, Option<[isize; 2]>) {
        let inner = axes[1..].iter().map(LoopAxis::chunks).product::<usize>();
        let range = axes[0].take(n / inner).1;
        let done = if self.reversed { self.len - range.end } else { range.start };
        let mut slide = [(self.block * self.pitch) as isize, 0].map(|offset| offset - self.last());
        if self.reversed {
            slide.reverse();
        }
        let starts_block = done > 0 && done.is_multiple_of(self.block) && n.is_multiple_of(inner);
        (self.first(done / self.block) - self.last(), starts_block.then_some(slide))
    }
}

/// How many steps before a block an operand has to keep, if that is bounded.
fn kept(ranges: &Ranges<'_>, recurrence: usize, operand: usize, followers: &[Follower]) -> Option<usize> {
    let (program, (index, reversed)) = (ranges.program, ranges.program.recurrences[recurrence].ordered[0]);
    let (axis, span) = (program.operands[operand].outermost, ranges.spans[index]);
    let reach = |stage: &Stage, access: &Access| {
        let (Position::Affine(affine), Mode::Checked | Mode::Pad) =
            (&access.subscripts[axis].position, access.subscripts[axis].mode)
        else {
            return None;
        };
        let (low, high) = ranges.extremes(affine, ranges.spans, Some(index));
        let back = match (program.steps(recurrence).any(|own| std::ptr::eq(own, stage)), reversed) {
            _ if followers.iter().any(|own| std::ptr::eq(own.0, stage) && affine.bare() == Some(own.1)) => 0,
            (true, _) if !affine.terms.contains(&(index, Number::Constant(1))) => return None,
            (true, true) => (low >= 0).then_some(high)?,
            (true, false) => (high <= 0).then_some(-low)?,
            (false, true) => high.saturating_sub(span.start.into()).max(0),
            (false, false) => i128::from(span.end() - 1).saturating_sub(low).max(0),
        };
        usize::try_from(back).ok()
    };
    program.stages.iter().try_fold(0, |most, stage| {
        (!stage.loads.iter().any(|load| matches!(load, Load::Table(own) if *own == operand))).then_some(())?;
        let writes_later =
            stage.store.operand == operand && !program.steps(recurrence).any(|own| std::ptr::eq(own, stage));
        let mut accesses = stage.reads().filter(|own| own.operand == operand).map(|own| reach(stage, own));
        let written = if stage.store.operand == operand {
            reach(stage, &stage.store).filter(|&back| back == 0 && !writes_later)?
        } else {
            0
        };
        accesses.try_fold(most.max(written), |most, back| Some(most.max(back?)))
    })
}

impl Planner<'_> {
    /// The temporaries of a recurrence that need only a window of their steps. A block has `least` or more.
    pub(super) fn windows(
        &self,
        ranges: &Ranges<'_>,
        recurrence: usize,
        least: usize,
        followers: &[Follower],
    ) -> Vec<Sliding> {
        let (program, (index, reversed)) = (ranges.program, ranges.program.recurrences[recurrence].ordered[0]);
        let (len, mut windows) = (ranges.spans[index].len, Vec::<Sliding>::new());
        for operand in program.steps(recurrence).map(|stage| stage.store.operand) {
            let own = &program.operands[operand];
            if own.role == Role::Temporary
                && own.axes.get(own.outermost) == Some(&index)
                && windows.iter().all(|other| other.operand != operand)
                && let Some(kept) = kept(ranges, recurrence, operand, followers).filter(|&kept| kept < len / 4)
            {
                let pitch = self.buffers[operand].axes[own.outermost].stride as usize;
                windows.push(Sliding { operand, pitch, len, block: 0, kept, reversed });
            }
        }
        let (pitch, most) =
            (windows.iter().map(|own| own.pitch).sum::<usize>(), windows.iter().map(|own| own.kept).max());
        let bytes = if self.target.overrides.eager { 0 } else { BLOCK_BYTES[usize::from(!followers.is_empty())] };
        let block = (bytes / pitch.max(1)).max(2 * most.unwrap_or(0)).max(1).next_multiple_of(least);
        windows.retain(|own| block + own.kept < len && pitch > 0);
        windows.into_iter().map(|own| Sliding { block, ..own }).collect()
    }

    /// Gives those no more memory than they need.
    pub(super) fn shrink(&mut self, windows: &[Sliding]) {
        for window in windows {
            let memory = self.arena.0.iter_mut().find(|own| own.operand == window.operand).expect("it is stored whole");
            (memory.bytes, memory.shift) = ((window.block + window.kept) * window.pitch, window.last());
        }
    }
}

//! Plans the writes whose positions may share an element.

use std::slice::from_ref;

use super::draft::AxisGroup;
use super::recipe::{Ending, KernelPort, Scheme, Setting};
use super::schemes::arrange_map;
use crate::base::{DType, needs_drivers};
use crate::driver::THREADS;
use crate::ir::formula::Operator;
use crate::ir::nest::Nest;
use crate::plan::Planner;
use crate::plan::schedule::Step;
use crate::plan::work::Work;

/// The phases of [`Ending::Compensated`].
const CLEAR: u8 = 0;
const ADD: u8 = 1;
const SETTLE: u8 = 2;

impl Planner<'_> {
    /// A temporary with an element of this type for each one in the buffer of a work's destination.
    fn shadow(&mut self, work: &Work, dtype: DType) -> usize {
        let port = work.nest.destination();
        self.temporary(dtype, self.allocation(port.operand()).bytes / port.size)
    }

    /// Combines atomically, unless the order matters or no atomic operation is wide enough.
    pub(super) fn launch_scatter(&mut self, work: &mut Work, operator: Operator, dtype: DType) {
        let checked = self.checks && operator.may_overflow(dtype);
        let is_ordered = operator.is_ordered(dtype) || (checked && operator == Operator::Prod);
        if is_ordered || (dtype.size() > 8 && !operator.drifts(dtype)) {
            work.nest.sort_keeping_order();
            work.nest.merge_axes();
            let (rows, colliding) = work.nest.axes.split_at(work.nest.axes.partition_point(|axis| !axis.is_reduced()));
            let sides = [colliding, rows].map(AxisGroup::of);
            let draft = self.draft(work, Scheme::Strided(Ending::ScatterInOrder { operator, checked }), &sides);
            return self.launch(work, "scatter", &[draft], sides[1].len().div_ceil(THREADS));
        }
        arrange_map(&mut work.nest);
        if !(operator.drifts(dtype) && (work.crowding.reach.is_some() || work.crowding.lasting.is_some())) {
            let (draft, groups) = self.strided(work, Ending::Scatter { operator, checked }, &[]);
            return self.launch(work, "scatter", &[draft], groups);
        }
        let (mut draft, groups) = self.strided(work, Ending::Compensated(operator), &[]);
        let (errors, phases) = match &work.crowding.lasting {
            Some(lasting) => (lasting.operand, ADD..=ADD),
            None => (self.shadow(work, dtype), CLEAR..=SETTLE),
        };
        draft.arguments.buffers.push((errors, true));
        phases.for_each(|phase| self.launch(work, "scatter", from_ref(draft.set(Setting::Phase, phase)), groups));
    }

    /// Clears an error for each element that a work writes. Gives their operand, and the step that adds them to those.
    pub(in crate::plan) fn launch_cleared_errors(
        &mut self,
        mut work: Work,
        operator: Operator,
        dtype: DType,
    ) -> (usize, Step) {
        needs_drivers!();
        arrange_map(&mut work.nest);
        let ((mut draft, groups), errors) =
            (self.strided(&work, Ending::Compensated(operator), &[]), self.shadow(&work, dtype));
        draft.arguments.buffers.push((errors, true));
        for phase in [CLEAR, SETTLE] {
            self.launch(&work, "errors", from_ref(draft.set(Setting::Phase, phase)), groups);
        }
        (errors, self.steps.pop().expect("it has just been planned"))
    }

    /// Every position signs its element in a buffer of marks, and then looks whether its mark has stayed.
    pub(super) fn launch_checked(&mut self, work: &mut Work, text: &'static str) {
        arrange_map(&mut work.nest);
        let claim = work.over(Nest { ports: vec![work.nest.destination().clone()], ..work.nest.clone() });
        let (mut draft, groups) = self.strided(&claim, Ending::Claim(text), &[]);
        draft.arguments.buffers[0] = (self.shadow(work, DType::I64), true);
        let KernelPort::Element(marks) = &mut draft.step.ports[0] else { unreachable!("a destination is an element") };
        marks.stored = DType::I64;
        (0..2).for_each(|phase| self.launch(work, "scatter", from_ref(draft.set(Setting::Phase, phase)), groups));
        let (draft, groups) = self.strided(work, Ending::StoreIfSound(text), &[]);
        self.launch(work, "scatter", &[draft], groups)
    }
}

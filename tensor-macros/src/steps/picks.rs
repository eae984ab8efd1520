//! Reads one element of each row of a wide tensor, as `score[n, label[n]]` does, by a sum along the row that is filtered
//! to that element. Unlike a gather, that can be taken a chunk of columns at a time, and so can its gradient.

use syn::BinOp;

use super::{StepKind, Steps};
use crate::check::build::{binary, branch, index, reduce};
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::normalise::Guard;

impl Steps {
    pub(super) fn pick(&mut self, access: &Expr, guard: &Guard) -> Option<Expr> {
        let (Op::Access(own), span) = (&access.op, access.span) else { return None };
        (self.graph.is_wide(own.operand) && access.args.len() == own.modes.len()).then_some(())?;
        let (mut rows, mut picked) = (Vec::new(), Vec::new());
        for axis in 0..own.modes.len() {
            match self.graph.along(access, axis).filter(|index| !rows.contains(index)) {
                Some(index) => rows.push(index),
                None => picked.push(axis),
            }
        }
        let &[axis] = &picked[..] else { return None };
        let formula = self.steps.iter().find(|step| step.operand() == own.operand)?.value.tail();
        let is_number = match &formula.op {
            Op::Reduce(reduction) => reduction.reducer.adds(),
            op => matches!(op, Op::Negate | Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_))),
        };
        let condition = guard.condition(&self.graph.model, access, false)?;
        let is_one_each = (&access.indices() | &condition.indices()).iter().all(|index| rows.contains(index));
        (is_number && is_one_each).then_some(())?;

        let position =
            branch(condition, self.position(access, axis, access.args[axis].clone()), Expr::integer(-1, span));
        let position = self.step(position.indices().into_iter().collect(), StepKind::Map, position, "the column");
        let column = self.graph.fresh_axes(own.operand)[axis];
        let (mut term, mut whole) = (access.clone(), own.clone());
        whole.modes[axis] = Mode::Checked;
        (term.op, term.args[axis]) = (Op::Access(whole), index(column, span));
        let sum = reduce(Reducer::Total, vec![column], term, binary(index(column, span), "==", position), &own.text);
        Some(self.reduced(sum, &Guard::default(), true))
    }
}

//! Gradients that change in place, so that reading or writing a slice costs only that slice.

use std::collections::BTreeMap;

use super::adjoint::{Adjoint, Demand, Share};
use crate::check::tree::{Expr, Op};
use crate::steps::{Step, StepKind};
use crate::syntax::comprehension::Assignment;

impl Adjoint<'_> {
    /// Takes the gradient of a slice out of that of the operand that it was written to, where it lies.
    pub(super) fn slice(&mut self, step: &Step, demands: &BTreeMap<usize, Demand>) {
        let (&StepKind::Update(_, assignment), Some(value)) = (&step.kind, step.value.operand()) else {
            unreachable!("a slice is updated with a tensor")
        };
        let place = step.target.redirected(self.backward.outgoing[&self.graph.in_place[&step.operand()]]);
        if demands.contains_key(&value) {
            let own = if assignment == Assignment::Sub {
                Expr::new(Op::Negate, [place.clone()], place.span)
            } else {
                place.clone()
            };
            let part = self.store("slice", &step.over, own, place.span).operand().expect("it is an access");
            self.share_whole(value, |graph, axes| vec![graph.at(part, axes)]);
        }
        if assignment == Assignment::Set {
            let zero = self.calculus.constant(0.0, place.span);
            self.update(place, assignment, step.over.clone(), zero);
        }
    }

    /// Adds an operand's shares to its total so far, if they are all scattered. They may then be of a small part of it.
    pub(super) fn add_in_place(&mut self, operand: usize) -> Option<usize> {
        let is_scattered = |share: &Share| self.cover(share, operand).is_none();
        (self.graph.sources.is_empty() && self.shares.get(&operand)?.iter().all(is_scattered)).then_some(())?;
        let own = &self.graph.model.operands[operand];
        let (span, name) = (own.span, format!("d{}", own.name));
        let total = self.graph.stand_in(name, operand);
        self.backward.totals.insert(total);
        self.shares.remove(&operand)?.into_iter().for_each(|share| self.scatter(share, total, span));
        Some(total)
    }
}

//! Lets a kernel write a slice of a `Var` in place, so that a loop over slices takes linear time in both passes.
//!
//! What it reads of that `Var` is copied first, so the backward pass keeps no version of it. What it writes is made
//! first too, and goes to its place once nothing else is borrowed and nothing can fail.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{Graph, Write};
use super::{Step, StepKind, Steps};
use crate::check::affine::Affine;
use crate::check::build::branch;
use crate::check::model::{Model, Statement};
use crate::check::ranges::is_read;
use crate::check::tree::{Expr, Mode, Op};
use crate::check::writes::is_injective;
use crate::normalise::Guard;

/// The borrowed operands of which only slices are written.
pub(super) fn sliced(model: &Model, statements: &[Statement]) -> BTreeSet<usize> {
    let is_slice = |own: &Statement| {
        let (Op::Access(access), subscripts) = (&own.destination.op, &own.destination.args) else { return false };
        let is_part = |subscript: &Expr| subscript.indices().is_empty() || !is_read(statements, access.operand);
        access.modes.iter().all(|&mode| mode == Mode::Checked)
            && subscripts.iter().all(|own| Affine::of(own).is_some())
            && subscripts.iter().any(is_part)
            && own.filter.is_none()
            && is_injective(&own.destination, own.over.iter().copied())
    };
    let suits = |&operand: &usize| {
        let (own, mut writes) =
            (&model.operands[operand], statements.iter().filter(|own| own.destination.operand() == Some(operand)));
        own.is_borrowed() && own.written && model.recurrences.is_empty() && writes.all(is_slice)
    };
    (0..model.operands.len()).filter(suits).collect()
}

impl Steps {
    /// A copy of part of such an operand.
    pub(super) fn slice(&mut self, access: &Expr, guard: &Guard) -> Option<Expr> {
        let is_part = self.graph.whole(access).is_none() && access.args.iter().all(|own| own.indices().len() <= 1);
        (self.sliced.contains(&access.operand()?) && is_part).then_some(())?;
        let condition = guard.condition(&self.graph.model, access, false)?;
        let value = branch(condition, access.clone(), Expr::leaf(Op::Zero, access.span));
        let copy = self.step(value.indices().into_iter().collect(), StepKind::Map, value, access.text());
        self.copies.extend(copy.operand());
        Some(copy)
    }

    /// Notes the versions of those operands that are read only through copies, and only before they are written.
    pub(super) fn note_slices(&mut self) {
        for &operand in self.sliced.iter().filter(|_| self.graph.sources.is_empty()) {
            let mut versions = vec![operand];
            for step in &self.steps {
                if matches!(step.kind, StepKind::Update(old, _) if versions.contains(&old)) {
                    versions.push(step.operand());
                }
            }
            let is_fit = |step: &Step| {
                let hidden = &versions[usize::from(self.copies.contains(&step.operand()))..];
                let reads = |expr: &Expr| expr.any(|part| part.operand().is_some_and(|own| hidden.contains(&own)));
                !reads(&step.value) && !step.kind.guard().is_some_and(reads) && !step.target.args.iter().any(reads)
            };
            if self.steps.iter().all(is_fit) {
                self.graph.in_place.extend(versions.iter().map(|&own| (own, operand)));
            }
        }
    }
}

/// Takes the writes in place out of some statements, by the operand that they go to.
pub fn take_slices(graph: &Graph, writes: &mut Vec<Write>) -> BTreeMap<usize, Vec<Write>> {
    let mut slices = BTreeMap::<usize, Vec<Write>>::new();
    for write in Vec::from_iter(writes.extract_if(.., |own| graph.in_place.contains_key(&own.operand()))) {
        let (operand, span) = (graph.in_place[&write.operand()], write.value.span);
        let target = write.target.redirected(operand);
        // The value takes its type and its device from where it goes.
        if let Some(made) = writes.iter_mut().find(|own| write.value.operand() == Some(own.operand())) {
            let never = Expr::new(Op::Not, [Expr::truth(span)], span);
            made.value = branch(never, target.clone(), made.value.clone());
        }
        slices.entry(operand).or_default().extend(write.assignment.map(|_| Write { target, ..write }));
    }
    slices
}

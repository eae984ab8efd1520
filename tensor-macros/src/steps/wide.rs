//! Tells which tensors are wide, shares those that several statements spell out, and reads through their definitions.
//!
//! A tensor is *wide* if it has more indices than any access that it is made from, as a matrix of scores has, or is an
//! elementwise function of such a one. Only the sizes can show whether it is large.

use std::collections::{BTreeMap, BTreeSet};

use syn::BinOp;

use super::{Step, StepKind, Steps};
use crate::check::build::index;
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Op};
use crate::normalise::Guard;

impl StepKind {
    /// Where its step is evaluated, if it is a reduction.
    pub(super) fn guard(&self) -> Option<&Expr> {
        if let Self::Reduce { guard, .. } = self { Some(guard) } else { None }
    }
}

impl Steps {
    /// The indices of each access that a value is made from, if a tensor of it with these indices would be wide.
    pub(super) fn width(&self, over: &BTreeSet<usize>, value: &Expr) -> Option<Vec<BTreeSet<usize>>> {
        let (graph, mut accesses) = (&self.graph, Vec::new());
        (over.len() > 1 && value.indices().len() > 1 && graph.model.recurrences.is_empty()).then_some(())?;
        value.visit(&mut |part| accesses.extend(part.operand().map(|own| (own, part))));
        let covers =
            |access: &Expr| over.iter().all(|&own| access.args.iter().any(|arg| arg.indices() == [own].into()));
        let is_window = |subscript: &Expr| subscript.indices().len() > 1 && !subscript.indices().is_subset(over);
        let is_no_larger = |&output: &usize| {
            let mut axes = graph.model.operands[output].axes.clone();
            over.iter().all(|&own| {
                axes.iter().position(|&axis| graph.has_same_len(axis, own)).map(|at| axes.remove(at)).is_some()
            })
        };
        // A table such as `bias[t - u]` is no larger for having two indices.
        let alone =
            |access: &Expr| access.args.iter().map(Expr::indices).filter(|own| own.len() == 1).flatten().collect();
        let wide = accesses.iter().find(|own| graph.is_wide(own.0) && covers(own.1));
        match wide {
            Some((_, access)) if access.indices() != *over => None,
            Some((operand, _)) => Some(graph.sources[operand].clone()),
            None if accesses.iter().any(|own| covers(own.1) || own.1.args.iter().any(is_window)) => None,
            None if self.outputs.iter().any(is_no_larger) => None,
            None if value.any(|part| matches!(&part.op, Op::Reduce(own) if !own.varying.is_empty())) => None,
            None if accesses.iter().any(|own| graph.is_wide(own.0) && !own.1.indices().is_subset(over)) => None,
            None => Some(accesses.iter().filter(|own| !graph.is_wide(own.0)).map(|own| alone(own.1)).collect()),
        }
    }

    /// Notes whether the last step's tensor is wide.
    pub(super) fn note_width(&mut self) {
        let step = self.steps.last().expect("there is a step");
        let (operand, over) = (step.operand(), BTreeSet::from_iter(step.over.iter().copied()));
        let is_free = step.target.args.len() == over.len()
            && !self.outputs.contains(&operand)
            && !self.updated.contains(&operand);
        if let Some(sources) = self.width(&over, &step.value).filter(|_| is_free) {
            self.graph.sources.insert(operand, sources);
            self.graph.model.operands[operand].policy.is_wide = true;
        }
    }

    /// The access to an earlier step that is the same as this one would be, but for the names of its indices.
    pub(super) fn shared(&self, over: &[usize], kind: &StepKind, value: &Expr) -> Option<Expr> {
        let guard = kind.guard();
        let is_near = |step: &&Step| self.graph.is_wide(step.operand()) || self.graph.reads_wide(&step.value);
        self.steps
            .iter()
            .filter(is_near)
            .filter(|step| self.is_definition(step) && step.over.len() == over.len())
            .find_map(|step| {
                let mut names = BTreeMap::new();
                let mut pair = |theirs: usize, ours: usize| {
                    let is_new = !names.contains_key(&theirs) && !names.values().any(|&own| own == ours);
                    names.extend((is_new && self.graph.has_same_len(theirs, ours)).then_some((theirs, ours)));
                    names.get(&theirs) == Some(&ours)
                };
                let is_same = step.value.matches(value, &mut pair)
                    && step.kind.guard().is_some() == guard.is_some()
                    && step.kind.guard().zip(guard).is_none_or(|(theirs, ours)| theirs.matches(ours, &mut pair));
                let subscripts = step.over.iter().map(|own| names.get(own).copied().filter(|own| over.contains(own)));
                Some(self.graph.at(step.operand(), &subscripts.collect::<Option<Vec<_>>>().filter(|_| is_same)?))
            })
    }

    /// Whether a step gives each element of its tensor the very value of its formula.
    fn is_definition(&self, step: &Step) -> bool {
        let is_rounded =
            self.graph.model.operands[step.operand()].stored.is_some() && !matches!(step.value.tail().op, Op::Cast(_));
        matches!(step.kind, StepKind::Map | StepKind::Reduce { .. })
            && step.recurrence.is_none()
            && step.target.args.len() == step.over.len()
            && !is_rounded
    }

    /// The formula of an element, in terms of its subscripts.
    pub(super) fn definition(&self, access: &Expr) -> Option<Expr> {
        let (access, span) = (access.peeled(), access.span);
        let step = self.steps.iter().find(|step| Some(step.operand()) == access.operand())?;
        let subscripts = self
            .graph
            .whole(access)
            .filter(|_| self.is_definition(step) && step.kind.guard().is_none_or(Expr::is_truth))?;
        let names =
            step.target.args.iter().flat_map(Expr::indices).zip(subscripts.into_iter().map(|own| index(own, span)));
        Some(step.value.clone().renamed(&Vec::from_iter(names)))
    }

    pub(super) fn note_formulas(&mut self) {
        for step in &self.steps {
            if self.graph.is_wide(step.operand()) && self.is_definition(step) {
                let axes =
                    self.graph.model.operands[step.operand()].axes.iter().map(|&own| index(own, step.value.span));
                let names = Vec::from_iter(step.target.args.iter().flat_map(Expr::indices).zip(axes));
                let value = step.writes(&mut self.graph).remove(0).value;
                self.graph.formulas.insert(step.operand(), value.renamed(&names));
            }
        }
    }

    /// Makes steps of the parts of a reduction's term that lack some of its indices, if they are wide or make it so.
    /// Its gradient is then a plain product, and not that part's for each value of the others.
    pub(super) fn store_parts(&mut self, expr: &mut Expr, guard: &Guard) {
        let ([_, _], Some(condition)) = (&expr.args[..], guard.condition(&self.graph.model, expr, false)) else {
            return;
        };
        if !self.has_gradient || !expr.reduction().reducer.adds() || self.graph.reads_wide(expr) {
            return;
        }
        let (is_wide, all) = (self.width(&expr.indices(), expr).is_some(), expr.args[0].indices());
        let condition = condition.and(expr.args[1].clone());
        let may_fault = |part: &Expr| part.divides() || matches!(part.op, Op::Call(_));
        let mut open = vec![&mut expr.args[0]];
        while let Some(part) = open.pop() {
            let (own, is_product) = (
                part.indices(),
                matches!((&part.op, part.args.len()), (Op::Binary(BinOp::Mul(_)), _) | (Op::Block(true), 1)),
            );
            if own == all && is_product {
                open.extend(&mut part.args);
            } else if own != all && !own.is_empty() && part.peeled().operand().is_none() && part.cost() > 2 {
                let is_free = is_wide && self.is_total(part) && (condition.is_truth() || !part.any(may_fault));
                let condition = if is_free { Expr::truth(part.span) } else { condition.clone() };
                if is_free || (condition.indices().is_subset(&own) && self.width(&own, part).is_some()) {
                    let mask = Conjuncts::of(&condition, true);
                    let last = *own.last().expect("it has indices");
                    *part = self.tabulated(part.clone(), &mask, Op::Zero, last);
                }
            }
        }
    }

    /// Drops the tensors that have been read only through their definitions.
    pub(super) fn drop_unfolded(&mut self) {
        for n in (0..self.steps.len()).rev() {
            let operand = self.steps[n].operand();
            let reads = |step: &Step| {
                [&step.value, &step.target]
                    .into_iter()
                    .chain(step.kind.guard())
                    .any(|own| own.any(|part| part.operand() == Some(operand)))
            };
            if self.unfolded.contains(&operand) && !self.steps[n + 1..].iter().any(reads) {
                self.steps.remove(n);
            }
        }
    }
}

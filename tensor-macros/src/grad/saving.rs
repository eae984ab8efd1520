//! Lowers what an elementwise step costs in memory: in what is kept for its backward pass, and in that pass.
//!
//! An activation of a product is the common case. Its derivative needs no more of the product than how it compares
//! with a threshold, and the product's gradient can take the place of its own.

use std::mem::discriminant;

use syn::BinOp;

use super::adjoint::Adjoint;
use super::calculus::Factor;
use super::sites::{Analysis, Domain, Site};
use crate::check::tree::{Expr, Op};
use crate::steps::graph::{Graph, Write, inputs};
use crate::steps::{Step, StepKind};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::text;

/// More would take as much memory as a tensor of halves.
const MAX_MASKS: usize = 2;

/// Whether a block changes no tensor in place, and makes none again in its backward pass.
fn keeps_its_tensors(graph: &Graph) -> bool {
    graph.in_place.is_empty() && !graph.model.has_wide()
}

/// Whether a step makes a tensor whole, an element at a time, in a block that keeps its tensors.
fn is_elementwise(graph: &Graph, step: &Step, domain: &Domain) -> bool {
    matches!(step.kind, StepKind::Map)
        && step.recurrence.is_none()
        && domain.guard.is_truth()
        && step.target.args.len() == step.over.len()
        && keeps_its_tensors(graph)
}

/// Whether an access reads every element of a tensor that the block makes, and has every index of the step.
fn covers(graph: &Graph, step: &Step, access: &Expr) -> bool {
    access.operand().is_some_and(|own| !graph.model.operands[own].is_borrowed())
        && graph.whole(access).is_some_and(|own| own.len() == step.over.len())
        && access.indices().len() == step.over.len()
}

/// Whether the text shows that two derivatives are equal.
pub fn are_same(ours: &[Factor], theirs: &[Factor]) -> bool {
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| discriminant(a) == discriminant(b) && a.expr().is_same(b.expr()))
}

fn is_comparison(expr: &Expr) -> bool {
    use BinOp::{And, BitAnd, BitOr, Eq, Ge, Gt, Le, Lt, Ne, Or};
    match expr.op {
        Op::Binary(Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_)) => true,
        Op::Binary(And(_) | Or(_) | BitAnd(_) | BitOr(_)) => expr.args.iter().all(is_comparison),
        _ => false,
    }
}

/// Adds the comparisons that pass a test, are sure to be evaluated, and could be in the forward pass.
fn comparisons(expr: &Expr, test: &impl Fn(&Expr) -> bool, found: &mut Vec<Expr>) {
    let is_backward = |part: &Expr| matches!(&part.op, Op::Call(path) if text(path).starts_with("__grad_"));
    if is_comparison(expr) && test(expr) && !expr.has_free_local() && !expr.any(is_backward) && expr.is_comparable() {
        return found.extend((!found.iter().any(|own| own.is_same(expr))).then(|| expr.clone()));
    }
    let reached = expr.args.iter().enumerate().filter(|own| !expr.is_conditional(own.0));
    reached.for_each(|(_, arg)| comparisons(arg, test, found));
}

/// Has a step's derivatives read its own result and some masks, if they then read none of the tensors of its size
/// that the block makes, other than its `results`. It gives the statements that make the masks.
pub fn spare_tensors(graph: &mut Graph, step: &Step, analysis: &mut Analysis, results: &[usize]) -> Vec<Write> {
    let is_spared = |part: &Expr| {
        covers(graph, step, part) && part.operand().is_some_and(|own| own != step.operand() && !results.contains(&own))
    };
    let reads_spared = |expr: &Expr| expr.any(is_spared);
    let mut factors =
        Vec::from_iter(analysis.sites.iter().flat_map(|site| &site.derivative).map(|own| own.expr().clone()));
    if !(is_elementwise(graph, step, &analysis.domain) && factors.iter().any(reads_spared)) {
        return Vec::new();
    }
    let mut masks = Vec::new();
    for factor in &mut factors {
        // A result of another type has been rounded.
        if graph.model.operands[step.operand()].stored.is_none() {
            factor.replace(&|part| part.is_same(&analysis.body), &step.target);
        }
        comparisons(factor, &reads_spared, &mut masks);
    }
    let is_left = |factor: &Expr| {
        let mut rest = factor.clone();
        rest.replace(&|part| masks.iter().any(|own| own.is_same(part)), &Expr::truth(factor.span));
        reads_spared(&rest)
    };
    if masks.len() > MAX_MASKS || factors.iter().any(is_left) {
        return Vec::new();
    }
    let mut writes = Vec::new();
    for mask in masks {
        let operand = graph.tensor("mask", mask.span, step.over.clone());
        factors.iter_mut().for_each(|own| own.replace(&|part| part.is_same(&mask), &graph.at(operand, &step.over)));
        writes.push(graph.definition(operand, step.over.clone(), mask));
    }
    let places = analysis.sites.iter_mut().flat_map(|site| &mut site.derivative);
    places.zip(factors).for_each(|(place, factor)| *place.expr_mut() = factor);
    writes
}

impl Adjoint<'_> {
    /// [`store`](Self::store), in the forward pass and just after a step, if the block allows that.
    pub(super) fn store_forwards(&mut self, name: &str, step: &Step, over: &[usize], value: Expr) -> Expr {
        let span = value.span;
        if step.recurrence.is_some() || !keeps_its_tensors(self.graph) {
            return self.store(name, over, value, span);
        }
        let operand = self.graph.tensor(name, span, over.to_vec());
        self.backward.winners.push((step.operand(), self.graph.definition(operand, over.to_vec(), value)));
        self.graph.at(operand, over)
    }

    /// Whether a gradient is a result's, which can become an operand's when the pass is done with it, as that of a
    /// residual connection does.
    pub(super) fn can_give(&self, gradient: usize, operand: usize) -> bool {
        self.graph.model.operands[operand].is_borrowed()
            && self.backward.incoming.contains(&gradient)
            && self.backward.outgoing.values().all(|&own| own != gradient)
            && keeps_its_tensors(self.graph)
    }

    /// Stores the gradient of a tensor that a step reads whole, if other sites have the same derivative, or if it can
    /// overwrite the step's own gradient, which is the first of the `weights`. It gives that derivative, and the factor
    /// that stands for its product with them.
    pub(super) fn common_product(
        &mut self,
        step: &Step,
        domain: &Domain,
        weights: &[Factor],
        sites: &[Site],
    ) -> Option<(Vec<Factor>, Factor)> {
        (is_elementwise(self.graph, step, domain) && sites.iter().all(|own| own.visit.is_none())).then_some(())?;
        let varies = |factor: &Factor| !factor.expr().indices().is_empty();
        let Site { derivative, .. } =
            sites.iter().find(|own| covers(self.graph, step, &own.access) && own.derivative.iter().any(varies))?;
        // A quotient may be out of range until it meets the factors of an earlier step.
        derivative.iter().all(|factor| !matches!(factor, Factor::Divisor(_))).then_some(())?;
        let users = sites.iter().filter(|own| are_same(&own.derivative, derivative)).count();
        let (element, span) = (weights[0].expr(), step.value.span);
        let gradient = element.operand()?;
        let mut pending = self.shares.values().flatten().flat_map(|share| &share.factors);
        let overwrites = users == sites.len()
            && self.backward.incoming.contains(&gradient)
            && !pending.any(|factor| factor.expr().any(|part| part.operand() == Some(gradient)))
            && !inputs(self.backward.writes.iter().map(|own| &own.1)).contains(&gradient);
        (overwrites || users > 1).then_some(())?;
        let product = self.calculus.product([weights, derivative].concat(), span);
        if !overwrites {
            return Some((derivative.clone(), Factor::Ready(self.store("common", &step.over, product, span))));
        }
        self.backward.overwritten.insert(gradient);
        self.update(element.clone(), Assignment::Set, step.over.clone(), product);
        Some((derivative.clone(), Factor::Ready(element.clone())))
    }
}

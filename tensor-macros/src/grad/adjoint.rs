//! Writes the statements that carry gradients backwards through the steps of a comprehension.
//!
//! Where a step reads `x[s]`, the gradient of `x` gets `g · ∂body/∂x[s]` added at `s`, for every point of the
//! step. Summing over the indices that `s` lacks turns a product into a product and a broadcast into a sum.
//! What is left is an assignment if `s` covers `x`, and otherwise a scatter.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::Span;
use syn::{BinOp, Result};

use super::calculus::{Calculus, Factor};
use super::saving::{are_same, spare_tensors};
use super::sites::{Analysis, Domain, Located, Measure, Site, analyse};
use super::summation::is_contraction;
use super::support::take_support;
use super::{quotients, windows};
use crate::check::build::{binary, branch, index, method};
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::normalise::unfailing;
use crate::steps::graph::{Graph, Write};
use crate::steps::{Step, StepKind, bare};
use crate::syntax::comprehension::Assignment;

/// The most gradients that one statement adds up.
const MAX_TERMS: usize = 6;

/// Borrowed operands. Something is computed only if one of them needs a gradient.
pub type Demand = BTreeSet<usize>;

#[derive(Default)]
pub struct Backward {
    /// The tensor that holds the gradient of each result.
    pub incoming: Vec<usize>,
    /// Each borrowed operand that has a gradient, and the tensor that holds it: an incoming one, if it is written in place.
    pub outgoing: BTreeMap<usize, usize>,
    /// The tensors that stand for another in the type of gradients, with that other.
    pub converted: BTreeMap<usize, usize>,
    /// Those of the outgoing tensors that are only added to, and so can be the operand's total so far.
    pub totals: BTreeSet<usize>,
    /// Those of the incoming tensors that are overwritten.
    pub overwritten: BTreeSet<usize>,
    /// What the forward pass is to compute too, each with the tensor whose derivatives read it.
    pub masks: Vec<(usize, Write)>,
    /// The same for what it computes from that tensor.
    pub winners: Vec<(usize, Write)>,
    /// These read only what the forward pass made, and earlier measures.
    pub measures: Vec<(Demand, Measure)>,
    /// Each reads only what those before it write, and their demands include its own.
    pub writes: Vec<(Demand, Write)>,
}

/// Part of an operand's gradient: at each point of a domain, a product is added to an element.
#[derive(Clone)]
pub struct Share {
    pub element: Expr,
    pub domain: Domain,
    /// The gradient of the step comes first.
    pub factors: Vec<Factor>,
    /// Whether the element may be outside its tensor where the product is zero.
    pub conditional: bool,
    /// Whether a zero gradient marks a branch that was not taken.
    pub masked: bool,
    /// Whether its step makes or reads a wide tensor. Its guard is then a mask.
    pub is_wide: bool,
}

impl Share {
    /// Runs over another index in place of one.
    pub fn replace(&mut self, old: usize, new: usize) {
        self.domain.over.iter_mut().filter(|own| **own == old).for_each(|own| *own = new);
        self.substitute(old, &index(new, self.element.span));
    }

    pub fn substitute(&mut self, index: usize, value: &Expr) {
        let factors = self.factors.iter_mut().map(Factor::expr_mut);
        factors.chain([&mut self.element, &mut self.domain.guard]).for_each(|expr| expr.substitute(index, value));
        self.domain.over.retain(|&own| own != index);
    }

    /// Gives some indices their values from tables. The forward pass has been there, so those subscripts cannot overflow.
    fn locate(&mut self, Located { values, along }: &Located) {
        let is_located = |own: &&mut Expr| values.iter().any(|value| own.indices().contains(&value.0));
        for subscript in self.element.args.iter_mut().filter(is_located) {
            subscript.rewrite(&mut |part| {
                let name = match part.op {
                    Op::Exact(BinOp::Add(_)) => "wrapping_add",
                    Op::Exact(BinOp::Sub(_)) => "wrapping_sub",
                    Op::Exact(BinOp::Mul(_)) => "wrapping_mul",
                    _ => return,
                };
                *part = method(name, std::mem::take(&mut part.args));
            });
        }
        values.iter().for_each(|(own, value)| self.substitute(*own, value));
        self.domain.over.extend(along);
    }

    /// Takes in a share that differs only in the step's gradient, so that the other factors are computed once.
    fn absorb(&mut self, mut other: Self, lens: &[Expr]) -> bool {
        let (ours, theirs) = (&self.domain.over, other.domain.over.clone());
        let is_plain = |share: &Self| share.domain.guard.is_truth() && !share.masked;
        let is_alike = |(&own, &other): (&usize, &usize)| {
            lens[own].key() == lens[other].key() && (own == other || !theirs.contains(&own))
        };
        let is_costly = self.factors.iter().any(|factor| matches!(factor, Factor::Divisor(_)));
        let has_same_domain = ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_alike);
        if !(is_costly && is_plain(self) && is_plain(&other) && has_same_domain) {
            return false;
        }
        ours.iter().zip(theirs).for_each(|(&own, old)| other.replace(old, own));
        let keys = |share: &Self| {
            let mut keys: Vec<_> = share.factors[1..].iter().map(Factor::key).collect::<Option<_>>()?;
            keys.sort();
            Some(keys)
        };
        let is_same = keys(self).is_some_and(|own| Some(own) == keys(&other));
        if is_same {
            self.factors[0] =
                Factor::Ready(binary(self.factors[0].expr().clone(), "+", other.factors[0].expr().clone()));
        }
        is_same
    }
}

pub fn backward(graph: &mut Graph, calculus: &Calculus, steps: &[Step], results: &[usize]) -> Result<Backward> {
    let borrowed: Vec<_> = (0..graph.model.operands.len()).filter(|&n| graph.model.operands[n].is_borrowed()).collect();
    let mut demands: BTreeMap<usize, Demand> = borrowed.iter().map(|&operand| (operand, [operand].into())).collect();
    let mut items = Vec::new();
    for item in steps.chunk_by(|a, b| a.recurrence.is_some() && a.recurrence == b.recurrence) {
        let is_own = |operand: usize| item[0].recurrence.is_some() && item.iter().any(|own| own.operand() == operand);
        let varies = |operand: usize| demands.contains_key(&operand) || is_own(operand);
        let analyses: Vec<Analysis> =
            item.iter().map(|step| analyse(graph, calculus, step, &varies)).collect::<Result<_>>()?;
        let old = if let StepKind::Update(old, _) = item[0].kind { Some(old) } else { None };
        let read = |analysis: &Analysis| {
            Vec::from_iter(analysis.sites.iter().filter_map(|site| site.access.operand()).chain(old))
        };
        // The steps of a recurrence run together, so they have one demand, which spreads from its operands.
        let demand: Demand =
            analyses.iter().flat_map(read).filter_map(|own| demands.get(&own)).flatten().copied().collect();
        while let Some((step, _)) = item.iter().zip(&analyses).find(|(step, analysis)| {
            !graph.cancelled.contains(&step.operand())
                && !demands.contains_key(&step.operand())
                && read(analysis).iter().any(|own| demands.contains_key(own))
        }) {
            demands.insert(step.operand(), demand.clone());
        }
        items.push((item, analyses, demand));
    }

    // A gradient that changes in place is read and written by one kernel.
    if !graph.in_place.is_empty() {
        items.iter_mut().filter(|own| !own.2.is_empty()).for_each(|own| own.2.extend(&borrowed));
    }

    let (shares, demand, backward, within) = Default::default();
    let mut adjoint = Adjoint { graph, calculus, shares, demand, backward, within };
    for &result in results {
        let incoming = adjoint.graph.stand_in("gradient", result);
        adjoint.backward.incoming.push(incoming);
        match adjoint.graph.in_place.get(&result) {
            Some(&operand) => _ = adjoint.backward.outgoing.insert(operand, incoming),
            None => adjoint.share_whole(result, |graph, axes| vec![graph.at(incoming, axes)]),
        }
    }
    for (item, mut analyses, demand) in items.into_iter().rev().filter(|own| !own.2.is_empty()) {
        adjoint.demand = demand;
        if item[0].recurrence.is_some() {
            adjoint.recurrence(item, analyses, &demands);
            continue;
        }
        let (step, mut analysis) = (&item[0], analyses.remove(0));
        if adjoint.graph.in_place.contains_key(&step.operand()) {
            adjoint.slice(step, &demands);
            continue;
        }
        let divisor = adjoint.defer(step, &analysis);
        if let Some(gradient) = adjoint.gather(step.operand(), false) {
            let masks = spare_tensors(adjoint.graph, step, &mut analysis, results);
            adjoint.backward.masks.extend(masks.into_iter().map(|mask| (step.operand(), mask)));
            adjoint.step(step, analysis, (gradient, divisor), &demands);
        }
    }
    for &operand in &borrowed {
        if let Some(&gradient) = adjoint.backward.outgoing.get(&operand) {
            adjoint.demand = borrowed.iter().copied().collect();
            let (shares, span) = (adjoint.shares.remove(&operand), adjoint.graph.model.operands[operand].span);
            shares.into_iter().flatten().for_each(|share| adjoint.scatter(share, gradient, span));
            continue;
        }
        adjoint.demand = [operand].into();
        let gradient = adjoint.add_in_place(operand).or_else(|| adjoint.gather(operand, true));
        adjoint.backward.outgoing.extend(gradient.map(|gradient| (operand, gradient)));
    }
    Ok(adjoint.backward)
}

pub struct Adjoint<'a> {
    pub graph: &'a mut Graph,
    pub calculus: &'a Calculus,
    pub(super) shares: BTreeMap<usize, Vec<Share>>,
    /// That of the statements being written, and their recurrence.
    demand: Demand,
    pub(super) within: Option<usize>,
    pub(super) backward: Backward,
}

impl Adjoint<'_> {
    pub fn write(&mut self, write: Write) {
        self.backward.writes.push((self.demand.clone(), Write { recurrence: self.within, ..write }));
    }

    /// Defines a tensor with the shape of `like`, from the access to each element of that.
    pub fn define(&mut self, name: &str, like: usize, value: impl FnOnce(Expr) -> Expr) -> usize {
        let (operand, axes) = (self.graph.twin(name, like), self.graph.fresh_axes(like));
        self.write(self.graph.definition(operand, axes.clone(), value(self.graph.at(like, &axes))));
        operand
    }

    /// Defines a tensor over some indices, and gives the access to it.
    pub fn store(&mut self, name: &str, over: &[usize], value: Expr, span: Span) -> Expr {
        let operand = self.graph.tensor(name, span, over.to_vec());
        self.write(self.graph.definition(operand, over.to_vec(), value));
        self.graph.at(operand, over)
    }

    pub fn update(&mut self, target: Expr, assignment: Assignment, over: Vec<usize>, value: Expr) {
        let text = format!("the gradient through {}", target.text());
        self.write(Write { target, assignment: Some(assignment), over, recurrence: None, value, text });
    }

    /// Gives each element of an operand a share that depends on its position alone.
    pub fn share_whole(&mut self, operand: usize, factors: impl FnOnce(&Graph, &[usize]) -> Vec<Expr>) {
        let over = self.graph.fresh_axes(operand);
        let (element, factors) = (self.graph.at(operand, &over), factors(self.graph, &over));
        let (domain, factors) =
            (Domain { over, guard: Expr::truth(element.span) }, factors.into_iter().map(Factor::Ready));
        let share =
            Share { element, domain, factors: factors.collect(), conditional: false, masked: false, is_wide: false };
        self.shares.entry(operand).or_default().push(share);
    }

    /// Takes a division by a sum out of that sum's gradient, to do it in the gradient of each term. The reciprocal of
    /// a sum can be out of range, and a term over it is not.
    fn defer(&mut self, step: &Step, analysis: &Analysis) -> Option<Factor> {
        let is_sum =
            matches!((&step.kind, &step.value.op), (StepKind::Reduce { .. }, Op::Reduce(own)) if own.reducer.adds());
        let contracts = |site: &Site| {
            let varying = site.derivative.iter().filter(|factor| !factor.expr().indices().is_empty()).cloned();
            site.access.indices().len() < analysis.domain.over.len()
                && is_contraction(&Vec::from_iter(varying.chain([Factor::Ready(step.target.clone())])))
        };
        let [share] = &self.shares.get(&step.operand())?[..] else { return None };
        let is_plain = share.domain.guard.is_truth() && !share.conditional;
        (is_sum && is_plain && !self.graph.reads_wide(&step.value) && !analysis.sites.iter().any(contracts))
            .then_some(())?;
        let axes = self.cover(share, step.operand())?;
        let position = share.factors.iter().position(|factor| {
            matches!(factor, Factor::Divisor(own) if own.any(|part| part.operand() == Some(step.operand()))
                && own.indices().iter().all(|own| axes.contains(own)))
        })?;
        let mut divisor = self.shares.get_mut(&step.operand())?[0].factors.remove(position);
        divisor.expr_mut().rewrite(&mut |part| {
            if let Some(axis) = axes.iter().position(|&own| matches!(part.op, Op::Index(index) if index == own)) {
                *part = step.target.args[axis].clone();
            }
        });
        Some(divisor)
    }

    /// Hands out the gradient of a step's tensor, which may still need a division, to what the step read.
    pub(super) fn step(
        &mut self,
        step: &Step,
        analysis: Analysis,
        (gradient, divisor): (usize, Option<Factor>),
        demands: &BTreeMap<usize, Demand>,
    ) {
        let Analysis { mut domain, body, mut sites, measures, ragged } = analysis;
        sites.retain(|own| own.access.operand().is_some_and(|own| demands.contains_key(&own)));
        let (calculus, span) = (self.calculus, body.span);
        self.backward.measures.extend(measures.into_iter().map(|measure| (self.demand.clone(), measure)));
        // Some indices may take their values from tables, which another index may run along.
        let (mut weights, mut located) = (vec![Factor::Ready(step.target.redirected(gradient))], ragged);
        weights.extend(divisor);
        let is_wide = self.graph.is_wide(step.operand()) || self.graph.reads_wide(&step.value);
        let support = self.graph.support(weights[0].expr());
        let masked = matches!(step.kind, StepKind::Reduce { masked: true, .. }) && support.is_empty();
        if !support.is_empty() {
            domain.guard = support.and(Conjuncts::of(&domain.guard, true)).to_expr(&body);
        }
        match (&step.kind, &step.value.op) {
            (StepKind::Reduce { guard, .. }, Op::Reduce(reduction)) => match reduction.reducer {
                Reducer::Min | Reducer::Max if reduction.indices.len() > 1 => {
                    located = Some(self.window_winner(step, &mut domain, &body, &reduction.indices));
                }
                Reducer::Min | Reducer::Max if self.graph.reads_wide(&body) => {
                    self.wide_winner(&reduction.reducer, &mut domain, &body)
                }
                Reducer::Min | Reducer::Max if !reduction.varying.is_empty() => {
                    located = Some(self.ragged_winner(step, guard, &domain));
                }
                Reducer::Min | Reducer::Max => located = Some(self.winner(&reduction.reducer, &domain, &body)),
                Reducer::Prod => weights.extend(self.others(step, &domain, calculus.like(body))),
                _ => {}
            },
            (&StepKind::Update(old, assignment), _) => match assignment {
                Assignment::Set if !demands.contains_key(&old) => {}
                Assignment::Set => {
                    let kept = self.define("kept", gradient, |element| element);
                    let zero = calculus.constant(0.0, span);
                    self.update(step.target.redirected(kept), assignment, step.over.clone(), zero);
                    self.share_whole(old, |graph, axes| vec![graph.at(kept, axes)]);
                }
                Assignment::Add | Assignment::Sub => {
                    weights
                        .extend((assignment == Assignment::Sub).then(|| Factor::Ready(calculus.constant(-1.0, span))));
                    self.share_whole(old, |graph, axes| vec![graph.at(gradient, axes)]);
                }
                Assignment::Mul => weights.extend(self.cofactor(step, &domain, calculus.like(body), old, gradient)),
                Assignment::Div => {
                    let (divisor, sign) = (calculus.like(body), Factor::Ready(calculus.constant(-1.0, span)));
                    weights.extend(self.cofactor(step, &domain, method("recip", [divisor.clone()]), old, gradient));
                    weights.extend([Factor::Divisor(divisor.clone()), Factor::Divisor(divisor), sign]);
                }
                Assignment::Min | Assignment::Max => {
                    weights.push(Factor::Share(self.contest(step, assignment, old, gradient)))
                }
            },
            _ => {}
        }
        let common = self.common_product(step, &domain, &weights, &sites);
        for site in sites {
            let (operand, mut domain) = (site.access.operand().expect("a site is an access"), domain.clone());
            domain.over.extend(site.visit);
            let factors = match &common {
                Some((derivative, product)) if are_same(derivative, &site.derivative) => vec![product.clone()],
                _ => weights.iter().cloned().chain(site.derivative).collect(),
            };
            let (element, conditional) = (site.access, site.conditional);
            let mut share = Share { element, domain, factors, conditional, masked, is_wide };
            located.iter().for_each(|own| share.locate(own));
            // Those alternatives have other indices, which would take the place of the ordered ones.
            // A wide tensor has to be read as it lies.
            let is_ordered = |&own: &usize| self.graph.is_ordered(step.recurrence, own);
            if is_wide || self.graph.model.operands[operand].axes.iter().any(is_ordered) {
                self.shares.entry(operand).or_default().push(share);
                continue;
            }
            for share in quotients::alternatives(self.graph, share) {
                self.shares.entry(operand).or_default().extend(windows::alternatives(self.graph, share));
            }
        }
    }

    /// The index on each axis, if a share reaches every element of its operand once.
    pub(super) fn cover(&self, share: &Share, operand: usize) -> Option<Vec<usize>> {
        let axes = &self.graph.model.operands[operand].axes;
        let indices: Vec<usize> = share.element.args.iter().take(axes.len()).map(bare).collect::<Option<_>>()?;
        let is_whole = |(n, &own): (usize, &usize)| {
            self.graph.lens[own].key() == self.graph.lens[axes[n]].key() && !indices[..n].contains(&own)
        };
        (indices.len() == axes.len() && indices.iter().enumerate().all(is_whole)).then_some(indices)
    }

    /// Adds up an operand's shares, and gives the tensor that holds the total. Unless it has to be `new`, that may be one
    /// that holds another gradient too. A borrowed operand may also [be given](Self::can_give) a result's.
    pub(super) fn gather(&mut self, operand: usize, new: bool) -> Option<usize> {
        let (shares, span) = (self.shares.remove(&operand)?, self.graph.model.operands[operand].span);
        let (mut axes, mut whole, mut scattered) = (self.graph.fresh_axes(operand), Vec::<Share>::new(), Vec::new());
        for (axis, &own) in axes.iter_mut().zip(&self.graph.model.operands[operand].axes) {
            *axis = if self.graph.is_ordered(self.within, own) { own } else { *axis };
        }
        for mut share in shares {
            self.align(&mut share, operand);
            match self.cover(&share, operand).filter(|_| whole.len() < MAX_TERMS) {
                Some(indices) => {
                    indices.iter().zip(&axes).for_each(|(&own, &axis)| share.substitute(own, &index(axis, span)));
                    if !whole.iter_mut().any(|other| other.absorb(share.clone(), &self.graph.lens)) {
                        whole.push(share);
                    }
                }
                None => scattered.push(share),
            }
        }
        let is_wide = self.graph.is_wide(operand);
        let support = if is_wide && scattered.is_empty() { take_support(&mut whole) } else { Conjuncts::default() };
        let within = is_wide.then_some((&axes[..], &support));
        let terms = Vec::from_iter(whole.into_iter().map(|share| self.total(share, span, within)));
        if let ([only], []) = (&terms[..], &scattered[..])
            && let Some(same) = only.operand().filter(|&other| only.key() == self.graph.at(other, &axes).key())
            && axes.iter().enumerate().all(|(n, &axis)| self.graph.len(same, n).key() == self.graph.lens[axis].key())
            && self.graph.support(only).implies_all(&support)
            && (!new || self.can_give(same, operand))
        {
            return Some(same);
        }
        let gradient = self.graph.twin(format!("d{}", self.graph.model.operands[operand].name), operand);
        let first = terms.into_iter().reduce(|left, right| binary(left, "+", right));
        let zero = self.calculus.constant(0.0, span);
        let value = branch(support.to_expr(&zero), first.unwrap_or_else(|| zero.clone()), zero);
        self.graph.model.operands[gradient].policy.is_wide = is_wide;
        self.graph.set_support(&self.graph.at(gradient, &axes), support);
        self.write(self.graph.definition(gradient, axes, value));
        scattered.into_iter().for_each(|share| self.scatter(share, gradient, span));
        Some(gradient)
    }

    pub(super) fn scatter(&mut self, mut share: Share, gradient: usize, span: Span) {
        let (mut target, guard, mut over) = (share.element.redirected(gradient), &share.domain.guard, Vec::new());
        let Op::Access(access) = &mut target.op else { unreachable!("an element is an access") };
        target.args.truncate(access.modes.len());
        let mut image = None;
        for (axis, (subscript, mode)) in target.args.iter_mut().zip(&mut access.modes).enumerate() {
            let is_affine = self.graph.model.affine(subscript, !guard.is_truth()).is_some();
            if !(is_affine || share.is_wide && subscript.is_apart_from(guard)) {
                // With the guard's indices, it would be scattered to for each of those, where a sum would do.
                let widens = !guard.indices().is_subset(&subscript.indices());
                *subscript = (widens.then(|| unfailing(&self.graph.model, subscript)).flatten())
                    .unwrap_or_else(|| branch(guard.clone(), subscript.clone(), Expr::integer(0, span)));
            }
            let is_whole =
                bare(subscript).is_some_and(|own| self.graph.lens[own].key() == self.graph.len(gradient, axis).key());
            if *mode == Mode::Checked && !is_whole && (share.conditional || !guard.is_truth()) {
                *mode = Mode::Pad;
            }
            // A window's indices were declared after the image's, and go outside all those to keep rows dense.
            let mut own = Vec::from_iter(subscript.indices().into_iter().filter(|own| !over.contains(own)));
            if own.len() > 1 && is_affine {
                let at = *image.get_or_insert(over.len());
                image = Some(at + own.len() - 1);
                over.splice(at..at, own.split_off(1));
            }
            over.extend(own);
        }
        share.domain.over.retain(|&own| !over.contains(&own) && !self.graph.is_ordered(self.within, own));
        let value = self.total(share, span, None);
        self.update(target, Assignment::Add, over, value);
    }
}

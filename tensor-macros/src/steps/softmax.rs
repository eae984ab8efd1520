//! Puts sums along a wide tensor in the form in which one pass takes them, with plain products inside their masks.
//!
//! Wherever a term has the factor `exp(x - m)`, with `m` the `max` or the `logsumexp` of the same `x`, that becomes a
//! *weight*: a tensor of exponentials relative to the maximum. What does not vary along the sum, such as the total of
//! the weights, is then applied to its result. So the sum needs nothing finished but the maximum, and not even that.

use std::collections::BTreeSet;

use syn::BinOp;

use super::{StepKind, Steps};
use crate::check::build::{binary, branch, index, method};
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Op, Reducer};
use crate::normalise::Guard;

/// The most tensors that one sum reads through.
const MOST_UNFOLDED: usize = 8;

/// A maximum along an index.
#[derive(Clone)]
struct Maximum {
    /// The accesses to it and to its terms.
    top: Expr,
    score: Expr,
    mask: Conjuncts,
}

/// The term of a sum, as a product.
#[derive(Clone, Default)]
struct Term {
    filter: Conjuncts,
    /// Where its weight may be other than zero.
    unmasked: Conjuncts,
    weight: Option<Maximum>,
    /// Each with whether it divides.
    factors: Vec<(Expr, bool)>,
    unfolded: Vec<usize>,
}

fn product(factors: &[(Expr, bool)]) -> Option<Expr> {
    let (first, rest) = factors.split_first().filter(|own| !own.0.1)?;
    let next =
        |product, (factor, divides): &(Expr, bool)| binary(product, if *divides { "/" } else { "*" }, factor.clone());
    Some(rest.iter().fold(first.0.clone(), next))
}

impl Steps {
    /// Whether a reduction runs along a wide tensor, and can be evaluated everywhere.
    pub(super) fn is_over_wide(&self, expr: &Expr, guard: &Guard) -> bool {
        let (&[along], [body, _]) = (&expr.reduction().indices[..], &expr.args[..]) else { return false };
        let is_along = |part: &Expr| {
            part.operand().is_some_and(|own| self.graph.is_wide(own))
                && self.graph.whole(part).is_some_and(|all| all.contains(&along))
        };
        body.any(is_along)
            && !body.any(|part| matches!(part.op, Op::Reduce(_)))
            && guard.condition(&self.graph.model, expr, true).is_some_and(|own| own.is_truth())
    }

    /// A tensor of a value inside a mask, with `along` as its last axis.
    pub(super) fn tabulated(&mut self, value: Expr, mask: &Conjuncts, outside: Op, along: usize) -> Expr {
        let (is_zero, text) = (matches!(outside, Op::Zero), value.sketch(&self.graph.model));
        let value = branch(mask.to_expr(&value), value.clone(), Expr::leaf(outside, value.span));
        let over = Vec::from_iter(value.indices().into_iter().filter(|&own| own != along).chain([along]));
        let access = self.step(over, StepKind::Map, value, &text);
        if is_zero {
            self.graph.set_support(&access, mask.clone());
        }
        access
    }

    /// A reduction of a body, along the same index as another.
    fn like(&mut self, other: &Expr, reducer: Reducer, body: Expr, filter: &Conjuncts) -> Expr {
        let mut reduction = other.reduction().clone();
        reduction.reducer = reducer;
        self.reduced(
            Expr::new(Op::Reduce(reduction), [body, filter.to_expr(other)], other.span),
            &Guard::default(),
            true,
        )
    }

    fn found(&mut self, expr: &Expr) -> Maximum {
        let (body, along) = (expr.args[0].peeled(), expr.reduction().indices[0]);
        let mask = Conjuncts::of(&expr.args[1], true).and(self.unmasked_where(body));
        let score = match self.graph.whole(body) {
            Some(_) => body.clone(),
            None => self.tabulated(body.clone(), &mask, Op::Identity(Reducer::Max), along),
        };
        Maximum { top: self.like(expr, Reducer::Max, score.clone(), &mask), score, mask }
    }

    pub(super) fn maximum(&mut self, expr: &Expr) -> Expr {
        self.found(expr).top
    }

    fn weight(&mut self, Maximum { top, score, mask }: &Maximum, along: usize) -> Expr {
        self.gains = true;
        self.tabulated(method("__weight", [score.clone(), top.clone()]), mask, Op::Zero, along)
    }

    pub(super) fn log_sum_exp(&mut self, expr: &Expr) -> Expr {
        let maximum = self.found(expr);
        let weight = self.weight(&maximum, expr.reduction().indices[0]);
        binary(method("ln", [self.like(expr, Reducer::Total, weight, &maximum.mask)]), "+", maximum.top)
    }

    /// The maximum that an element is, if it is that of `score` along an index.
    fn maximum_of(&self, top: &Expr, score: &Expr, along: usize) -> Option<Maximum> {
        let formula =
            self.definition(top).filter(|own| matches!(own.op, Op::Reduce(_)) && !top.indices().contains(&along))?;
        let (Reducer::Max, &[own], [terms, filter]) =
            (&formula.reduction().reducer, &formula.reduction().indices[..], &formula.args[..])
        else {
            return None;
        };
        let [terms, filter] = [terms, filter].map(|expr| expr.clone().with_index(own, &index(along, top.span)));
        let mask = Conjuncts::of(&filter, true);
        let inside = self.definition(&terms).map(|own| match (&own.op, &own.args[..]) {
            (Op::If, [_, inside, Expr { op: Op::Identity(_), .. }]) => inside.clone(),
            _ => own,
        });
        let is_same = terms.is_same(score) || inside.is_some_and(|own| own.is_same(score));
        (is_same && self.graph.has_same_len(own, along) && self.graph.reads_wide(&terms)).then(|| Maximum {
            top: top.clone(),
            score: terms,
            mask,
        })
    }

    /// The terms of a sum, through the definitions of those that are sums too.
    fn addends(&self, expr: &Expr, depth: usize) -> Vec<Expr> {
        match (&expr.peeled().op, &expr.peeled().args[..]) {
            (Op::Binary(BinOp::Add(_)), sides) => sides.iter().flat_map(|own| self.addends(own, depth)).collect(),
            _ => match self.definition(expr).filter(|own| depth > 0 && !matches!(own.op, Op::Reduce(_))) {
                Some(formula) => self.addends(&formula, depth - 1),
                None => vec![expr.peeled().clone()],
            },
        }
    }

    /// Takes `exp(exponent)` as a weight over some totals, if it is one.
    fn exponential(&self, exponent: &Expr, along: usize, term: &mut Term) -> Option<()> {
        let (mut score, mut subtracted, mut unfolded) = (exponent.peeled().clone(), Vec::new(), Vec::new());
        let (position, maximum) = loop {
            if let Some(found) =
                subtracted.iter().enumerate().find_map(|(n, top)| Some((n, self.maximum_of(top, &score, along)?)))
            {
                break found;
            }
            score = match (&score.op, &score.args[..]) {
                (Op::Binary(BinOp::Sub(_)), [left, right]) => {
                    subtracted.extend(self.addends(right, 2));
                    left.peeled().clone()
                }
                _ => {
                    unfolded.push(
                        score.operand().filter(|&own| self.graph.is_wide(own) && unfolded.len() < MOST_UNFOLDED)?,
                    );
                    self.definition(&score)?.peeled().clone()
                }
            };
        };
        subtracted.remove(position);
        let total =
            |own: &Expr| Some((own.call_of("ln").filter(|_| !own.indices().contains(&along))?[0].clone(), true));
        term.factors.extend(subtracted.iter().map(total).collect::<Option<Vec<_>>>()?);
        (term.unmasked, term.weight) = (self.unmasked_where(&score), Some(maximum));
        term.unfolded.extend(unfolded);
        Some(())
    }

    /// Adds the factors of an expression to a term.
    fn factorise(&self, expr: &Expr, along: usize, may_weigh: bool, term: &mut Term) {
        if let Some((mask, inside)) = self.masked(expr, Expr::is_zero) {
            term.filter = std::mem::take(&mut term.filter).and(mask);
            return self.factorise(inside, along, may_weigh, term);
        }
        let is_free = may_weigh && term.weight.is_none();
        match (&expr.peeled().op, &expr.peeled().args[..]) {
            (Op::Binary(BinOp::Mul(_)), sides) => {
                sides.iter().for_each(|own| self.factorise(own, along, may_weigh, term))
            }
            // Only floats have a weight, and only they can be divided in another order.
            (Op::Binary(BinOp::Div(_)), [left, right]) if is_free => {
                let mut inner = term.clone();
                self.factorise(left, along, may_weigh, &mut inner);
                match inner.weight.is_some() {
                    true => *term = Term { factors: [inner.factors, vec![(right.clone(), true)]].concat(), ..inner },
                    false => term.factors.push((expr.clone(), false)),
                }
            }
            _ if is_free && expr.call_of("exp").and_then(|own| self.exponential(&own[0], along, term)).is_some() => {}
            (Op::Access(own), _) if self.graph.is_wide(own.operand) && term.unfolded.len() < MOST_UNFOLDED => {
                let Some(formula) = self.definition(expr).filter(|own| !matches!(own.op, Op::Reduce(_))) else {
                    return term.factors.push((expr.clone(), false));
                };
                let mut inner = Term { unfolded: [&term.unfolded[..], &[own.operand]].concat(), ..term.clone() };
                self.factorise(&formula, along, may_weigh, &mut inner);
                match inner.weight.is_some() != term.weight.is_some() || inner.filter.0.len() > term.filter.0.len() {
                    true => *term = inner,
                    false => term.factors.push((expr.peeled().clone(), false)),
                }
            }
            _ => term.factors.push((expr.clone(), false)),
        }
    }

    /// The term of a sum. Its weight, if it has one, is evaluated only where the maximum has looked.
    fn term(&self, expr: &Expr, along: usize) -> Term {
        let term = |may_weigh: bool| {
            let mut term = Term { filter: Conjuncts::of(&expr.args[1], true), ..Term::default() };
            self.factorise(&expr.args[0], along, may_weigh, &mut term);
            term
        };
        let is_seen = |own: &Term| {
            own.weight.as_ref().is_none_or(|top| own.filter.clone().and(own.unmasked.clone()).implies_all(&top.mask))
        };
        Some(term(true)).filter(is_seen).unwrap_or_else(|| term(false))
    }

    /// Rewrites a sum that has a weight, or that is a product with a mask.
    pub(super) fn weighted_sum(&mut self, expr: &Expr) -> Option<Expr> {
        let (along, span) = (expr.reduction().indices[0], expr.span);
        let Term { filter, unmasked, weight, factors, unfolded } = self.term(expr, along);
        let mask = filter.and(unmasked);
        let is_outer =
            |own: &(Expr, bool)| weight.is_some() && !own.0.indices().contains(&along) && self.is_total(&own.0);
        let (outer, mut inner): (Vec<_>, Vec<_>) = factors.into_iter().partition(is_outer);
        let mut matrix = BTreeSet::from_iter(weight.iter().flat_map(|own| own.score.indices()));
        inner.iter().filter(|own| self.graph.reads_wide(&own.0)).for_each(|own| matrix.extend(own.0.indices()));
        let is_product = mask.0.iter().all(|own| own.indices().is_subset(&matrix))
            && inner.iter().any(|own| !own.1 && !own.0.indices().is_subset(&matrix));
        (weight.is_some() || (is_product && !mask.is_empty())).then_some(())?;

        self.gains = true;
        self.unfolded.extend(unfolded);
        if let Some(maximum) = &weight {
            inner.insert(0, (self.weight(maximum, along), false));
        }
        let (left, mut right): (Vec<_>, Vec<_>) =
            inner.iter().cloned().partition(|own| own.0.indices().is_subset(&matrix));
        right.sort_by_key(|own| own.1);
        let body = match (product(&left), product(&right)) {
            (Some(left), Some(right)) if is_product => {
                let is_ready = left.operand().is_some() && self.graph.support(&left).implies_all(&mask);
                let left = if is_ready { left } else { self.tabulated(left, &mask, Op::Zero, along) };
                let is_smaller = right.operand().is_none()
                    && !matrix.is_subset(&right.indices())
                    && self.graph.model.is_harmless(&right);
                let right = if is_smaller {
                    self.step(right.indices().into_iter().collect(), StepKind::Map, right, "a factor")
                } else {
                    right
                };
                binary(left, "*", right)
            }
            _ => product(&inner).expect("a weight comes first"),
        };
        let sum = self.like(expr, expr.reduction().reducer.clone(), body, &mask);
        let Some((Maximum { top, .. }, ((first, divides), rest))) = weight.zip(outer.split_first()) else {
            return product(&[&[(sum, false)], &outer[..]].concat());
        };
        // A sum of nothing is zero, whatever it would have been divided by.
        let first = if *divides { method("recip", [first.clone()]) } else { first.clone() };
        let [is_infinite, is_negative] = ["is_infinite", "is_sign_negative"].map(|name| method(name, [top.clone()]));
        let scale = product(&[&[(first, false)], rest].concat())?;
        let scale = branch(is_infinite.and(is_negative), Expr::leaf(Op::Zero, span), scale);
        Some(binary(
            sum,
            "*",
            self.step(scale.indices().into_iter().collect(), StepKind::Map, scale, "the scale of a sum"),
        ))
    }

    /// Whether a factor can be evaluated even where no term is.
    pub(super) fn is_total(&self, factor: &Expr) -> bool {
        let is_safe = |part: &Expr| match part.op {
            Op::Access(_) => self.graph.whole(part).is_some(),
            _ => !matches!(part.op, Op::Exact(_) | Op::While(_)),
        };
        !factor.any(|part| !is_safe(part))
    }
}

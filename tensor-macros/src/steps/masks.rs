//! Finds the masks of reductions over wide tensors, however they are spelt, and makes filters of them.

use std::collections::BTreeSet;

use quote::format_ident;
use syn::BinOp;

use super::graph::Graph;
use super::{StepKind, Steps, bare};
use crate::check::affine::Affine;
use crate::check::build::{binary, exact, index, method, reduce};
use crate::check::condition::Conjuncts;
use crate::check::hulls::{NARROW, parts};
use crate::check::indices::candidates;
use crate::check::linear::Linear;
use crate::check::model::Range;
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::normalise::Guard;
use crate::syntax::tokens::text;

fn is_negative_infinity(expr: &Expr) -> bool {
    let is_named = |expr: &Expr, name: &str| matches!(&expr.op, Op::Constant(path) if text(path).ends_with(name));
    match (&expr.peeled().op, &expr.peeled().args[..]) {
        (Op::Identity(Reducer::Max), _) => true,
        (Op::Negate, [inner]) => is_named(inner.peeled(), "::INFINITY"),
        _ => is_named(expr.peeled(), "::NEG_INFINITY"),
    }
}

/// An access to a wide tensor that is sure to be reached, and to fault if an index leaves its axis, with that axis.
fn checked_axis<'a>(graph: &Graph, term: &'a Expr, own: usize) -> Option<(&'a Expr, usize)> {
    let here = match &term.op {
        Op::Access(access) if graph.is_wide(access.operand) => {
            term.args.iter().zip(&access.modes).position(|(arg, &mode)| bare(arg) == Some(own) && mode == Mode::Checked)
        }
        _ => None,
    };
    let mut reached = term.args.iter().enumerate().filter(|&(n, _)| !term.is_conditional(n));
    here.map(|axis| (term, axis)).or_else(|| reached.find_map(|(_, arg)| checked_axis(graph, arg, own)))
}

/// A looser bound that is affine, if a start is that of a block, as `t / 64 * 64` is.
fn block_floor(start: &Expr) -> Option<Expr> {
    let (Op::Exact(BinOp::Mul(_)), [quotient, size]) = (&start.peeled().op, &start.peeled().args[..]) else {
        return None;
    };
    let (Op::Exact(BinOp::Div(_)), [value, divisor]) = (&quotient.peeled().op, &quotient.peeled().args[..]) else {
        return None;
    };
    (size.is_fixed() && size.is_same(divisor) && !value.any(Expr::divides) && Affine::of(value).is_some())
        .then(|| exact(value.clone(), "-", method("abs", [size.clone()])))
}

impl Steps {
    /// The condition and the value of an `if` whose other side passes a test.
    pub(super) fn masked<'a>(&self, expr: &'a Expr, is_outside: fn(&Expr) -> bool) -> Option<(Conjuncts, &'a Expr)> {
        let Expr { op: Op::If, args, .. } = expr.peeled() else { return None };
        let [condition, then, otherwise] = &args[..] else { return None };
        let holds = [otherwise, then].into_iter().position(is_outside)? == 0;
        let is_plain = !self.graph.model.is_local(condition) && !expr.jumps() && !self.graph.reads_wide(condition);
        is_plain.then(|| (Conjuncts::of(condition, holds), if holds { then } else { otherwise }))
    }

    /// Conditions outside which a score is negative infinity.
    pub(super) fn unmasked_where(&self, score: &Expr) -> Conjuncts {
        if let Some((mask, inside)) = self.masked(score, is_negative_infinity) {
            return mask.and(self.unmasked_where(inside));
        }
        match (&score.peeled().op, &score.peeled().args[..]) {
            (Op::Binary(BinOp::Add(_)), [left, right]) => self.unmasked_where(left).and(self.unmasked_where(right)),
            (Op::Binary(BinOp::Sub(_)), [left, _]) => self.unmasked_where(left),
            (Op::Binary(BinOp::Mul(_) | BinOp::Div(_)), [left, right])
                if right.number().is_some_and(|own| own > 0.0) =>
            {
                self.unmasked_where(left)
            }
            (Op::Access(own), _) if self.graph.is_wide(own.operand) => {
                self.definition(score).map(|own| self.unmasked_where(&own)).unwrap_or_default()
            }
            _ => Conjuncts::default(),
        }
    }

    /// An access in which an index stands alone, and the axis where it does: to a wide tensor, or in what will be one.
    fn wide_axis<'a>(&self, body: &'a Expr, own: usize, is_named: bool) -> Option<(&'a Expr, usize)> {
        let (mut found, mut scopes) = (Vec::new(), Vec::from_iter(is_named.then_some(body)));
        body.visit(&mut |part| {
            let is_wide = matches!(part.op, Op::Reduce(_)) && self.width(&part.indices(), part).is_some();
            scopes.extend((is_wide && !is_named).then_some(part))
        });
        for scope in scopes {
            scope.visit(&mut |part| {
                let Op::Access(access) = &part.op else { return };
                let axis = part.args[..access.modes.len()].iter().position(|subscript| bare(subscript) == Some(own));
                found.extend(axis.filter(|_| !is_named || self.graph.is_wide(access.operand)).map(|axis| (part, axis)));
            });
        }
        found.first().copied()
    }

    /// The least or the greatest value of an affine function.
    fn extreme(&self, function: &Expr, greatest: bool) -> Option<Expr> {
        let Affine { terms, offset } = self.graph.model.affine(function, true)?;
        terms.into_iter().try_fold(offset, |sum, (own, coefficient)| {
            let last = exact(self.graph.lens[own].clone(), "-", Expr::integer(1, function.span));
            Some(if (coefficient.constant()? > 0) == greatest {
                exact(sum, "+", exact(coefficient, "*", last))
            } else {
                sum
            })
        })
    }

    /// A range that has every value of an index that passes a filter, and all those of its own.
    fn reach(&self, own: usize, filter: &Conjuncts) -> Option<[Expr; 2]> {
        let (span, mut ends) = (self.graph.model.indices[own].name.span(), [Vec::new(), Vec::new()]);
        for conjunct in &filter.0 {
            let (Op::Binary(op), [left, right]) = (&conjunct.op, &conjunct.args[..]) else { continue };
            let is_left = bare(left) == Some(own);
            let (is_upper, is_strict) = match op {
                _ if !is_left && bare(right) != Some(own) => continue,
                BinOp::Lt(_) | BinOp::Le(_) => (is_left, matches!(op, BinOp::Lt(_))),
                BinOp::Gt(_) | BinOp::Ge(_) => (!is_left, matches!(op, BinOp::Gt(_))),
                _ => continue,
            };
            let shift = Expr::integer((is_upper != is_strict).into(), span);
            let bound = self.extreme(if is_left { right } else { left }, is_upper);
            ends[usize::from(is_upper)].extend(bound.map(|own| exact(own, "+", shift)));
        }
        let [starts, ends] = ends;
        let is_natural =
            starts.iter().any(|own| Affine::of(own).and_then(|own| own.offset.constant()).is_some_and(|own| own >= 0));
        let fold = |all: Vec<Expr>, name: &str| all.into_iter().reduce(|left, right| method(name, [left, right]));
        let zero = Expr::integer(0, span);
        let start = if is_natural { zero } else { method("min", [fold(starts, "max")?, zero]) };
        Some([start, method("max", [fold(ends, "min")?, self.graph.lens[own].clone()])])
    }

    /// A reduction along a wide tensor, with the whole axis and a filter in place of its varying range.
    pub(super) fn with_fixed_range(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let fixed = match self.unstepped(&expr) {
            Some((whole, step)) => self.fixed_range(&whole, Some(step), guard),
            None => self.fixed_range(self.unboxed(&expr).as_ref().unwrap_or(&expr), None, guard),
        };
        fixed.unwrap_or(expr)
    }

    /// A reduction with its affine range as it was written, where the checker has made that a count and a filter.
    fn unboxed(&self, expr: &Expr) -> Option<Expr> {
        let (mut reduction, [body, filter]) = (expr.reduction().clone(), &expr.args[..]) else { return None };
        let hull = |&own: &usize| match &self.graph.model.indices[own].range {
            Range::Hull(len) => Some((own, len)),
            _ => None,
        };
        let [(own, len)] = Vec::from_iter(reduction.indices.iter().filter_map(hull))[..] else { return None };
        let is_counter = |part: &Expr| matches!(part.op, Op::Index(index) if index == own);
        // A band that is cut short has its counter in a comparison of its own.
        let cuts = |part: &Expr| part.call_of("wrapping_mul").is_some_and(|args| is_counter(&args[1]));
        (!filter.any(cuts)).then_some(())?;
        let is_value = |part: &Expr| matches!(part.op, Op::Exact(BinOp::Add(_))) && is_counter(&part.args[1]);
        let mut start = None;
        body.visit(&mut |part| start = start.take().or_else(|| is_value(part).then(|| part.args[0].clone())));
        let (start, len) = (start?, self.rebased(len.clone()));
        let mut filter = Conjuncts::of(filter, true);
        filter.0.retain(|part| !(matches!(part.op, Op::Binary(BinOp::Lt(_))) && is_counter(&part.args[0])));
        let (Op::Exact(BinOp::Sub(_)), [end, _]) = (&len.op, &len.args[..]) else { return None };
        // An index around it may have been replaced since.
        (end.indices().is_subset(&(&expr.indices() | &BTreeSet::from_iter(reduction.indices.clone())))).then_some(())?;
        let mut args = [body.clone(), filter.to_expr(expr), start, end.clone()];
        args[..2].iter_mut().for_each(|arg| arg.replace(&is_value, &index(own, expr.span)));
        reduction.varying = vec![own];
        Some(Expr::new(Op::Reduce(reduction), args, expr.span))
    }

    /// A reduction that counts the steps of a range, as one over every value between the ends of that, and the step.
    fn unstepped(&self, expr: &Expr) -> Option<(Expr, Expr)> {
        let (mut reduction, span) = (expr.reduction().clone(), expr.span);
        let own = *reduction.indices.iter().find(|&&own| self.graph.model.indices[own].value.is_some())?;
        let is_counter = |part: &Expr| matches!(part.op, Op::Index(index) if index == own);
        let is_steps = |part: &Expr| matches!(part.op, Op::Exact(BinOp::Mul(_))) && is_counter(&part.args[1]);
        let is_value = |part: &Expr| matches!(part.op, Op::Exact(BinOp::Add(_))) && is_steps(&part.args[1]);
        let mut value = None;
        expr.args[0].visit(&mut |part| value = value.take().or_else(|| is_value(part).then(|| part.clone())));
        let value = value?;
        let ([start, steps], is_value) = ([&value.args[0], &value.args[1]], |part: &Expr| part.is_same(&value));
        // The range of a reduction inside may have been rewritten in terms of the counter.
        let mut rest = expr.clone();
        rest.replace(&is_value, &Expr::integer(0, span));
        (!rest.any(is_counter)).then_some(())?;
        let (step, one) = (steps.args[0].clone(), Expr::integer(1, span));
        let end = match (&reduction.varying[..], &expr.args[2..]) {
            // The checker writes the count as `(end - start + (step - 1)) / step`.
            (&[varying], [_, count]) if varying == own => count.args.first()?.args.first()?.args.first()?.clone(),
            ([], []) if matches!(self.graph.model.indices[own].range, Range::Given(..)) => {
                let steps = exact(self.graph.lens[own].clone(), "-", one.clone());
                exact(exact(start.clone(), "+", exact(step.clone(), "*", steps)), "+", one)
            }
            _ => return None,
        };
        let mut args = [expr.args[0].clone(), expr.args[1].clone(), start.clone(), end];
        args[..2].iter_mut().for_each(|arg| arg.replace(&is_value, &index(own, span)));
        // A matrix that is not named has only the columns that a fixed range steps on.
        (!reduction.varying.is_empty() || self.wide_axis(&args[0], own, true).is_some()).then_some(())?;
        reduction.varying = vec![own];
        Some((Expr::new(Op::Reduce(reduction), args, span), step))
    }

    fn fixed_range(&mut self, expr: &Expr, step: Option<Expr>, guard: &Guard) -> Option<Expr> {
        let (mut reduction, span) = (expr.reduction().clone(), expr.span);
        let (&[old], [body, filter, start, end]) = (&reduction.varying[..], &expr.args[..]) else { return None };
        let is_free = !self.graph.model.is_local(expr) && guard.condition(&self.graph.model, expr, false).is_some();
        (is_free && !reduction.reducer.is_discrete() && !matches!(reduction.reducer, Reducer::Ufunc(_)))
            .then_some(())?;
        let is_outer = |bound: &Expr| bound.indices().iter().all(|own| !reduction.indices.contains(own));
        let is_affine = [(start, "max"), (end, "min")]
            .iter()
            .all(|own| parts(own.0, own.1).len() == candidates(own.0, own.1).len());
        let is_narrow = candidates(start, "max").into_iter().any(|start| {
            let widths = candidates(end, "min").into_iter().filter_map(|end| Linear::between(end, start)?.constant());
            widths.min().is_some_and(|width| width < NARROW)
        });
        let named = self.wide_axis(body, old, true);
        // Only affine ends show how far a range may leave the axis. With others, a term outside has to be none, or a fault.
        let (condition, (access, axis)) = match is_affine {
            true => (None, named.or_else(|| self.wide_axis(body, old, false).filter(|_| !is_narrow))?),
            false => {
                let is_none = match reduction.reducer {
                    Reducer::Sum | Reducer::Total => Expr::is_zero,
                    Reducer::Max | Reducer::LogSumExp => is_negative_infinity,
                    _ => |_: &Expr| false,
                };
                let (condition, term) = self.masked(body, is_none).unwrap_or((Conjuncts::default(), body));
                let is_simple = |part: &Expr| {
                    part.indices().iter().all(|own| *own == old || !reduction.indices.contains(own))
                        && !self.graph.reads_wide(part)
                        && !part.any(|own| matches!(own.op, Op::Reduce(_)))
                };
                (is_outer(start) && is_outer(end) && condition.0.iter().chain([filter]).all(is_simple)).then_some(())?;
                (Some(condition.to_expr(expr)), checked_axis(&self.graph, term, old)?)
            }
        };

        let len = self.graph.len(access.operand()?, axis);
        let own = self.graph.index(self.graph.model.indices[old].name.clone(), len.clone());
        self.graph.model.indices[own].range = Range::Given(Expr::integer(0, span), len);
        let compared = |op: &'static str| move |bound: &Expr| binary(index(own, span), op, bound.clone());
        let mut starts = Vec::from_iter(parts(start, "max").into_iter().cloned());
        starts.extend(Vec::from_iter(starts.iter().filter_map(block_floor)));
        let mut range =
            Vec::from_iter(starts.iter().map(compared(">=")).chain(parts(end, "min").into_iter().map(compared("<"))));
        // Only those that come first can skip chunks. The check below evaluates the others, wherever they could fault.
        range.sort_by_key(|own| Affine::of(&own.args[1]).is_none());
        range.extend(step.as_ref().map(|step| {
            let divisor = if step.constant().is_some() {
                step.clone()
            } else {
                method("max", [step.clone(), Expr::integer(0, span)])
            };
            binary(exact(exact(index(own, span), "-", start.clone()), "%", divisor), "==", Expr::integer(0, span))
        }));
        let range = Conjuncts(range);
        let filter = Conjuncts::of(&filter.clone().with_index(old, &index(own, span)), true);
        let mut mask = range.and(filter);
        if let Some(condition) = condition {
            let counts = mask.to_expr(expr).with_index(own, &index(old, span)).and(condition);
            let leaves = self.leaves((access, axis), old, [start, end], &counts);
            let check = guard.condition(&self.graph.model, expr, false)?.and(leaves);
            self.step(check.indices().into_iter().collect(), StepKind::Map, check, "the check of a range");
        } else {
            let reach = self.reach(own, &mask)?;
            self.graph.reaches.insert(own, reach);
        }
        mask.0.retain(|conjunct| {
            !conjunct.is_same(&binary(index(own, span), ">=", Expr::integer(0, span))) || self.may_be_negative(own)
        });
        reduction.indices.iter_mut().filter(|index| **index == old).for_each(|index| *index = own);
        (reduction.varying, reduction.varied) = (Vec::new(), false);
        Some(Expr::new(
            Op::Reduce(reduction),
            [body.clone().with_index(old, &index(own, span)), mask.to_expr(expr)],
            span,
        ))
    }

    /// A condition that faults as an access would, at the first value of an index that is outside its axis and `counts`.
    fn leaves(&mut self, (access, axis): (&Expr, usize), old: usize, [start, end]: [&Expr; 2], counts: &Expr) -> Expr {
        let (span, zero) = (access.span, Expr::integer(0, access.span));
        let len = self.graph.len(access.operand().expect("it is an access"), axis);
        let below = [start.clone(), method("min", [end.clone(), zero.clone()])];
        let [below, above] = [below, [method("max", [start.clone(), len]), end.clone()]].map(|ends| {
            let own = self.graph.index(self.graph.model.indices[old].name.clone(), zero.clone());
            self.graph.model.indices[own].range = Range::Varying;
            let term = binary(self.position(access, axis, index(own, span)), "<", zero.clone());
            let mut any = reduce(Reducer::Any, vec![own], term, counts.clone().with_index(old, &index(own, span)), "");
            let Op::Reduce(reduction) = &mut any.op else { unreachable!("it has just been made") };
            (reduction.varying, reduction.varied) = (vec![own], true);
            any.args.extend(ends);
            any
        });
        binary(below, "||", above)
    }

    /// Whether a reduction along a wide tensor, inside the mask of another, can be taken once for all the values of that
    /// one's index: each of its terms is one that the mask lets through.
    pub(super) fn is_within_mask(&self, expr: &Expr, guard: &Guard) -> bool {
        let (Some(condition), &[own], [body, filter]) =
            (guard.condition(&self.graph.model, expr, false), &expr.reduction().indices[..], &expr.args[..])
        else {
            return false;
        };
        let [outer] = Vec::from_iter(&condition.indices() - &expr.indices())[..] else { return false };
        let mask = Conjuncts::of(&condition.with_index(outer, &index(own, expr.span)), true);
        let is_wide = self.wide_axis(body, own, true).or_else(|| self.wide_axis(body, own, false)).is_some();
        is_wide && self.graph.has_same_len(own, outer) && Conjuncts::of(filter, true).implies_all(&mask)
    }

    /// A reduction along a wide tensor, with the condition of the branch that it is in as part of its mask.
    pub(super) fn filtered_by(&self, expr: &Expr, guard: &Guard) -> Option<Expr> {
        let (reduction, model) = (expr.reduction(), &self.graph.model);
        let (&[own], [body, filter]) = (&reduction.indices[..], &expr.args[..]) else { return None };
        self.wide_axis(body, own, true)
            .filter(|_| matches!(reduction.reducer, Reducer::Sum | Reducer::Max | Reducer::LogSumExp))?;
        let condition = guard.condition(model, expr, true).filter(|own| !own.is_truth())?;
        (condition.indices().is_subset(&expr.indices()) && !self.graph.reads_wide(&condition)).then_some(())?;
        // The comparisons that skip chunks stay first.
        let mut first = Conjuncts::of(filter, true);
        let harmless = first.0.iter().take_while(|own| model.is_harmless(own)).count();
        let rest = Conjuncts(first.0.split_off(harmless));
        let mask = first.and(Conjuncts::of(&condition, true)).and(rest);
        Some(Expr::new(expr.op.clone(), [body.clone(), mask.to_expr(expr)], expr.span))
    }

    fn may_be_negative(&self, own: usize) -> bool {
        self.graph.reaches.get(&own).is_some_and(|[start, _]| start.constant().is_none())
    }

    /// A subscript of an access, as its boundary mode leaves it, or −1 if that pads. It faults if the access would.
    pub(super) fn position(&mut self, access: &Expr, axis: usize, subscript: Expr) -> Expr {
        let (Op::Access(own), span) = (&access.op, access.span) else { unreachable!("it is an access") };
        let counter = self.graph.index(format_ident!("position"), self.graph.len(own.operand, axis));
        let mut position = self.step(vec![counter], StepKind::Map, index(counter, span), "its position");
        let Op::Access(table) = &mut position.op else { unreachable!("a step gives an access") };
        let name = |n: usize| if n == axis { "..".to_owned() } else { access.args[n].sketch(&self.graph.model) };
        let names = Vec::from_iter((0..own.modes.len()).map(name)).join(", ");
        self.graph.model.operands[table.operand].name =
            format!("{}[{names}]", self.graph.model.operands[own.operand].name);
        (table.modes, table.text) = (vec![own.modes[axis]], own.text.clone());
        position.args = vec![subscript];
        position.args.extend((own.modes[axis] == Mode::Pad).then(|| Expr::integer(-1, span)));
        position
    }
}

//! Lowers what is hoisted: a reduction to a product, to a stage with a body, or, failing those, to a loop in its
//! place, and a gathered subscript to a table.

use std::collections::BTreeSet;

use proc_macro2::Span;
use syn::BinOp;

use super::bounds::bounds;
use super::harmless::{is_float, is_floating};
use super::lift::Lowering;
use super::quotient::Quotient;
use super::shift::Shift;
use super::stage::{Element, Work};
use crate::check::build::{binary, bind, block, branch, index, method, reduce};
use crate::check::model::Model;
use crate::check::tree::{Expr, Op, Pattern, Reducer, Reduction};
use crate::normalise::compound::Purpose;
use crate::normalise::{Guard, Hoist, unfailing};

/// The factors of a product, from left to right. What is in brackets is one.
pub(super) fn factors(expr: &Expr) -> Vec<Expr> {
    fn flattened(expr: &Expr) -> Vec<Expr> {
        match expr.op {
            Op::Binary(BinOp::Mul(_)) => expr.args.iter().flat_map(flattened).collect(),
            // A float that divides a product goes with its last factor, as one that multiplies it does.
            Op::Binary(op @ BinOp::Div(_)) if expr.args[1].is_fixed() && is_float(&expr.args[1]) => {
                let mut all = flattened(&expr.args[0]);
                let last = all.pop().expect("a product has factors");
                all.push(Expr::new(Op::Binary(op), [last, expr.args[1].clone()], expr.span));
                all
            }
            Op::Block(true) if expr.args.len() == 1 && !matches!(expr.args[0].op, Op::Binary(BinOp::Mul(_))) => {
                flattened(&expr.args[0])
            }
            _ => vec![expr.clone()],
        }
    }
    match (&expr.op, &expr.args[..]) {
        (Op::Block(true), [only]) => factors(only),
        _ => flattened(expr),
    }
}

/// The same, with each scalar multiplied into the factor before it, or at the start, the one after it.
fn varying_factors(expr: &Expr) -> Vec<Expr> {
    factors(expr).into_iter().fold(Vec::new(), |mut all: Vec<Expr>, factor| {
        let previous = all.pop_if(|previous| previous.is_fixed() || factor.is_fixed());
        all.push(previous.map_or_else(|| factor.clone(), |previous| times(previous, factor.clone())));
        all
    })
}

/// Whether each of several factors lacks some index. One with every index is as large as the whole loop, so nothing is
/// gained by storing it or by pairing.
fn are_smaller(factors: &[Expr], indices: &BTreeSet<usize>) -> bool {
    (2..=32).contains(&factors.len()) && factors.iter().all(|factor| !indices.is_subset(&factor.indices()))
}

pub(super) fn times(left: Expr, right: Expr) -> Expr {
    Expr::binary(BinOp::Mul(Default::default()), left, right)
}

/// A factor in brackets, and the reduced indices that only it has, if summing those first lowers the order of the cost.
fn contracted_alone(factors: &[Expr], reduced: &[usize], all: &BTreeSet<usize>) -> Option<(usize, Vec<usize>)> {
    factors.iter().enumerate().find_map(|(n, factor)| {
        let own = factor.indices();
        let is_shared =
            |index: &usize| factors.iter().enumerate().any(|(m, other)| m != n && other.indices().contains(index));
        let inner: Vec<usize> =
            reduced.iter().copied().filter(|index| own.contains(index) && !is_shared(index)).collect();
        let pays = factor.any(|part| matches!(part.op, Op::Block(_))) && !all.is_subset(&own);
        (pays && (1..reduced.len()).contains(&inner.len())).then_some((n, inner))
    })
}

impl Hoist for Lowering<'_> {
    const PURPOSE: Purpose = Purpose::Value;

    fn model(&mut self) -> &mut Model {
        self.model
    }

    fn count(&self, indices: &[usize], span: Span) -> Expr {
        indices.iter().map(|&index| Expr::leaf(Op::Len(index), span)).reduce(times).expect("a reduction has an index")
    }

    fn reduction(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        // The two passes of `logsumexp` share the reductions in its terms. By rows, only a few rows of those are held.
        if let (Reduction { reducer: Reducer::LogSumExp, indices, text, .. }, [body, filter]) =
            (expr.reduction(), &expr.args[..])
            && indices.len() > 1
            && body.any(|part| matches!(part.op, Op::Reduce(_)))
        {
            let over = |indices: &[usize], body, filter| {
                reduce(Reducer::LogSumExp, indices.to_vec(), body, filter, text).at(expr.span)
            };
            expr = over(&indices[..1], over(&indices[1..], body.clone(), filter.clone()), Expr::truth(expr.span));
        }
        if let Some(sums) = self.distributed(&expr) {
            return self.expr(sums, guard);
        }
        let decodings = self.decodings(&expr, guard);
        // Only the first varying range is sure to be evaluated.
        let inside = guard.inside(expr.reduction());
        for n in (2..expr.args.len()).rev() {
            expr.args[n] = self.expr(expr.args[n].clone(), if n < 4 { guard } else { &inside });
        }
        self.terms(&mut expr, guard);
        let total = self.decompose(expr, guard);
        if let Some(stage) = self.stages.last_mut().filter(|own| Some(own.store.operand) == total.operand()) {
            stage.decodings = decodings;
        }
        total
    }

    fn primitive(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let Reduction { reducer, indices: reduced, text, .. } = expr.reduction();
        let wraps = is_floating(&expr.args[0])
            || factors(&expr.args[0]).iter().all(|factor| matches!(factor.op, Op::Access(_)));
        let Some(condition) = guard.condition(self.model, &expr, wraps).filter(|_| expr.args.len() == 2) else {
            return expr;
        };
        if reducer.gives_position() && !(condition.is_truth() && expr.args[1].is_truth()) {
            return if condition.is_truth() && !guard.is_conditional() { self.filtered_position(expr) } else { expr };
        }
        let (mut body, filter) = (expr.args[0].clone(), condition.and(expr.args[1].clone()));
        // They hold whatever is lifted out of the filter.
        let bounds = bounds(self.model, &filter, reduced);
        if !filter.is_truth() {
            body = Expr::new(Op::If, [filter, body, Expr::leaf(Op::Identity(reducer.clone()), expr.span)], expr.span);
        }
        let kept: BTreeSet<usize> = self.free(&body).into_iter().filter(|index| !reduced.contains(index)).collect();
        let all: BTreeSet<usize> = kept.iter().chain(reduced).copied().collect();
        // The factors of a product are lifted one by one. Several together would be stored as their outer product.
        if !(reducer.adds() && are_smaller(&varying_factors(&body), &all)) {
            self.lift_invariants(&mut body, &all);
        }
        // A temporary over every index exists only a few rows at a time if the first index is kept until the end.
        let is_chunked = |own: usize| self.model.is_lifted(own) || self.model.operands[own].policy.is_wide;
        let is_whole = |part: &Expr| part.operand().is_some_and(is_chunked) && part.indices() == all;
        let may_nest = kept.is_empty() && reduced.len() > 1 && !matches!(reducer, Reducer::Prod | Reducer::Product);
        let over = |this: &mut Self, indices: &[usize], body: Expr| {
            let part = reduce(reducer.clone(), indices.to_vec(), body, Expr::truth(expr.span), text);
            this.primitive(part.at(expr.span), &Guard::default())
        };
        if let ([first, rest @ ..], true) = (&reduced[..], may_nest && body.any(is_whole)) {
            let rows = over(self, rest, body);
            return over(self, &[*first], rows);
        }
        let (mut work, mut factors) = (Work::Reduce(reducer.clone()), varying_factors(&body));
        if let Some((n, inner)) = reducer.adds().then(|| contracted_alone(&factors, reduced, &all)).flatten() {
            let outer: Vec<usize> = reduced.iter().copied().filter(|index| !inner.contains(index)).collect();
            factors[n] = over(self, &inner, factors[n].clone());
            let body = factors.into_iter().reduce(times).expect("a product has factors");
            return over(self, &outer, body);
        }
        if let Some(factors) = reducer.adds().then(|| self.product(factors, &all)).flatten() {
            (work, body) = (Work::Product(reducer.clone()), Expr::new(Op::Tuple, factors, expr.span));
        } else if reducer.adds()
            && matches!(body.op, Op::Method(method) if method.name == "powi")
            && body.args[1].constant() == Some(2)
        {
            (work, body) = (Work::Reduce(Reducer::Squares), body.args.swap_remove(0));
        }
        self.shortcut = expr.reduction().shortcut;
        let access = self.stage(text, [kept.into_iter().collect(), reduced.clone()], work, body, expr.span);
        self.shortcut = None;
        if !bounds.is_empty() {
            self.stages.last_mut().expect("it has just been added").bounds = bounds;
        }
        access
    }

    /// Lifts the subscripts that are gathered.
    fn element(&mut self, mut access: Expr, guard: &Guard) -> Expr {
        let Op::Access(own) = &access.op else { unreachable!("an element is an access") };
        let (subscripts, mut checks) = (&mut access.args[..own.modes.len()], Vec::new());
        if subscripts.iter().any(|subscript| self.model.is_local(subscript)) {
            return access;
        }
        for subscript in subscripts {
            if self.model.affine(subscript, guard.is_conditional()).is_none()
                && let Some(condition) = guard.condition(self.model, subscript, false)
            {
                checks.extend(self.tabulate(subscript, condition));
            }
        }
        if checks.is_empty() { access } else { block(checks, access) }
    }
}

impl Lowering<'_> {
    /// Replaces a subscript, which is evaluated under a condition, with the access to a table of its values.
    ///
    /// The condition could give the table more indices, as a mask would. It then has values that never fault, and this
    /// gives a statement that faults as the subscript would, where that is reached.
    fn tabulate(&mut self, subscript: &mut Expr, mut condition: Expr) -> Option<Expr> {
        let (span, free, known) = (subscript.span, self.free(subscript), self.stages.len());
        let (shift, mut check) = (Shift::of(self.model, subscript), None);
        if self.model.has_wide() && subscript.is_apart_from(&condition) {
            condition = Expr::truth(span);
        }
        let quotient = Quotient::of(self.model, subscript)
            .filter(|own| condition.is_truth() && own.divisions.iter().all(|own| free.contains(&own.index)));
        let widens = !self.free(&condition).is_subset(&free) && self.ordered.is_empty() && !self.model.has_wide();
        if let Some(value) = widens.then(|| unfailing(self.model, subscript)).flatten() {
            check = Some(bind(Pattern::Ignore, std::mem::replace(subscript, value)));
            condition = Expr::truth(span);
        }
        // The run time can do without the table of a quotient, but not without the tables of its parts.
        *subscript = self.lift_as(branch(condition, subscript.clone(), Expr::integer(0, span)), quotient.is_some());
        if let Some(table) = self.stages[known..].last_mut() {
            (table.quotient, table.shift) = (quotient, shift);
        }
        check
    }

    /// Hoists `argmin` or `argmax` with a filter. What fails the filter counts as the identity. That is chosen only if
    /// every value is the identity, and then the first candidate, which is later, is the answer.
    fn filtered_position(&mut self, mut expr: Expr) -> Expr {
        let (Reduction { reducer, indices, text, .. }, span) = (expr.reduction().clone(), expr.span);
        let [body, filter] = [0, 1].map(|n| expr.args[n].clone());
        let masked = branch(filter.clone(), body, Expr::leaf(Op::Identity(reducer.clone()), span));
        let [best, first] = [
            reduce(reducer, indices.clone(), masked, Expr::truth(span), &text),
            reduce(Reducer::Min, indices.clone(), index(indices[0], span), filter, "the first candidate"),
        ]
        .map(|part| self.primitive(part.at(span), &Guard::default()));
        // With no candidate, a search of nothing reports that.
        expr.args = vec![Expr::integer(0, span), Expr::new(Op::Not, [Expr::truth(span)], span)];
        let is_found = binary(first.clone(), "<", Expr::integer(i64::MAX, span));
        branch(is_found, method("max", [best, first]), expr)
    }

    /// The factors as accesses, if their sum is best run as a product.
    fn product(&mut self, factors: Vec<Expr>, indices: &BTreeSet<usize>) -> Option<Vec<Expr>> {
        let is_load = |this: &Self, factor: &Expr| {
            matches!(factor.op, Op::Access(_)) && Element::of(this.model, factor, false).is_load()
        };
        let is_pair = factors.len() == 2 && factors.iter().all(|factor| is_load(self, factor));
        if !(is_pair || are_smaller(&factors, indices)) {
            return None;
        }
        let load = |factor: Expr| if is_load(self, &factor) { factor } else { self.lift_factor(factor) };
        Some(factors.into_iter().map(load).collect())
    }
}

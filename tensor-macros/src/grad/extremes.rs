//! Finds which term of a `min` or a `max`, or which write of `min=` or `max=`, gets the gradient: the first that wins.

use quote::format_ident;
use syn::parse_quote;

use super::adjoint::Adjoint;
use super::sites::{Domain, Located};
use crate::check::build::{binary, block, branch, exact, index, method, reduce};
use crate::check::tree::{Expr, Op, Reducer, Reduction};
use crate::steps::{Step, ordinal};
use crate::syntax::comprehension::Assignment;

impl Adjoint<'_> {
    /// An index that has a single value, unless `len` is zero.
    fn any(&mut self, len: Expr) -> usize {
        let one = Expr::integer(1, len.span);
        self.graph.index(format_ident!("any"), method("min", [len, one]))
    }

    /// Finds the first extreme along the domain's last index. Its table runs along [`any`](Self::any).
    pub fn winner(&mut self, reducer: &Reducer, domain: &Domain, body: &Expr) -> Located {
        let (mut over, span) = (domain.over.clone(), body.span);
        let reduced = over.pop().expect("a reduction has an index");
        let any = self.any(self.graph.lens[reduced].clone());
        over.insert(0, any);
        let value = branch(domain.guard.clone(), body.clone(), Expr::leaf(Op::Identity(reducer.clone()), span));
        // Adding `any`, which is zero, leaves no search to fail where there is nothing to find.
        let value = value.with_index(reduced, &exact(index(reduced, span), "+", index(any, span)));
        let position = reduce(finder(reducer), vec![reduced], value, Expr::truth(span), "the position of the extreme");
        Located { values: vec![(reduced, self.store("winner", &over, position, span))], along: Some(any) }
    }

    /// The same along a range that varies, of which the domain has the longest. Each search runs over its own range.
    pub fn ragged_winner(&mut self, step: &Step, guard: &Expr, domain: &Domain) -> Located {
        let (reduction, span) = (step.value.reduction(), step.value.span);
        let [body, filter, start, end] = [0, 1, 2, 3].map(|n| step.value.args[n].clone());
        let (&counter, over) = domain.over.split_last().expect("a reduction has an index");
        let search = |reducer, value, filter| {
            let args = [value, filter, start.clone(), end.clone()];
            Expr::new(Op::Reduce(Reduction { reducer, ..reduction.clone() }), args, span)
        };
        let has_terms = guard.clone().and(binary(start.clone(), "<", end.clone()));
        let count = |position| branch(has_terms, position, Expr::integer(0, span));
        // An element can be compared with the extreme, which vectorises.
        let winner = if body.peeled().operand().is_some() {
            let term = self.calculus.local();
            let entered = entry(term.read(), step.target.clone(), index(reduction.indices[0], span));
            let first = search(Reducer::Min, block([term.bind(body)], entered), filter);
            let first = exact(method("min", [first, end.clone()]), "-", start.clone());
            self.store_forwards("winner", step, over, if guard.is_truth() { first } else { count(first) })
        } else {
            let value = branch(filter, body, Expr::leaf(Op::Identity(reduction.reducer.clone()), span));
            let position = search(finder(&reduction.reducer), value, Expr::truth(span));
            self.store("winner", over, count(exact(position, "-", start.clone())), span)
        };
        Located { values: vec![(counter, winner)], along: None }
    }

    /// The same along a wide tensor, where it is a mask. A search takes whole rows, so it makes its own.
    pub fn wide_winner(&mut self, reducer: &Reducer, domain: &mut Domain, body: &Expr) {
        let Located { values, along } = self.winner(reducer, domain, &self.graph.spelt_out(body));
        let ((reduced, position), any) = (values[0].clone(), along.expect("a winner may be none"));
        let position = reduce(Reducer::Max, vec![any], position, Expr::truth(body.span), "the position of the extreme");
        let position = self.store("winner", &domain.over[..domain.over.len() - 1], position, body.span);
        domain.guard = domain.guard.clone().and(binary(index(reduced, body.span), "==", position));
    }

    /// The same for the first point of a window that holds its extreme. A guard on its points becomes one on there being
    /// any. The body is an element, so it can be compared. The forward pass finds the winners, and need not keep the body.
    pub fn window_winner(&mut self, step: &Step, domain: &mut Domain, body: &Expr, window: &[usize]) -> Located {
        let turn = ordinal(self.graph, window, body.span);
        let entered = entry(body.clone(), step.target.clone(), turn);
        let first = reduce(Reducer::Min, window.to_vec(), entered, domain.guard.clone(), "the position of the extreme");
        let (mut over, span, is_whole) = (step.over.clone(), body.span, domain.guard.is_truth());
        let lens = window
            .iter()
            .map(|&own| self.graph.lens[own].clone())
            .filter(|len| len.constant().is_none_or(|len| len == 0));
        let may_be_empty = lens.reduce(|least, len| method("min", [least, len]));
        let along = may_be_empty.filter(|_| is_whole).map(|len| self.any(len));
        over.splice(..0, along);
        let points = window.iter().try_fold(1i64, |all, &own| all.checked_mul(self.graph.lens[own].constant()?));
        let (ty, none) = match points.is_some_and(|own| own <= u8::MAX.into()) {
            true => (parse_quote!(::core::primitive::u8), u8::MAX.into()),
            false => (parse_quote!(::core::primitive::i64), i64::MAX),
        };
        let first = Expr::new(Op::Cast(ty), [first], span);
        let stored = self.store_forwards("winner", step, &over, first);
        let mut turn = Expr::new(Op::Widen, [stored], span);
        if !is_whole {
            domain.guard = binary(turn.clone(), "<", Expr::integer(none, span));
        }
        let mut values = Vec::new();
        for &own in window[1..].iter().rev() {
            let len = method("max", [self.graph.lens[own].clone(), Expr::integer(1, span)]);
            values.push((own, exact(turn.clone(), "%", len.clone())));
            turn = exact(turn, "/", len);
        }
        values.push((window[0], turn));
        Located { values, along }
    }

    /// One for the first write of `min=` or `max=` that left its value, and zero for the rest. The old value is first.
    pub fn contest(&mut self, step: &Step, assignment: Assignment, old: usize, gradient: usize) -> Expr {
        let (calculus, span) = (self.calculus, step.value.span);
        let (turn, before) =
            (ordinal(self.graph, &step.over, span), exact(Expr::integer(0, span), "-", Expr::integer(1, span)));
        // The result may have been rounded to a half, so the extremes are found again.
        let best = self.define("best", step.operand(), |result| result.redirected(old));
        self.update(step.target.redirected(best), assignment, step.over.clone(), step.value.clone());
        let first = self.define("first", best, |result| entry(result.redirected(old), result, before.clone()));
        let entered = entry(step.value.clone(), step.target.redirected(best), turn.clone());
        self.update(step.target.redirected(first), Assignment::Min, step.over.clone(), entered);
        self.share_whole(old, |graph, axes| {
            vec![graph.at(gradient, axes), calculus.like(binary(graph.at(first, axes), "==", before))]
        });
        calculus.like(binary(step.target.redirected(first), "==", turn))
    }
}

fn finder(extreme: &Reducer) -> Reducer {
    if matches!(extreme, Reducer::Min) { Reducer::ArgMin } else { Reducer::ArgMax }
}

/// `turn` if `value` is the extreme `result`, and otherwise later than any.
fn entry(value: Expr, result: Expr, turn: Expr) -> Expr {
    let (span, won) =
        (value.span, binary(binary(value.clone(), "==", result), "||", binary(value.clone(), "!=", value)));
    branch(won, turn, Expr::integer(i64::MAX, span))
}

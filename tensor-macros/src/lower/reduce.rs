//! Lowers a reduction: to a product, to a stage with a body, or, failing those, to a loop in its place.

use std::collections::BTreeSet;

use proc_macro2::Span;
use quote::{format_ident, quote};
use syn::{BinOp, Lit};

use super::lift::{Guard, Lowering};
use super::stage::{Element, Stage, Work};
use crate::check::methods::{Method, Typed};
use crate::check::tree::{Expr, Op, Pattern, Reducer, Reduction};

fn factors(expr: Expr) -> Vec<Expr> {
    match expr.op {
        Op::Binary(BinOp::Mul(_)) => expr.args.into_iter().flat_map(factors).collect(),
        Op::Block(true) if expr.args.len() == 1 => expr.args.into_iter().flat_map(factors).collect(),
        _ => vec![expr],
    }
}

/// Whether the text shows that all its arithmetic is on floats: some is, and nothing changes type.
fn is_floating(expr: &Expr) -> bool {
    let keeps_type = match &expr.op {
        Op::Access(_) => return false,
        Op::Method(method) => method.result == Typed::Same,
        op => matches!(
            op,
            Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_)) | Op::Negate | Op::Literal(_) | Op::Capture(_)
        ),
    };
    let shows = matches!(&expr.op, Op::Literal(Lit::Float(_)))
        || matches!(&expr.op, Op::Method(method) if ["Analytic", "Floating"].contains(&method.home));
    keeps_type
        && (shows || expr.args.iter().any(is_floating))
        && !expr.any(|part| matches!(part.op, Op::Cast(_) | Op::If | Op::Block(_)))
}

fn times(left: Expr, right: Expr) -> Expr {
    Expr::binary(BinOp::Mul(Default::default()), left, right)
}

/// The number of combinations of indices whose ranges do not vary.
fn count(indices: &[usize], span: Span) -> Expr {
    indices.iter().map(|&index| Expr::leaf(Op::Len(index), span)).reduce(times).expect("a reduction has an index")
}

impl Lowering<'_> {
    pub fn reduction(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        let Op::Reduce(reduction) = expr.op.clone() else { unreachable!("only a reduction is lowered here") };
        let inside = if reduction.varying.is_empty() { guard.clone() } else { guard.opaque() };
        for n in (1..expr.args.len()).rev() {
            expr.args[n] = self.expr(expr.args[n].clone(), if n == 2 || n == 3 { guard } else { &inside });
        }
        expr.args[0] = self.expr(expr.args[0].clone(), &inside.when(self.model, &expr.args[1]));

        let (span, body) = (expr.span, expr.args[0].clone());
        let with = |this: &mut Self, reducer: Reducer, body: Expr| {
            let args: Vec<_> = [body].into_iter().chain(expr.args[1..].iter().cloned()).collect();
            this.primitive(Expr::new(Op::Reduce(Reduction { reducer, ..reduction.clone() }), args, span), guard)
        };
        let method = |name: &str, arg: Expr| Expr::new(Op::Method(Method::known(name)), [arg], span);
        match &reduction.reducer {
            Reducer::Mean => {
                let count = match expr.args.len() == 2 && expr.args[1].is_truth() {
                    true => count(&reduction.indices, span),
                    false => with(self, Reducer::Total, Expr::integer(1, span)),
                };
                Expr::new(Op::Library(quote!(in_body::mean), false), [with(self, Reducer::Total, body), count], span)
            }
            Reducer::LogSumExp => {
                let shift = Expr::new(
                    Op::Library(quote!(in_body::shift), true),
                    [with(self, Reducer::Max, body.clone())],
                    span,
                );
                let local = self.model.local(format_ident!("__shift", span = Span::mixed_site()));
                let is_loop = matches!(shift.args[0].op, Op::Reduce(_));
                let named = if is_loop { Expr::leaf(Op::Local(local.clone()), span) } else { shift.clone() };
                let total = with(
                    self,
                    Reducer::Total,
                    method("exp", Expr::new(Op::Binary(BinOp::Sub(Default::default())), [body, named.clone()], span)),
                );
                let value = Expr::binary(BinOp::Add(Default::default()), method("ln", total), named);
                if is_loop {
                    Expr::new(
                        Op::Block(true),
                        [Expr::new(Op::Let(Pattern::Bind(local, None), None), [shift], span), value],
                        span,
                    )
                } else {
                    value
                }
            }
            reducer => with(self, reducer.clone(), body),
        }
    }

    /// Lowers a reduction by a monoid, or one that gives a position, whose arguments are lowered.
    fn primitive(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let Op::Reduce(Reduction { reducer, indices: reduced, text, .. }) = &expr.op else {
            unreachable!("only a reduction is lowered here")
        };
        let wraps = is_floating(&expr.args[0])
            || factors(expr.args[0].clone()).iter().all(|factor| matches!(factor.op, Op::Access(_)));
        let Some(condition) = self.condition(&expr, guard, wraps).filter(|_| expr.args.len() == 2) else { return expr };
        let (mut body, filter) = (expr.args[0].clone(), condition.and(expr.args[1].clone()));
        if reducer.gives_position() && !filter.is_truth() {
            return expr;
        }
        if !filter.is_truth() {
            body = Expr::new(Op::If, [filter, body, Expr::leaf(Op::Identity(reducer.clone()), expr.span)], expr.span);
        }
        let kept: BTreeSet<usize> = body.indices().into_iter().filter(|index| !reduced.contains(index)).collect();
        let all: BTreeSet<usize> = kept.iter().chain(reduced).copied().collect();
        self.lift_invariants(&mut body, &all);
        // A temporary over every index exists only a few rows at a time if the first index is kept until the end.
        let is_whole = |part: &Expr| {
            matches!(&part.op, Op::Access(access) if self.model.is_lifted(access.operand)) && part.indices() == all
        };
        if let ([first, rest @ ..], true) = (&reduced[..], kept.is_empty() && reduced.len() > 1 && body.any(is_whole)) {
            let over = |indices: &[usize], body: Expr| {
                let reduction = Reduction {
                    reducer: reducer.clone(),
                    indices: indices.to_vec(),
                    varying: Vec::new(),
                    varied: false,
                    text: text.clone(),
                };
                Expr::new(Op::Reduce(reduction), [body, Expr::truth(expr.span)], expr.span)
            };
            let rows = self.primitive(over(rest, body), &Guard::default());
            return self.primitive(over(&[*first], rows), &Guard::default());
        }
        let (mut work, mut scale) = (Work::Reduce(reducer.clone()), Vec::new());
        if let Some((scalars, factors)) = reducer.adds().then(|| self.product(&body, &all)).flatten() {
            (work, scale, body) = (Work::Product(reducer.clone()), scalars, Expr::new(Op::Tuple, factors, expr.span));
        } else if reducer.adds()
            && matches!(body.op, Op::Method(method) if method.name == "powi")
            && body.args[1].constant() == Some(2)
        {
            (work, body) = (Work::Reduce(Reducer::Squares), body.args.swap_remove(0));
        }
        let total = self.temporary(&kept, &expr);
        let text = format!("{} = {text}", total.text());
        self.stages.push(Stage::new(
            self.model,
            text,
            [kept.into_iter().collect(), reduced.clone()],
            &total,
            work,
            body,
        ));
        scale.into_iter().rev().fold(total, |total, scalar| {
            Expr::new(Op::Library(quote!(in_body::scaled), true), [scalar, total, count(reduced, expr.span)], expr.span)
        })
    }

    /// If the sum of `body` is best run as a product: its factors that are scalars, and the others, as accesses.
    fn product(&mut self, body: &Expr, indices: &BTreeSet<usize>) -> Option<(Vec<Expr>, Vec<Expr>)> {
        let (scalars, factors): (Vec<_>, Vec<_>) = factors(body.clone()).into_iter().partition(Expr::is_fixed);
        let is_load = |this: &Self, factor: &Expr| {
            matches!(factor.op, Op::Access(_)) && Element::of(this.model, factor, false).is_direct()
        };
        // A factor with every index is as large as the whole loop, so nothing is gained by storing it or by pairing.
        let all_smaller = factors.iter().all(|factor| factor.indices().len() < indices.len());
        let is_pair = factors.len() == 2 && factors.iter().all(|factor| is_load(self, factor));
        if !(is_pair || (all_smaller && (2..=32).contains(&factors.len()))) {
            return None;
        }
        Some((
            scalars,
            factors.into_iter().map(|factor| if is_load(self, &factor) { factor } else { self.lift(factor) }).collect(),
        ))
    }
}

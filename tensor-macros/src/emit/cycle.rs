//! Gives rustc a start on the element type of a recurrence, which would otherwise follow only from itself.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::BinOp;

use super::expr::{Emitter, numbered, private};
use crate::check::body::compares;
use crate::check::methods::Typed;
use crate::check::tree::{Expr, Local, Op, Pattern, Reducer};
use crate::syntax::tokens::generated;

/// Finds expressions that have the types of others, and read none of the operands whose types are `open`.
struct Samples<'a> {
    open: &'a BTreeSet<usize>,
    /// That of each operand that follows from the states, and of each variable that has one.
    operands: &'a BTreeMap<usize, Expr>,
    variables: BTreeMap<usize, Expr>,
}

impl Samples<'_> {
    fn of(&mut self, expr: &Expr) -> Option<Expr> {
        let span = expr.span;
        let any = |ty| Expr::new(Op::Ascribe(ty), [Expr::leaf(Op::Zero, span)], span);
        let with = |args: Vec<Option<Expr>>| {
            Some(Expr::new(expr.op.clone(), args.into_iter().collect::<Option<Vec<_>>>()?, span))
        };
        match &expr.op {
            Op::Access(access) if self.open.contains(&access.operand) => self.of(expr.args.get(access.modes.len())?),
            Op::Access(access) if self.operands.contains_key(&access.operand) => {
                self.operands.get(&access.operand).cloned()
            }
            Op::Access(access) => {
                let name = format_ident!("{}", numbered("t", access.operand), span = generated(span));
                Some(Expr::new(Op::Library(quote!(stage::sample), false), [Local { id: 0, name }.read()], span))
            }
            Op::Literal(_) | Op::Generic(_, Some(_)) | Op::Capture(_) | Op::Constant(_) | Op::Outside(_) => {
                Some(expr.clone())
            }
            Op::Index(_) | Op::Len(_) | Op::Widen | Op::Exact(_) => Some(Expr::integer(0, span)),
            Op::Cast(ty) | Op::Ascribe(ty) => Some(any(ty.clone())),
            Op::Local(local) => self.variables.get(&local.id).cloned(),
            Op::Reduce(own) if own.reducer.gives_position() => Some(Expr::integer(0, span)),
            Op::Reduce(own) if matches!(own.reducer, Reducer::Var) => None,
            Op::Reduce(_) | Op::Negate | Op::Not | Op::Returning | Op::Binary(BinOp::Shl(_) | BinOp::Shr(_)) => {
                self.of(&expr.args[0])
            }
            Op::Binary(op) if compares(op) => Some(Expr::truth(span)),
            // A real number may stand beside a complex one, so both sides count where they can.
            Op::Binary(_) => match [self.of(&expr.args[0]), self.of(&expr.args[1])] {
                [Some(only), None] | [None, Some(only)] => Some(only),
                both => with(both.into()),
            },
            Op::Method(method) if method.result == Typed::Same => {
                let alike =
                    [Typed::Same].iter().chain(method.parameters).zip(&expr.args).filter(|own| *own.0 == Typed::Same);
                let changes_type = ["re", "im", "abs", "norm", "norm_sqr", "arg"].contains(&method.name);
                let first = alike.filter_map(|own| self.of(own.1)).reduce(|_, later| later);
                if changes_type { with(vec![first]) } else { first }
            }
            Op::Method(_) | Op::Call(_) | Op::Library(..) | Op::Tuple | Op::Member(_) => {
                with(expr.args.iter().map(|arg| self.of(arg)).collect())
            }
            Op::If | Op::Match(_) => {
                let values = expr.args.iter().skip(if matches!(expr.op, Op::If) { 1 } else { 2 });
                let values = values.step_by(if matches!(expr.op, Op::If) { 1 } else { 2 });
                let is_open = |own: &&Expr| own.any(|part| part.operand().is_some_and(|own| self.open.contains(&own)));
                let (open, closed): (Vec<_>, Vec<_>) = values.partition(is_open);
                closed.into_iter().chain(open).find_map(|own| self.of(own))
            }
            Op::Block(true) => {
                for statement in &expr.args {
                    if let (Op::Let(Pattern::Bind(local, _), ty), [value]) = (&statement.op, &statement.args[..]) {
                        let sample = ty.clone().map(any).or_else(|| self.of(value)).filter(is_small);
                        self.variables.extend(sample.map(|sample| (local.id, sample)));
                    }
                }
                self.of(expr.args.last()?)
            }
            _ => None,
        }
    }
}

/// Values that are made of other values could double with each `let`.
fn is_small(sample: &Expr) -> bool {
    let mut nodes = 0;
    sample.visit(&mut |_| nodes += 1);
    nodes <= 64
}

impl Emitter<'_> {
    /// Ties each tensor that a recurrence reads before it makes it to the type of its formula without those reads.
    pub fn break_cycles(&self, recurrence: usize) -> TokenStream {
        let definitions = Vec::from_iter(self.model.steps(recurrence).filter(|own| own.defines));
        let mut open = BTreeSet::from_iter(definitions.iter().filter_map(|own| own.destination.operand()));
        open.retain(|&own| self.model.operands[own].stored.is_none());
        let (mut code, mut operands) = (TokenStream::new(), BTreeMap::new());
        while let Some((operand, sample)) = definitions.iter().find_map(|statement| {
            let operand = statement.destination.operand().filter(|own| open.contains(own))?;
            Some((
                operand,
                Samples { open: &open, operands: &operands, variables: BTreeMap::new() }.of(&statement.value)?,
            ))
        }) {
            open.remove(&operand);
            let is_read = |own: &Expr| own.any(|part| part.operand() == Some(operand));
            let is_state =
                self.model.steps(recurrence).any(|own| own.unfinished.contains(&operand) && is_read(&own.value));
            if !is_state && is_small(&sample) {
                operands.insert(operand, sample);
            } else {
                let (span, cx) = (self.model.operands[operand].span, private("cx"));
                let (rt, types, sample) = (self.runtime(span), numbered("t", operand), self.expr(&sample));
                code.extend(quote_spanned!(generated(span)=> #rt::stage::would_give(#types, |#cx| #sample);));
            }
        }
        code
    }
}

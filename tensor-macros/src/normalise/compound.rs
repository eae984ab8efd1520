//! `mean` and `logsumexp`, in terms of other reductions. `by` reduces a body over the same ranges and filter.

use proc_macro2::Span;
use quote::quote;

use crate::check::build::{binary, method};
use crate::check::tree::{Expr, Local, Op, Reducer};

/// What is wanted of a formula.
#[derive(Clone, Copy)]
pub enum Purpose {
    Value,
    Derivative,
}

/// `count` is the number of terms, if that is known without counting them.
pub fn mean(body: Expr, count: Option<Expr>, span: Span, mut by: impl FnMut(Reducer, Expr) -> Expr) -> Expr {
    let count = count.unwrap_or_else(|| by(Reducer::Total, Expr::integer(1, span)));
    Expr::new(Op::Library(quote!(in_body::mean), false), [by(Reducer::Total, body), count], span)
}

/// The terms are shifted by the largest, which `variable` holds unless a temporary does.
pub fn log_sum_exp(
    body: Expr,
    variable: Local,
    purpose: Purpose,
    span: Span,
    mut by: impl FnMut(Reducer, Expr) -> Expr,
) -> Expr {
    let mut top = by(Reducer::Max, body.clone());
    let is_stored = top.operand().is_some();
    if let Purpose::Value = purpose {
        top = Expr::new(Op::Library(quote!(in_body::shift), true), [top], span);
    }
    let mut shift = if is_stored { top.clone() } else { Expr::leaf(Op::Local(variable.clone()), span) };
    let shifted = match purpose {
        Purpose::Value => binary(body, "-", shift.clone()).at(span),
        Purpose::Derivative => {
            // What is subtracted cancels, so it has no derivative.
            shift = method("__detached", [shift]);
            method("__below", [body, shift.clone()])
        }
    };
    let value = binary(method("ln", [by(Reducer::Total, method("exp", [shifted]))]), "+", shift);
    if is_stored { value } else { Expr::new(Op::Block(true), [variable.bind(top), value], span) }
}

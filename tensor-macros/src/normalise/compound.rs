//! `mean`, `var` and `logsumexp`, in terms of other reductions. `by` reduces a body over the same ranges and filter.

use proc_macro2::Span;
use quote::quote;

use crate::check::build::{binary, block, method};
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

/// The mean square of the distances from the mean, which `variable` holds unless a temporary does. The
/// mean is rounded to the precision of the values, which may be as coarse as their spread, so what is left of it in those
/// distances is taken out again.
pub fn variance(
    body: Expr,
    count: Option<Expr>,
    variable: Local,
    purpose: Purpose,
    mut by: impl FnMut(Reducer, Expr) -> Expr,
) -> Expr {
    let span = body.span;
    let count = count.unwrap_or_else(|| by(Reducer::Total, Expr::integer(1, span)));
    let mut average = |body| mean(body, Some(count.clone()), span, &mut by);
    let mut centre = average(body.clone());
    let is_stored = centre.args[0].operand().is_some();
    if let Purpose::Derivative = purpose {
        // The result is the same wherever the distances are from.
        centre = method("__detached", [centre]);
    }
    let distance = binary(body, "-", if is_stored { centre.clone() } else { variable.read() }).at(span);
    if is_stored && matches!(purpose, Purpose::Derivative) {
        // Taken out of each distance, it needs no derivative either.
        let offset = method("__detached", [average(distance.clone())]);
        return average(method("norm_sqr", [binary(distance, "-", offset).at(span)]));
    }
    let [squares, offset] = [method("norm_sqr", [distance.clone()]), distance].map(&mut average);
    let spread = binary(squares, "-", method("norm_sqr", [offset]));
    block((!is_stored).then(|| variable.bind(centre)), method("__maximum", [spread, Expr::leaf(Op::Zero, span)]))
}

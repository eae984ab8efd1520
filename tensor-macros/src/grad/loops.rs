//! Writes the reductions that remain inside a body as loops, which can be differentiated like any others.

use super::calculus::Calculus;
use crate::check::build::{block, method, when};
use crate::check::tree::{Expr, Loop, Op, Pattern, Reducer};
use crate::normalise::compound::{Purpose, log_sum_exp, mean, variance};
use crate::steps::graph::Graph;

pub fn as_loops(graph: &Graph, calculus: &Calculus, mut body: Expr) -> Expr {
    body.rewrite(&mut |expr| {
        if let Op::Reduce(reduction) = &expr.op
            && !reduction.reducer.is_discrete()
        {
            let (body, span) = (expr.args[0].clone(), expr.args[0].span);
            let by = |reducer, body| fold(graph, calculus, expr, reducer, body);
            *expr = match &reduction.reducer {
                Reducer::Mean => mean(body, None, span, by),
                Reducer::Var => variance(body, None, calculus.local(), Purpose::Derivative, by),
                Reducer::LogSumExp => log_sum_exp(body, calculus.local(), Purpose::Derivative, span, by),
                reducer => by(reducer.clone(), body),
            };
        }
    });
    body
}

/// The loops of a reduction, with this reducer and this body in place of its own.
fn fold(graph: &Graph, calculus: &Calculus, expr: &Expr, reducer: Reducer, body: Expr) -> Expr {
    let (reduction, args) = (expr.reduction(), &expr.args);
    let (total, span) = (calculus.local(), body.span);
    calculus.totals.borrow_mut().insert(total.id);
    let both = [total.read(), body];
    let combined = match &reducer {
        Reducer::Min => method("minimum", both),
        Reducer::Max => method("maximum", both),
        Reducer::Prod | Reducer::Product => method("wrapping_mul", both),
        Reducer::Ufunc(path) => Expr::new(Op::Call(path.clone()), both, span),
        _ => method("wrapping_add", both),
    };
    let innermost = when(args[1].clone(), total.assign(combined));
    let loops = reduction.indices.iter().rev().fold(innermost, |inside, &index| {
        let [start, end] = match reduction.varying.iter().position(|&own| own == index) {
            Some(n) => [2, 3].map(|bound| args[2 * n + bound].clone()),
            None => [Expr::integer(0, span), graph.lens[index].clone()],
        };
        let variable = calculus.local();
        let inside = Expr::new(Op::Block(false), [inside.with_index(index, &variable.read())], span);
        let repeat = Loop { label: None, variable: Pattern::Bind(variable, None), inclusive: false, reversed: false };
        Expr::new(Op::For(repeat), [start, end, inside], span)
    });
    block([total.bind_mut(Expr::leaf(Op::Identity(reducer), span)), loops], total.read())
}

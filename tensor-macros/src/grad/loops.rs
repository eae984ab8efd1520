//! Writes the reductions that remain inside a body as loops, which can be differentiated like any others.

use super::calculus::Calculus;
use super::graph::Graph;
use super::steps::is_discrete;
use crate::check::build::{block, method, when};
use crate::check::tree::{Expr, Loop, Op, Pattern, Reducer, Reduction};
use crate::normalise::compound::{Purpose, log_sum_exp, mean};

pub fn as_loops(graph: &Graph, calculus: &Calculus, mut body: Expr) -> Expr {
    body.rewrite(&mut |expr| {
        if let Op::Reduce(reduction) = &expr.op
            && !is_discrete(&reduction.reducer)
        {
            *expr = Fold { graph, calculus, reduction, args: &expr.args }.whole();
        }
    });
    body
}

struct Fold<'a> {
    graph: &'a Graph,
    calculus: &'a Calculus,
    reduction: &'a Reduction,
    args: &'a [Expr],
}

impl Fold<'_> {
    fn whole(&self) -> Expr {
        let (body, span) = (self.args[0].clone(), self.args[0].span);
        let by = |reducer, body| self.by(reducer, body);
        match &self.reduction.reducer {
            Reducer::Mean => mean(body, None, span, by),
            Reducer::LogSumExp => log_sum_exp(body, self.calculus.local(), Purpose::Derivative, span, by),
            reducer => self.by(reducer.clone(), body),
        }
    }

    fn by(&self, reducer: Reducer, body: Expr) -> Expr {
        let (total, span) = (self.calculus.local(), body.span);
        self.calculus.totals.borrow_mut().insert(total.id);
        let both = [total.read(), body];
        let combined = match &reducer {
            Reducer::Min => method("minimum", both),
            Reducer::Max => method("maximum", both),
            Reducer::Prod | Reducer::Product => method("wrapping_mul", both),
            Reducer::Ufunc(path) => Expr::new(Op::Call(path.clone()), both, span),
            _ => method("wrapping_add", both),
        };
        let innermost = when(self.args[1].clone(), total.assign(combined));
        let loops = self.reduction.indices.iter().rev().fold(innermost, |inside, &index| {
            let [start, end] = match self.reduction.varying.iter().position(|&own| own == index) {
                Some(n) => [2, 3].map(|bound| self.args[2 * n + bound].clone()),
                None => [Expr::integer(0, span), self.graph.lens[index].clone()],
            };
            let variable = self.calculus.local();
            let inside = Expr::new(Op::Block(false), [inside.with_index(index, &variable.read())], span);
            let repeat =
                Loop { label: None, variable: Pattern::Bind(variable, None), inclusive: false, reversed: false };
            Expr::new(Op::For(repeat), [start, end, inside], span)
        });
        block([total.bind_mut(Expr::leaf(Op::Identity(reducer), span)), loops], total.read())
    }
}

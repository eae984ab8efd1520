//! The walk that finds what can leave an expression, innermost first.

use proc_macro2::Span;
use quote::format_ident;

use super::compound::{Purpose, log_sum_exp, mean, variance};
use super::guard::Guard;
use super::inline::inline_first;
use crate::check::model::Model;
use crate::check::tree::{Expr, Op, Reducer, Reduction};

/// A pass that makes temporaries of reductions. It says how one is made, and the walk says of what, and when.
pub trait Hoist {
    const PURPOSE: Purpose;

    fn model(&mut self) -> &mut Model;

    /// The number of combinations of indices whose ranges do not vary.
    fn count(&self, indices: &[usize], span: Span) -> Expr;

    /// Hoists a reduction as it was written, by way of [`terms`](Self::terms) and [`decompose`](Self::decompose).
    fn reduction(&mut self, expr: Expr, guard: &Guard) -> Expr;

    /// Gives the access to a temporary that holds a reduction, or the reduction itself if it cannot leave. It is one
    /// by a monoid or one that gives a position, and its arguments are hoisted already.
    fn primitive(&mut self, expr: Expr, guard: &Guard) -> Expr;

    /// What stands for an access, whose subscripts have lost their reductions already.
    fn element(&mut self, access: Expr, _guard: &Guard) -> Expr {
        access
    }

    /// What is left of an expression when all that can leave it has.
    fn expr(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        if let Op::Reduce(_) = expr.op {
            return self.reduction(expr, guard);
        }
        for n in 0..expr.args.len() {
            let own = guard.of_argument(self.model(), &expr, n);
            expr.args[n] = self.expr(expr.args[n].clone(), &own);
            if let Op::Block(_) = expr.op {
                inline_first(self.model(), &mut expr.args[n..]);
            }
        }
        if let Op::Access(_) = &expr.op {
            return self.element(expr, guard);
        }
        expr
    }

    /// Hoists from the filter and the body of a reduction.
    fn terms(&mut self, expr: &mut Expr, guard: &Guard) {
        let inside = guard.inside(expr.reduction());
        expr.args[1] = self.expr(expr.args[1].clone(), &inside);
        let filtered = inside.when(self.model(), &expr.args[1]);
        expr.args[0] = self.expr(expr.args[0].clone(), &filtered);
    }

    /// Hoists a reduction as one or two [primitive](Self::primitive) ones.
    fn decompose(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let (reduction, span) = (expr.reduction(), expr.span);
        let by = |this: &mut Self, reducer, body| {
            let args = Vec::from_iter([body].into_iter().chain(expr.args[1..].iter().cloned()));
            this.primitive(Expr::new(Op::Reduce(Reduction { reducer, ..reduction.clone() }), args, span), guard)
        };
        let is_whole = expr.args.len() == 2 && expr.args[1].is_truth();
        let count = |this: &Self| is_whole.then(|| this.count(&reduction.indices, span));
        let variable = |this: &mut Self| this.model().local(format_ident!("__shift", span = Span::mixed_site()));
        match reduction.reducer {
            Reducer::Mean => mean(expr.args[0].clone(), count(self), span, |reducer, body| by(self, reducer, body)),
            Reducer::Var => {
                let (count, variable) = (count(self), variable(self));
                variance(expr.args[0].clone(), count, variable, Self::PURPOSE, |reducer, body| by(self, reducer, body))
            }
            Reducer::LogSumExp => {
                let variable = variable(self);
                log_sum_exp(expr.args[0].clone(), variable, Self::PURPOSE, span, |reducer, body| {
                    by(self, reducer, body)
                })
            }
            _ => self.primitive(expr, guard),
        }
    }
}

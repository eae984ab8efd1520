//! The derivative of a product of many values by one of them, which is the product of the others.

use super::adjoint::Adjoint;
use super::calculus::{Calculus, Factor};
use super::product::extend;
use super::sites::Domain;
use crate::check::build::{binary, branch, reduce};
use crate::check::tree::{Expr, Reducer};
use crate::steps::Step;
use crate::syntax::comprehension::Assignment;

impl Adjoint<'_> {
    /// The product of a `prod`'s values but this one, even if some are zero or the whole product is out of range.
    pub fn others(&mut self, step: &Step, domain: &Domain, value: Expr) -> [Factor; 3] {
        let (calculus, span) = (self.calculus, value.span);
        let mut total = |name: &str, reducer: Reducer, term: Expr| {
            let reduced = domain.over[step.over.len()..].to_vec();
            let total = reduce(reducer, reduced, term, domain.guard.clone(), "the product without its zeros");
            self.store(name, &step.over, total, span)
        };
        let (count, factor) = (zero_count(calculus, &value), nonzero(calculus, &value));
        let zeros = total("zeros", Reducer::Total, count.clone());
        let rest = total("rest", Reducer::Ufunc(calculus.path("extended_product", span)), extend(factor.clone()));
        [Factor::Share(calculus.like(binary(zeros, "==", count))), Factor::Extended(rest), Factor::Divisor(factor)]
    }

    /// The product of the other values that are multiplied into the same element as `value`, even if some are zero.
    pub fn cofactor(&mut self, step: &Step, domain: &Domain, value: Expr, old: usize, gradient: usize) -> [Factor; 3] {
        let (calculus, span) = (self.calculus, value.span);
        let first = |element: &Expr| calculus.like(element.redirected(old));
        let zeros = self.define("zeros", gradient, |element| zero_count(calculus, &first(&element)));
        let rest = self.define("rest", gradient, |element| nonzero(calculus, &first(&element)));
        let (guarded, over) = (branch(domain.guard.clone(), value.clone(), calculus.constant(1.0, span)), &domain.over);
        self.update(step.target.redirected(zeros), Assignment::Add, over.clone(), zero_count(calculus, &guarded));
        self.update(step.target.redirected(rest), Assignment::Mul, over.clone(), nonzero(calculus, &guarded));
        let others = |element: &Expr, value: &Expr| {
            let is_alone = calculus.like(binary(element.redirected(zeros), "==", zero_count(calculus, value)));
            [
                Factor::Share(is_alone),
                Factor::Ready(element.redirected(rest)),
                Factor::Divisor(nonzero(calculus, value)),
            ]
        };
        self.share_whole(old, |graph, axes| {
            let element = graph.at(gradient, axes);
            let factors = [Factor::Ready(element.clone())].into_iter().chain(others(&element, &first(&element)));
            vec![calculus.product(factors.collect(), span)]
        });
        others(&step.target, &value)
    }
}

/// One for zero, and zero for anything else.
fn zero_count(calculus: &Calculus, value: &Expr) -> Expr {
    calculus.like(binary(value.clone(), "==", calculus.constant(0.0, value.span)))
}

/// A value, with one in place of zero.
fn nonzero(calculus: &Calculus, value: &Expr) -> Expr {
    let [zero, one] = [0.0, 1.0].map(|number| calculus.constant(number, value.span));
    branch(binary(value.clone(), "==", zero), one, value.clone())
}

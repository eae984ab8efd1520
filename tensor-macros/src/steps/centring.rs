//! Finds a variance that is written by hand. The mean is where the sum of the squared distances is least, so that has no
//! derivative by it, and the backward pass need not sum the distances to find zero.

use syn::BinOp;

use super::Steps;
use crate::check::build::{index, method};
use crate::check::tree::{Expr, Op};
use crate::normalise::Hoist;
use crate::syntax::tokens::text;

/// The body of a sum over whole ranges.
fn terms(sum: &Expr) -> Option<&Expr> {
    match (&sum.op, &sum.args[..]) {
        (Op::Reduce(own), [body, filter]) if own.reducer.adds() && filter.is_truth() => Some(body),
        _ => None,
    }
}

impl Steps {
    /// Whether `centre` is the mean of `value` along some indices.
    fn is_mean(&self, centre: &Expr, value: &Expr, along: &[usize]) -> Option<()> {
        let mean = self.definition(centre).unwrap_or_else(|| centre.clone());
        let Expr { op: Op::Library(function, _), args, .. } = mean.peeled() else { return None };
        let sum = self.definition(args.first().filter(|_| text(function) == "in_body::mean")?)?;
        let (body, own) = (terms(&sum)?, &sum.reduction().indices);
        let len = |index: &usize| self.graph.lens[*index].key();
        let names = Vec::from_iter(own.iter().zip(along).map(|(&own, &ours)| (own, index(ours, sum.span))));
        let is_alike = own.iter().map(len).eq(along.iter().map(len)) && args[1].is_same(&self.count(own, sum.span));
        let is_fixed = along.iter().all(|own| !centre.indices().contains(own));
        (is_alike && is_fixed && body.clone().renamed(&names).peeled().is_same(value.peeled())).then_some(())
    }

    /// Takes the derivative away from the centre of a sum of squared distances from their mean.
    pub(super) fn detach_centre(&self, sum: &mut Expr) -> Option<()> {
        let square = terms(sum)?.peeled();
        let distance = match (&square.op, &square.args[..]) {
            (Op::Binary(BinOp::Mul(_)), [left, right]) if left.is_same(right) => left,
            _ => &square.call_of("powi").filter(|args| args[1].constant() == Some(2))?[0],
        };
        let distance = distance.peeled().clone();
        let (Op::Binary(BinOp::Sub(_)), [value, centre]) = (&distance.op, &distance.args[..]) else { return None };
        self.is_mean(centre, value, &sum.reduction().indices)?;
        let mut detached = distance.clone();
        detached.args[1] = method("__detached", [centre.clone()]);
        sum.args[0].replace(&|part| part.is_same(&distance), &detached);
        Some(())
    }
}

//! Sums a share over its domain: as a product of tensors where that is faster, and otherwise with its factors kept in range.

use std::collections::BTreeSet;

use proc_macro2::Span;
use syn::BinOp;

use super::adjoint::{Adjoint, Share};
use super::calculus::Factor;
use super::product::Product;
use super::sites::Domain;
use crate::check::build::{binary, branch, reduce};
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Op, Reducer, Shortcut};

impl Adjoint<'_> {
    /// A share's product, summed over its domain. If it is for a wide tensor, `within` has the indices of that, and the
    /// conditions under which it is evaluated.
    pub(super) fn total(&mut self, share: Share, span: Span, within: Option<(&[usize], &Conjuncts)>) -> Expr {
        let (Share { domain: Domain { over, guard }, factors, masked, is_wide, .. }, calculus) = (share, self.calculus);
        if over.is_empty() {
            return branch(guard, calculus.product(factors, span), calculus.constant(0.0, span));
        }
        let gradient = factors[0].expr().clone();
        let is_summed = |factor: &Factor| {
            let is_free = is_wide && factor.expr().is_fixed() && !factor.expr().any(Expr::divides);
            !(guard.is_truth() || is_free) || factor.expr().indices().iter().any(|own| over.contains(own))
        };
        let (mut inside, mut outside): (Vec<_>, Vec<_>) = factors.into_iter().partition(is_summed);
        let (apart, fixed): (Vec<_>, Vec<_>) = inside.iter().cloned().flat_map(parted).partition(is_summed);
        // Where the gradient is zero because a branch was not taken, the other factor may be anything.
        let skips = masked && guard.is_truth() && apart.len() == 2 && apart[0].expr().is_same(&gradient);
        let contracts = (!masked || skips) && is_contraction(&apart);
        if contracts {
            inside = apart;
            outside.extend(fixed);
        }
        // A product that lacks some of its multipliers can be out of range where the whole one is not.
        let unbounded = |factors: &[Factor]| Product::new(calculus, factors.to_vec(), span).unbounded();
        let divisors = outside.iter().filter(|factor| matches!(factor, Factor::Divisor(_))).count();
        if !contracts && unbounded(&inside) + usize::from(unbounded(&outside) > divisors) > 2 {
            inside.append(&mut outside);
        }
        let order = window_order(&inside, &over);
        let term = match contracts {
            true => inside.into_iter().map(|factor| self.load(factor)).reduce(|left, right| binary(left, "*", right)),
            false => Some(calculus.product(inside, span)),
        };
        let mut sum =
            reduce(Reducer::Total, over, term.expect("a contraction has factors"), guard, "the sum of a gradient");
        if let (Op::Reduce(reduction), true) = (&mut sum.op, contracts && skips) {
            reduction.shortcut = Some(Shortcut::ZeroFactor(0));
            sum.args[1] = binary(gradient, "!=", calculus.constant(0.0, span));
        }
        let sum = match (order, within) {
            (Some(order), _) => self.store("window", &order, sum, span),
            (None, Some((axes, support))) => self.store_wide(sum, axes, support),
            (None, None) => sum,
        };
        calculus.product([Factor::Ready(sum)].into_iter().chain(outside).collect(), span)
    }

    /// A factor of a contraction. An access stays one, to a tensor that has the type of gradients.
    fn load(&mut self, factor: Factor) -> Expr {
        match &factor {
            Factor::Primal(expr @ Expr { op: Op::Access(access), .. }) if expr.args.len() == access.modes.len() => {
                let known = self.backward.converted.iter().find(|(_, source)| **source == access.operand);
                let name = self.graph.model.operands[access.operand].name.clone();
                let converted =
                    known.map(|(&converted, _)| converted).unwrap_or_else(|| self.graph.stand_in(name, access.operand));
                self.backward.converted.insert(converted, access.operand);
                let support = self.graph.supports.get(&access.operand).cloned();
                self.graph.supports.extend(support.map(|own| (converted, own)));
                expr.redirected(converted)
            }
            _ => {
                let span = factor.expr().span;
                self.calculus.product(vec![factor], span)
            }
        }
    }
}

/// The factors of a factor that has more indices than any of those, and so should not be formed.
fn parted(factor: Factor) -> Vec<Factor> {
    match factor {
        Factor::Primal(expr) if matches!(expr.op, Op::Binary(BinOp::Mul(_))) => {
            let (count, parts) = (expr.indices().len(), expr.args.iter().cloned().map(Factor::Primal).flat_map(parted));
            let (fixed, mut parts): (Vec<_>, Vec<_>) = parts.partition(|own| own.expr().indices().is_empty());
            if parts.iter().any(|own| own.expr().indices().len() == count) {
                return vec![Factor::Primal(expr)];
            }
            parts.extend(fixed);
            parts
        }
        _ => vec![factor],
    }
}

/// Whether the sum of a product reuses its factors, so that it runs faster as plain multiplications.
pub(super) fn is_contraction(factors: &[Factor]) -> bool {
    let sets: Vec<_> = factors.iter().map(|factor| factor.expr().indices()).collect();
    let all: BTreeSet<usize> = sets.iter().flatten().copied().collect();
    let is_pair = factors.len() == 2 && sets[0] != sets[1] && factors.iter().all(|own| own.expr().operand().is_some());
    is_pair || (factors.len() > 1 && sets.iter().all(|own| *own != all))
}

/// The order in which to store the gradient of a convolution's weights, or of a strided one's image. Their own ends
/// in the window or its phase, which is too short for vectors, so this one ends in the indices that only the gradient has.
/// Where each channel has its own weights, it is the gradient's order, with the window before the positions.
fn window_order(factors: &[Factor], summed: &[usize]) -> Option<Vec<usize>> {
    let [Factor::Ready(gradient), image] = factors else { return None };
    let kept = |expr: &Expr| Vec::from_iter(expr.indices().into_iter().filter(|own| !summed.contains(own)));
    let (image, outer) = (Some(image.expr()).filter(|image| image.operand().is_some())?, kept(gradient));
    let window = Vec::from_iter(image.args.iter().filter(|subscript| subscript.indices().len() > 1).flat_map(kept));
    let (shared, own): (Vec<_>, Vec<_>) = kept(image).into_iter().partition(|own| outer.contains(own));
    let (window, own): (Vec<_>, Vec<_>) = own.into_iter().partition(|own| window.contains(own));
    let lanes = Vec::from_iter(outer.into_iter().filter(|own| !shared.contains(own)));
    (gradient.operand().is_some() && !window.is_empty() && !lanes.is_empty()).then_some(())?;
    if !own.is_empty() || shared.is_empty() {
        return Some([shared, own, window, lanes].concat());
    }
    let (mut order, mut window) = (Vec::new(), Some(window));
    for subscript in &gradient.args {
        order.extend(window.take_if(|_| subscript.indices().len() > 1).into_iter().flatten());
        order.extend(Vec::from_iter(kept(subscript).into_iter().filter(|own| !order.contains(own))));
    }
    window.is_none().then_some(order)
}

//! The gradient of a wide tensor is zero outside the masks that all its readers have. What is made from it keeps those.

use super::adjoint::{Adjoint, Share};
use crate::check::build::{binary, index};
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Mode, Op};
use crate::steps::bare;

/// Takes out of the guards of some shares the conditions that they all start with, but for those on summed indices.
pub fn take_support(shares: &mut [Share]) -> Conjuncts {
    let guards = Vec::from_iter(shares.iter().map(|share| Conjuncts::of(&share.domain.guard, true)));
    let is_outer =
        |own: &Expr| shares.iter().all(|share| share.domain.over.iter().all(|index| !own.indices().contains(index)));
    let is_common = |own: &&Expr| is_outer(own) && guards.iter().all(|guard| guard.implies(own));
    // A comparison of indices cannot fault, so it need not wait for those before it.
    let is_free = |own: &&Expr| !own.any(|part| part.operand().is_some() || part.divides());
    let first = guards.first().map_or(&[][..], |own| &own.0);
    let leading = first.iter().take_while(is_common).count();
    let support = Conjuncts(
        first[..leading].iter().chain(first[leading..].iter().filter(is_common).filter(is_free)).cloned().collect(),
    );
    for (share, guard) in shares.iter_mut().zip(guards).filter(|_| !support.is_empty()) {
        share.domain.guard = guard.beyond(&support).to_expr(&share.element);
    }
    support
}

impl Adjoint<'_> {
    /// Makes a share run over the axes of a wide tensor, where its own indices only happen to have their lengths.
    pub(super) fn align(&mut self, share: &mut Share, operand: usize) {
        let is_checked =
            matches!(&share.element.op, Op::Access(own) if own.modes.iter().all(|&own| own == Mode::Checked));
        let subscripts = share.element.args.iter().map(bare).collect::<Option<Vec<_>>>();
        let Some(subscripts) = subscripts.filter(|_| is_checked && self.graph.is_wide(operand)) else { return };
        for (axis, &old) in subscripts.iter().enumerate() {
            let whole = self.graph.model.operands[operand].axes[axis];
            if !self.graph.has_same_len(old, whole) && subscripts.iter().filter(|&&own| own == old).count() == 1 {
                let new = self.graph.fresh_axes(operand)[axis];
                share.replace(old, new);
                let is_inside = binary(index(new, share.element.span), "<", self.graph.lens[old].clone());
                share.domain.guard = is_inside.and(share.domain.guard.clone());
            }
        }
    }

    /// Stores a sum that is part of the gradient of a wide tensor, so that what is left of that is elementwise.
    pub(super) fn store_wide(&mut self, sum: Expr, axes: &[usize], support: &Conjuncts) -> Expr {
        let (span, sum) = (sum.span, self.graph.where_used(sum.clone(), &support.to_expr(&sum)));
        let over = Vec::from_iter(axes.iter().copied().filter(|own| sum.indices().contains(own)));
        let access = self.store("part", &over, sum, span);
        let operand = access.operand().expect("it is an access");
        self.graph.model.operands[operand].policy.is_wide = over.len() == axes.len();
        access
    }
}

//! The conditions under which an expression is evaluated, and which of them it keeps when it is hoisted.

use syn::BinOp;

use crate::check::affine::Affine;
use crate::check::model::{Model, Range};
use crate::check::tree::{Expr, Mode, Op, Reduction};

/// When an expression is evaluated.
#[derive(Clone, Default)]
pub struct Guard {
    /// Conditions that can be evaluated in any statement.
    conditions: Vec<Expr>,
    /// Whether there are others too, which cannot leave the body.
    opaque: bool,
}

impl Guard {
    pub fn is_conditional(&self) -> bool {
        self.opaque || !self.conditions.is_empty()
    }

    fn opaque_if(&self, opaque: bool) -> Self {
        Self { opaque: self.opaque || opaque, ..self.clone() }
    }

    pub fn when(&self, model: &Model, condition: &Expr) -> Self {
        let mut guard = self.opaque_if(model.is_local(condition) || condition.jumps());
        guard.conditions.extend((!guard.opaque && !condition.is_truth()).then(|| condition.clone()));
        guard
    }

    /// That of an argument of anything but a reduction.
    pub fn of_argument(&self, model: &Model, expr: &Expr, n: usize) -> Self {
        let first = &expr.args[0];
        match (&expr.op, n) {
            (Op::If | Op::Binary(BinOp::And(_)), 1) => self.when(model, first),
            (Op::If, 2) | (Op::Binary(BinOp::Or(_)), 1) => {
                self.when(model, &Expr::new(Op::Not, [first.clone()], first.span))
            }
            _ => self.opaque_if(expr.is_conditional(n)),
        }
    }

    /// That of a reduction's filter, which a varying range may leave unevaluated.
    pub fn inside(&self, reduction: &Reduction) -> Self {
        self.opaque_if(!reduction.varying.is_empty())
    }

    /// The condition under which to evaluate `expr` into a temporary, if it can have one.
    /// `whole` says that it is best evaluated everywhere, and that no arithmetic in it would overflow.
    pub fn condition(&self, model: &Model, expr: &Expr, whole: bool) -> Option<Expr> {
        let (harmless, own) = (model.is_harmless(expr), expr.indices());
        let kept = match () {
            () if model.is_local(expr) || (self.opaque && !harmless) => return None,
            () if harmless && whole => 0,
            // A condition on further indices would have it evaluated for each of those.
            () if harmless => {
                self.conditions.iter().take_while(|condition| condition.indices().is_subset(&own)).count()
            }
            () => self.conditions.len(),
        };
        Some(self.conditions[..kept].iter().cloned().fold(Expr::truth(expr.span), Expr::and))
    }
}

impl Model {
    /// Whether an expression can be evaluated where it would not have been, with no fault and no endless loop.
    pub fn is_harmless(&self, expr: &Expr) -> bool {
        let inferred = |index: &usize| matches!(self.indices[*index].range, Range::Inferred);
        match &expr.op {
            Op::Access(access) if access.is_whole || self.is_lifted(access.operand) => return true,
            Op::Access(access) => {
                let axes = &self.operands[access.operand].axes;
                let covers = |axis: usize, index: usize| match axes.get(axis) {
                    Some(&own) => own == index || (inferred(&index) && self.indices[own].range.start().is_none()),
                    None => inferred(&index),
                };
                let inside = |(axis, (subscript, &mode)): (usize, (&Expr, &Mode))| match (Affine::of(subscript), mode) {
                    (Some(affine), Mode::Checked) => affine.bare().is_some_and(|index| covers(axis, index)),
                    (affine, _) => affine.is_some() && mode == Mode::Pad && !subscript.any(Expr::divides),
                };
                return expr.args.iter().zip(&access.modes).enumerate().all(inside);
            }
            Op::Reduce(reduction) if reduction.reducer.gives_position() => return false,
            Op::Widen if expr.is_fixed() => {}
            Op::While(_) | Op::For(_) | Op::Call(_) | Op::Widen | Op::Exact(_) | Op::Finished(_) => return false,
            _ => {}
        }
        !expr.divides() && expr.args.iter().all(|arg| self.is_harmless(arg))
    }
}

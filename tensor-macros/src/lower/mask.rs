//! Describes the filter of a stage that touches a wide tensor, and makes a spare stage without it.

use syn::BinOp;

use super::bounds::{Bound, compared};
use super::lift::Lowering;
use super::stage::{Element, Stage, Work};
use crate::check::build::{binary, exact, index, method};
use crate::check::condition::{Conjuncts, signed_conjuncts};
use crate::check::tree::{Expr, Op, Reducer, Shortcut};
use crate::syntax::comprehension::Assignment;

pub struct Mask {
    /// The filter is false unless these hold, and if it `is_exact`, true if they do.
    pub limits: Vec<Bound>,
    pub is_exact: bool,
    /// Whether the stage changes nothing where it is false.
    pub skips: bool,
    pub shortcut: Option<Shortcut>,
    /// The stage without it, until that is added to the list, and then its number. There is none if it could never run.
    pub spare: Option<Box<Stage>>,
    pub unfiltered: Option<usize>,
}

/// A bound as a comparison that cannot overflow in its loop, so that the loop vectorises. Two indices always fit.
fn comparison(Bound { index: own, sign, terms, offsets: [left, right], slack }: &Bound) -> Option<Expr> {
    let terms =
        Vec::from_iter(terms.iter().map(|(&own, &scale)| (own, scale)).chain([(*own, *sign)]).filter(|own| own.1 != 0));
    (terms.len() <= 2 && terms.iter().all(|own| own.1.abs() == 1)).then_some(())?;
    let add = |sum, (own, scale): (usize, i64)| {
        method(if scale > 0 { "wrapping_add" } else { "wrapping_sub" }, [sum, index(own, left.span)])
    };
    let sum = terms.into_iter().fold(Expr::integer(0, left.span), add);
    Some(binary(sum, if *slack == 0 { "<" } else { "<=" }, exact(right.clone(), "-", left.clone())))
}

impl Lowering<'_> {
    /// The mask of a stage, whose filter it simplifies.
    pub(super) fn mask(
        &self,
        [kept, reduced]: [&[usize]; 2],
        store: &Expr,
        work: &Work,
        body: &mut Expr,
    ) -> Option<Mask> {
        let is_wide = |part: &Expr| part.operand().is_some_and(|own| self.model.operands[own].policy.is_wide);
        (is_wide(store) || body.any(is_wide) || self.shortcut.is_some()).then_some(())?;
        *body = body.peeled().clone();
        let (Op::If, [filter, inside, outside]) = (&body.op, &mut body.args[..]) else { return None };
        let skips = match work {
            Work::Reduce(reducer) => {
                matches!(&outside.op, Op::Identity(own) if own.is_same(reducer) && !own.gives_position())
            }
            Work::Scatter(Assignment::Add) => outside.is_zero(),
            _ => false,
        };
        let (indices, mut limits, mut conjuncts, mut is_exact) =
            ([kept, reduced].concat(), Vec::new(), Vec::new(), true);
        for (conjunct, written) in signed_conjuncts(filter, true).into_iter().zip(Conjuncts::of(filter, true).0) {
            let own = compared(self.model, conjunct, &indices).unwrap_or_default();
            let computes = written.any(|part| matches!(part.op, Op::Exact(_)) && !part.is_fixed());
            let plain =
                own.iter().map(comparison).collect::<Option<Vec<_>>>().filter(|all| computes && !all.is_empty());
            conjuncts.extend(plain.unwrap_or(vec![written]));
            is_exact &= !own.is_empty();
            limits.extend(own);
        }
        *filter = Conjuncts(conjuncts).to_expr(filter);

        let is_load = |factor: &Expr| factor.operand().is_some() && Element::of(self.model, factor, false).is_load();
        let is_product = matches!(inside.op, Op::Binary(BinOp::Mul(_))) && inside.args.iter().all(is_load);
        let (work, inside, shortcut) = match work {
            Work::Reduce(reducer @ (Reducer::Sum | Reducer::Total)) if skips && is_product => {
                (Work::Product(reducer.clone()), Expr::new(Op::Tuple, inside.args.clone(), inside.span), self.shortcut)
            }
            Work::Reduce(reducer) if skips => {
                let shortcut = self.shortcut.filter(|own| matches!(own, Shortcut::ZeroTerm));
                (Work::Reduce(reducer.clone()), inside.clone(), shortcut)
            }
            &Work::Scatter(assignment) => (Work::Scatter(assignment), inside.clone(), None),
            Work::Map => (Work::Map, inside.clone(), None),
            _ => return None,
        };
        let spare = (is_exact || shortcut.is_some()).then(|| {
            Box::new(Stage::unmasked(self, String::new(), [kept.to_vec(), reduced.to_vec()], store, work, inside))
        });
        Some(Mask { limits, is_exact, skips, shortcut, spare, unfiltered: None })
    }
}

/// Adds the spare stage of each mask, with the place that its own stage has come to have.
pub fn add_unfiltered(stages: &mut Vec<Stage>) {
    for n in 0..stages.len() {
        let number = stages.len();
        let Stage { mask: Some(mask), statement, unit, text, kept, store, .. } = &mut stages[n] else { continue };
        let Some(spare) = mask.spare.take() else { continue };
        let (statement, unit, text, kept, store) = (*statement, *unit, text.clone(), kept.clone(), store.clone());
        mask.unfiltered = Some(number);
        stages.push(Stage { statement, unit, text, kept, store, is_spare: true, ..*spare });
    }
}

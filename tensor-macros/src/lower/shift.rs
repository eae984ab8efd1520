//! Recognises a gathered subscript that is an affine one, moved by an element: `r - weight[i]`.

use syn::BinOp;

use super::stage::Element;
use crate::check::affine::Affine;
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};

/// Along the indices that the element lacks, a direct form treats it as affine.
pub struct Shift {
    pub affine: Affine,
    pub by: Element,
    pub is_negated: bool,
}

/// The first term of a sum that is an access, and whether it is subtracted.
fn accessed(sum: &mut Expr, is_negated: bool) -> Option<(&mut Expr, bool)> {
    match sum.op {
        Op::Widen if matches!(sum.args[0].op, Op::Access(_)) => Some((sum, is_negated)),
        Op::Exact(op @ (BinOp::Add(_) | BinOp::Sub(_))) => {
            let signs = [is_negated, is_negated != matches!(op, BinOp::Sub(_))];
            sum.args.iter_mut().zip(signs).find_map(|(term, is_negated)| accessed(term, is_negated))
        }
        _ => None,
    }
}

impl Shift {
    pub fn of(model: &Model, subscript: &Expr) -> Option<Self> {
        let mut rest = subscript.clone();
        let (term, is_negated) = accessed(&mut rest, false)?;
        let by = Element::of(model, &std::mem::replace(term, Expr::integer(0, subscript.span)).args[0], false);
        let affine = model.affine(&rest, true)?;
        (by.is_load() && affine.terms.keys().any(|own| !by.indices.contains(own))).then_some(Self {
            affine,
            by,
            is_negated,
        })
    }
}

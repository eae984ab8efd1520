//! Recognises a subscript that divides an index, which the run time can follow by splitting that index in two.

use syn::BinOp;

use crate::check::affine::Affine;
use crate::check::build::{exact, index};
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};

/// Stands for the quotient in an affine function.
const QUOTIENT: usize = usize::MAX;

/// `rest + scale * ((index + shift) / divisor)`.
pub struct Quotient {
    pub index: usize,
    pub shift: Expr,
    pub divisor: Expr,
    /// Whether it rounds down, and not towards zero.
    pub floors: bool,
    pub scale: Expr,
    pub rest: Affine,
}

/// Whether a division floors, and whether it gives the remainder.
pub fn division(expr: &Expr) -> Option<(bool, bool)> {
    match &expr.op {
        Op::Exact(BinOp::Div(_)) => Some((false, false)),
        Op::Exact(BinOp::Rem(_)) => Some((false, true)),
        Op::Method(method) if method.name == "div_euclid" => Some((true, false)),
        Op::Method(method) if method.name == "rem_euclid" => Some((true, true)),
        _ => None,
    }
    .filter(|_| !expr.is_fixed())
}

impl Quotient {
    /// Every division in the subscript has to be the same one.
    pub fn of(model: &Model, subscript: &Expr) -> Option<Self> {
        let mut divisions = Vec::new();
        subscript.visit(&mut |part| divisions.extend(division(part).map(|(floors, _)| (floors, &part.args))));
        let key = |(floors, args): &(bool, &Vec<Expr>)| Some((*floors, args[0].key()?, args[1].key()?));
        let first @ &(floors, args) = divisions.first()?;
        let (dividend, divisor) = (model.affine(&args[0], true)?, args[1].clone());
        let (&own, coefficient) = dividend.terms.first_key_value()?;
        let is_plain = dividend.terms.len() == 1 && coefficient.constant() == Some(1) && divisor.is_fixed();
        (is_plain && divisions.iter().all(|own| key(own).is_some() && key(own) == key(first))).then_some(())?;
        let mut linear = subscript.clone();
        linear.rewrite(&mut |part| {
            let quotient = index(QUOTIENT, part.span);
            match division(part) {
                Some((_, false)) => *part = quotient,
                Some((_, true)) => *part = exact(args[0].clone(), "-", exact(divisor.clone(), "*", quotient)),
                None => {}
            }
        });
        // These numbers are evaluated before anything runs, so they may not be able to fail.
        let mut rest = Affine::of(&linear).filter(|_| !linear.any(Expr::divides) && !divisor.any(Expr::divides))?;
        let scale = rest.terms.remove(&QUOTIENT)?;
        Some(Self { index: own, shift: dividend.offset, divisor, floors, scale, rest })
    }
}

//! Recognises a subscript that divides an index, which the run time can follow by splitting that index in two.

use syn::BinOp;

use crate::check::affine::Affine;
use crate::check::build::{exact, index};
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};

/// The most divisions in a subscript. In an affine function, they stand as the last numbers of indices.
const MAX_DIVISIONS: usize = 4;

/// A sum of divisions, and of other terms.
pub struct Quotient {
    pub divisions: Vec<Division>,
    pub rest: Affine,
}

/// `scale * ((index + shift) / divisor)`.
pub struct Division {
    pub index: usize,
    pub shift: Expr,
    pub divisor: Expr,
    /// Whether it rounds down, and not towards zero.
    pub floors: bool,
    pub scale: Expr,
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
    /// Each division in the subscript has to be of one index, by a fixed number.
    pub fn of(model: &Model, subscript: &Expr) -> Option<Self> {
        let key = |part: &Expr| Some((division(part)?.0, part.args[0].key()?, part.args[1].key()?));
        let mut distinct = Vec::new();
        subscript.visit(&mut |part| {
            let new = key(part).filter(|own| distinct.iter().all(|(known, _)| known != own));
            distinct.extend(new.map(|own| (own, &part.args)));
        });
        (1..=MAX_DIVISIONS).contains(&distinct.len()).then_some(())?;
        let mut linear = subscript.clone();
        linear.rewrite(&mut |part| {
            let Some(n) = key(part).and_then(|own| distinct.iter().position(|known| known.0 == own)) else { return };
            let (quotient, args) = (index(usize::MAX - n, part.span), distinct[n].1);
            *part = match division(part) {
                Some((_, true)) => exact(args[0].clone(), "-", exact(args[1].clone(), "*", quotient)),
                _ => quotient,
            };
        });
        // These numbers are evaluated before anything runs, so they may not be able to fail.
        let mut rest = Affine::of(&linear).filter(|_| !linear.any(Expr::divides))?;
        let divisions = distinct.into_iter().enumerate().map(|(n, ((floors, ..), args))| {
            let (dividend, divisor) = (model.affine(&args[0], true)?, args[1].clone());
            let (&index, coefficient) = dividend.terms.first_key_value()?;
            let is_plain = dividend.terms.len() == 1 && coefficient.constant() == Some(1);
            (is_plain && divisor.is_fixed() && !divisor.any(Expr::divides)).then_some(())?;
            Some(Division {
                index,
                shift: dividend.offset,
                divisor,
                floors,
                scale: rest.terms.remove(&(usize::MAX - n))?,
            })
        });
        Some(Self { divisions: divisions.collect::<Option<_>>()?, rest })
    }
}

//! Finds what the filter of a reduction or a write says of its ranges, so that a direct form can skip the rest.

use std::collections::BTreeMap;

use syn::BinOp;

use crate::check::build::exact;
use crate::check::condition::signed_conjuncts;
use crate::check::model::{Model, Range};
use crate::check::tree::{Expr, Op};

/// The filter is false unless `sign * index + Σ coefficient · index + offsets[0] - offsets[1] < slack`.
#[derive(Clone)]
pub struct Bound {
    pub index: usize,
    /// One of -1, 0 and 1.
    pub sign: i64,
    /// They have only the indices of the loops around that one.
    pub terms: BTreeMap<usize, i64>,
    pub offsets: [Expr; 2],
    pub slack: i64,
}

impl Bound {
    /// Whether the two limit the same function of the indices, from above and from below.
    pub fn faces(&self, other: &Self) -> bool {
        let negated = other.terms.iter().map(|(index, coefficient)| (index, -coefficient));
        (self.index, self.sign) == (other.index, -other.sign) && self.terms.iter().map(|(a, b)| (a, *b)).eq(negated)
    }
}

/// What a comparison of affine functions with small, constant coefficients says.
pub fn compared(model: &Model, (comparison, holds): (&Expr, bool), reduced: &[usize]) -> Option<Vec<Bound>> {
    let below = |low, high, slack: i64| vec![if holds { (low, high, slack) } else { (high, low, 1 - slack) }];
    let sides = match (&comparison.op, &comparison.args[..]) {
        (Op::Binary(BinOp::Lt(_)), [low, high]) | (Op::Binary(BinOp::Gt(_)), [high, low]) => below(low, high, 0),
        (Op::Binary(BinOp::Le(_)), [low, high]) | (Op::Binary(BinOp::Ge(_)), [high, low]) => below(low, high, 1),
        (Op::Binary(op @ (BinOp::Eq(_) | BinOp::Ne(_))), [left, right]) => match matches!(op, BinOp::Eq(_)) == holds {
            true => vec![(left, right, 1), (right, left, 1)],
            // It narrows nothing, but cannot fault either.
            false => bound(model, (left, right, 0), reduced).map(|_| Vec::new())?,
        },
        _ => return None,
    };
    sides.into_iter().map(|sides| bound(model, sides, reduced)).collect()
}

/// The bound `low < high + slack`.
fn bound(model: &Model, (low, high, slack): (&Expr, &Expr, i64), reduced: &[usize]) -> Option<Bound> {
    // What limits the count along a hull is written with wrapping arithmetic, as it is known not to overflow.
    let is_counter =
        |own: &Expr| matches!(own.op, Op::Index(index) if matches!(model.indices[index].range, Range::Hull(_)));
    let counts = |side: &Expr| side.any(|part| part.call_of("wrapping_mul").is_some_and(|args| is_counter(&args[1])));
    let mut unwrap = |part: &mut Expr| match (&part.op, &part.args[..]) {
        (Op::Method(method), [a, b]) if method.name == "wrapping_add" => *part = exact(a.clone(), "+", b.clone()),
        (Op::Method(method), [a, b]) if method.name == "wrapping_mul" => *part = exact(a.clone(), "*", b.clone()),
        _ => {}
    };
    let (mut low, mut high) = (low.clone(), high.clone());
    if counts(&high) || is_counter(&low) {
        high.rewrite(&mut unwrap);
    }
    if counts(&low) {
        low.rewrite(&mut unwrap);
    }
    let ([low, high], mut terms) = ([model.affine(&low, true)?, model.affine(&high, true)?], BTreeMap::new());
    for (side, sign) in [(&low, 1), (&high, -1)] {
        for (&index, coefficient) in &side.terms {
            *terms.entry(index).or_default() += sign * i64::from(i32::try_from(coefficient.constant()?).ok()?);
        }
    }
    (!terms.is_empty()).then_some(())?;
    terms.retain(|_, coefficient| *coefficient != 0);
    let index = *reduced.iter().rfind(|own| terms.contains_key(own)).or(reduced.first())?;
    let sign: i64 = terms.remove(&index).unwrap_or(0);
    (sign.abs() <= 1).then_some(Bound { index, sign, terms, offsets: [low.offset, high.offset], slack })
}

/// The bounds of loops over `reduced`, outermost first. What follows a comparison is not evaluated where that
/// fails, and what comes before it could fault there. So only the first conjuncts count.
pub fn bounds(model: &Model, filter: &Expr, reduced: &[usize]) -> Vec<Bound> {
    signed_conjuncts(filter, true).into_iter().map_while(|own| compared(model, own, reduced)).flatten().collect()
}

/// How many of its first conjuncts those say all of.
pub fn implied(model: &Model, filter: &Expr, reduced: &[usize]) -> usize {
    let narrows = |own: &(&Expr, bool)| compared(model, *own, reduced).is_some_and(|own| !own.is_empty());
    signed_conjuncts(filter, true).into_iter().take_while(narrows).count()
}

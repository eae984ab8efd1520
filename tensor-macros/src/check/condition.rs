//! Conditions, as lists of conjuncts.

use syn::BinOp;

use super::affine::Affine;
use super::build::{binary, exact};
use super::linear::Facts;
use super::tree::{Expr, Op};
use crate::syntax::tokens::text;

/// The conditions that all have to be as they say, for this one to have the value `holds`.
pub fn signed_conjuncts(condition: &Expr, holds: bool) -> Vec<(&Expr, bool)> {
    match (&condition.op, &condition.args[..], holds) {
        (Op::Binary(BinOp::And(_)), sides, true)
        | (Op::Binary(BinOp::Or(_)), sides, false)
        | (Op::Block(true), sides @ [_], _) => sides.iter().flat_map(|side| signed_conjuncts(side, holds)).collect(),
        (Op::Not, [inner], _) => signed_conjuncts(inner, !holds),
        _ if holds && condition.is_truth() => Vec::new(),
        _ => vec![(condition, holds)],
    }
}

/// Writes a limit on the distance between indices as two inequalities.
pub fn split_distance(condition: &mut Expr) {
    let (distance, op, limit) = match (&condition.op, &condition.args[..]) {
        (Op::Binary(BinOp::Lt(_)), [low, high]) | (Op::Binary(BinOp::Gt(_)), [high, low]) => (low, "<", high),
        (Op::Binary(BinOp::Le(_)), [low, high]) | (Op::Binary(BinOp::Ge(_)), [high, low]) => (low, "<=", high),
        _ => return,
    };
    let is_affine = |own: &Expr| own.is_index_typed() && Affine::of(own).is_some_and(|own| own.terms.len() > 1);
    if let Some([own]) = distance.call_of("abs").filter(|args| is_affine(&args[0]) && limit.is_fixed()) {
        let negated = exact(Expr::integer(0, own.span), "-", own.clone());
        *condition = binary(own.clone(), op, limit.clone()).and(binary(negated, op, limit.clone()));
    }
}

/// Conditions that all hold. Each is evaluated only if those before it do.
#[derive(Clone, Default)]
pub struct Conjuncts(pub Vec<Expr>);

impl Conjuncts {
    /// Where a condition has this value.
    pub fn of(condition: &Expr, holds: bool) -> Self {
        let each =
            |(own, holds): (&Expr, bool)| if holds { own.clone() } else { Expr::new(Op::Not, [own.clone()], own.span) };
        Self(signed_conjuncts(condition, holds).into_iter().map(each).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the text shows that a conjunct holds where these do.
    pub fn implies(&self, conjunct: &Expr) -> bool {
        let mut facts = Facts::default();
        self.0.iter().for_each(|own| facts.assume(own, true));
        self.0.iter().any(|own| own.is_same(conjunct)) || facts.shows_comparison(conjunct)
    }

    pub fn implies_all(&self, other: &Self) -> bool {
        other.0.iter().all(|own| self.implies(own))
    }

    /// With those of another that say something new.
    pub fn and(mut self, other: Self) -> Self {
        for conjunct in other.0 {
            if !self.implies(&conjunct) {
                self.0.push(conjunct);
            }
        }
        self
    }

    /// Without those that another implies.
    pub fn beyond(mut self, known: &Self) -> Self {
        self.0.retain(|own| !known.implies(own));
        self
    }

    pub fn to_expr(&self, at: &Expr) -> Expr {
        self.0.iter().cloned().fold(Expr::truth(at.span), Expr::and)
    }
}

impl Expr {
    /// Whether the text shows that two expressions have one value.
    pub fn is_same(&self, other: &Self) -> bool {
        self.matches(other, &mut |ours, theirs| ours == theirs)
    }

    /// Whether the text of another expression could show that.
    pub fn is_comparable(&self) -> bool {
        self.is_same(self)
    }

    /// As [`is_same`](Self::is_same), where `pair` says which of our indices stand for which of the other's.
    pub fn matches(&self, other: &Self, pair: &mut dyn FnMut(usize, usize) -> bool) -> bool {
        let (ours, theirs) = (self.peeled(), other.peeled());
        let head = |expr: &Self| Self::leaf(expr.op.clone(), expr.span).key();
        let is_alike = match (&ours.op, &theirs.op) {
            (&Op::Index(a), &Op::Index(b)) => pair(a, b),
            (Op::If, Op::If) | (Op::Zero, Op::Zero) => true,
            (Op::Call(a), Op::Call(b)) => text(a) == text(b),
            (Op::Identity(a), Op::Identity(b)) => a.is_same(b),
            (Op::Reduce(a), Op::Reduce(b)) => {
                a.reducer.is_same(&b.reducer)
                    && (a.varying.len(), b.varying.len(), a.indices.len()) == (0, 0, b.indices.len())
                    && a.indices.iter().zip(&b.indices).all(|(&a, &b)| pair(a, b))
            }
            _ => head(ours).is_some_and(|own| Some(own) == head(theirs)),
        };
        is_alike
            && ours.args.len() == theirs.args.len()
            && ours.args.iter().zip(&theirs.args).all(|(a, b)| a.matches(b, pair))
    }
}

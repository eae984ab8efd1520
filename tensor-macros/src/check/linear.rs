//! Proves inequalities between indices, from their ranges and the conditions around an expression.

use std::collections::BTreeMap;

use syn::BinOp;

use super::build::index;
use super::model::{Model, Range};
use super::tree::{Expr, Op};

/// The most facts that one proof combines, and the most that are kept for it.
const DEPTH: usize = 4;
const MOST_FACTS: usize = 48;

/// `constant + Σ coefficient · term`, where a term is any integer that has a [key](Expr::key).
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Linear {
    terms: BTreeMap<String, i64>,
    constant: i64,
}

impl Linear {
    /// Analyses a widened expression.
    pub fn of(expr: &Expr) -> Option<Self> {
        let operator = match &expr.op {
            Op::Exact(BinOp::Add(_)) => "wrapping_add",
            Op::Exact(BinOp::Sub(_)) => "wrapping_sub",
            Op::Exact(BinOp::Mul(_)) => "wrapping_mul",
            // Outside `Widen`, only `Affine::to_expr` writes these, and they do not wrap.
            Op::Method(method) => method.name,
            Op::Block(true) if expr.args.len() == 1 => return Self::of(&expr.args[0]),
            _ => "",
        };
        let term = || Some(Self { terms: [(expr.key()?, 1)].into(), constant: 0 });
        let sides = || Some((Self::of(&expr.args[0])?, Self::of(&expr.args[1])?));
        match operator {
            "wrapping_add" => sides().and_then(|(left, right)| left.plus(1, &right)),
            "wrapping_sub" => sides().and_then(|(left, right)| left.plus(-1, &right)),
            "wrapping_mul" => match sides()? {
                (scale, other) | (other, scale) if scale.terms.is_empty() => {
                    Self::default().plus(scale.constant, &other)
                }
                _ => term(),
            },
            _ => expr.constant().map(|constant| Self { constant, ..Self::default() }).or_else(term),
        }
    }

    /// `left - right`.
    pub fn between(left: &Expr, right: &Expr) -> Option<Self> {
        Self::of(left)?.plus(-1, &Self::of(right)?)
    }

    /// `self + scale * other`.
    pub fn plus(mut self, scale: i64, other: &Self) -> Option<Self> {
        for (key, coefficient) in &other.terms {
            let own = self.terms.entry(key.clone()).or_default();
            *own = own.checked_add(scale.checked_mul(*coefficient)?)?;
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        Some(Self { constant: self.constant.checked_add(scale.checked_mul(other.constant)?)?, ..self })
    }

    /// `scale * self + shift`.
    pub fn scaled(&self, scale: i64, shift: i64) -> Option<Self> {
        Self { constant: shift, ..Self::default() }.plus(scale, self)
    }

    /// Its value, if it has no term.
    pub fn constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }
}

/// What is known not to be negative.
#[derive(Clone, Default)]
pub struct Facts(Vec<Linear>);

impl Facts {
    /// What their ranges say of some indices.
    pub fn of_ranges(model: &Model, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut facts = Self::default();
        indices.into_iter().for_each(|own| facts.declare(model, own));
        facts
    }

    fn declare(&mut self, model: &Model, own: usize) {
        let value = index(own, model.indices[own].name.span());
        match &model.indices[own].range {
            Range::Inferred | Range::Hull(_) => self.0.extend(Linear::of(&value)),
            Range::From(start) => self.order(start, 0, &value),
            Range::Given(start, end) => self.bound(start, &value, end),
            Range::Varying => {}
        }
    }

    /// Notes that `low + gap <= high`.
    fn order(&mut self, low: &Expr, gap: i64, high: &Expr) {
        self.0.extend(Linear::between(high, low).and_then(|own| own.scaled(1, -gap)));
    }

    fn bound(&mut self, start: &Expr, value: &Expr, end: &Expr) {
        self.order(start, 0, value);
        self.order(value, 1, end);
    }

    /// Notes that a condition `holds`, or that it does not.
    pub fn assume(&mut self, condition: &Expr, holds: bool) {
        let (op, left, right) = match (&condition.op, &condition.args[..]) {
            (Op::Not, [inner]) => return self.assume(inner, !holds),
            (Op::Block(true), [inner]) => return self.assume(inner, holds),
            (Op::Binary(op), [left, right]) => (op, left, right),
            _ => return,
        };
        match (op, holds) {
            (BinOp::And(_), true) | (BinOp::Or(_), false) => {
                [left, right].into_iter().for_each(|own| self.assume(own, holds))
            }
            _ if !(left.is_index_typed() || right.is_index_typed()) => {}
            (BinOp::Lt(_), true) | (BinOp::Ge(_), false) => self.order(left, 1, right),
            (BinOp::Le(_), true) | (BinOp::Gt(_), false) => self.order(left, 0, right),
            (BinOp::Gt(_), true) | (BinOp::Le(_), false) => self.order(right, 1, left),
            (BinOp::Ge(_), true) | (BinOp::Lt(_), false) => self.order(right, 0, left),
            (BinOp::Eq(_), true) | (BinOp::Ne(_), false) => {
                self.order(left, 0, right);
                self.order(right, 0, left);
            }
            (BinOp::Ne(_), true) | (BinOp::Eq(_), false) => {
                for (low, high) in [(left, right), (right, left)] {
                    if self.shows_order(low, 0, high) {
                        self.order(low, 1, high);
                    }
                }
            }
            _ => {}
        }
    }

    /// Those that hold where an argument of an expression is evaluated.
    pub fn inside(&self, model: &Model, expr: &Expr, n: usize) -> Self {
        let mut facts = self.clone();
        match (&expr.op, n) {
            (Op::If | Op::Binary(BinOp::And(_)), 1) => facts.assume(&expr.args[0], true),
            (Op::If, 2) | (Op::Binary(BinOp::Or(_)), 1) => facts.assume(&expr.args[0], false),
            (Op::Reduce(reduction), 0 | 1) => {
                reduction.indices.iter().for_each(|&own| facts.declare(model, own));
                for (&own, ends) in reduction.varying.iter().zip(expr.args[2..].chunks(2)) {
                    facts.bound(&ends[0], &index(own, expr.span), &ends[1]);
                }
                if n == 0 {
                    facts.assume(&expr.args[1], true);
                }
            }
            _ => {}
        }
        facts.0.truncate(MOST_FACTS);
        facts
    }

    /// Whether they show that `low + gap <= high`.
    pub fn shows_order(&self, low: &Expr, gap: i64, high: &Expr) -> bool {
        Linear::between(high, low).is_some_and(|own| self.shows(&own, gap))
    }

    /// Whether they show that a condition holds, which is one comparison of integers.
    pub fn shows_comparison(&self, condition: &Expr) -> bool {
        let mut goals = Self::default();
        goals.assume(condition, true);
        !goals.0.is_empty() && goals.0.iter().all(|goal| self.shows(goal, 0))
    }

    /// Whether they show that a value is at least `least`.
    pub fn shows(&self, value: &Linear, least: i64) -> bool {
        value.scaled(1, -least).is_some_and(|goal| self.proves(&goal, DEPTH))
    }

    /// Takes multiples of facts from a goal until only a constant is left.
    fn proves(&self, goal: &Linear, depth: usize) -> bool {
        let Some((key, &wanted)) = goal.terms.first_key_value() else { return goal.constant >= 0 };
        let rest = |fact: &Linear| {
            let own = *fact.terms.get(key)?;
            let times = wanted.checked_div(own).filter(|&times| times > 0 && times * own == wanted)?;
            goal.clone().plus(-times, fact)
        };
        depth > 0 && self.0.iter().filter_map(rest).any(|rest| self.proves(&rest, depth - 1))
    }
}

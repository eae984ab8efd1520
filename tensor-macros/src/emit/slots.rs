//! What a call site evaluates before its kernel runs: the integers in subscripts and ranges, and fill values.

use crate::check::model::intern;
use crate::check::tree::Expr;

#[derive(Default)]
pub struct Slots {
    pub values: Vec<Expr>,
    /// Each with its operand.
    pub fills: Vec<(usize, Expr)>,
}

fn is_same(a: &Expr, b: &Expr) -> bool {
    a.key().is_some_and(|key| Some(key) == b.key())
}

impl Slots {
    pub fn value(&mut self, expr: &Expr) -> usize {
        intern(&mut self.values, expr, is_same)
    }

    pub fn fill(&mut self, operand: usize, expr: &Expr) -> usize {
        intern(&mut self.fills, &(operand, expr.clone()), |a, b| a.0 == b.0 && is_same(&a.1, &b.1))
    }
}

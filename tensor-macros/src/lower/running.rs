//! The spare stages that let sums be taken along with the maximum that their terms are relative to.

use super::lift::Lowering;
use super::stage::{Stage, Work};
use crate::check::build::{assigned, method};
use crate::check::model::Origin;
use crate::check::tree::{Expr, Op};
use crate::syntax::comprehension::Assignment;

/// What a spare stage does for a running maximum, which is this operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    /// It copies it before it rises.
    Copies(usize),
    /// It turns the copy into the factor that the sums so far need.
    Compares(usize),
    Scales(usize),
}

impl Lowering<'_> {
    fn upkeep(&self, stages: &mut Vec<Stage>, beside: usize, role: Upkeep, store: &Expr, body: Expr) {
        let Some(own) = stages.iter().find(|stage| stage.store.operand == beside) else { return };
        let text = format!("{} = {}", store.text(), body.sketch(self.model));
        let stage =
            Stage::new(self, text, [self.model.operands[beside].axes.clone(), Vec::new()], store, Work::Map, body);
        stages.push(Stage { statement: own.statement, unit: own.unit, is_spare: true, upkeep: Some(role), ..stage });
    }

    pub(super) fn add_upkeep(&mut self, stages: &mut Vec<Stage>) {
        let mut factors = std::collections::BTreeMap::new();
        for total in 0..self.model.operands.len() {
            let Some((top, axes)) = self.model.operands[total].policy.relative_to.clone() else { continue };
            let factor = *factors.entry(top).or_insert_with(|| {
                let own = &self.model.operands[top];
                let factor = self.model.add("factor".to_owned(), own.span, Origin::Unnamed, own.axes.clone());
                let (store, new) = (self.model.whole(factor), self.model.whole(top));
                self.upkeep(stages, top, Upkeep::Copies(top), &store, new.clone());
                self.upkeep(
                    stages,
                    top,
                    Upkeep::Compares(top),
                    &store,
                    method("__weight", [Expr::leaf(Op::Old, new.span), new]),
                );
                factor
            });
            let rows = Vec::from_iter(axes.iter().map(|&axis| self.model.operands[total].axes[axis]));
            let body = assigned(Assignment::Mul, self.model.at(factor, &rows));
            self.upkeep(stages, total, Upkeep::Scales(top), &self.model.whole(total), body);
        }
    }
}

//! What the accesses of a statement say of its ranges, and what has to be checked before it runs.

use std::collections::{BTreeMap, BTreeSet};

use super::stage::{Element, Load, Position, Stage};
use crate::check::affine::Affine;
use crate::check::model::{Model, Range, Statement};
use crate::check::ranges::accesses;
use crate::check::tree::Mode;

/// An affine subscript that is checked for all the values of its indices.
pub struct Check {
    pub text: String,
    pub operand: usize,
    pub axis: usize,
    pub affine: Affine,
    /// Under `Pad`, only overflow is checked.
    pub mode: Mode,
    /// The indices of its access.
    pub indices: Vec<usize>,
}

#[derive(Default)]
pub struct Limits {
    /// The axes, as an operand and a position, where each inferred index stands alone.
    pub offers: BTreeMap<usize, Vec<(usize, usize)>>,
    pub checks: Vec<Check>,
}

impl Limits {
    pub fn of(model: &Model, statement: &Statement, stages: &[Stage]) -> Self {
        let mut limits = Self::default();
        for written in accesses(statement) {
            let element = Element::of(model, written.expr, written.conditional);
            for (axis, affine, mode) in element.affines() {
                let is_inferred = |&index: &usize| matches!(model.indices[index].range, Range::Inferred);
                if let Some(index) = affine.bare().filter(is_inferred).filter(|_| mode == Mode::Checked) {
                    let offers = limits.offers.entry(index).or_default();
                    offers.extend(Some((element.operand, axis)).filter(|offer| !offers.contains(offer)));
                }
                if !element.conditional {
                    limits.require(model, &element, axis, affine, mode);
                }
            }
        }
        // The run time follows a conditional load wherever it leads.
        for load in stages.iter().flat_map(|stage| &stage.loads) {
            let Load::Element(element) = load else { continue };
            for (axis, affine, _) in element.affines() {
                limits.require(model, element, axis, affine, Mode::Pad);
            }
        }
        limits
    }

    /// Adds a check, unless it is sure to pass.
    fn require(&mut self, model: &Model, element: &Element, axis: usize, affine: &Affine, mode: Mode) {
        let Element { operand, ref text, ref indices, .. } = *element;
        let implies = |check: &Check| check.is_of(operand, axis, affine) && (check.mode == mode || mode == Mode::Pad);
        if (mode == Mode::Pad && affine.bare().is_some()) || self.is_covered(model, operand, axis, affine) {
            return;
        }
        let is_fixed = |&index: &usize| !matches!(model.indices[index].range, Range::Varying);
        let indices: Vec<usize> = indices.iter().copied().filter(is_fixed).collect();
        // An access with more indices may be out of reach where this one is not.
        let is_wider = |check: &Check| BTreeSet::from_iter(&check.indices).is_subset(&BTreeSet::from_iter(&indices));
        if !self.checks.iter().any(|check| implies(check) && is_wider(check)) {
            self.checks.push(Check { text: text.clone(), operand, axis, affine: affine.clone(), mode, indices });
        }
    }

    fn is_covered(&self, model: &Model, operand: usize, axis: usize, affine: &Affine) -> bool {
        affine.bare().is_some_and(|index| self.covers(model, operand, axis, index))
    }

    /// Whether an index's range comes from an axis, or the reverse.
    pub fn covers(&self, model: &Model, operand: usize, axis: usize, index: usize) -> bool {
        let own = model.operands[operand].axes.get(axis);
        let starts_at_zero = own.is_none_or(|&own| match &model.indices[own].range {
            Range::Given(start, _) => start.constant() == Some(0),
            _ => true,
        });
        own == Some(&index)
            || (starts_at_zero && self.offers.get(&index).is_some_and(|offers| offers.contains(&(operand, axis))))
    }

    /// Whether a subscript stays on its axis, once the checks have passed and if no range is empty.
    pub fn is_inside(&self, model: &Model, operand: usize, axis: usize, position: &Position) -> bool {
        let Position::Affine(affine) = position else { return false };
        self.is_covered(model, operand, axis, affine)
            || self.checks.iter().any(|check| check.mode == Mode::Checked && check.is_of(operand, axis, affine))
    }
}

impl Check {
    fn is_of(&self, operand: usize, axis: usize, affine: &Affine) -> bool {
        (self.operand, self.axis) == (operand, axis) && affine.key().is_some_and(|key| Some(key) == self.affine.key())
    }
}

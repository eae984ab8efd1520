//! What the accesses of a statement say of its ranges, and what has to be checked before it runs.

use std::collections::{BTreeMap, BTreeSet};

use super::stage::{Element, Position, Stage};
use crate::check::affine::Affine;
use crate::check::model::{Model, Range, Statement, intern};
use crate::check::ranges::accesses;
use crate::check::tree::Mode;

/// An affine subscript that is checked for all the values of its indices.
#[derive(Clone)]
pub struct Check {
    pub text: String,
    pub operand: usize,
    pub axis: usize,
    pub affine: Affine,
    /// Under `Pad`, only overflow is checked.
    pub mode: Mode,
    /// The indices of its access.
    pub indices: Vec<usize>,
    /// Whether its operand is unfinished, so that it limits no range, and waits for all of those.
    pub is_late: bool,
}

#[derive(Default)]
pub struct Limits {
    /// The axes, as an operand and a position, where each inferred index stands alone.
    pub offers: BTreeMap<usize, Vec<(usize, usize)>>,
    /// Those of unfinished operands, which offer nothing, but have to be as long.
    pub matches: BTreeMap<usize, Vec<(usize, usize)>>,
    pub checks: Vec<Check>,
}

impl Limits {
    pub fn of<'s>(model: &Model, statement: &Statement, stages: impl Iterator<Item = &'s Stage>) -> Self {
        let mut limits = Self::default();
        let elements =
            Vec::from_iter(accesses(statement).iter().map(|own| Element::of(model, own.expr, own.conditional)));
        for element in &elements {
            let (operand, is_late) = (element.operand, statement.unfinished.contains(&element.operand));
            for (axis, affine, mode) in element.affines() {
                let is_new = |&index: &usize| model.operands[operand].axes.get(axis) != Some(&index);
                let is_open = |&index: &usize| model.indices[index].range.is_open() && mode == Mode::Checked;
                if let Some(index) = affine.bare().filter(is_open).filter(is_new) {
                    let mut same = elements.iter().filter(|own| own.operand == operand).flat_map(Element::affines);
                    let is_shifted =
                        same.any(|own| own.0 == axis && own.1.terms.contains_key(&index) && own.1.bare().is_none());
                    let list = match is_late
                        || (model.is_ordered(statement, affine) && model.is_made_with(statement, operand))
                    {
                        true if is_shifted => None,
                        true => Some(&mut limits.matches),
                        false => Some(&mut limits.offers),
                    };
                    if let Some(list) = list {
                        intern(list.entry(index).or_default(), &(operand, axis), PartialEq::eq);
                    }
                }
                if !element.conditional {
                    limits.require(model, element, (axis, affine, mode), is_late);
                }
            }
        }
        // The run time follows a conditional load wherever it leads.
        for element in stages.flat_map(Stage::elements) {
            element
                .affines()
                .for_each(|(axis, affine, _)| limits.require(model, element, (axis, affine, Mode::Pad), false));
        }
        limits
    }

    /// Takes in those of another statement.
    pub fn absorb(&mut self, other: &Self) {
        for (all, own) in [(&mut self.offers, &other.offers), (&mut self.matches, &other.matches)] {
            for (&index, axes) in own {
                axes.iter().for_each(|axis| _ = intern(all.entry(index).or_default(), axis, PartialEq::eq));
            }
        }
        self.checks.extend(other.checks.iter().cloned());
    }

    /// Adds a check, unless it is sure to pass.
    fn require(
        &mut self,
        model: &Model,
        element: &Element,
        (axis, affine, mode): (usize, &Affine, Mode),
        is_late: bool,
    ) {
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
            self.checks.push(Check {
                text: text.clone(),
                operand,
                axis,
                affine: affine.clone(),
                mode,
                indices,
                is_late,
            });
        }
    }

    fn is_covered(&self, model: &Model, operand: usize, axis: usize, affine: &Affine) -> bool {
        affine.bare().is_some_and(|index| self.covers(model, operand, axis, index))
    }

    /// Whether an index's range comes from an axis, or the reverse.
    pub fn covers(&self, model: &Model, operand: usize, axis: usize, index: usize) -> bool {
        let own = model.operands[operand].axes.get(axis);
        let start_at_zero = own.into_iter().chain([&index]).all(|&own| model.indices[own].range.start().is_none());
        let has = |list: &BTreeMap<_, Vec<_>>| list.get(&index).is_some_and(|axes| axes.contains(&(operand, axis)));
        own == Some(&index) || (start_at_zero && (has(&self.offers) || has(&self.matches)))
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

//! A body's variables: patterns declare them, and assignments find them.

use super::{Frame, Tree};
use crate::exec::device::render::values::Item;
use crate::ir::formula::Op;

impl Frame<'_> {
    pub(super) fn local(&mut self, id: usize) -> &mut Option<Item> {
        &mut self.locals.iter_mut().rev().find(|local| local.0 == id).expect("a variable is declared").1
    }

    pub(super) fn declare(&mut self, pattern: &Tree, value: Option<Item>) {
        match pattern.op {
            Op::Local(id) => {
                let value =
                    if self.changed.contains(&id) { value.map(|value| self.source.copy(&value)) } else { value };
                self.locals.push((id, value));
            }
            _ => (0..)
                .zip(&pattern.args)
                .for_each(|(n, member)| self.declare(member, value.as_ref().map(|value| value.member(n)))),
        }
    }

    /// The variable, or the part of one, that a tree names.
    pub(super) fn place(&mut self, tree: &Tree) -> Option<Item> {
        match tree.op {
            Op::Local(id) => self.local(id).clone(),
            Op::Member(n) => Some(self.place(&tree.args[0])?.member(n)),
            _ => self.expr(tree).map(|value| self.source.copy(&value)),
        }
    }

    pub(super) fn assign(&mut self, place: &Tree, value: &Item) -> Option<()> {
        match place.op {
            Op::Tuple => {
                return (0..).zip(&place.args).try_for_each(|(n, member)| self.assign(member, &value.member(n)));
            }
            Op::Local(id) if self.local(id).is_none() => {
                *self.local(id) = Some(value.map(&mut |term| self.source.variable(term.dtype)))
            }
            _ => {}
        }
        self.place(place).map(|place| self.source.assign(&place, value))
    }
}

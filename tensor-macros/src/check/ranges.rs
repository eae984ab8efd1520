//! Checks that range inference will reach every index of a statement.

use std::collections::BTreeSet;

use syn::{Error, Result};

use super::affine::{Affine, eliminate};
use super::model::{Model, Range, Statement};
use super::tree::{Access, Expr, Mode, Op};

/// An access as it was written.
pub struct Written<'a> {
    pub expr: &'a Expr,
    pub access: &'a Access,
    /// Whether it is checked only when it is reached.
    pub conditional: bool,
}

impl Written<'_> {
    /// Each subscript's function of the indices, if it has one.
    pub fn affine(&self, model: &Model) -> impl Iterator<Item = Option<Affine>> {
        self.expr.args[..self.access.modes.len()].iter().map(|subscript| model.affine(subscript, self.conditional))
    }
}

impl Model {
    /// The start and the end of a range that is written with literals.
    pub fn constant_range(&self, index: usize) -> Option<[i64; 2]> {
        let constant = |bound| Affine::of(bound).filter(|own| own.terms.is_empty())?.offset.constant();
        match &self.indices[index].range {
            Range::Given(start, end) => Some([constant(start)?, constant(end)?]),
            Range::Hull(len) => Some([0, constant(len).filter(|&len| len > 0)?]),
            _ => None,
        }
    }

    /// Whether an index counts the taps of a band whose width is written out.
    pub fn is_band(&self, index: usize) -> bool {
        matches!(self.indices[index].range, Range::Hull(_)) && self.constant_range(index).is_some()
    }

    /// Whether a function has only the ordered indices around a statement.
    pub fn is_ordered(&self, statement: &Statement, affine: &Affine) -> bool {
        affine.terms.keys().all(|&index| self.ordered(statement).iter().any(|own| own.index == index))
    }

    /// Whether any statement of this one's recurrence makes an operand.
    pub fn is_made_with(&self, statement: &Statement, operand: usize) -> bool {
        let makes = |own: &Statement| own.defines && own.destination.operand() == Some(operand);
        statement.recurrence.is_some_and(|own| self.steps(own).any(makes))
    }

    /// A subscript's function of the program's indices. Its numbers are evaluated before anything runs,
    /// so under a condition they may not be able to fail.
    pub fn affine(&self, subscript: &Expr, conditional: bool) -> Option<Affine> {
        Affine::of(subscript).filter(|_| !(self.is_local(subscript) || (conditional && subscript.any(Expr::divides))))
    }
}

impl Statement {
    /// Whether its destination is checked for all the values of its indices, whatever its filter says.
    pub fn writes_plainly(&self) -> bool {
        let is_plain = |own: &Expr| matches!(own.op, Op::Index(_)) || own.is_fixed();
        self.filter.is_none() || self.destination.args.iter().all(is_plain)
    }
}

/// A statement's accesses, from the left to the right. What it makes has none.
pub fn accesses(statement: &Statement) -> Vec<Written<'_>> {
    fn collect<'a>(expr: &'a Expr, conditional: bool, found: &mut Vec<Written<'a>>) {
        if let Op::Access(access) = &expr.op {
            found.push(Written { expr, access, conditional });
        }
        expr.args.iter().enumerate().for_each(|(n, arg)| collect(arg, conditional || expr.is_conditional(n), found));
    }
    let mut found = Vec::new();
    if !statement.defines {
        collect(&statement.destination, !statement.writes_plainly(), &mut found);
    }
    collect(&statement.value, statement.filter.is_some(), &mut found);
    statement.filter.iter().for_each(|filter| collect(&filter.condition, !filter.is_of_ranges, &mut found));
    found
}

/// Checks the statement with this number. The ordered indices of a group take their ranges from all its statements.
pub fn check(model: &Model, number: usize) -> Result<()> {
    let statement = &model.statements[number];
    let is_open = |&index: &usize| model.indices[index].range.is_open() && !model.is_run(index);
    let (mut open, mut limits) = (BTreeSet::from_iter(statement.indices.clone().filter(is_open)), Vec::new());
    let is_together = |other: &&Statement| statement.recurrence.is_some() && other.recurrence == statement.recurrence;
    for (n, own) in [statement].into_iter().chain(model.statements[number + 1..].iter().filter(is_together)).enumerate()
    {
        let is_known = |written: &Written<'_>| match n {
            0 => !statement.unfinished.contains(&written.access.operand),
            _ => !model.is_made_with(own, written.access.operand),
        };
        for written in accesses(own).into_iter().filter(is_known) {
            let exact = written.affine(model).zip(&written.access.modes).filter(|own| *own.1 == Mode::Checked);
            for affine in exact.filter_map(|own| own.0).filter(|affine| n == 0 || model.is_ordered(own, affine)) {
                affine.bare().inspect(|index| _ = open.remove(index));
                limits.extend((!written.conditional).then_some(affine));
            }
        }
    }
    eliminate(&mut open, &limits, |_| true);
    open.first().map_or(Ok(()), |&index| {
        let (name, is_ordered) =
            (&model.indices[index].name, model.ordered(statement).iter().any(|own| own.index == index));
        let word = if is_ordered { "scan" } else { "for" };
        let place = if statement.unfinished.is_empty() { "" } else { " of a tensor from before the `scan`" };
        let message = format!(
            "nothing gives index `{name}` a range: use it alone as a subscript{place}, or write `{word} {name} in 0..n`"
        );
        Err(Error::new(name.span(), message))
    })
}

/// Whether some statement reads an operand, apart from updating its own destination.
pub fn is_read(statements: &[Statement], operand: usize) -> bool {
    let reads = |own| accesses(own).into_iter().skip(usize::from(!own.defines));
    statements.iter().flat_map(reads).any(|read| read.access.operand == operand)
}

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
        let Range::Given(start, end) = &self.indices[index].range else { return None };
        let [start, end] = [start, end].map(|own| Affine::of(own)?.offset.constant());
        Some([start?, end?])
    }

    /// A subscript's function of the program's indices. Its numbers are evaluated before anything runs,
    /// so under a condition they may not be able to fail.
    pub fn affine(&self, subscript: &Expr, conditional: bool) -> Option<Affine> {
        Affine::of(subscript).filter(|_| !(self.is_local(subscript) || (conditional && subscript.any(Expr::divides))))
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
        collect(&statement.destination, false, &mut found);
    }
    collect(&statement.value, false, &mut found);
    found
}

pub fn check(model: &Model, statement: &Statement) -> Result<()> {
    let mut open: BTreeSet<usize> =
        statement.indices.clone().filter(|&index| matches!(model.indices[index].range, Range::Inferred)).collect();
    let mut limits = Vec::new();
    for written in accesses(statement) {
        for affine in written
            .affine(model)
            .zip(&written.access.modes)
            .filter_map(|(affine, mode)| affine.filter(|_| *mode == Mode::Checked))
        {
            affine.bare().inspect(|index| _ = open.remove(index));
            limits.extend((!written.conditional).then_some(affine));
        }
    }
    eliminate(&mut open, &limits, |_| true);
    open.first().map_or(Ok(()), |&index| {
        let name = &model.indices[index].name;
        Err(Error::new(
            name.span(),
            format!("nothing gives index `{name}` a range: use it alone as a subscript, or write `for {name} in 0..n`"),
        ))
    })
}

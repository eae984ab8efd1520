//! Checks what a statement writes against what it reads.

use std::collections::BTreeSet;

use syn::{Error, Result};

use super::affine::{Affine, eliminate};
use super::model::{Model, Statement};
use super::ranges::accesses;
use super::tree::{Expr, Mode, Op};
use crate::syntax::comprehension::Assignment;

/// Whether the text alone shows that different values of `indices` name different elements.
pub fn is_injective(destination: &Expr, indices: impl IntoIterator<Item = usize>) -> bool {
    let Op::Access(access) = &destination.op else { return false };
    let exact =
        destination.args.iter().zip(&access.modes).filter(|(_, mode)| matches!(mode, Mode::Checked | Mode::Pad));
    let functions: Vec<Affine> = exact.filter_map(|(subscript, _)| Affine::of(subscript)).collect();
    let mut open: BTreeSet<usize> = indices.into_iter().collect();
    eliminate(&mut open, &functions, |coefficient| coefficient.constant().is_some());
    open.is_empty()
}

/// Whether two accesses name the same element.
pub fn same_element(a: &Expr, b: &Expr) -> bool {
    let (Op::Access(first), Op::Access(second)) = (&a.op, &b.op) else { return false };
    let key = |subscript: &Expr| Affine::of(subscript).map_or_else(|| subscript.key(), |affine| affine.key());
    let alike = a.args.iter().zip(&b.args).all(|(a, b)| key(a).is_some() && key(a) == key(b));
    first.operand == second.operand
        && (first.text == second.text && !b.has_free_local() || (first.modes == second.modes && alike))
}

pub fn check(model: &Model, statement: &Statement) -> Result<()> {
    let (destination, false) = (&statement.destination, statement.defines) else { return Ok(()) };
    let Op::Access(access) = &destination.op else { return Ok(()) };
    let (written, mentioned, sets) = (&access.text, destination.indices(), statement.assignment == Assignment::Set);
    if let Some(&absent) = statement.over.iter().find(|index| sets && !mentioned.contains(index)) {
        let name = &model.indices[absent].name;
        let message = format!(
            "`=` would write `{written}` once for each `{name}`: reduce on the right with `sum(... for {name})`, or \
                use `+=`"
        );
        return Err(Error::new(name.span(), message));
    }
    if let Some(fill) = destination.args.get(access.modes.len()) {
        return Err(Error::new(fill.span, "a write outside the tensor is dropped, so it takes no fill value"));
    }
    let may_collide = !sets && !is_injective(destination, statement.over.iter().copied());
    let name = &model.operands[access.operand].name;
    for read in accesses(statement).iter().skip(1).filter(|read| read.access.operand == access.operand) {
        let message = match &read.access.text {
            text if !same_element(destination, read.expr) => {
                format!(
                    "`{text}` reads `{name}` elsewhere than at `{written}`, which is being written; write to another \
                        tensor, or copy with `let` first"
                )
            }
            _ if may_collide => format!(
                "`{written}` may be written more than once, so the right side cannot read it; copy `{name}` with \
                    `let` first"
            ),
            _ => continue,
        };
        return Err(Error::new(read.expr.span, message));
    }
    Ok(())
}

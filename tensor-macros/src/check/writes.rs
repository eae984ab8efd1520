//! Checks what a statement writes against what it reads.

use std::collections::BTreeSet;

use syn::{Error, Result};

use super::affine::{Affine, eliminate};
use super::linear::Linear;
use super::model::{Condition, Model, Range, Statement};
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
    (first.operand, &first.modes) == (second.operand, &second.modes)
        && (alike || (first.text == second.text && !b.has_free_local()))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Whether some ranges would keep two subscripts of one axis from ever having the same value.
fn may_be_apart(model: &Model, [write, read]: &[Affine; 2]) -> bool {
    let span = write.offset.span;
    let is_whole = |own: &Affine| own.bare().is_some_and(|index| matches!(model.indices[index].range, Range::Inferred));
    let shift = Linear::between(&write.to_expr(span), &read.to_expr(span)).and_then(|own| own.constant());
    let Some(shift) = shift.map(i64::unsigned_abs) else {
        return write.terms.keys().eq(read.terms.keys()) || !(is_whole(write) || is_whole(read));
    };
    let Some(steps) = write.terms.values().map(|own| Some(own.constant()?.unsigned_abs())).collect::<Option<Vec<_>>>()
    else {
        return shift != 0;
    };
    let reach = write.terms.keys().zip(&steps).try_fold(0u64, |sum, (&index, step)| {
        let [start, end] = model.constant_range(index)?;
        sum.checked_add(step.checked_mul(end.abs_diff(start).saturating_sub(1))?)
    });
    !shift.is_multiple_of(steps.into_iter().fold(0, gcd)) || reach.is_some_and(|reach| reach < shift)
}

/// The subscripts of a write and a read, along each axis where the ranges may show that they never meet.
fn separating_axes(model: &Model, accesses: [&Expr; 2]) -> Vec<[Affine; 2]> {
    let subscript = |expr: &Expr, axis: usize| match &expr.op {
        Op::Access(access) if matches!(access.modes.get(axis)?, Mode::Checked | Mode::Pad) => {
            model.affine(&expr.args[axis], true)
        }
        _ => None,
    };
    let pairs = (0..accesses[0].args.len())
        .filter_map(|axis| Some([subscript(accesses[0], axis)?, subscript(accesses[1], axis)?]));
    pairs.filter(|pair| may_be_apart(model, pair)).collect()
}

/// Gives what is left for the ranges to show.
pub fn check(model: &Model, statement: &Statement) -> Result<Vec<Condition>> {
    let (destination, false) = (&statement.destination, statement.defines) else { return Ok(Vec::new()) };
    let Op::Access(access) = &destination.op else { return Ok(Vec::new()) };
    let (written, mentioned, sets) = (&access.text, destination.indices(), statement.assignment == Assignment::Set);
    if let Some(&absent) = statement.over.iter().find(|index| sets && !mentioned.contains(index)) {
        let name = model.names([absent]);
        let message = format!(
            "`=` would write `{written}` once for each `{name}`: reduce on the right with `sum(... for {name})`, or \
                use `+=`"
        );
        return Err(Error::new(model.indices[absent].name.span(), message));
    }
    if let Some(fill) = destination.args.get(access.modes.len()) {
        return Err(Error::new(fill.span, "a write outside the tensor is dropped, so it takes no fill value"));
    }
    if sets && !statement.writes_plainly() && access.modes.iter().all(|own| !matches!(own, Mode::Checked | Mode::Pad)) {
        let message =
            "a filtered `=` needs a subscript without `clamp`, `wrap` or `reflect`: use `rem_euclid` or `.clamp`";
        return Err(Error::new(destination.span, message));
    }
    let may_collide = !sets && !is_injective(destination, statement.over.iter().copied());
    let (name, mut conditions) = (&model.operands[access.operand].name, Vec::new());
    // The reads of a step come before its writes, wherever they are.
    let reads = accesses(statement).into_iter().skip(1).filter(|_| statement.recurrence.is_none());
    for read in reads.filter(|read| read.access.operand == access.operand) {
        let axes = separating_axes(model, [destination, read.expr]);
        let message = match &read.access.text {
            _ if !axes.is_empty() => {
                conditions.push(Condition::Apart { read: read.expr.clone(), write: destination.clone(), axes });
                continue;
            }
            text if !same_element(destination, read.expr) => format!(
                "`{text}` reads `{name}` where `{written}` may write it: to read the old values, copy them with `let` \
                first, and to read the new ones, run in order with `scan`"
            ),
            _ if may_collide => format!(
                "`{written}` may be written more than once, so the right side cannot read it; copy `{name}` with \
                    `let` first"
            ),
            _ => continue,
        };
        return Err(Error::new(read.expr.span, message));
    }
    Ok(conditions)
}

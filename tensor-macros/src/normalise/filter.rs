//! Rewrites a statement with a filter as one without.

use crate::check::build::{bind, block, branch, reduce, updated};
use crate::check::model::{Filter, Model, Statement};
use crate::check::tree::{Expr, Mode, Op, Pattern, Reducer};
use crate::syntax::comprehension::Assignment;

impl Assignment {
    /// What combines the values that collide, if they can be combined before they are applied.
    pub fn reducer(self) -> Option<Reducer> {
        match self {
            Self::Add | Self::Sub => Some(Reducer::Total),
            Self::Min => Some(Reducer::Min),
            Self::Max => Some(Reducer::Max),
            Self::Set | Self::Mul | Self::Div => None,
        }
    }

    /// A value that changes nothing. With `=`, it is only a stand-in.
    fn neutral(self, at: &Expr) -> Expr {
        let op = if self == Self::Set { Op::Zero } else { Op::Identity(self.reducer().unwrap_or(Reducer::Product)) };
        Expr::leaf(op, at.span)
    }
}

/// Whether an expression is a product or the like that is best evaluated over the whole of some hulls. Each of their
/// values is reached, so a bare subscript that is out of bounds there would have been met.
pub fn suits_hulls(model: &Model, expr: &Expr) -> bool {
    match &expr.op {
        Op::Access(_) => expr.args.iter().all(|own| matches!(own.op, Op::Index(_))),
        Op::Reduce(_) | Op::Binary(_) | Op::Negate | Op::Block(true) => {
            !expr.divides() && expr.args.iter().all(|arg| suits_hulls(model, arg))
        }
        _ => model.is_harmless(expr),
    }
}

/// Where the filter fails, an element gets its own value, a neutral one, or a subscript that `pad` drops.
pub fn unfiltered(model: &mut Model, mut statement: Statement) -> Statement {
    let is_plain = statement.writes_plainly();
    let Some(Filter { condition, is_of_ranges }) = statement.filter.take() else { return statement };
    let Statement { destination, assignment, value, over, .. } = &mut statement;
    let (mentioned, span) = (destination.indices(), destination.span);
    let (kept, absent): (Vec<usize>, Vec<usize>) = over.iter().partition(|own| mentioned.contains(own));
    let (right, guarded) = (value.clone(), branch(condition.clone(), value.clone(), assignment.neutral(value)));
    *value = match assignment.reducer() {
        _ if is_plain && absent.is_empty() => {
            let (old, own) = (destination.clone(), std::mem::replace(assignment, Assignment::Set));
            let chosen = |right| if own == Assignment::Set { right } else { updated(own, old.clone(), right) };
            if is_of_ranges && right.any(|part| matches!(part.op, Op::Reduce(_))) && suits_hulls(model, &right) {
                let whole = model.local(quote::format_ident!("__whole", span = proc_macro2::Span::mixed_site()));
                block([whole.bind(right)], branch(condition, chosen(whole.read()), old.clone()))
            } else {
                branch(condition, chosen(right), old.clone())
            }
        }
        Some(reducer) if is_plain => {
            *over = kept;
            reduce(reducer, absent, right, condition, "the right side, reduced").at(span)
        }
        _ if is_plain => guarded,
        _ => {
            drop_writes(model, destination, &condition);
            if *assignment == Assignment::Set && right.indices().is_empty() { right } else { guarded }
        }
    };
    statement
}

/// An access with the subscripts of some axes left out of account: each is a padded zero.
fn without_axes(access: &Expr, is_left_out: impl Fn(usize) -> bool) -> Expr {
    let mut rest = access.clone();
    let Expr { op: Op::Access(own), args, span } = &mut rest else { unreachable!("a destination is an access") };
    for axis in (0..own.modes.len()).filter(|&axis| is_left_out(axis)) {
        (args[axis], own.modes[axis], own.is_whole) = (Expr::integer(0, *span), Mode::Pad, false);
    }
    rest
}

/// Pads a destination, and sends it outside where a condition fails. Elsewhere it is still checked, by reading it.
/// An axis that its index covers stays as it is, so that rows stay whole.
fn drop_writes(model: &Model, destination: &mut Expr, condition: &Expr) {
    let Expr { op: Op::Access(access), args, span } = destination.clone() else {
        unreachable!("a destination is an access")
    };
    let is_affine = Vec::from_iter(args.iter().map(|own| model.affine(own, true).is_some()));
    let droppers = (0..args.len()).filter(|&axis| matches!(access.modes[axis], Mode::Checked | Mode::Pad));
    let dropper = droppers.min_by_key(|&axis| is_affine[axis]);
    let is_covered = Vec::from_iter((0..args.len()).map(|axis| {
        Some(axis) != dropper
            && matches!(args[axis].op, Op::Index(index) if !model.is_run(index))
            && access.modes[axis] == Mode::Checked
            && model.is_harmless(&without_axes(destination, |other| other != axis))
    }));
    let check = bind(Pattern::Ignore, without_axes(destination, |axis| is_covered[axis]));
    let Expr { op: Op::Access(access), args, .. } = destination else { unreachable!("it is still an access") };
    for (axis, (subscript, mode)) in args.iter_mut().zip(&mut access.modes).enumerate().filter(|own| !is_covered[own.0])
    {
        if Some(axis) == dropper {
            let outside = Expr::integer(i64::MIN, span);
            *subscript = branch(condition.clone(), block([check.clone()], subscript.clone()), outside);
        } else if !is_affine[axis] {
            *subscript = branch(condition.clone(), subscript.clone(), Expr::integer(0, span));
        }
        *mode = if *mode == Mode::Checked { Mode::Pad } else { *mode };
    }
}

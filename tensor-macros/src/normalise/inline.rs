//! Puts a `let` variable's value in its place where the variable would keep a reduction or a subscript in the body.

use proc_macro2::Span;
use syn::{BinOp, Type};

use crate::check::model::Model;
use crate::check::tree::{Expr, Op, Pattern};

/// The largest value that is copied. Values made of other values could otherwise double with each `let`.
const MAX_NODES: usize = 64;

impl Expr {
    /// The variables that it declares and that never change, each with its value. They may be members of a tuple.
    fn fixed_variables(&self) -> Vec<(usize, &Expr)> {
        fn bound<'a>(pattern: &Pattern, value: &'a Expr) -> Vec<(usize, &'a Expr)> {
            match (pattern, &value.op) {
                (Pattern::Bind(local, None), _) => vec![(local.id, value)],
                (Pattern::Tuple(members), Op::Tuple) => {
                    members.iter().zip(&value.args).flat_map(|own| bound(own.0, own.1)).collect()
                }
                _ => Vec::new(),
            }
        }
        if let (Op::Let(pattern, _), [value]) = (&self.op, &self.args[..]) { bound(pattern, value) } else { Vec::new() }
    }
}

/// Whether a reduction or a subscript in `statements` depends on a variable, directly or through others.
fn is_needed(id: usize, statements: &[Expr]) -> bool {
    let mut ids = vec![id];
    statements.iter().any(|statement| {
        let depends = |expr: &Expr| ids.iter().any(|&id| expr.mentions(id));
        let needs = statement.any(|part| matches!(part.op, Op::Reduce(_) | Op::Access(_)) && depends(part));
        let derived =
            Vec::from_iter(statement.fixed_variables().into_iter().filter(|own| depends(own.1)).map(|own| own.0));
        ids.extend(derived);
        needs
    })
}

/// Inlines what the first of a block's remaining statements declares, which is lowered already, if that helps the others.
pub fn inline_first(model: &Model, statements: &mut [Expr]) {
    let Some((first, rest)) = statements.split_first_mut() else { return };
    let (Op::Let(pattern, ty), [value]) = (&mut first.op, &mut first.args[..]) else { return };
    if inline(model, (pattern, ty.as_ref().map(|own| &**own), value), rest) && model.is_harmless(value) {
        *first = Expr::leaf(Op::Tuple, Span::call_site());
    }
}

/// Inlines the variables of a pattern, which then ignores their values. Their uses may all be conditional, and a fault
/// has to be met whether or not one is reached. Says whether all are gone.
fn inline(model: &Model, (pattern, ty, value): (&mut Pattern, Option<&Type>, &Expr), rest: &mut [Expr]) -> bool {
    let id = match (&mut *pattern, &value.op, ty) {
        (Pattern::Bind(local, None), ..) => local.id,
        (Pattern::Tuple(members), Op::Tuple, None | Some(Type::Tuple(_))) if members.len() == value.args.len() => {
            let member = |n: usize| if let Some(Type::Tuple(own)) = ty { own.elems.iter().nth(n) } else { None };
            let each = members.iter_mut().zip(&value.args).enumerate();
            let gone = each.map(|(n, (pattern, value))| inline(model, (pattern, member(n), value), rest));
            return gone.filter(|&gone| !gone).count() == 0;
        }
        _ => return false,
    };
    let (mut value, span, mut nodes) = (value.clone(), value.span, 0);
    value.visit(&mut |_| nodes += 1);
    let is_assigned = |part: &Expr| matches!(part.op, Op::Assign(_) | Op::Lend) && part.args[0].mentions(id);
    if nodes > MAX_NODES
        || model.is_local(&value)
        || value.jumps()
        || !is_needed(id, rest)
        || rest.iter().any(|next| next.any(is_assigned))
    {
        return false;
    }
    if let Some(ty) = ty {
        value = Expr::new(Op::Ascribe(ty.clone().into()), [value], span);
    } else if matches!(value.op, Op::Binary(BinOp::Mul(_))) {
        // Its factors stay together, as if it were in brackets.
        value = Expr::new(Op::Block(true), [value], span);
    }
    rest.iter_mut().for_each(|statement| statement.replace(&|part| part.is_variable(id), &value));
    *pattern = Pattern::Ignore;
    true
}

//! Puts a `let` variable's value in its place where the variable would keep a reduction or a subscript in the body.

use proc_macro2::Span;
use syn::BinOp;

use crate::check::model::Model;
use crate::check::tree::{Expr, Op, Pattern};

/// The largest value that is copied. Values made of other values could otherwise double with each `let`.
const MAX_NODES: usize = 64;

impl Expr {
    /// The variable that it declares, if that never changes.
    fn fixed_variable(&self) -> Option<usize> {
        match (&self.op, &self.args[..]) {
            (Op::Let(Pattern::Bind(local, None), _), [_]) => Some(local.id),
            _ => None,
        }
    }
}

/// Whether a reduction or a subscript in `statements` depends on a variable, directly or through others.
fn is_needed(id: usize, statements: &[Expr]) -> bool {
    let mut ids = vec![id];
    statements.iter().any(|statement| {
        let depends = |expr: &Expr| ids.iter().any(|&id| expr.mentions(id));
        let needs = statement.any(|part| matches!(part.op, Op::Reduce(_) | Op::Access(_)) && depends(part));
        let derived = statement.fixed_variable().filter(|_| depends(statement));
        ids.extend(derived);
        needs
    })
}

/// Inlines the first of a block's remaining statements, which is lowered already, if that helps the others.
pub fn inline_first(model: &Model, statements: &mut [Expr]) {
    let Some((first, rest)) = statements.split_first_mut() else { return };
    let (Some(id), Op::Let(_, ty)) = (first.fixed_variable(), &first.op) else { return };
    let (mut value, mut nodes) = (first.args[0].clone(), 0);
    value.visit(&mut |_| nodes += 1);
    let is_assigned = |part: &Expr| matches!(part.op, Op::Assign(_) | Op::Lend) && part.args[0].mentions(id);
    if nodes > MAX_NODES
        || model.is_local(&value)
        || value.jumps()
        || !is_needed(id, rest)
        || rest.iter().any(|next| next.any(is_assigned))
    {
        return;
    }
    if let Some(ty) = ty {
        value = Expr::new(Op::Ascribe(ty.clone()), [value], first.span);
    } else if matches!(value.op, Op::Binary(BinOp::Mul(_))) {
        // Its factors stay together, as if it were in brackets.
        value = Expr::new(Op::Block(true), [value], first.span);
    }
    rest.iter_mut().for_each(|statement| statement.replace(&|part| part.is_variable(id), &value));
    // Its uses may all be conditional, and a fault has to be met whether or not one is reached.
    *first = match model.is_harmless(&value) {
        true => Expr::leaf(Op::Tuple, Span::call_site()),
        false => Expr::new(Op::Let(Pattern::Ignore, None), [value], first.span),
    };
}

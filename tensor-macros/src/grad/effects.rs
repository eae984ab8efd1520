//! What an expression does besides giving a value, and the removal of what does nothing.

use std::collections::BTreeSet;

use syn::Lifetime;

use crate::check::tree::{Expr, Loop, Op};

impl Expr {
    /// Whether it assigns to a variable from outside, or jumps out. If not, it can be evaluated twice, or never.
    pub fn has_effects(&self) -> bool {
        let (mut assigned, mut bound) = (BTreeSet::new(), BTreeSet::new());
        self.visit(&mut |part| match &part.op {
            Op::Assign(_) => assigned.extend(part.args[0].variables()),
            Op::Let(pattern, _) | Op::For(Loop { variable: pattern, .. }) => bound.extend(pattern.ids()),
            _ => {}
        });
        !assigned.is_subset(&bound) || self.escapes(&mut Vec::new(), false)
    }

    fn escapes<'a>(&'a self, loops: &mut Vec<&'a Option<Lifetime>>, enclosed: bool) -> bool {
        let depth = loops.len();
        match &self.op {
            Op::Return if !enclosed => return true,
            Op::Break(label) | Op::Continue(label) => return !loops.iter().any(|own| label.is_none() || *own == label),
            Op::For(Loop { label, .. }) | Op::While(label) => loops.push(label),
            _ => {}
        }
        let escapes = self.args.iter().any(|arg| arg.escapes(loops, enclosed || matches!(self.op, Op::Returning)));
        loops.truncate(depth);
        escapes
    }

    /// Without the statements that nothing needs, so that a derivative reads no operand in vain.
    pub fn pruned(mut self) -> Self {
        self.rewrite(&mut |expr| {
            let Op::Block(has_value) = expr.op else { return };
            let (mut kept, mut used) = (Vec::new(), BTreeSet::new());
            for statement in std::mem::take(&mut expr.args).into_iter().rev() {
                let is_used = matches!(&statement.op, Op::Let(own, _) if own.ids().iter().any(|id| used.contains(id)));
                if is_used || (has_value && kept.is_empty()) || statement.has_effects() {
                    used.extend(statement.variables());
                    kept.push(statement);
                }
            }
            kept.reverse();
            match kept.pop_if(|_| has_value) {
                Some(value) if kept.is_empty() => *expr = value,
                value => expr.args = kept.into_iter().chain(value).collect(),
            }
        });
        self
    }
}

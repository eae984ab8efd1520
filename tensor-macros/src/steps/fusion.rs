//! Computes a wide tensor where it is read, if that is in one place in an elementwise statement.

use super::graph::{Graph, Write};
use crate::check::build::index;
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Op};

fn is_elementwise(write: &Write) -> bool {
    write.assignment.is_none()
        && write.target.args.len() == write.over.len()
        && !write.value.any(|part| matches!(part.op, Op::Reduce(_)))
}

/// Drops each `if` whose condition is known to hold.
fn simplify(expr: &mut Expr, known: &Conjuncts) {
    if let (Op::If, [condition, then, otherwise]) = (&expr.op, &mut expr.args[..]) {
        let own = Conjuncts::of(condition, true);
        simplify(then, &known.clone().and(own.clone()));
        simplify(otherwise, known);
        if known.implies_all(&own) {
            *expr = then.clone();
        }
    } else {
        expr.args.iter_mut().for_each(|arg| simplify(arg, known));
    }
}

/// `is_kept` says which tensors have to exist.
pub fn fuse(graph: &Graph, writes: &mut Vec<Write>, is_kept: impl Fn(usize) -> bool) {
    for n in (0..writes.len()).rev() {
        let (operand, mut reads) = (writes[n].operand(), Vec::new());
        if !graph.is_wide(operand) || is_kept(operand) || graph.model.operands[operand].stored.is_some() {
            continue;
        }
        for (later, write) in writes.iter().enumerate().skip(n + 1) {
            for expr in [&write.target, &write.value] {
                expr.visit(&mut |part| {
                    reads.extend((part.operand() == Some(operand)).then(|| (later, graph.whole(part))))
                });
            }
        }
        let [(later, Some(subscripts))] = &reads[..] else { continue };
        if is_elementwise(&writes[n])
            && is_elementwise(&writes[*later])
            && subscripts.len() == writes[*later].over.len()
        {
            let Write { target, value, .. } = writes.remove(n);
            let names =
                target.args.iter().flat_map(Expr::indices).zip(subscripts.iter().map(|&own| index(own, target.span)));
            let (value, reader) = (value.renamed(&Vec::from_iter(names)), &mut writes[later - 1].value);
            reader.replace(&|part| part.operand() == Some(operand), &Expr::new(Op::Block(true), [value], target.span));
            simplify(reader, &Conjuncts::default());
        }
    }
}

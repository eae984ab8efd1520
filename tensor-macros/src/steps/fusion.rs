//! Does without a tensor that is read in one place, in an elementwise statement.

use syn::BinOp;

use super::graph::{Graph, Write};
use crate::check::build::index;
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Op};
use crate::syntax::comprehension::Assignment;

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

/// Computes a wide one where it is read. `is_kept` says which tensors have to exist.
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

/// Takes a sum in the result that is that sum times or over something, and scales it there.
pub fn scale_in_place(graph: &mut Graph, writes: &mut [Write], results: &[usize]) {
    for n in 0..writes.len() {
        let (result, value) = (writes[n].operand(), writes[n].value.peeled());
        let (assignment, [sum, scale]) = match (&value.op, &value.args[..]) {
            (Op::Binary(BinOp::Mul(_)), [sum, scale]) => (Assignment::Mul, [sum, scale]),
            (Op::Binary(BinOp::Div(_)), [sum, scale]) => (Assignment::Div, [sum, scale]),
            _ => continue,
        };
        let (Some(total), Some(subscripts), Some(axes)) =
            (sum.operand(), graph.whole(sum), graph.whole(&writes[n].target))
        else {
            continue;
        };
        let mut reads = 0;
        writes.iter().for_each(|own| own.value.visit(&mut |part| reads += usize::from(part.operand() == Some(total))));
        let order = axes.iter().map(|own| subscripts.iter().position(|other| other == own)).collect::<Option<Vec<_>>>();
        let (own, is_new) = (&graph.model.operands[total], is_elementwise(&writes[n]) && results.contains(&result));
        let suits =
            is_new && reads == 1 && graph.model.is_lifted(total) && graph.model.operands[result].stored.is_none();
        let (Some(order), Some((top, rows))) =
            (order.filter(|all| suits && all.len() == subscripts.len()), own.policy.relative_to.clone())
        else {
            continue;
        };
        let rows = rows.iter().filter_map(|row| order.iter().position(|own| own == row)).collect();
        graph.model.operands[result].policy.relative_to = Some((top, rows));
        (writes[n].assignment, writes[n].value) = (Some(assignment), scale.clone());
        let first = writes.iter_mut().find(|own| own.operand() == total).expect("it is made");
        first.over = order.iter().flat_map(|&axis| first.target.args[axis].indices()).collect();
        first.target = graph.at(result, &first.over);
    }
}

//! Splits an index that a subscript divides, as in `k[h / 3]`, into a quotient and a remainder. The gradient is then
//! summed over what the subscript lacks before it is scattered.

use quote::format_ident;

use super::adjoint::Share;
use super::calculus::Factor;
use crate::check::build::{binary, branch, exact, index, method};
use crate::check::tree::{Expr, Op};
use crate::lower::quotient::division;
use crate::steps::bare;
use crate::steps::graph::Graph;

/// The index and the divisor of a division of the one by a fixed number, and whether it gives the remainder.
fn of_index(expr: &Expr) -> Option<(usize, &Expr, bool)> {
    let (_, is_remainder) = division(expr)?;
    let divisor = Some(&expr.args[1]).filter(|own| own.is_fixed() && !own.any(Expr::divides) && own.key().is_some())?;
    Some((bare(&expr.args[0])?, divisor, is_remainder))
}

/// The share with its indices split, and as it is. The first is empty unless each divisor divides its index's length,
/// and then the second is.
pub fn alternatives(graph: &mut Graph, mut share: Share) -> Vec<Share> {
    let (span, mut divided) = (share.element.span, Vec::<(usize, Expr)>::new());
    share.element.visit(&mut |part| {
        let new = of_index(part).filter(|own| divided.iter().all(|other| other.0 != own.0));
        divided.extend(new.filter(|own| share.domain.over.contains(&own.0)).map(|own| (own.0, own.1.clone())));
    });
    let (Some(&(switch, _)), true) = (divided.first(), share.domain.guard.is_truth() && !share.conditional) else {
        return vec![share];
    };
    let (number, mut split) = (|value: i64| Expr::integer(value, span), share.clone());
    let positive = |divisor: &Expr| method("max", [divisor.clone(), number(1)]);
    let is_even = divided.iter().fold(Expr::truth(span), |all, (own, divisor)| {
        let remainder = exact(graph.lens[*own].clone(), "%", positive(divisor));
        all.and(binary(divisor.clone(), ">", number(0))).and(binary(remainder, "==", number(0)))
    });
    for (own, divisor) in &divided {
        let lens = [exact(graph.lens[*own].clone(), "/", positive(divisor)), divisor.clone()];
        let parts = lens.map(|len| graph.index(format_ident!("part"), branch(is_even.clone(), len, number(0))));
        for expr in split.factors.iter_mut().map(Factor::expr_mut).chain([&mut split.element]) {
            expr.rewrite(&mut |part| {
                if let Some((.., is_remainder)) =
                    of_index(part).filter(|it| it.0 == *own && it.1.key() == divisor.key())
                {
                    *part = index(parts[usize::from(is_remainder)], span);
                }
            });
        }
        split.substitute(*own, &exact(exact(divisor.clone(), "*", index(parts[0], span)), "+", index(parts[1], span)));
        split.domain.over.extend(parts);
    }
    // A gather would be left with rows as short as a divisor.
    let parts = Vec::from_iter(split.domain.over.iter().copied().filter(|own| !share.domain.over.contains(own)));
    let is_gathered =
        |own: &Expr| graph.model.affine(own, true).is_none() && parts.iter().all(|part| own.indices().contains(part));
    if split
        .factors
        .iter()
        .any(|own| own.expr().any(|part| part.operand().is_some() && part.args.last().is_some_and(is_gathered)))
    {
        return vec![share];
    }
    let len = branch(Expr::new(Op::Not, [is_even], span), graph.lens[switch].clone(), number(0));
    share.replace(switch, graph.index(graph.model.indices[switch].name.clone(), len));
    vec![split, share]
}

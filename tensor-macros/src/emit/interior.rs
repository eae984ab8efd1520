//! A second copy of a body's innermost loop, for the ranges whose subscripts stay inside their axes.
//!
//! A subscript that is affine in the loop's counter is at its extremes in the first step and in the last, and so is each
//! part of it. If those two neither overflow nor leave the axis, no step has to test it. Any other range runs the loop as
//! it was written, so a fault is the same with this copy as without.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::quote;
use syn::BinOp;

use super::expr::{Emitter, numbered, private};
use crate::check::tree::{Expr, Mode, Op};
use crate::normalise::let_wrap;

/// Beside a body that costs more, the tests are nothing, and a copy would take long to compile.
const MAX_COST: usize = 400;

/// What a loop moves.
pub(super) enum Counter {
    Index(usize),
    /// The variable of a `for`, unless that is `_`.
    Variable(Vec<usize>),
}

pub(super) struct Interior {
    /// Whether each such subscript is on its axis, for one value of the counter.
    tests: Vec<TokenStream>,
    /// The parts of the loop, where they all are.
    pub parts: Vec<TokenStream>,
    /// Whether those then test no subscript, and never jump.
    pub is_straight: bool,
}

/// The degree of a subscript in a counter, if it is 0 or 1, and the subscript can be evaluated ahead with no effect.
/// The `changing` variables may have another value there.
fn degree(expr: &Expr, counter: &Counter, changing: &BTreeSet<usize>) -> Option<usize> {
    let degrees = expr.args.iter().map(|arg| degree(arg, counter, changing)).collect::<Option<Vec<_>>>()?;
    let (sum, greatest) = (degrees.iter().sum::<usize>(), degrees.iter().copied().max().unwrap_or(0));
    match &expr.op {
        Op::Index(index) => Some(usize::from(matches!(counter, Counter::Index(own) if own == index))),
        Op::Local(local) if changing.contains(&local.id) => None,
        Op::Local(local) => Some(usize::from(matches!(counter, Counter::Variable(ids) if ids.contains(&local.id)))),
        Op::Literal(_) | Op::Load(..) | Op::Capture(_) | Op::Outside(_) => Some(0),
        Op::Exact(BinOp::Add(_) | BinOp::Sub(_)) | Op::Widen | Op::Witnessed(_) => Some(greatest),
        Op::Block(true) if expr.args.len() == 1 => Some(greatest),
        Op::Exact(BinOp::Mul(_)) => (sum <= 1).then_some(sum),
        Op::Exact(_) | Op::Cast(_) => (sum == 0).then_some(0),
        Op::Method(method) if ["min", "max"].contains(&method.name) => (sum == 0).then_some(0),
        _ => None,
    }
}

impl Emitter<'_> {
    /// The copy of a loop that runs these parts in each step, if it has no loop inside, and the copy would test less.
    pub(super) fn interior(&self, parts: &[Expr], counter: &Counter) -> Option<Interior> {
        (!parts.iter().any(Expr::has_loop) && parts.iter().map(Expr::cost).sum::<usize>() <= MAX_COST).then_some(())?;
        let changing = BTreeSet::from_iter(parts.iter().flat_map(|own| &own.assigned() | &own.declared()));
        let (rt, mut parts, mut tests) = (self.rt(), parts.to_vec(), Vec::<TokenStream>::new());
        let mut trust = |part: &mut Expr| {
            let Op::Lookup(table, access) = &part.op else { return };
            for (axis, (subscript, &mode)) in part.args.iter_mut().zip(&access.modes).enumerate() {
                // One that moves under a boundary mode is meant to leave its axis.
                if degree(subscript, counter, &changing).is_none_or(|own| own == 1 && mode != Mode::Checked) {
                    continue;
                }
                let (table, position) = (numbered("l", *table), self.expr(subscript));
                let test = quote!(#rt::in_body::Table::has(&#table, #axis, #position));
                if tests.iter().all(|other| other.to_string() != test.to_string()) {
                    tests.push(test);
                }
                subscript.rewrite(&mut let_wrap);
                *subscript = Expr::new(Op::Inside, [subscript.clone()], subscript.span);
            }
        };
        parts.iter_mut().for_each(|own| own.rewrite(&mut trust));
        let is_tested = |part: &Expr| matches!(&part.op, Op::Lookup(_, own) if part.args[..own.modes.len()].iter().any(|own| !matches!(own.op, Op::Inside)));
        let is_straight = !parts.iter().any(|own| own.jumps() || own.any(is_tested));
        (!tests.is_empty()).then(|| Interior {
            tests,
            parts: parts.iter().map(|own| self.expr(own)).collect(),
            is_straight,
        })
    }
}

impl Interior {
    /// Runs the loop around the copy if that can take the `range` of a `counter`, and otherwise the one that was written.
    pub fn choose(
        &self,
        emitter: &Emitter<'_>,
        [counter, range]: [TokenStream; 2],
        [inside, otherwise]: [TokenStream; 2],
    ) -> TokenStream {
        let (rt, cx, tests) = (emitter.rt(), private("cx"), &self.tests);
        quote!(if #rt::in_body::at_both_ends(#cx, &(#range), #[inline(always)] #[allow(unused_variables, unused_mut)] |#cx, #counter| #(#tests)&&*) {
            #inside
        } else {
            #otherwise
        })
    }
}

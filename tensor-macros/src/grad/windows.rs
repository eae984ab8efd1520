//! Turns the scatter of a window's gradient, at `stride * h + p`, into a convolution of the result's gradient.

use std::collections::BTreeSet;

use quote::format_ident;

use super::adjoint::Share;
use super::calculus::Factor;
use crate::check::affine::Affine;
use crate::check::build::{binary, branch, exact, index, method};
use crate::check::tree::{Expr, Mode, Op};
use crate::steps::bare;
use crate::steps::graph::Graph;

/// The convolution runs over positions that no window reaches too. It is used while it has at most this many times
/// the scatter's along each axis.
const MAX_WASTE: i64 = 4;
const MANY_CHANNELS: i64 = 16;

/// The parts of a share as a convolution and as a scatter, of which the sizes leave all but one empty.
pub fn alternatives(graph: &mut Graph, mut share: Share) -> Vec<Share> {
    let Op::Access(access) = share.element.op.clone() else { unreachable!("an element is an access") };
    let mut turn = Turn { graph, share: share.clone(), pays: Expr::truth(share.element.span), switches: None };
    let can_turn = |own: &(usize, &Mode)| matches!(own.1, Mode::Checked | Mode::Pad | Mode::Wrap);
    if share.domain.guard.is_truth() {
        access
            .modes
            .iter()
            .enumerate()
            .filter(can_turn)
            .for_each(|(axis, &mode)| _ = turn.axis(axis, mode == Mode::Wrap));
    }
    let Turn { graph, share: mut turned, pays, switches: Some(switches) } = turn else { return vec![share] };
    let wastes = Expr::new(Op::Not, [pays.clone()], pays.span);
    for ((share, switch), runs) in [&mut turned, &mut share].into_iter().zip(switches).zip([pays, wastes]) {
        let len = branch(runs, graph.lens[switch].clone(), Expr::integer(0, share.element.span));
        share.replace(switch, graph.index(graph.model.indices[switch].name.clone(), len));
    }
    vec![turned, share]
}

struct Turn<'a> {
    graph: &'a mut Graph,
    share: Share,
    /// Whether the sizes suit the convolution.
    pays: Expr,
    /// An index of the convolution and one of the scatter, by which each can be made empty.
    switches: Option<[usize; 2]>,
}

impl Turn<'_> {
    /// Whether the factors have an index only as a whole axis, so that padding makes them zero outside its range.
    fn can_pad(&self, own: usize) -> bool {
        let is_whole = |factor: &Expr| {
            let Op::Access(access) = &factor.op else { return false };
            let mut axes = factor.args.iter().enumerate().filter(|(_, subscript)| subscript.indices().contains(&own));
            factor.args.len() == access.modes.len()
                && axes.all(|(axis, subscript)| {
                    bare(subscript) == Some(own)
                        && self.graph.len(access.operand, axis).key() == self.graph.lens[own].key()
                })
        };
        let users = Vec::from_iter(
            self.share.factors.iter().map(Factor::expr).filter(|factor| factor.indices().contains(&own)),
        );
        let subscripts = self.share.element.args.iter().filter(|subscript| subscript.indices().contains(&own));
        !users.is_empty() && users.into_iter().all(is_whole) && subscripts.count() == 1
    }

    /// Gives an index a value that may be outside its range.
    fn extend(&mut self, own: usize, value: &Expr, outside: Mode) {
        for factor in self.share.factors.iter_mut().map(Factor::expr_mut) {
            if let Op::Access(access) = &mut factor.op {
                let axes = factor.args.iter().zip(&mut access.modes);
                axes.filter(|(subscript, _)| bare(subscript) == Some(own)).for_each(|(_, mode)| *mode = outside);
            }
        }
        self.share.substitute(own, value);
    }

    fn axis(&mut self, axis: usize, wraps: bool) -> Option<()> {
        let (span, operand) = (self.share.element.span, self.share.element.operand()?);
        let mut rest: Affine = self.graph.model.affine(&self.share.element.args[axis], true)?;
        let outer: BTreeSet<usize> = self.share.factors[0].expr().indices();
        let positions = rest.terms.iter().filter(|own| outer.contains(own.0) && self.can_pad(*own.0));
        let h = *positions.min_by_key(|own| own.1.constant() != Some(1))?.0;
        let stride = rest.terms.remove(&h)?;
        let (&p, dilation) = rest.terms.first_key_value()?;
        let number = |value: i64| Expr::integer(value, span);
        let (outputs, taps) = (self.graph.lens[h].clone(), self.graph.lens[p].clone());
        let (subscript, extent, switch) = if stride.constant() == Some(1) {
            let subscripts = self.share.element.args.iter().filter(|subscript| subscript.indices().contains(&p));
            (subscripts.count() == 1).then_some(())?;
            let extent = self.graph.len(operand, axis);
            let position = self.graph.index(format_ident!("position"), extent.clone());
            let terms = rest.terms.iter().map(|(&own, step)| exact(step.clone(), "*", index(own, span)));
            let start = terms.fold(rest.offset.clone(), |total, term| exact(total, "+", term));
            self.extend(h, &exact(index(position, span), "-", start), if wraps { Mode::Wrap } else { Mode::Pad });
            if wraps {
                // Each tap then reaches each position once.
                self.pays = self.pays.clone().and(binary(extent.clone(), "==", outputs.clone()));
            }
            self.share.domain.over.push(position);
            (index(position, span), extent, p)
        } else {
            // With `p = stride * tap + phase`, each phase is a convolution with no stride.
            (!wraps && rest.terms.len() == 1 && dilation.constant() == Some(1) && self.can_pad(p)).then_some(())?;
            self.pays = self.pays.clone().and(binary(stride.clone(), ">", number(0)));
            // Some phases of an uneven window lack its last tap, and multiply by zero. A product of matrices wastes nothing,
            // and hides the cost of its scatter if it sums over enough channels.
            let placed = self.share.element.indices();
            let channels = self.share.domain.over.iter().filter(|own| outer.contains(own) && !placed.contains(own));
            let lens = channels.map(|&own| self.graph.lens[own].clone());
            let is_few = Vec::from_iter(lens.map(|len| binary(len, "<", number(MANY_CHANNELS))));
            let step = method("max", [stride.clone(), number(1)]);
            if let Some(is_few) = is_few.into_iter().reduce(Expr::and) {
                let is_even = binary(exact(taps.clone(), "%", step.clone()), "==", number(0));
                self.pays = self.pays.clone().and(binary(is_even, "||", is_few));
            }
            let spanned = exact(exact(taps.clone(), "-", number(1)), "/", step.clone());
            let extent = exact(outputs.clone(), "+", spanned.clone());
            let [block, phase, tap] = [
                ("block", extent.clone()),
                ("phase", method("min", [step, taps])),
                ("tap", exact(spanned, "+", number(1))),
            ]
            .map(|(name, len)| self.graph.index(format_ident!("{name}"), len));
            let strided = |own: usize| exact(exact(stride.clone(), "*", index(own, span)), "+", index(phase, span));
            self.extend(h, &exact(index(block, span), "-", index(tap, span)), Mode::Pad);
            self.extend(p, &strided(tap), Mode::Pad);
            self.share.domain.over.extend([block, phase, tap]);
            (exact(strided(block), "+", rest.offset), extent, block)
        };
        (self.share.element.args[axis], self.share.conditional) = (subscript, true);
        self.pays = self.pays.clone().and(binary(exact(extent, "/", number(MAX_WASTE)), "<=", outputs));
        self.switches.get_or_insert([switch, h]);
        Some(())
    }
}

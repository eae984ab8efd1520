//! Makes one kernel of a backward pass that has wide tensors, and of the steps that make those again.
//!
//! The run time can then take them all a chunk at a time. Where a wide tensor proves small, the forward pass saves it,
//! and the kernel is supplied with that.

use std::collections::{BTreeMap, BTreeSet};

use super::adjoint::Backward;
use super::calculus::Calculus;
use crate::check::build::branch;
use crate::check::tree::{Expr, Op};
use crate::steps::fusion::fuse;
use crate::steps::graph::{Graph, Write, inputs};

pub struct Recomputation {
    pub writes: Vec<Write>,
    /// The tensors that it can be supplied with, each with the forward one that has its elements.
    pub supplied: BTreeMap<usize, usize>,
}

/// There is none unless some forward tensor is wide, and no length is measured from one.
pub fn recomputation(
    graph: &mut Graph,
    calculus: &Calculus,
    forward: &[Write],
    backward: &Backward,
) -> Option<Recomputation> {
    let measured = inputs(backward.measures.iter().map(|own| &own.1.write));
    (forward.iter().any(|own| graph.is_wide(own.operand())) && !measured.iter().any(|&own| graph.is_wide(own)))
        .then_some(())?;
    let mut adjoint = Vec::from_iter(backward.writes.iter().map(|own| own.1.clone()));
    let converted = BTreeMap::from_iter(
        backward.converted.iter().map(|(&own, &source)| (source, own)).filter(|own| graph.is_wide(own.0)),
    );
    let mut convert = |part: &mut Expr| {
        if matches!(&part.op, Op::Call(path) if path.is_ident("__grad_like"))
            && let Some(&own) = part.args[0].operand().and_then(|source| converted.get(&source))
            && graph.whole(&part.args[0]).is_some()
        {
            *part = part.args[0].redirected(own);
        }
    };
    adjoint.iter_mut().for_each(|write| write.value.rewrite(&mut convert));

    let read = inputs(&adjoint);
    let mut supplied = BTreeMap::from_iter(read.into_iter().filter(|&own| graph.is_wide(own)).map(|own| (own, own)));
    let mut conversions = Vec::new();
    for (source, own) in converted {
        let axes = graph.fresh_axes(source);
        let (element, span) = (graph.at(source, &axes), graph.model.operands[source].span);
        let mask = graph.support(&element).to_expr(&element);
        conversions.push(graph.definition(
            own,
            axes,
            branch(mask, calculus.like(element), calculus.constant(0.0, span)),
        ));
        graph.model.operands[own].policy.is_wide = true;
        supplied.insert(own, source);
    }
    let (mut needed, mut again) = (BTreeSet::from_iter(supplied.values().copied()), Vec::new());
    for write in forward.iter().rev() {
        if graph.is_wide(write.operand()) && needed.contains(&write.operand()) {
            needed.extend(inputs([write]));
            again.insert(0, write.clone());
        }
    }
    let mut writes = [again, conversions, adjoint].concat();
    fuse(graph, &mut writes, |own| supplied.contains_key(&own));
    Some(Recomputation { writes, supplied })
}

//! Splits a nest into an interior, where no subscript leaves its axis, and thin borders around it.

use std::ops::Range;

use crate::ir::nest::{Edge, Nest};

/// Below these lengths, of the innermost axis and of any other, borders cost more than the interior saves.
pub(crate) const SHORTEST: [usize; 2] = [192, 16];

/// The least and greatest value of a form, in any chunk of the loops around the nest, leaving out one axis.
fn extremes(nest: &Nest, form: usize, except: Option<usize>) -> (i128, i128) {
    let axes = nest.axes.iter().chain(&nest.outer).enumerate().filter(|(n, _)| Some(*n) != except);
    let origin = nest.origin[form] as i128;
    axes.map(|(_, axis)| axis.steps[form] as i128 * (axis.len as i128 - 1))
        .fold((origin, origin), |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
}

/// The positions along an axis where an edge is inside, whatever the other positions.
fn inside(nest: &Nest, edge: &Edge, axis: usize) -> Range<i128> {
    let ((low, high), step) = (extremes(nest, edge.form, Some(axis)), nest.axes[axis].steps[edge.form] as i128);
    let (before, after) = (-low, edge.len as i128 - 1 - high);
    let (least, greatest) = if step > 0 { (before, after) } else { (-after, -before) };
    -(-least).div_euclid(step.abs())..greatest.div_euclid(step.abs()) + 1
}

/// Makes each edge that stays inside its axis a plain part of its port's address.
pub(super) fn drop_idle_edges(nest: &mut Nest) {
    for n in 0..nest.ports.len() {
        let (form, edges) = (nest.ports[n].form, nest.ports[n].edges.clone());
        let mut end = edges.start;
        for edge in edges.map(|edge| nest.edges[edge]).collect::<Vec<_>>() {
            let (low, high) = extremes(nest, edge.form, None);
            if edge.table.is_some() || low < 0 || high >= edge.len as i128 {
                nest.edges[end] = edge;
                end += 1;
                continue;
            }
            for forms in
                nest.axes.iter_mut().chain(&mut nest.outer).map(|axis| &mut axis.steps).chain([&mut nest.origin])
            {
                forms[form] = forms[form].wrapping_add(std::mem::take(&mut forms[edge.form]).wrapping_mul(edge.stride));
            }
        }
        let port = &mut nest.ports[n];
        port.edges.end = end;
        port.guard = port.guard.filter(|_| !port.edges.is_empty());
    }
}

/// Gives the borders of a sorted nest that is not empty, and shrinks the nest to what is left.
pub(super) fn peel(nest: &mut Nest) -> Vec<Nest> {
    let mut borders = Vec::new();
    for axis in (0..nest.axes.len()).rev() {
        let len = nest.axes[axis].len;
        // A block in which a conditional load misses is run in many small pieces.
        let is_guarded = nest.ports.iter().any(|port| port.guard.is_some());
        if nest.axes[axis].is_reduced() || len < SHORTEST[usize::from(axis > 0 || is_guarded)] {
            continue;
        }
        let edges = nest.ports.iter().flat_map(|port| nest.edges_of(port));
        let ranges = edges
            .filter(|edge| edge.table.is_none() && nest.axes[axis].steps[edge.form] != 0)
            .map(|edge| inside(nest, edge, axis));
        // An edge that would leave little of the axis is better handled where it is.
        let interior = ranges.fold(0..len as i128, |all, own| {
            let both = all.start.max(own.start)..all.end.min(own.end);
            if 2 * (both.end - both.start) >= len as i128 { both } else { all }
        });
        let (start, end) = (interior.start as usize, interior.end as usize);
        for range in [0..start, end..len].into_iter().filter(|range| !range.is_empty()) {
            let mut border = nest.clone();
            border.restrict(axis, range);
            drop_idle_edges(&mut border);
            borders.push(border);
        }
        nest.restrict(axis, start..end);
    }
    drop_idle_edges(nest);
    borders
}

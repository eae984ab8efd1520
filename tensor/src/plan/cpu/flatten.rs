//! Makes one long axis of a few short ones, where the same pattern of elements is met many times.
//!
//! A port that does not run straight across them is given a list of its offsets, and so becomes a gather whose
//! subscripts are the same for every row. The executor turns such a gather into shuffles of whole vectors.

use std::iter::once;
use std::sync::Arc;

use super::blocking::MOST_SHUFFLED;
use crate::base::{DType, Few, Mode};
use crate::ir::fault::Miss;
use crate::ir::nest::{Axis, AxisKind, Edge, Flow, Nest, Port, Source, Steps};
use crate::ir::shuffle::{PADDED, Shuffles};
use crate::plan::Planner;
use crate::plan::buffer::Buffer;
use crate::plan::interior::SHORTEST;

/// The fewest positions in a pattern, and as many as it gains from.
const LENS: [usize; 2] = [24, 1024];
/// The fewest times that it must be met, to repay its lists.
const REPEATS: usize = 32;

/// A form's value at each position of some axes, from zero at the first.
fn values(axes: &[Axis], form: usize) -> Vec<isize> {
    axes.iter().fold(vec![0], |inner, axis| {
        let shifts = (0..axis.len as isize).map(|n| n.wrapping_mul(axis.steps[form]));
        shifts.flat_map(|shift| inner.iter().map(move |own| own.wrapping_add(shift))).collect()
    })
}

fn moves(axes: &[Axis], form: usize) -> bool {
    axes.iter().any(|axis| axis.steps[form] != 0)
}

/// Whether a port's elements are evenly spaced across some axes.
fn is_straight(nest: &Nest, port: &Port, axes: &[Axis]) -> bool {
    let follows =
        |own: &[Axis]| own[0].steps[port.form].checked_mul(own[0].len as isize) == Some(own[1].steps[port.form]);
    axes.windows(2).all(follows) && !nest.edges_of(port).iter().any(|edge| moves(axes, edge.form))
}

/// Whether a port's offsets across the first axes can be listed, and are the same wherever the others are.
fn can_list(nest: &Nest, port: &Port, count: usize) -> bool {
    let (inner, outer) = nest.axes.split_at(count);
    let is_fixed = |edge: &Edge| {
        edge.table.is_none() && edge.mode != Mode::Checked && !moves(outer, edge.form) && !moves(&nest.outer, edge.form)
    };
    match port.flow {
        Flow::Index => !moves(outer, port.form) && !moves(&nest.outer, port.form),
        _ => {
            let mut edges = nest.edges_of(port).iter().filter(|edge| moves(inner, edge.form));
            matches!(port.size, 4 | 8) && port.widen.is_none() && port.guard.is_none() && edges.all(is_fixed)
        }
    }
}

/// A port's byte offset at each position of some axes, or an index's value less its first.
fn offsets(nest: &Nest, port: &Port, axes: &[Axis]) -> Vec<isize> {
    let mut offsets = values(axes, port.form);
    for edge in nest.edges_of(port).iter().filter(|edge| moves(axes, edge.form)) {
        for (offset, value) in offsets.iter_mut().zip(values(axes, edge.form)).filter(|own| *own.0 != PADDED) {
            let landed = edge.mode.land(nest.origin[edge.form].wrapping_add(value) as i64, edge.len);
            *offset = landed.map_or(PADDED, |landed| offset.wrapping_add(landed as isize * edge.stride));
        }
    }
    offsets
}

/// A port's offsets along a flattened axis, from the least of them, and its shuffles unless it is an index.
struct Listing {
    port: usize,
    least: isize,
    offsets: Vec<isize>,
    shuffles: Option<Shuffles>,
}

impl Listing {
    /// There is none if shuffles would not serve.
    fn new(nest: &Nest, port: usize, axes: &[Axis], vector: usize) -> Option<Self> {
        let (own, mut offsets) = (&nest.ports[port], offsets(nest, &nest.ports[port], axes));
        if own.flow == Flow::Index {
            return Some(Self { port, least: 0, offsets, shuffles: None });
        }
        let least = offsets.iter().copied().filter(|&own| own != PADDED).min()?;
        offsets.iter_mut().filter(|own| **own != PADDED).for_each(|own| *own -= least);
        let make = if own.flow.writes() { Shuffles::adding } else { Shuffles::gathering };
        let shuffles = Some(make(vector, own.size, &offsets).filter(Shuffles::are_local)?);
        Some(Self { port, least, offsets, shuffles })
    }
}

/// Those of the ports that do not run straight across the first axes, if there are some, and each has one.
fn listings(nest: &Nest, count: usize, vector: usize, added: bool) -> Option<Vec<Listing>> {
    let (axes, last) = (&nest.axes[..count], nest.ports.len() - 1);
    let bent = Vec::from_iter((0..=last).filter(|&n| !is_straight(nest, &nest.ports[n], axes)));
    let may_bend = |&n: &usize| (added || !nest.ports[n].flow.writes()) && can_list(nest, &nest.ports[n], count);
    let is_one_element = !bent.contains(&last) && !moves(axes, nest.ports[last].form);
    (!bent.is_empty() && bent.iter().all(may_bend) && !is_one_element).then_some(())?;
    bent.into_iter().map(|n| Listing::new(nest, n, axes, vector)).collect()
}

impl Planner<'_> {
    /// Flattens the first axes of a sorted nest, if its rows are short and irregular, and that pays. Gives the most
    /// positions of the new axis that share an element of the destination. That has to be dense unless it is `added` to.
    pub(super) fn flatten(&mut self, nest: &mut Nest, added: bool) -> Option<usize> {
        let (vector, along) = (self.target.level.registers().0, nest.axes.first()?);
        let is_regular = |port: &Port| {
            let step = along.steps[port.form];
            is_straight(nest, port, &nest.axes[..1])
                && (step == 0 || step == port.size as isize || port.flow == Flow::Index)
        };
        let is_short = along.len < if nest.ports.iter().all(is_regular) { vector / 4 } else { SHORTEST[0] };
        (vector >= 32 && is_short && !self.target.overrides.fine).then_some(())?;

        let len = |count: usize| nest.axes[..count].iter().map(|axis| axis.len).fold(1, usize::saturating_mul);
        let mut counts =
            Vec::from_iter((1..nest.axes.len()).filter(|&count| {
                (LENS[0]..=MOST_SHUFFLED).contains(&len(count)) && nest.volume() / len(count) >= REPEATS
            }));
        counts.sort_few_by_key(|&count| len(count).ilog2().abs_diff(LENS[1].ilog2()));
        let (count, listings, lengthened) = counts.into_iter().find_map(|count| {
            // Some positions of the next axis are taken in too, if they can be.
            let (mut own, next) = (nest.clone(), nest.axes[count].len);
            let most = (LENS[1] / len(count)).min(nest.volume() / len(count) / REPEATS);
            own.split(count, (1..=most.max(1)).rfind(|&part| next.is_multiple_of(part))?);
            own.axes[count + 1..].rotate_right(1);
            let longer = (own.axes[count].len > 1).then(|| listings(&own, count + 1, vector, added)).flatten();
            longer
                .map(|all| (count + 1, all, Some(own)))
                .or_else(|| Some((count, listings(nest, count, vector, added)?, None)))
        })?;
        *nest = lengthened.unwrap_or_else(|| nest.clone());

        let inner = Vec::from_iter(nest.axes.drain(..count));
        let len = inner.iter().map(|axis| axis.len).product();
        let kind = AxisKind::reduced_if(inner.iter().any(Axis::is_reduced));
        let indices = inner.iter().fold(0, |set, axis| set | axis.indices);
        nest.axes.insert(0, Axis { len, steps: Steps::from_slice(&inner[0].steps), kind, indices });
        listings.into_iter().for_each(|own| self.list(nest, &inner, own));
        Some(nest.destination().shuffles.as_ref().map_or(1, |own| own.terms))
    }

    /// Has a port find its elements along the first axis, which stands for the `inner` ones, from a list.
    fn list(&mut self, nest: &mut Nest, inner: &[Axis], Listing { port: n, least, offsets, shuffles }: Listing) {
        let (port, operand, word) = (nest.ports[n].clone(), self.buffers.len(), size_of::<i64>() as isize);
        let (form, size) = (nest.push_form(0, |axis| if axis == 0 { word } else { 0 }), port.size as isize);
        let listed = |&offset: &isize| match offset {
            _ if port.flow == Flow::Index => nest.origin[port.form].wrapping_add(offset) as i64,
            PADDED => -1,
            _ => (offset >> size.ilog2()) as i64,
        };
        let list = Arc::<[i64]>::from_iter(offsets.iter().map(listed));
        if port.flow == Flow::Index {
            nest.ports[n] = Port { flow: Flow::Read, source: Source::Elements(operand), form, ..port };
        } else {
            let (len, site) = (list.iter().max().map_or(0, |&last| (last + 1) as usize), Miss::default());
            let others = nest.edges_of(&port).iter().filter(|edge| !moves(inner, edge.form)).copied();
            let own = Edge { form, table: Some(operand), mode: Mode::Pad, len, stride: size, site };
            let edges = Vec::from_iter(once(own).chain(others));
            (nest.origin[port.form], nest.axes[0].steps[port.form]) = (nest.origin[port.form].wrapping_add(least), 0);
            let (first, shuffles) = (nest.edges.len(), shuffles.map(Arc::new));
            nest.ports[n] = Port { edges: first..first + edges.len(), shuffles, ..port };
            nest.edges.extend(edges);
        }
        self.buffers.push(Buffer { list: Some(list), ..Buffer::flat(operand, DType::I64, offsets.len()) });
    }
}

//! Finds how often an assignment writes one element.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::bind::Binder;
use super::boundary::Mode;
use super::context::Fault;
use super::nest::{Axis, Forms, Nest, Port, seek};
use super::program::{Position, Stage};

/// This many floats are added in order as accurately as a sum takes them. More need compensated summation.
pub(crate) const FEW_WRITES: usize = 128;
const COUNTERS_PER_ROW: usize = 4;

/// The byte offset of a port's element where the forms have the values `at`; `None` if `pad` is outside.
///
/// # Safety
/// `at` is a position of the nest, whose tables are initialised.
pub(crate) unsafe fn offset(nest: &Nest, port: &Port, at: &[isize]) -> Result<Option<isize>, Fault> {
    let mut offset = Some(at[port.form]);
    for edge in nest.edges_of(port) {
        // SAFETY: The caller's promise.
        let position = unsafe { edge.position(at[edge.form]) };
        match edge.mode.land(position, edge.len) {
            Some(landed) => offset = offset.map(|offset| offset + landed as isize * edge.stride),
            None if edge.mode == Mode::Pad => offset = None,
            None => return Err(Fault::Outside(edge.miss(position))),
        }
    }
    Ok(offset)
}

/// Whether the strides alone show that each position has its own element of the destination:
/// each axis's step clears everything that the smaller steps can reach.
pub(crate) fn plainly_distinct(nest: &Nest) -> bool {
    let port = nest.destination();
    let axes = nest.axes.iter().filter(|axis| axis.len > 1);
    let mut steps: SmallVec<[(usize, usize); 8]> =
        axes.map(|axis| (axis.steps[port.form].unsigned_abs(), axis.len)).collect();
    steps.sort_unstable();
    let reach = steps.iter().try_fold(0, |reach, &(step, len)| (step > reach).then(|| reach + step * (len - 1)));
    port.edges.is_empty() && reach.is_some()
}

/// Gives `visit` the byte offset of each of the destination's elements, until that returns true. Gives that offset.
///
/// # Safety
/// The nest is not empty, and its tables are initialised.
unsafe fn find(nest: &Nest, mut visit: impl FnMut(isize) -> bool) -> Result<Option<isize>, Fault> {
    let inner = nest.axes.first().map_or(1, |axis| axis.len);
    for row in 0..nest.volume() / inner {
        let mut at = Forms::from_slice(&nest.origin);
        seek(&mut at, nest.axes.iter().skip(1), row);
        for _ in 0..inner {
            // SAFETY: `at` is a position of the nest, and the caller answers for the tables.
            if let Some(offset) = unsafe { offset(nest, nest.destination(), &at) }?.filter(|&offset| visit(offset)) {
                return Ok(Some(offset));
            }
            nest.axes.first().inspect(|axis| super::nest::advance(&mut at, axis, 1));
        }
    }
    Ok(None)
}

/// The byte offset of an element that the destination reaches twice. Its offsets lie in `bytes`.
///
/// # Safety
/// The nest's tables are initialised.
pub(crate) unsafe fn repeated(nest: &Nest, bytes: RangeInclusive<isize>) -> Result<Option<isize>, Fault> {
    let (port, volume) = (nest.destination(), nest.volume());
    if volume == 0 || plainly_distinct(nest) {
        return Ok(None);
    }
    let slots = (bytes.end() - bytes.start()) as usize / port.size.max(1) + 1;
    // A few writes into a large tensor should not cost a bit for each of its elements.
    let (words, entries) = if slots / 512 <= volume { (slots.div_ceil(64), 0) } else { (0, volume) };
    let (mut bits, mut few) = (Vec::<u64>::new(), HashSet::new());
    let room = bits.try_reserve_exact(words).and_then(|()| few.try_reserve(entries));
    room.map_err(|_| Fault::OutOfMemory(8 * (words + entries)))?;
    bits.resize(words, 0);
    let is_repeated = |offset: isize| {
        let slot = (offset - bytes.start()) as usize / port.size.max(1);
        match bits.get_mut(slot / 64) {
            Some(word) => std::mem::replace(word, *word | 1 << (slot % 64)) & 1 << (slot % 64) != 0,
            None => !few.insert(slot),
        }
    };
    // SAFETY: The nest has positions, and the caller answers for the tables.
    unsafe { find(nest, is_repeated) }
}

/// Whether the subscripts alone show that a scatter writes no element more than [`FEW_WRITES`] times.
///
/// Once the other indices are fixed, each affine subscript leaves one of its own a single value, or a few where a
/// boundary mode folds it back.
pub(crate) fn has_few_writes(binder: &Binder<'_>, stage: &Stage) -> bool {
    let Binder { sized, spans, buffers, .. } = binder;
    let (mut writes, mut settled, mut mentioned) =
        (1usize, SmallVec::<[usize; 8]>::new(), SmallVec::<[usize; 8]>::new());
    for (subscript, extent) in stage.store.subscripts.iter().zip(&buffers[stage.store.operand].axes) {
        let Position::Affine(affine) = &subscript.position else { continue };
        let indices = affine.terms.iter().filter(|term| sized.value(term.1) != 0).map(|term| term.0);
        if let Some(index) = indices.clone().filter(|own| !mentioned.contains(own)).max_by_key(|&own| spans[own].len) {
            let (low, high) = sized.extremes(affine, spans, None);
            let beyond =
                [i128::from(extent.span.start).saturating_sub(low), high.saturating_sub(extent.span.end().into())];
            let folded = beyond[0].max(0).saturating_add(beyond[1].saturating_add(1).max(0));
            let values = if matches!(subscript.mode, Mode::Checked | Mode::Pad) { 1 } else { folded.saturating_add(1) };
            writes = writes.saturating_mul(values.min(spans[index].len as i128) as usize);
            settled.push(index);
            mentioned.extend(indices);
        }
    }
    let free = stage.indices().filter(|index| !settled.contains(index));
    free.fold(writes, |writes, index| writes.saturating_mul(spans[index].len)) <= FEW_WRITES
}

/// Whether an axis only moves along a *row* of the destination: elements that are all written equally often.
pub(crate) fn is_along_row(nest: &Nest, axis: &Axis) -> bool {
    !axis.reduced && nest.edges_of(nest.destination()).iter().all(|edge| axis.steps[edge.form] == 0)
}

/// Byte offsets between which lies every element that a scatter writes more than [`FEW_WRITES`] times, if any does.
/// A row fills several `counters` in turn, which it shares by a hash. So a count is never too low, and is hardly ever
/// too high by much.
///
/// # Safety
/// The nest is not empty, and its tables are initialised.
pub(crate) unsafe fn crowded(nest: &Nest, counters: &mut [u8]) -> Result<Option<RangeInclusive<isize>>, Fault> {
    let (mut rows, mut found) = (nest.clone(), None::<(isize, isize)>);
    rows.axes.retain(|axis| !is_along_row(nest, axis));
    let count = |offset: isize| {
        let mut hash = offset as u64;
        for turn in 0..COUNTERS_PER_ROW {
            hash = (hash ^ hash >> 32).wrapping_add(turn as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let counter = &mut counters[(((hash >> 32) * counters.len() as u64) >> 32) as usize];
            if usize::from(*counter) < FEW_WRITES / COUNTERS_PER_ROW {
                *counter += 1;
                return false;
            }
        }
        found = Some(found.map_or((offset, offset), |(low, high)| (low.min(offset), high.max(offset))));
        false
    };
    // SAFETY: The rows' positions are some of the nest's, and the caller answers for the tables.
    unsafe { find(&rows, count) }?;
    let ends = nest.axes.iter().filter(|axis| is_along_row(nest, axis));
    let ends = ends.map(|axis| axis.steps[nest.destination().form] * (axis.len as isize - 1));
    Ok(found.map(|(low, high)| ends.fold(low..=high, |all, end| all.start() + end.min(0)..=all.end() + end.max(0))))
}

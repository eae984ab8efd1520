//! Finds how often an assignment writes one element.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::fault::Fault;
use super::nest::{Axis, Edge, Forms, Nest, advance, seek};
use crate::base::{Few, Mode};

/// This many floats are added in order as accurately as a sum takes them. More need compensated summation.
pub(crate) const FEW_WRITES: usize = 128;
const COUNTERS_PER_ROW: usize = 4;

/// A nest's destination, from one corner on.
pub(crate) struct Writes<'a, P> {
    pub nest: &'a Nest,
    pub origin: &'a [isize],
    /// Gives an edge's subscript from the value of its form, at a position of the nest.
    pub position: P,
}

/// Whether each of some axes, given by their steps and lengths, clears everything that the smaller steps can reach.
fn are_apart(axes: impl Iterator<Item = (isize, usize)>) -> bool {
    let mut steps =
        SmallVec::<[_; 8]>::from_iter(axes.filter(|own| own.1 > 1).map(|(step, len)| (step.unsigned_abs(), len)));
    steps.sort_few_by_key(|&own| own);
    steps.iter().try_fold(0, |reach, &(step, len)| (step > reach).then(|| reach + step * (len - 1))).is_some()
}

/// The axes along which two positions can differ and yet reach one element, as far as the strides alone show.
fn doubtful(nest: &Nest) -> SmallVec<[&Axis; 8]> {
    let port = nest.destination();
    let is_plain = |axis: &Axis| axis.steps[port.form] != 0 && is_along_row(nest, axis);
    let moving = nest.axes.iter().map(|axis| (axis.steps[port.form], axis.len)).filter(|own| own.0 != 0);
    let is_apart = are_apart(moving.chain(nest.edges_of(port).iter().map(|edge| (edge.stride, edge.len))));
    nest.axes.iter().filter(|axis| axis.len > 1 && !(is_apart && is_plain(axis))).collect()
}

/// Whether an axis only moves along a *row* of the destination: elements that are all written equally often.
pub(crate) fn is_along_row(nest: &Nest, axis: &Axis) -> bool {
    !axis.is_reduced() && nest.edges_of(nest.destination()).iter().all(|edge| axis.steps[edge.form] == 0)
}

impl<P: Fn(&Edge, isize) -> i64> Writes<'_, P> {
    /// The byte offset of the element where the forms have the values `at`; `None` if `pad` is outside.
    fn offset(&self, at: &[isize]) -> Result<Option<isize>, Fault> {
        let port = self.nest.destination();
        let mut offset = Some(at[port.form]);
        for edge in self.nest.edges_of(port) {
            let position = (self.position)(edge, at[edge.form]);
            match edge.mode.land(position, edge.len) {
                Some(landed) => offset = offset.map(|offset| offset + landed as isize * edge.stride),
                None if edge.mode == Mode::Pad => offset = None,
                None => return Err(Fault::Outside(edge.miss(position))),
            }
        }
        Ok(offset)
    }

    /// Gives `visit` the byte offset at each position along some axes, until that returns true. Gives that offset.
    fn find(&self, axes: &[&Axis], mut visit: impl FnMut(isize) -> bool) -> Result<Option<isize>, Fault> {
        let (inner, outer) = axes.split_at(axes.len().min(1));
        for row in 0..outer.iter().map(|axis| axis.len).product() {
            let mut at = Forms::from_slice(self.origin);
            seek(&mut at, outer.iter().copied(), row);
            for _ in 0..inner.first().map_or(1, |axis| axis.len) {
                if let Some(offset) = self.offset(&at)?.filter(|&offset| visit(offset)) {
                    return Ok(Some(offset));
                }
                inner.first().inspect(|axis| advance(&mut at, axis, 1));
            }
        }
        Ok(None)
    }

    /// The byte offset of an element that is reached twice. The offsets lie in `bytes`.
    pub fn repeated(&self, bytes: &RangeInclusive<isize>) -> Result<Option<isize>, Fault> {
        let (size, axes) = (self.nest.destination().size, doubtful(self.nest));
        let volume = axes.iter().map(|axis| axis.len).product::<usize>();
        if self.nest.volume() == 0 || (axes.is_empty() && self.nest.destination().edges.is_empty()) {
            return Ok(None);
        }
        let slots = (bytes.end() - bytes.start()) as usize / size + 1;
        // A few writes into a large tensor should not cost a bit for each of its elements.
        let (words, entries) = if slots / 512 <= volume { (slots.div_ceil(64), 0) } else { (0, volume) };
        let (mut bits, mut few) = (Vec::<u64>::new(), HashSet::new());
        let room = bits.try_reserve_exact(words).and_then(|()| few.try_reserve(entries));
        room.map_err(|_| Fault::OutOfMemory(8 * (words + entries)))?;
        bits.resize(words, 0);
        self.find(&axes, |offset| {
            let slot = (offset - bytes.start()) as usize / size;
            match bits.get_mut(slot / 64) {
                Some(word) => std::mem::replace(word, *word | 1 << (slot % 64)) & 1 << (slot % 64) != 0,
                None => !few.insert(slot),
            }
        })
    }

    /// Byte offsets between which lies every element that is written more than [`FEW_WRITES`] times, if any is.
    /// A row fills several `counters` in turn, which it shares by a hash. So a count is never too low, and is hardly
    /// ever too high by much.
    pub fn crowded(&self, counters: &mut [u8]) -> Result<Option<RangeInclusive<isize>>, Fault> {
        let (along, across): (SmallVec<[&Axis; 8]>, _) =
            self.nest.axes.iter().partition(|axis| is_along_row(self.nest, axis));
        let mut found = None::<(isize, isize)>;
        self.find(&across, |offset| {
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
        })?;
        let ends = along.iter().map(|axis| axis.steps[self.nest.destination().form] * (axis.len as isize - 1));
        Ok(found.map(|(low, high)| ends.fold(low..=high, |all, end| all.start() + end.min(0)..=all.end() + end.max(0))))
    }
}

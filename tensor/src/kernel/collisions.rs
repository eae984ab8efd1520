//! Finds whether an assignment would write an element twice.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::boundary::Mode;
use super::context::Fault;
use super::nest::{Forms, Nest, Port, seek};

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

/// The byte offset of an element that the destination reaches twice. Its offsets lie in `bytes`.
///
/// # Safety
/// The nest's tables are initialised.
pub(crate) unsafe fn repeated(nest: &Nest, bytes: std::ops::RangeInclusive<isize>) -> Result<Option<isize>, Fault> {
    let (port, volume) = (nest.destination(), nest.volume());
    if volume == 0 || plainly_distinct(nest) {
        return Ok(None);
    }
    let slots = (bytes.end() - bytes.start()) as usize / port.size.max(1) + 1;
    // A few writes into a large tensor should not cost a bit for each of its elements.
    let (mut bits, mut few) = (vec![0u64; if slots / 512 <= volume { slots.div_ceil(64) } else { 0 }], HashSet::new());
    let inner = nest.axes.first().map_or(1, |axis| axis.len);
    for row in 0..volume / inner {
        let mut at = Forms::from_slice(&nest.origin);
        seek(&mut at, nest.axes.iter().skip(1), row);
        for _ in 0..inner {
            // SAFETY: `at` is a position of the nest, and the caller answers for the tables.
            if let Some(offset) = unsafe { offset(nest, port, &at) }? {
                let slot = (offset - bytes.start()) as usize / port.size.max(1);
                let fresh = match bits.get_mut(slot / 64) {
                    Some(word) => std::mem::replace(word, *word | 1 << (slot % 64)) & 1 << (slot % 64) == 0,
                    None => few.insert(slot),
                };
                if !fresh {
                    return Ok(Some(offset));
                }
            }
            nest.axes.first().inspect(|axis| super::nest::advance(&mut at, axis, 1));
        }
    }
    Ok(None)
}

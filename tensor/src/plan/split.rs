//! Splits an index that a subscript divides into a quotient and a remainder, so that the subscript is affine in those.

use super::bind::{Binder, axis_of, axis_order};
use super::interior::drop_idle_edges;
use crate::ir::nest::Nest;
use crate::ir::program::{Quotient, Stage};

/// The most axes of a nest. Sets of them are words.
const MOST_AXES: usize = 62;
/// With numbers below this, and indices too, no subscript can overflow.
const LARGEST: u64 = 1 << 28;

impl Binder<'_> {
    /// A quotient's divisor, if that divides each chunk of its index, and the quotient then moves evenly.
    fn divisor(&self, quotient: &Quotient) -> Option<usize> {
        let (ranges, &Quotient { index, shift, divisor, floors, scale, ref rest }) = (self.ranges, quotient);
        let numbers = [shift, divisor, scale, rest.offset].into_iter().chain(rest.terms.iter().map(|term| term.1));
        let ends = rest
            .terms
            .iter()
            .map(|term| term.0)
            .chain([index])
            .flat_map(|own| [ranges.spans[own].start, ranges.spans[own].end()]);
        numbers.map(|own| ranges.value(own)).chain(ends).all(|own| own.unsigned_abs() < LARGEST).then_some(())?;
        let (span, divisor) = (self.spans[index], ranges.value(divisor));
        let first = span.start + ranges.value(shift);
        let is_even = divisor >= 2 && span.len as i64 % divisor == 0 && (divisor == 2 || first % divisor == 0);
        (is_even && span.len > 0 && (floors || first >= 0)).then_some(divisor as usize)
    }

    /// Rewrites the gathers of a stage's nest that are quotients, where `may_split` allows that of their indices.
    pub fn split(&self, nest: &mut Nest, stage: &Stage, may_split: impl Fn(usize) -> bool) {
        let (order, mut splits, mut edges) = (axis_order(stage), Vec::<(usize, usize)>::new(), Vec::new());
        // A gather along the innermost index has long rows only while that is one axis.
        let is_gathered = |nest: &Nest, index: usize| {
            let stays = |table: usize| self.ranges.program.operands[table].quotient.is_none();
            stage.kept.last() == Some(&index)
                && nest
                    .edges
                    .iter()
                    .any(|own| own.table.is_some_and(stays) && nest.axes[axis_of(&order, index)].steps[own.form] != 0)
        };
        for n in 0..nest.edges.len() {
            let edge = nest.edges[n];
            let Some(quotient) = edge.table.and_then(|own| self.ranges.program.operands[own].quotient.as_ref()) else {
                continue;
            };
            let Some(divisor) =
                self.divisor(quotient).filter(|_| may_split(quotient.index) && !is_gathered(nest, quotient.index))
            else {
                continue;
            };
            let split = match splits.iter().position(|own| own.0 == quotient.index) {
                Some(split) if splits[split].1 == divisor => split,
                None if order.len() + splits.len() < MOST_AXES => {
                    splits.push((quotient.index, divisor));
                    splits.len() - 1
                }
                _ => continue,
            };
            let form = nest.push_form(0, |_| 0);
            self.affine(nest, &order, form, &quotient.rest, edge.site.position, 1);
            (nest.edges[n].form, nest.edges[n].table) = (form, None);
            nest.axes.iter_mut().chain(&mut nest.outer).for_each(|axis| axis.steps[edge.form] = 0);
            edges.push((form, quotient, split));
        }
        splits.iter().for_each(|&(index, divisor)| nest.split(axis_of(&order, index), divisor));
        for (form, &Quotient { index, shift, scale, .. }, split) in edges {
            let (divisor, scale) = (splits[split].1 as isize, self.ranges.value(scale) as isize);
            let first = (self.spans[index].start + self.ranges.value(shift)) as isize;
            nest.origin[form] += scale * first.div_euclid(divisor);
            // Halves that start at an odd number step on within each pair.
            nest.axes[axis_of(&order, index)].steps[form] += scale * first.rem_euclid(divisor);
            nest.axes[order.len() + split].steps[form] += scale;
            self.each_chunking(nest, index, |outer, chunk| outer.steps[form] += scale * (chunk / divisor));
        }
        if !splits.is_empty() {
            drop_idle_edges(nest);
        }
    }
}

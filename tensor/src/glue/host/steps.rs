//! The tensors that a `#[host]` recurrence makes, while only some of their steps have run.

use super::comprehension::{Host, Site, escape};
use crate::ir::fault::Fault;
use crate::ir::ranges::OPERATION;
use crate::layout::checked_len;

/// The elements so far, in row-major order.
pub struct Steps<T>(Vec<Option<T>>);

fn unfinished(text: &'static str) -> ! {
    escape(Fault::Unfinished(text).into_error(OPERATION))
}

impl<T> Steps<T> {
    /// An element, unless `pad` leaves it outside.
    pub fn element_at_site<const N: usize>(&self, host: &Host<'_>, site: Site<N>) -> Option<&T> {
        host.locate(site)
            .map(|landed| self.0[host.ordinal(site.0, landed)].as_ref().unwrap_or_else(|| unfinished(site.1)))
    }

    /// Them all, after the last step.
    pub fn into_values(self) -> Vec<T> {
        self.0.into_iter().map(|own| own.expect("each step makes its elements")).collect()
    }
}

impl Host<'_> {
    fn ordinal<const N: usize>(&self, operand: usize, landed: [usize; N]) -> usize {
        (0..N).fold(0, |ordinal, axis| ordinal * self.0.axis(operand, axis).len + landed[axis])
    }

    /// An operand with no element yet.
    pub fn steps<T>(&self, operand: usize) -> Steps<T> {
        let len = checked_len(OPERATION, &self.0.shape(operand), size_of::<Option<T>>())
            .unwrap_or_else(|error| escape(error));
        let mut elements = Self::room(len);
        elements.resize_with(len, || None);
        Steps(elements)
    }

    /// Makes its element type that of a value.
    pub fn would_hold<T>(&self, _: &Steps<T>, _: &T) {}

    /// Gives an element its value.
    pub fn finish<T, const N: usize>(&self, steps: &mut Steps<T>, site: Site<N>, value: T) {
        steps.0[self.ordinal(site.0, self.locate(site).expect("a `let` is not padded"))] = Some(value);
    }

    /// An element that the access `text` updates.
    pub fn step_mut<'s, T, const N: usize>(
        &self,
        steps: &'s mut Steps<T>,
        operand: usize,
        text: &'static str,
        landed: [usize; N],
    ) -> &'s mut T {
        steps.0[self.ordinal(operand, landed)].as_mut().unwrap_or_else(|| unfinished(text))
    }
}

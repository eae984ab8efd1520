//! Checks what a program needs of all its ranges together, before anything is written.

use super::fault::Fault;
use super::program::{Affine, Condition};
use super::ranges::{OPERATION, Ranges};
use crate::base::Error;

/// Of two numbers that are not negative.
pub(crate) fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Ranges<'_> {
    /// Whether two subscripts never have the same value: their extremes do not overlap, or their steps interleave.
    fn are_apart(&self, pair: &[Affine; 2]) -> bool {
        let [(low, high), (other_low, other_high)] = pair.each_ref().map(|own| self.extremes(own, self.spans, None));
        let terms = pair.iter().flat_map(|own| own.terms).filter(|term| self.spans[term.0].len > 1);
        let step = terms.map(|term| self.value(term.1).unsigned_abs().into()).fold(0, gcd);
        high < other_low || other_high < low || !low.abs_diff(other_low).is_multiple_of(step.unsigned_abs())
    }

    #[inline(never)]
    pub(super) fn check_conditions(&self) -> Result<(), Error> {
        let reached = self.program.conditions.iter().filter(|own| self.volume(own.0.iter().copied()) > 0);
        reached.map(|own| &own.1).try_for_each(|condition| match *condition {
            Condition::Inside(ref check) => self.check(check),
            Condition::Matches { index, operand, axis } => {
                let (span, len) = (self.spans[index], self.axis(operand, axis).end());
                if span.end() == len.max(span.start) {
                    return Ok(());
                }
                let (name, end, operand) = (self.program.indices[index].name, span.end(), self.describe(operand));
                let detail = format_args!("index `{name}` has two lengths: {end}, and {len} from axis {axis} of {operand}");
                Err(Error::shape(OPERATION, detail))
            }
            Condition::Earlier { read, ref distance } if self.extremes(distance, self.spans, None).0 < 1 => {
                Err(Fault::Unfinished(read).into_error(OPERATION))
            }
            Condition::Apart { read, write, axes } if !axes.iter().any(|pair| self.are_apart(pair)) => {
                let detail = format_args!(
                    "`{read}` may read what `{write}` writes: to read the old values, copy them with `let` first, and to \
                    read the new ones, run in order with `scan`"
                );
                Err(Error::index(OPERATION, detail))
            }
            Condition::Earlier { .. } | Condition::Apart { .. } => Ok(()),
        })
    }
}

//! Carries elements from any layout to any other.

use super::TensorRef;
use crate::base::{Error, OrPanic};
use crate::exec::cpu::code::Code;
use crate::exec::cpu::stage::map::Verbatim;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::Rank;

/// Copies numbers, on any device. A target that is new is in the outcome.
///
/// # Safety
/// The source and the target broadcast to the stage's shape, and have one type. The target is exclusive, and leads
/// to no place twice.
#[track_caller]
pub(crate) unsafe fn copy(
    operation: &'static str,
    stage: &Broadcasting<'_>,
    operands: &[View<'_>],
) -> Result<Outcome, Error> {
    let (body, mut outcome) = (Verbatim(operands[0].size), [Outcome::EMPTY]);
    // One value that goes to a device is an argument of its kernel, and needs no upload.
    let scalar;
    let operands = match *operands {
        [source, target] if target.residence.is_mirrored() && source.is_travelling_value() => {
            scalar = [View { shape: &[], strides: &[], usage: Usage::Scalar, ..source }, target];
            &scalar
        }
        _ => operands,
    };
    // SAFETY: The loops move elements of this size.
    unsafe { Launch::stage(operation, stage, operands, &Code::Copy(&body), &body).run(&mut outcome) }?;
    let [outcome] = outcome;
    Ok(outcome)
}

impl<T, R: Rank> TensorRef<T, R> {
    /// Replaces each element with a clone of that of `source`. Panics unless the shapes are equal.
    #[track_caller]
    pub(crate) fn clone_elements(&mut self, source: &Self)
    where
        T: Clone,
    {
        assert_eq!(self.axes().0, source.axes().0, "the two sides of a copy have one shape");
        if let Some((from, to)) = source.bits().zip(self.bits()) {
            let stage = Broadcasting { shape: from.shape, ..Broadcasting::default() };
            // SAFETY: the two have one shape and one type, and the target is borrowed exclusively.
            return drop(unsafe { copy("assign", &stage, &[from, View { usage: Usage::Write, ..to }]) }.or_panic());
        }
        self.iter_mut().zip(source.iter()).for_each(|(element, source)| element.clone_from(source));
    }
}

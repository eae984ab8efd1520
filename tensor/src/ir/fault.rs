//! What can stop a kernel that has started.

use crate::base::Error;
use crate::driver::faults::{TOTAL_OVERFLOWS, UNFINISHED};

/// Why a kernel stopped.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An integer was divided by zero.
    DivideByZero,
    /// Index arithmetic overflowed.
    Overflow,
    /// A sum or a product of integers overflowed, with overflow checks on.
    TotalOverflow,
    /// `argmin` or `argmax` had nothing to choose from.
    NoCandidate,
    /// A subscript was outside its axis.
    Outside(Miss),
    /// This read of a recurrence is of a step that has not run.
    Unfinished(&'static str),
    /// An assignment would write an operand's element twice: the one at this byte offset.
    Repeated { text: &'static str, operand: usize, offset: isize },
    /// A buffer of this many bytes was refused.
    OutOfMemory(usize),
}

impl Fault {
    /// The fault as an error of `operation`. Only a comprehension can say more of a subscript.
    #[cold]
    pub(crate) fn into_error(self, operation: &'static str) -> Error {
        match self {
            Self::DivideByZero => Error::arithmetic(operation, "integer division by zero"),
            Self::Overflow => Error::arithmetic(operation, "index arithmetic overflows"),
            Self::TotalOverflow => Error::arithmetic(operation, TOTAL_OVERFLOWS),
            Self::NoCandidate => {
                Error::shape(operation, "`argmin` and `argmax` need at least one value, and have none")
            }
            Self::Outside(Miss { text, position, .. }) => {
                Error::index(operation, format_args!("`{text}` is out of bounds at {position}"))
            }
            Self::Unfinished(text) => Error::index(operation, format_args!("`{text}` {UNFINISHED}")),
            Self::Repeated { text, .. } => Error::index(operation, format_args!("`{text}` writes an element twice")),
            Self::OutOfMemory(bytes) => Error::OutOfMemory { bytes },
        }
    }
}

/// A subscript that was outside its axis.
#[derive(Clone, Copy, Debug, Default)]
pub struct Miss {
    /// The access, as the user wrote it.
    pub(crate) text: &'static str,
    pub(crate) operand: usize,
    pub(crate) axis: usize,
    pub(crate) position: i64,
}

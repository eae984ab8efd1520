//! The names that a description is written in. Descriptions are much of what the macros emit, and rustc's time goes by
//! their tokens.

pub use Option::{None, Some};

pub use crate::ir::program::Mode::*;
pub use crate::ir::program::Number::{Constant, Slot};
pub use crate::ir::program::*;

const INDICES: usize = 128;

/// The subscript that is just the index with each number.
pub const BARE: &[Subscript; INDICES] = &{
    const TERMS: &[(usize, Number); INDICES] = &{
        let (mut terms, mut index) = ([(0, Constant(1)); INDICES], 0);
        while index < INDICES {
            terms[index].0 = index;
            index += 1;
        }
        terms
    };
    let (mut all, mut index) = ([Subscript { position: Position::Gathered(0), mode: Checked }; INDICES], 0);
    while index < INDICES {
        let terms = std::slice::from_ref(&TERMS[index]);
        all[index].position = Position::Affine(Affine { terms, offset: Constant(0) });
        index += 1;
    }
    all
};

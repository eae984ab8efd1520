//! Lets a body's result overwrite one of its arguments.
//!
//! A body is compiled to know that its results overlap nothing. So it reads that argument from a copy, which is made
//! a little at a time: the copy then stays in the first-level cache, and the other operands keep arriving meanwhile.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::context::Report;
use super::row::Rows;
use crate::exec::cpu::memory::scratch::Aligned;
use crate::plan::target::Level;

const PIECE_BYTES: usize = 2048;

/// A body, one of whose results may be the very elements of one argument.
pub(crate) struct Recycling<'a> {
    pub body: &'a dyn Rows,
    pub argument: usize,
    /// The size of each port's elements, or zero for one that has one value.
    pub sizes: &'a [usize],
}

impl Rows for Recycling<'_> {
    unsafe fn row(&self, level: Level, ports: *const *mut u8, mut len: usize, report: &mut Report) {
        let (mut copy, size) = (MaybeUninit::<Aligned<[u8; PIECE_BYTES]>>::uninit(), self.sizes[self.argument]);
        // SAFETY: Each port has `len` elements. The one argument that a result overlaps is read from a copy of each
        // piece, made before the piece's results are written.
        unsafe {
            let mut own = SmallVec::<[*mut u8; 20]>::from_slice(slice::from_raw_parts(ports, self.sizes.len()));
            let (own, copy, mut source) = (&mut own[..], copy.as_mut_ptr().cast(), *ports.add(self.argument));
            while len > 0 {
                let piece = len.min(PIECE_BYTES >> size.trailing_zeros());
                ptr::copy_nonoverlapping(source, copy, piece * size);
                own[self.argument] = copy;
                self.body.row(level, own.as_ptr(), piece, report);
                own.iter_mut().zip(self.sizes).for_each(|(port, size)| *port = port.wrapping_add(piece * size));
                (source, len) = (source.wrapping_add(piece * size), len - piece);
            }
        }
    }
}

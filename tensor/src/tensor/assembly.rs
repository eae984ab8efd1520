//! A new tensor that is put together from copies of others.

use std::alloc::Layout;
use std::mem;

use super::transfer::copy;
use super::{Tensor, TensorRef};
use crate::Error;
use crate::base::OrPanic;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Geometry, Offsets, Rank, Strided, checked_len, offset_of};
use crate::storage::RawBuffer;

/// A box, of which the first `len` elements have been written. It drops those.
struct Piece<T, R: Rank> {
    first: *mut T,
    offsets: Offsets<R>,
    len: usize,
}

impl<T, R: Rank> Drop for Piece<T, R> {
    fn drop(&mut self) {
        // SAFETY: these elements have been written, and nothing else owns them.
        self.offsets.by_ref().take(self.len).for_each(|offset| unsafe { self.first.offset(offset).drop_in_place() });
    }
}

/// A row-major tensor that is being filled, box by box. If it is dropped, so is what it holds.
pub(crate) struct Assembly<T, R: Rank> {
    /// Declared before the buffer, to be dropped first.
    pieces: Vec<Piece<T, R>>,
    buffer: RawBuffer,
    geometry: Geometry<R>,
    missing: usize,
    operation: &'static str,
}

impl<T: Clone, R: Rank> Assembly<T, R> {
    /// It is on the device of `model`. Panics unless `shape` has rank `R`.
    pub(crate) fn new(operation: &'static str, shape: &[usize], model: &TensorRef<T, R>) -> Result<Self, Error> {
        let missing = checked_len(operation, shape, size_of::<T>())?;
        let buffer = match model.mirror() {
            Some(mirror) => RawBuffer::on(Some(mirror.runtime()), missing * size_of::<T>())?,
            None => RawBuffer::new(missing, Layout::new::<T>())?,
        };
        Ok(Self { pieces: Vec::new(), buffer, geometry: Geometry::row_major(shape), missing, operation })
    }

    /// Copies `piece` to the box that starts at `corner`. Panics unless it fits.
    ///
    /// # Safety
    /// The box shares no position with an earlier one.
    #[track_caller]
    pub(crate) unsafe fn place(&mut self, corner: &[usize], piece: &TensorRef<T, R>) {
        if piece.is_empty() {
            return;
        }
        let (whole, part) = (self.geometry.strided(), piece.header.layout());
        let offset = offset_of(corner, whole.shape, whole.strides).expect("the corner is inside");
        let room = whole.shape.iter().zip(corner).map(|(len, start)| len - start);
        assert!(part.shape.len() == corner.len() && room.zip(part.shape).all(|(room, &len)| len <= room));
        let (target, residence) = (self.buffer.as_ptr().cast::<T>().wrapping_offset(offset), self.buffer.residence());
        self.missing -= piece.len();
        if let Some(source) = piece.bits() {
            let target =
                View { first: target.cast(), strides: whole.strides, usage: Usage::Write, residence, ..source };
            let stage = Broadcasting { shape: part.shape, ..Broadcasting::default() };
            // SAFETY: the box lies in the buffer, and has the piece's shape and type.
            return drop(unsafe { copy(self.operation, &stage, &[source, target]) }.or_panic());
        }
        let offsets = Offsets::new(Strided { shape: part.shape, strides: whole.strides });
        let mut written = Piece { first: target, offsets: offsets.clone(), len: 0 };
        for (element, offset) in piece.iter().zip(offsets) {
            // SAFETY: the box lies in the buffer, which outlives `pieces`, and nothing else has been written there.
            unsafe { target.offset(offset).write(element.clone()) };
            written.len += usize::from(mem::needs_drop::<T>());
        }
        self.pieces.extend(Some(written).filter(|own| own.len > 0));
    }

    /// Panics unless every position has been filled.
    pub(crate) fn finish(self) -> Tensor<T, R> {
        assert_eq!(self.missing, 0, "the pieces fill the shape");
        self.pieces.into_iter().for_each(|mut piece| piece.len = 0);
        // SAFETY: boxes that share no position have written as many elements as the shape has.
        unsafe { Tensor::from_raw_buffer(self.buffer, self.geometry.shape.as_ref()) }
    }
}

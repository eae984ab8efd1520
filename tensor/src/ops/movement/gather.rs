//! Gathers: what `take` and `take_along_axis` have in common.

use std::mem;

use crate::ir::problem::{Broadcasting, Gather};
use crate::ir::view::View;
use crate::layout::{Dims, Dyn, Offsets, Rank, Strided, checked_len};
use crate::tensor::copy;
use crate::{Error, Int, Tensor, TensorCow, TensorRef, ufunc};

/// The tiled copy moves about this many elements in the time of one read that misses the cache.
const COPIES_PER_MISS: usize = 4;

ufunc! {
    /// An index counted from the start. One that is out of bounds stays so, and stays itself if it fits.
    fn from_start<I: Int>(index: I, len: i64) -> i64 {
        let wide = index as i64;
        if wide as I != index || (wide < 0) != (index < 0 as I) {
            i64::MAX
        } else if wide < 0 && wide >= -len {
            wide + len
        } else {
            wide
        }
    }
}

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// A tensor of `shape` whose elements are found by the strides that `across` makes of the source's, and along
    /// `axis` by `indices`, which move by `leaps`.
    ///
    /// # Safety
    /// At every position, those strides lead to the start of a lane along `axis`, and the leaps to an element of
    /// a row-major copy of the indices.
    #[track_caller]
    pub(super) unsafe fn gather<I: Int, S: Rank, Out: Rank>(
        &self,
        operation: &'static str,
        (axis, indices): (usize, &TensorRef<I, S>),
        (shape, leaps): (&[usize], &[isize]),
        across: impl Fn(&[isize]) -> Dims<isize>,
    ) -> Result<Tensor<T, Out>, Error> {
        let (reads, len) = (checked_len(operation, shape, size_of::<T>())?, self.axes().0[axis]);
        let (indices, mut source) = (indices.beside(operation, self.residence())?, TensorCow::from(self));
        if self.mirror().is_none() {
            check_indices(operation, &indices, axis, self.axes().0)?;
            source = self.compacted(reads);
        }
        let table = from_start(indices.view().into_dyn(), len as i64);
        let (strides, stride) = (across(source.axes().1), source.axes().1[axis]);
        let Some(bits) = source.bits() else {
            let (first, table) = (source.as_ptr(), table.as_slice().expect("a new tensor is dense"));
            let [lanes, places] = [&strides[..], leaps].map(|strides| Offsets::<Dyn>::new(Strided { shape, strides }));
            // SAFETY: the lane is one of the source's, and the index is in bounds.
            let element = |(lane, place): (isize, isize)| unsafe {
                &*first.offset(lane + table[place as usize] as isize * stride)
            };
            return Tensor::collect(operation, shape, lanes.zip(places).map(element).cloned());
        };
        let gather = Some(Gather { axis, len, stride: stride.wrapping_mul(bits.size as isize) });
        let table = View { shape, strides: leaps, ..table.erased().typed::<i64>() };
        let operands = [View { shape, strides: &strides, ..bits }, View::fresh(bits.dtype()), table];
        // SAFETY: The launch checks each index, and fills the result.
        unsafe {
            let outcome = copy(operation, &Broadcasting { shape, gather, ..Broadcasting::default() }, &operands)?;
            Ok(Tensor::from_raw_buffer(outcome.into_buffer(), shape))
        }
    }

    /// The tensor itself, or a row-major copy if that costs less than `reads` reads across its strides.
    pub(super) fn compacted(&self, reads: usize) -> TensorCow<'_, T, R> {
        let (shape, strides) = self.axes();
        let steps = shape.iter().zip(strides).filter(|&(&len, &stride)| len > 1 && stride != 0);
        let in_order = steps.rev().is_sorted_by_key(|(_, stride)| stride.unsigned_abs());
        let pays = !in_order && !mem::needs_drop::<T>() && self.len() / COPIES_PER_MISS <= reads;
        pays.then(|| self.duplicate_with(T::clone).ok()).flatten().map_or_else(|| self.into(), TensorCow::Owned)
    }
}

fn check_indices<I: Int, S: Rank>(
    operation: &'static str,
    indices: &TensorRef<I, S>,
    axis: usize,
    shape: &[usize],
) -> Result<(), Error> {
    // The ends are brought into the type of the indices, so that the test vectorises.
    let len = shape[axis] as i128;
    let low = I::of_i128((-len).max(I::convert(I::MIN)));
    let high = I::of_u128((len as u128).saturating_sub(1).min(I::convert(I::MAX)));
    let outside = |index: I| (len == 0) | (index < low) | (index > high);
    if !indices.fold(false, |any, &index| any | outside(index)) {
        return Ok(());
    }
    let index = indices.iter().find(|&&index| outside(index)).expect("one is outside");
    Err(Error::index(operation, format_args!("index {index} is out of bounds for axis {axis} of shape {shape:?}")))
}

//! Elements that are picked by a tensor of `bool`s.

use std::{iter, mem};

use super::concat;
use super::on_device::{sources, true_positions, unravel};
use crate::base::OrPanic;
use crate::exec::device::common_device;
use crate::layout::{PerAxis, R1, Rank};
use crate::storage::reserve_vec;
use crate::tensor::view_of;
use crate::{Complex, DType, Element, Error, Tensor, TensorLike, TensorRef, ufunc};

ufunc! {
    fn masked_fill<W: Element>(element: &mut W, chosen: bool, value: W) {
        *element = if chosen { value } else { *element };
    }
}

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// The elements where `mask` is true, in logical order. The mask is broadcast to this shape.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let mut x = tensor![[1, -2], [-3, 4]];
    /// let negative = fuse!(x < 0);
    /// assert_eq!(x.masked_select(&negative), tensor![-2, -3]);
    /// x.masked_fill(&negative, 0);
    /// assert_eq!(x, tensor![[1, 0], [0, 4]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn masked_select(&self, mask: impl TensorLike<Element = bool>) -> Tensor<T, R1> {
        let mask = self.stretch("masked_select", "a mask", view_of(&mask)).or_panic();
        let mask = mask.beside("masked_select", self.residence()).or_panic();
        if self.mirror().is_some() {
            return self.flatten().take(0, true_positions(&mask.view().into_dyn()));
        }
        let mask = mask.contiguous();
        let mask = mask.as_slice().expect("it is contiguous");
        let count = count_true(mask);
        let source = self.compacted(count);
        let (mut elements, mut passed) = (source.iter(), 0);
        let selected = true_places(mask).map(|place| {
            let skipped = place - mem::replace(&mut passed, place + 1);
            elements.nth(skipped).expect("the shapes are equal").clone()
        });
        Tensor::collect("masked_select", &[count], selected).or_panic()
    }

    /// Overwrites the elements where `mask` is true with `value`. The mask is broadcast to this shape.
    #[track_caller]
    pub fn masked_fill(&mut self, mask: impl TensorLike<Element = bool>, value: T) {
        let mask = self.stretch("masked_fill", "a mask", view_of(&mask)).or_panic();
        common_device("masked_fill", [self.residence(), mask.residence()].into_iter(), None).or_panic();
        // Halves are moved as integers, which keeps every bit.
        macro_rules! as_one_of {
            ($($word:ty),*) => {$(
                if const { size_of::<T>() == size_of::<$word>() && align_of::<T>() == align_of::<$word>() } {
                    // SAFETY: A number has no padding, and only the bits of values of its type are written.
                    let (mut target, value) = unsafe { (self.reinterpreted::<$word>(), mem::transmute_copy::<T, $word>(&value)) };
                    return masked_fill(&mut target, &mask.into_dyn(), value);
                }
            )*};
        }
        if DType::of::<T>().is_some() {
            as_one_of!(u8, u16, u32, u64, Complex<f32>, Complex<f64>);
        }
        self.iter_mut()
            .zip(mask.iter())
            .filter(|(_, chosen)| **chosen)
            .for_each(|(element, _)| element.clone_from(&value));
    }

    /// Overwrites the elements where `mask` is true with `values`, one after another in logical order: NumPy's
    /// `x[mask] = values`, and the inverse of [`masked_select`](Self::masked_select). One value goes to all of them.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let mut x = tensor![[1, -2], [-3, 4]];
    /// let negative = fuse!(x < 0);
    /// x.masked_assign(negative, [20, 30]);
    /// assert_eq!(x, tensor![[1, 20], [30, 4]]);
    /// ```
    ///
    /// # Panics
    /// Unless the values are one, or a vector with one for each true flag. Nothing is written then.
    #[track_caller]
    pub fn masked_assign(&mut self, mask: impl TensorLike<Element = bool>, values: impl TensorLike<Element = T>) {
        const OPERATION: &str = "masked_assign";
        let (mask, values) = (self.stretch(OPERATION, "a mask", view_of(&mask)).or_panic(), view_of(&values));
        common_device(OPERATION, [self.residence(), values.residence()].into_iter(), None).or_panic();
        let mask = mask.beside(OPERATION, self.residence()).or_panic();
        let mask = mask.flatten();
        let count = mask.sum() as usize;
        if values.rank() > 1 || values.len() != count && values.len() != 1 {
            let detail =
                format_args!("the mask picks {count} elements, but the values have shape {:?}", values.shape());
            return Err(Error::shape(OPERATION, detail)).or_panic();
        }
        if self.mirror().is_some() {
            let both = concat(0, [self.flatten().view(), values.flatten().view()]);
            let merged = both.take(0, sources(&mask, values.len())).into_rank_padded::<R>(self.axes().0);
            return self.assign(merged);
        }
        let chosen = self.iter_mut().zip(mask.iter()).filter(|(_, chosen)| **chosen);
        chosen.zip(values.iter().cycle()).for_each(|((element, _), value)| element.clone_from(value));
    }
}

impl<T: Element, R: Rank> TensorRef<T, R> {
    /// Where the elements are neither zero nor `false`, in logical order: for each axis, their indices along it.
    /// `stack(1, x.nonzero())` has one position in each row, like NumPy's `argwhere`.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![[0, 7, 8], [9, 0, 0]].nonzero(), [tensor![0, 0, 1], tensor![1, 2, 0]]);
    /// ```
    ///
    /// # Panics
    /// At rank 0, which has no axis to report on.
    #[must_use]
    #[track_caller]
    pub fn nonzero(&self) -> Vec<Tensor<i64, R1>> {
        self.try_nonzero().or_panic()
    }

    fn try_nonzero(&self) -> Result<Vec<Tensor<i64, R1>>, Error> {
        let shape = self.axes().0;
        if shape.is_empty() {
            return Err(Error::shape("nonzero", "shape [] has no axis; use `item`"));
        }
        let mask = self.cast::<bool>().into_dyn();
        if self.mirror().is_some() {
            return Ok(unravel(&true_positions(&mask), shape));
        }
        let mask = mask.contiguous();
        let mask = mask.as_slice().expect("it is contiguous");
        let count = count_true(mask);
        let mut indices = shape.iter().map(|_| reserve_vec(count)).collect::<Result<Vec<_>, _>>()?;
        let (mut position, mut last) = (R::Shape::zeroed(shape.len()), 0);
        for place in true_places(mask) {
            // Moving on from the last position divides only where an axis overflows.
            let mut carry = place - mem::replace(&mut last, place);
            for ((index, &len), indices) in position.as_mut().iter_mut().zip(shape).zip(&mut indices).rev() {
                let moved = *index + carry;
                (carry, *index) = if moved < len { (0, moved) } else { (moved / len, moved % len) };
                indices.push(*index as i64);
            }
        }
        Ok(indices.into_iter().map(Tensor::from).collect())
    }
}

fn count_true(mask: &[bool]) -> usize {
    // Sums that fit a byte fill a vector with the most lanes.
    mask.chunks(192).map(|chunk| chunk.iter().fold(0u8, |count, &flag| count + u8::from(flag)) as usize).sum()
}

/// The indices of the true flags. They are found a word at a time, with no branch for each flag.
#[inline]
fn true_places(mask: &[bool]) -> impl Iterator<Item = usize> {
    let mut words = mask.chunks(64).map(bits).enumerate();
    let (mut word, mut left) = (0, 0);
    iter::from_fn(move || {
        while left == 0 {
            (word, left) = words.next()?;
        }
        let place = 64 * word + left.trailing_zeros() as usize;
        left &= left - 1;
        Some(place)
    })
}

/// Up to 64 flags as bits, the first lowest.
fn bits(flags: &[bool]) -> u64 {
    let (bytes, rest) = flags.as_chunks::<8>();
    let rest = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    // The product gathers the lowest bit of each byte in the top byte.
    let byte = |flags: &[bool; 8]| u64::from_le_bytes(flags.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    bytes.iter().rev().fold(rest, |bits, flags| bits << 8 | byte(flags))
}

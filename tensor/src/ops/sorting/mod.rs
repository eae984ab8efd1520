//! Sorting along an axis. The lanes are made dense, and their elements become integer keys.

mod key;
mod lane;
mod on_device;
mod quantile;

use std::mem;
use std::sync::OnceLock;

use self::key::{Entry, Packed, key_bytes, key_of, last_key, tying_key_of, value_of};
use self::lane::Sorter;
use crate::base::OrPanic;
use crate::exec::cpu::parallel::for_each;
use crate::layout::{Axis, Rank, resolve_axis};
use crate::plan::target::Target;
use crate::{Element, Error, Ordered, Tensor, TensorRef};

/// What sorting costs for each element, and what selecting a few does, in the back end's units of work.
const SORT_WORK: usize = 500;
const SELECT_WORK: usize = 60;
/// Each thread takes this many batches of lanes, so that one that starts late takes fewer.
const BATCHES: usize = 4;

impl<T: Ordered, R: Rank> TensorRef<T, R> {
    /// A copy in which each lane along `axis` ascends. NaNs come last.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![[3, 1, 2], [9, 9, 0]];
    /// assert_eq!(x.sort(-1), tensor![[1, 2, 3], [0, 9, 9]]);
    /// assert_eq!(x.argsort(-1), tensor![[1, 2, 0], [2, 0, 1]]);
    /// assert_eq!(x.top_k(-1, 2), (tensor![[3, 2], [9, 9]], tensor![[0, 2], [0, 1]]));
    /// ```
    #[must_use = "`sort` gives a sorted copy"]
    #[track_caller]
    pub fn sort(&self, axis: impl Axis) -> Tensor<T, R> {
        let axis = resolve_axis("sort", axis.position(), self.axes().0).or_panic();
        let len = self.axes().0[axis];
        if self.mirror().is_some() {
            return self.take_along_axis(axis, self.argsort(axis));
        }
        let sorted = if const { key_bytes::<T>() <= 4 } {
            self.least(axis, len, key_of, |entry: Packed<u32, 0>| value_of(entry.key()))
        } else if const { key_bytes::<T>() <= 8 } {
            self.least(axis, len, key_of, |entry: Packed<u64, 0>| value_of(entry.key()))
        } else {
            self.least(axis, len, key_of, |entry: Packed<u128, 0>| value_of(entry.key()))
        };
        sorted.or_panic()
    }

    /// The indices that sort each lane along `axis`. Equal elements keep their order, and NaNs come last.
    #[must_use]
    #[track_caller]
    pub fn argsort(&self, axis: impl Axis) -> Tensor<i64, R> {
        let axis = resolve_axis("argsort", axis.position(), self.axes().0).or_panic();
        self.least_indices(axis, self.axes().0[axis], 0).or_panic()
    }

    /// The `k` largest elements of each lane along `axis`, in descending order, and their indices.
    /// NaN counts as the largest, and the first of equal elements comes first.
    ///
    /// # Panics
    /// If the axis has fewer than `k` elements.
    #[must_use]
    #[track_caller]
    pub fn top_k(&self, axis: impl Axis, k: usize) -> (Tensor<T, R>, Tensor<i64, R>) {
        let shape = self.axes().0;
        let axis = resolve_axis("top_k", axis.position(), shape).or_panic();
        if k > shape[axis] {
            let detail = format_args!("axis {axis} of shape {shape:?} has fewer than {k} elements");
            return Err(Error::shape("top_k", detail)).or_panic();
        }
        let indices = self.least_indices(axis, k, last_key::<T>()).or_panic();
        (self.take_along_axis(axis, &indices), indices)
    }

    /// The bits of `flip` are flipped in each key: all of them reverse the order.
    pub(crate) fn least_indices(&self, axis: usize, count: usize, flip: u128) -> Result<Tensor<i64, R>, Error> {
        fn index(entry: impl Entry) -> i64 {
            entry.index() as i64
        }
        if self.mirror().is_some() {
            return Ok(on_device::first_indices(self, axis, count, flip != 0));
        }
        let key = move |value| tying_key_of(value) ^ flip;
        if const { key_bytes::<T>() > 8 } {
            self.least::<(u128, usize), _>(axis, count, key, index)
        } else if const { key_bytes::<T>() <= 4 } && u32::try_from(self.axes().0[axis]).is_ok() {
            self.least::<Packed<u64, 32>, _>(axis, count, key, index)
        } else {
            self.least::<Packed<u128, 64>, _>(axis, count, key, index)
        }
    }

    /// For each lane along `axis`, `report` of the entries with the `count` least keys, in order.
    fn least<E: Entry, U: Element>(
        &self,
        axis: usize,
        count: usize,
        key: impl Fn(T) -> u128 + Sync,
        report: impl Fn(E) -> U + Sync,
    ) -> Result<Tensor<U, R>, Error> {
        let (lanes, last) = (self.swap_axes(axis, -1), self.rank() - 1);
        let mut shape = lanes.shape();
        let len = mem::replace(&mut shape[last], count);
        let mut reports = Tensor::<U, R>::try_zeros(shape)?;
        if !reports.is_empty() {
            let copy = if lanes.is_contiguous() { None } else { Some(lanes.duplicate_with(|&value| value)?) };
            let input = copy.as_ref().map_or(lanes.as_slice(), |copy| copy.as_slice()).expect("it is contiguous");
            let output = reports.as_mut_slice().expect("it is contiguous");
            let work = input.len().saturating_mul(SELECT_WORK).saturating_add(output.len().saturating_mul(SORT_WORK));
            let (threads, lanes) = (Target::cpu().threads(work, rayon::current_num_threads), input.len() / len);
            let refusal = OnceLock::new();
            let run = |(input, output): (&[T], &mut [U])| {
                let mut sorter = Sorter::new(key_bytes::<T>(), threads / lanes);
                for (lane, slots) in input.chunks_exact(len).zip(output.chunks_exact_mut(count)) {
                    match sorter.least(lane, count, &key) {
                        Ok(entries) => slots.iter_mut().zip(entries).for_each(|(slot, &entry)| *slot = report(entry)),
                        Err(error) => return drop(refusal.set(error)),
                    }
                }
            };
            let batch = if threads > 1 { lanes.div_ceil(threads * BATCHES) } else { lanes };
            for_each(threads, input.chunks(batch * len).zip(output.chunks_mut(batch * count)), run);
            refusal.into_inner().map_or(Ok(()), Err)?;
        }
        if axis == last { Ok(reports) } else { reports.swap_axes(axis, -1).duplicate_with(|&value| value) }
    }
}

//! The loops that carry elements along a [`Route`], from any layout to any other.

use std::mem::{self, MaybeUninit};
use std::{ptr, slice};

use super::TensorRef;
use super::resident::copy;
use crate::backend::cpu::scratch::Aligned;
use crate::backend::cpu::threads::WORK_PER_BYTE;
use crate::backend::cpu::{Cpu, relayout};
use crate::base::{DType, OrPanic};
use crate::kernel::nest::{Flow, Nest};
use crate::layout::{Block, Rank, Route, Strided, TILE_BYTES};
use crate::storage::Mirror;

/// Room for one tile.
type Stage = Aligned<[u8; TILE_BYTES]>;

/// With fewer elements, planning a copy for the CPU back end takes longer than it saves.
const FEWEST_PLANNED: usize = 1 << 11;

/// Copies numbers with the CPU back end, which has vector shuffles and threads, and says whether it did.
/// It leaves other types, small copies, and long dense rows that are not worth threads.
///
/// # Safety
/// `source` and `layout` describe shared elements. With the same shape and `strides`, or else row-major, `target` leads
/// to other memory, to no place twice.
#[inline]
pub(super) unsafe fn copy_numbers<T>(
    source: *const T,
    layout: Strided<'_>,
    target: *mut T,
    strides: Option<&[isize]>,
) -> bool {
    DType::includes::<T>()
        && layout.shape.iter().product::<usize>() >= FEWEST_PLANNED
        // SAFETY: The caller's promise, and a number's clone is its bytes.
        && unsafe { copy_bytes(source.cast(), layout, target.cast(), strides, size_of::<T>()) }
}

unsafe fn copy_bytes(
    source: *const u8,
    layout: Strided<'_>,
    target: *mut u8,
    strides: Option<&[isize]>,
    size: usize,
) -> bool {
    let (shape, last) = (layout.shape, layout.shape.len() - 1);
    let has_long_rows = shape[last] * size >= 64
        && matches!(layout.strides[last], 0 | 1)
        && strides.is_none_or(|strides| strides[last] == 1);
    if has_long_rows
        && Cpu::current().threads(shape.iter().product::<usize>().saturating_mul(2 * size * WORK_PER_BYTE)) == 1
    {
        return false;
    }
    let mut nest = Nest::default();
    shape.iter().for_each(|&len| nest.push_axis(len, false));
    let dense = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    nest.push_port(Flow::Read, source.cast_mut(), size, |axis| layout.strides[axis].wrapping_mul(size as isize));
    nest.push_port(Flow::Write, target, size, |axis| {
        strides.map_or_else(|| dense(axis), |strides| strides[axis]).wrapping_mul(size as isize)
    });
    // SAFETY: The caller's promise.
    unsafe { relayout::run(Cpu { may_allocate: strides.is_none(), ..Cpu::current() }, &mut nest) }
}

/// Writes `make` of each element to its place, calling it in whatever order suits the cache.
/// What was there is not dropped.
///
/// # Safety
/// From `source`, the route leads to shared elements. From `target`, it leads to other memory, to no
/// place twice, and that memory outlives the result.
pub(super) unsafe fn write_along<T, U>(
    source: *const T,
    route: Route,
    target: *mut U,
    make: impl Fn(&T) -> U,
) -> Written<U> {
    let element_size = size_of::<T>().max(size_of::<U>());
    let mut written = Written { target, route, element_size, count: 0 };
    let mut put = |slot: &mut MaybeUninit<U>, element: &T| {
        slot.write(make(element));
        written.count += usize::from(mem::needs_drop::<U>());
    };
    written.route.for_each_block(element_size, &mut |block| {
        // `Written` could not find what a panic left on the stage.
        let plain = !mem::needs_drop::<U>() && align_of::<U>() <= align_of::<Stage>();
        // SAFETY: the blocks stay on the route. A staged block fits the stage, and reads back once
        // each element that it put there.
        unsafe {
            let (from, to) = (source.offset(block.from), target.offset(block.to));
            match block.staged(element_size).filter(|_| plain) {
                Some([filling, emptying]) => {
                    let mut stage = MaybeUninit::<Stage>::uninit();
                    let stage = stage.as_mut_ptr().cast::<U>();
                    walk(from, stage, filling, &mut put);
                    walk(stage, to, emptying, &mut |slot, element| _ = slot.write(ptr::read(element)));
                }
                None => walk(from, to, block, &mut put),
            }
        }
    });
    written
}

/// # Safety
/// The block's loops stay inside both sides, which do not overlap.
#[inline]
unsafe fn walk<T, U>(source: *const T, target: *mut U, block: Block, put: &mut impl FnMut(&mut MaybeUninit<U>, &T)) {
    let Block { outer, inner, .. } = block;
    let target = target.cast::<MaybeUninit<U>>();
    for index in 0..outer.len {
        // SAFETY: the caller vouches for every offset of the block.
        unsafe {
            let (from, to) = (source.offset(index as isize * outer.from), target.add(index * outer.to));
            let mut strided = |from_step: isize, to_step: usize| {
                for column in 0..inner.len {
                    put(&mut *to.add(column * to_step), &*from.offset(column as isize * from_step));
                }
            };
            // A constant step lets a loop vectorise.
            match (inner.from, inner.to) {
                (0, 1) => strided(0, 1),
                (-1, 1) => strided(-1, 1),
                (1, 1) => row(slice::from_raw_parts(from, inner.len), slice::from_raw_parts_mut(to, inner.len), put),
                (from_step, to_step) => strided(from_step, to_step),
            }
        }
    }
}

/// Slices are known not to overlap, so a copy of plain data becomes `memcpy`.
#[inline]
pub(super) fn row<T, U>(from: &[T], to: &mut [MaybeUninit<U>], put: &mut impl FnMut(&mut MaybeUninit<U>, &T)) {
    for (slot, element) in to.iter_mut().zip(from) {
        put(slot, element);
    }
}

/// The first `count` elements of a copy. Unless they are [kept](Self::keep), it drops them by walking
/// the blocks again.
#[must_use]
pub(super) struct Written<U> {
    target: *mut U,
    route: Route,
    element_size: usize,
    count: usize,
}

impl<U> Written<U> {
    /// Leaves the elements to the memory's owner.
    #[inline]
    pub(super) fn keep(mut self) {
        self.count = 0;
    }
}

impl<U> Drop for Written<U> {
    fn drop(&mut self) {
        if !mem::needs_drop::<U>() || self.count == 0 {
            return;
        }
        self.route.for_each_block(self.element_size, &mut |Block { to, outer, inner, .. }| {
            let count = self.count.min(outer.len * inner.len);
            self.count -= count;
            for index in 0..count {
                let offset = index / inner.len * outer.to + index % inner.len * inner.to;
                // SAFETY: `walk` wrote the elements in this order, and nothing else owns them.
                unsafe { self.target.offset(to).add(offset).drop_in_place() }
            }
        });
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// Panics unless the shapes are equal.
    fn route_from<U>(&self, source: &TensorRef<U, R>) -> Route {
        let (Strided { shape, strides }, source) = (self.header.layout(), source.header.layout());
        assert_eq!(shape, source.shape, "the two sides of a copy have one shape");
        Route::new(source, strides)
    }

    /// Lets `update` change each element, given that of `source`, in any order. Panics unless the shapes are equal.
    pub(crate) fn update_with<U>(&mut self, source: &TensorRef<U, R>, mut update: impl FnMut(&mut T, &U)) {
        let (from, to) = (source.as_ptr(), self.as_mut_ptr());
        self.route_from(source).for_each_block(size_of::<T>().max(size_of::<U>()), &mut |block| {
            // SAFETY: the blocks lead to the elements of the two tensors, which are initialised. The
            // target is borrowed exclusively.
            unsafe {
                let mut put = |slot: &mut MaybeUninit<T>, element: &U| update(slot.assume_init_mut(), element);
                walk(from.offset(block.from), to.offset(block.to), block, &mut put);
            }
        });
    }

    /// Replaces each element with a clone of that of `source`. Panics unless the shapes are equal.
    #[track_caller]
    pub(crate) fn clone_elements(&mut self, source: &Self)
    where
        T: Clone,
    {
        assert_eq!(self.axes().0, source.axes().0, "the two sides of a copy have one shape");
        if let Some(&Mirror { dtype, .. }) = self.mirror().or(source.mirror()) {
            // SAFETY: the two have one shape and one type, and the target is borrowed exclusively.
            return unsafe { copy("assign", self.axes().0, [source.lattice(dtype), self.lattice(dtype)]) }.or_panic();
        }
        if mem::needs_drop::<T>() {
            return self.update_with(source, T::clone_from);
        }
        let (from, to) = (source.as_ptr(), self.as_mut_ptr());
        // SAFETY: the two tensors have one shape, the route leads to their elements, and the target is borrowed exclusively.
        unsafe {
            if !copy_numbers(from, source.header.layout(), to, Some(self.axes().1)) {
                write_along(from, self.route_from(source), to, T::clone).keep();
            }
        }
    }
}

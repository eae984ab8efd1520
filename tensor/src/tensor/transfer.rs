//! Carries elements from any layout to any other: numbers by a launch, and other types along a [`Route`].

use std::mem::{self, MaybeUninit};
use std::{ptr, slice};

use super::TensorRef;
use crate::base::{Error, OrPanic};
use crate::exec::cpu::code::Code;
use crate::exec::cpu::memory::scratch::Aligned;
use crate::exec::cpu::stage::map::Verbatim;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Block, Rank, Route, Strided, TILE_BYTES};

/// Room for one tile.
type Stage = Aligned<[u8; TILE_BYTES]>;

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
        // SAFETY: every offset of the block is inside its side, and the sides do not overlap.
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
        if let Some((from, to)) = source.bits().zip(self.bits()) {
            let stage = Broadcasting { shape: from.shape, ..Broadcasting::default() };
            // SAFETY: the two have one shape and one type, and the target is borrowed exclusively.
            return drop(unsafe { copy("assign", &stage, &[from, View { usage: Usage::Write, ..to }]) }.or_panic());
        }
        if mem::needs_drop::<T>() {
            return self.update_with(source, T::clone_from);
        }
        // SAFETY: the route leads to the elements of the two tensors, and the target is borrowed exclusively.
        unsafe { write_along(source.as_ptr(), self.route_from(source), self.as_mut_ptr(), T::clone).keep() }
    }
}

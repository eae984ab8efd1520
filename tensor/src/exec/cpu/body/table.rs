//! An operand that is subscripted where it lies: by a body, or by a direct form.

use std::marker::PhantomData;

use super::context::Context;
use super::stream::{Input, recast};
use crate::base::{Element, Mode};
use crate::ir::fault::Miss;
use crate::ir::ranges::{Extent, Span};

/// What a port that is a table leads to.
pub(crate) struct TablePort<'a> {
    pub first: *mut u8,
    pub operand: usize,
    pub axes: &'a [Extent],
}

/// An operand with `N` axes. It lives no longer than the loop that it is made for.
#[derive(Clone, Copy)]
pub struct Table<S, C, const N: usize> {
    first: *mut S,
    operand: usize,
    axes: [Extent; N],
    compute: PhantomData<C>,
}

impl<S: Element, C: Element, const N: usize> Input for Table<S, C, N> {
    type Value = Self;
    type Cursor = Self;
    const TABLES: u32 = 1 << S::DTYPE as u32;

    #[inline(always)]
    unsafe fn open(address: *const u8) -> Self {
        // SAFETY: A table's port is bound to one of these.
        let port = unsafe { &*address.cast::<TablePort<'_>>() };
        Self::new(port.first, port.operand, port.axes.try_into().expect("the ranks have been checked"))
    }

    #[inline(always)]
    unsafe fn get<const WIDENED: bool>(table: Self, _: usize) -> Self {
        table
    }
}

impl<S, C, const N: usize> Table<S, C, N> {
    #[inline(always)]
    pub(crate) fn new(first: *mut u8, operand: usize, axes: [Extent; N]) -> Self {
        Self { first: first.cast(), operand, axes, compute: PhantomData }
    }

    /// It, with constants for what a variant knows: that many last axes have this length, and they and the axis before
    /// them are dense. With a length of zero it knows nothing.
    #[inline(always)]
    pub fn packed(mut self, count: usize, len: usize) -> Self {
        let (mut back, mut stride) = (0, size_of::<S>());
        while len != 0 && back <= count && back < N {
            let axis = &mut self.axes[N - 1 - back];
            axis.stride = stride as isize;
            if back < count {
                axis.span = Span { start: 0, len };
            }
            (back, stride) = (back + 1, stride.wrapping_mul(len));
        }
        self
    }

    /// Keeps only the lanes where a subscript is on its axis. It is `position` in the first lane, and moves by `step`.
    #[inline(always)]
    pub fn narrow(&self, (start, end): &mut (usize, usize), axis: usize, position: i64, step: i64) {
        let Span { start: first, len } = self.axes[axis].span;
        let before = i128::from(first) - i128::from(position);
        let after = before + len as i128 - 1;
        let (least, greatest) = if step < 0 { (-after, -before) } else { (before, after) };
        // The lanes are those with `least <= lane * |step| <= greatest`.
        let (pace, least) = (step.unsigned_abs(), least.clamp(0, u64::MAX.into()) as u64);
        let greatest = greatest.min(i64::MAX.into());
        if greatest < 0 || (pace == 0 && least > 0) {
            *end = 0;
        } else if let Some(last) = (greatest as u64).checked_div(pace) {
            (*start, *end) = (
                (*start as u64).max(least.div_ceil(pace)).min(*end as u64) as usize,
                (*end as u64).min(last + 1) as usize,
            );
        }
    }

    /// The byte offset of a position that is known to be on an axis.
    #[inline(always)]
    pub fn offset(&self, axis: usize, position: i64) -> isize {
        (position.wrapping_sub(self.axes[axis].span.start) as isize).wrapping_mul(self.axes[axis].stride)
    }

    /// Whether a position is on an axis.
    #[inline(always)]
    pub fn has(&self, axis: usize, position: i64) -> bool {
        self.land(axis, position, Mode::Checked).is_some()
    }

    /// The part of it at one position, which becomes that axis's only one, and has the number 0.
    ///
    /// # Safety
    /// The position is on the axis.
    #[inline(always)]
    pub unsafe fn cut(mut self, axis: usize, position: i64) -> Self {
        self.first = self.element(self.offset(axis, position));
        self.axes[axis] = Extent { span: Span { start: 0, len: 1 }, stride: 0 };
        self
    }

    /// The byte offset of where a subscript lands, if anywhere.
    #[inline(always)]
    pub fn land(&self, axis: usize, position: i64, mode: Mode) -> Option<isize> {
        let Extent { span, stride } = self.axes[axis];
        // A difference that has wrapped is on no axis, though it may seem to be on the wrong side of one.
        let along = match mode {
            Mode::Checked | Mode::Pad => position.wrapping_sub(span.start),
            _ => position.saturating_sub(span.start),
        };
        Some((mode.land(along, span.len)? as isize).wrapping_mul(stride))
    }

    /// The first of `count` consecutive positions that is not on an axis.
    #[inline(always)]
    pub fn first_outside(&self, axis: usize, first: i64, count: usize) -> Option<i64> {
        let Span { start, len } = self.axes[axis].span;
        let room = (len as u64).saturating_sub(first.wrapping_sub(start) as u64);
        (room < count as u64).then(|| first.wrapping_add(room as i64))
    }

    /// Reports that a subscript of the access `text` lands nowhere.
    #[inline(always)]
    pub fn miss(&self, context: &Context, text: &'static str, axis: usize, position: i64) {
        crate::base::hint::cold_call();
        context.missed(Miss { text, operand: self.operand, axis, position });
    }

    #[inline(always)]
    pub(crate) fn extent(&self, axis: usize) -> Extent {
        self.axes[axis]
    }

    #[inline(always)]
    pub(crate) fn element(&self, offset: isize) -> *mut S {
        self.first.wrapping_byte_offset(offset)
    }
}

impl<S: Element, C: Element, const N: usize> Table<S, C, N> {
    /// # Safety
    /// The offset is the sum of one along each axis, and the element has been written.
    #[inline(always)]
    pub unsafe fn load(&self, offset: isize) -> C {
        // SAFETY: Such an offset leads to an element.
        self.computed(unsafe { *self.element(offset) })
    }

    /// # Safety
    /// The offset is the sum of one along each axis, and no other thread uses the element.
    #[inline(always)]
    pub unsafe fn store(&self, offset: isize, value: C) {
        // SAFETY: Such an offset leads to an element.
        unsafe { *self.element(offset) = S::from_compute(recast(value)) }
    }

    /// What a load gives of a value that has been stored.
    #[inline(always)]
    pub fn rounded(&self, value: C) -> C {
        self.computed(S::from_compute(recast(value)))
    }

    /// An element as a body gets it.
    #[inline(always)]
    pub fn computed(&self, element: S) -> C {
        recast(S::to_compute(element))
    }

    /// The element at `subscripts`, or `fill` if it is outside, which is a fault unless the axis is padded.
    #[inline(always)]
    pub fn at(self, context: &Context, text: &'static str, subscripts: [(i64, Mode); N], fill: C) -> C {
        // With one branch for all the axes, the tests of those that a loop does not move are taken out of it.
        let (mut offset, mut inside) = (0isize, true);
        each_axis::<N>(
            #[inline(always)]
            |axis| {
                let (position, mode) = subscripts[axis];
                let (landed, is_plain) = (self.land(axis, position, mode), matches!(mode, Mode::Checked | Mode::Pad));
                offset = offset.wrapping_add(if is_plain { self.offset(axis, position) } else { landed.unwrap_or(0) });
                inside &= landed.is_some();
            },
        );
        if inside {
            // SAFETY: Every subscript has landed on its axis, and a body gets tables only of what has been written.
            return unsafe { self.load(offset) };
        }
        crate::base::hint::cold_path();
        each_axis::<N>(
            #[inline(always)]
            |axis| {
                let (position, mode) = subscripts[axis];
                if mode != Mode::Pad && self.land(axis, position, mode).is_none() {
                    self.miss(context, text, axis, position);
                }
            },
        );
        fill
    }
}

/// A loop over `N` axes that is sure to be unrolled, so that each one's mode is a constant.
#[inline(always)]
fn each_axis<const N: usize>(mut visit: impl FnMut(usize)) {
    macro_rules! unrolled {
        ($($axis:literal)*) => { $(if const { $axis < N } { visit($axis) })* };
    }
    unrolled!(0 1 2 3 4 5 6 7);
    if const { N > 8 } {
        (8..N).for_each(visit);
    }
}

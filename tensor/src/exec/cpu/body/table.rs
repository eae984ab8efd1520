//! An operand that is subscripted where it lies: by a body, or by a direct form.

use std::marker::PhantomData;

use super::context::Context;
use super::stream::{Input, recast};
use crate::base::{Element, Mode};
use crate::ir::fault::Miss;
use crate::ir::ranges::Extent;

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

    /// The byte offset of a position that is known to be on an axis.
    #[inline(always)]
    pub fn offset(&self, axis: usize, position: i64) -> isize {
        (position.wrapping_sub(self.axes[axis].span.start) as isize).wrapping_mul(self.axes[axis].stride)
    }

    /// The byte offset of where a subscript lands, if anywhere.
    #[inline(always)]
    pub fn land(&self, axis: usize, position: i64, mode: Mode) -> Option<isize> {
        let Extent { span, stride } = self.axes[axis];
        Some((mode.land(position.saturating_sub(span.start), span.len)? as isize).wrapping_mul(stride))
    }

    /// Reports that a subscript of the access `text` lands nowhere.
    #[inline(always)]
    pub fn miss(&self, context: &Context, text: &'static str, axis: usize, position: i64) {
        std::hint::cold_path();
        context.missed(Miss { text, operand: self.operand, axis, position });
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

    /// An element as a body gets it.
    #[inline(always)]
    pub fn computed(&self, element: S) -> C {
        recast(S::to_compute(element))
    }

    /// The element at `subscripts`, or `fill` if it is outside, which is a fault unless the axis is padded.
    #[inline(always)]
    pub fn at(self, context: &Context, text: &'static str, subscripts: [(i64, Mode); N], fill: C) -> C {
        let (mut offset, mut inside) = (0isize, true);
        for (axis, (position, mode)) in subscripts.into_iter().enumerate() {
            match self.land(axis, position, mode) {
                Some(along) => offset = offset.wrapping_add(along),
                None if mode == Mode::Pad => inside = false,
                None => {
                    self.miss(context, text, axis, position);
                    return fill;
                }
            }
        }
        // SAFETY: Every subscript has landed on its axis, and a body gets tables only of what has been written.
        if inside { unsafe { self.load(offset) } } else { fill }
    }
}

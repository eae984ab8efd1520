//! The layout of an operand.

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::base::{DType, Few};
use crate::ir::ranges::{Extent, Ranges, Span};

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub operand: usize,
    pub dtype: DType,
    pub axes: SmallVec<[Extent; 4]>,
    /// The axes along which it holds only the current chunk of a loop, as bits.
    pub chunked: u64,
    /// Its elements, if the planner has made them.
    pub list: Option<Arc<[i64]>>,
}

/// The axis that has this place in memory, where all are in order but one, which comes first.
#[inline(always)]
pub(crate) fn axis_at(place: usize, outermost: usize) -> usize {
    if place == 0 { outermost } else { place - usize::from(place <= outermost) }
}

impl Buffer {
    /// That many dense elements.
    pub fn flat(operand: usize, dtype: DType, len: usize) -> Self {
        let extent = Extent { span: Span { start: 0, len }, stride: dtype.size() as isize };
        Self { operand, dtype, axes: smallvec![extent], chunked: 0, list: None }
    }

    /// An operand of a program: one with these strides, in elements, or else a dense one.
    pub fn whole(ranges: &Ranges<'_>, operand: usize, dtype: DType, strides: Option<&[isize]>) -> Self {
        let stride = |axis: usize| strides.map_or(0, |strides| strides[axis].wrapping_mul(dtype.size() as isize));
        let axes =
            (0..ranges.rank(operand)).map(|axis| Extent { span: ranges.axis(operand, axis), stride: stride(axis) });
        let mut buffer = Self { operand, dtype, axes: axes.collect(), chunked: 0, list: None };
        if strides.is_none() {
            buffer.pack_around(ranges.program.operands[operand].outermost);
        }
        buffer
    }

    /// Lays it out densely, in row-major order.
    pub fn pack(&mut self) {
        self.pack_around(0);
    }

    fn pack_around(&mut self, outermost: usize) {
        (0..self.axes.len()).rev().fold(self.dtype.size(), |stride, place| {
            let extent = &mut self.axes[axis_at(place, outermost)];
            extent.stride = stride as isize;
            stride.saturating_mul(extent.span.len)
        });
    }

    /// Its size, were it dense.
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.dtype.size(), |bytes, extent| bytes.saturating_mul(extent.span.len))
    }

    pub fn is_chunked(&self, axis: usize) -> bool {
        self.chunked >> axis & 1 == 1
    }

    /// The number of elements, if they fill the memory from the first on.
    pub fn dense_len(&self) -> Option<usize> {
        let (reach, len) = (self.reach(), self.axes.iter().map(|extent| extent.span.len).product::<usize>());
        (len > 0 && *reach.start() == 0 && *reach.end() as usize == (len - 1) * self.dtype.size()).then_some(len)
    }

    /// The least and the greatest byte offset of an element.
    pub fn reach(&self) -> RangeInclusive<isize> {
        let empty = self.axes.iter().any(|extent| extent.span.len == 0);
        let ends = self
            .axes
            .iter()
            .filter(|extent| !empty && extent.span.len > 1)
            .map(|extent| extent.stride * (extent.span.len as isize - 1));
        ends.fold(0..=0, |reach, end| reach.start() + end.min(0)..=reach.end() + end.max(0))
    }

    /// The position of the element at a byte offset. No two positions may share one.
    pub fn position(&self, offset: isize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.axes.len()).filter(|&axis| self.axes[axis].span.len > 1).collect();
        order.sort_few_by_key(|&axis| std::cmp::Reverse(self.axes[axis].stride.unsigned_abs()));
        let (mut position, mut rest) = (vec![0; self.axes.len()], (offset - self.reach().start()) as usize);
        for axis in order {
            let Extent { span, stride } = self.axes[axis];
            let along = (rest / stride.unsigned_abs()).min(span.len - 1);
            rest -= along * stride.unsigned_abs();
            position[axis] = if stride < 0 { span.len - 1 - along } else { along };
        }
        position
    }
}

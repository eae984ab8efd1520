//! Turns a stage, whose operands now have addresses, into a loop nest.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::boundary::Mode;
use super::context::Miss;
use super::nest::{Edge, Flow, Nest};
use super::program::{Access, Affine, Kind, Load, Position, Stage};
use super::ranges::{Sized, Span};
use crate::base::DType;

/// An axis of a buffer: the positions that it holds, and their spacing in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub span: Span,
    pub stride: isize,
}

/// Where an operand, or the part of it that is in use, lies in memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub(crate) operand: usize,
    /// The element at the start of every axis.
    pub(crate) base: *mut u8,
    pub(crate) dtype: DType,
    pub(crate) axes: SmallVec<[Extent; 8]>,
}

// SAFETY: A buffer only holds an address. Whoever runs a stage answers for what threads do with it.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Lays the buffer out densely, in row-major order, and gives its size in bytes.
    pub(crate) fn pack(&mut self) -> usize {
        self.axes.iter_mut().rev().fold(self.dtype.size(), |stride, extent| {
            extent.stride = stride as isize;
            stride.saturating_mul(extent.span.len)
        })
    }

    /// The number of elements, if they fill the memory from `base` on.
    pub(crate) fn dense_len(&self) -> Option<usize> {
        let (reach, len) = (self.reach(), self.axes.iter().map(|extent| extent.span.len).product::<usize>());
        (len > 0 && *reach.start() == 0 && *reach.end() as usize == (len - 1) * self.dtype.size()).then_some(len)
    }

    /// The least and the greatest byte offset of an element.
    pub(crate) fn reach(&self) -> RangeInclusive<isize> {
        let empty = self.axes.iter().any(|extent| extent.span.len == 0);
        let ends = self
            .axes
            .iter()
            .filter(|extent| !empty && extent.span.len > 1)
            .map(|extent| extent.stride * (extent.span.len as isize - 1));
        ends.fold(0..=0, |reach, end| reach.start() + end.min(0)..=reach.end() + end.max(0))
    }

    /// The position of the element at a byte offset. No two positions may share one.
    pub(crate) fn position(&self, offset: isize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.axes.len()).filter(|&axis| self.axes[axis].span.len > 1).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.axes[axis].stride.unsigned_abs()));
        let (mut position, mut rest) = (vec![0; self.axes.len()], (offset - self.reach().start()) as usize);
        for axis in order {
            let Extent { span, stride } = self.axes[axis];
            let along = (rest / stride.unsigned_abs()).min(span.len - 1);
            rest -= along * stride.unsigned_abs();
            position[axis] = if stride < 0 { span.len - 1 - along } else { along };
        }
        position
    }

    /// Keeps only part of an axis.
    pub(crate) fn restrict(&mut self, axis: usize, part: Span) {
        let extent = &mut self.axes[axis];
        if part.len > 0 && extent.span.start <= part.start && part.end() <= extent.span.end() {
            self.base =
                self.base.wrapping_offset(((part.start - extent.span.start) as isize).wrapping_mul(extent.stride));
            extent.span = part;
        }
    }
}

/// Everything that a stage's nest is made from.
#[derive(Clone, Copy)]
pub(crate) struct Binder<'a> {
    pub sized: &'a Sized<'a>,
    /// The part of each index's range to cover.
    pub spans: &'a [Span],
    pub buffers: &'a [Buffer],
    pub fills: &'a [*const u8],
}

impl Binder<'_> {
    /// Fills an empty nest with the stage's axes, innermost first, its loads, and the destination `store`.
    ///
    /// The nest points into `self`.
    pub fn bind(&self, nest: &mut Nest, stage: &Stage, store: &Access, flow: Flow) {
        let order = &axis_order(stage)[..];
        for &index in order {
            let shared = stage.kind == Kind::Scatter && !self.separates(store, index);
            nest.push_axis(self.spans[index].len, shared || stage.reduced.contains(&index));
        }
        let mut guards = 0..;
        for load in stage.loads {
            match *load {
                Load::Element(ref access) => {
                    let guard = if access.conditional { guards.next() } else { None };
                    self.bind_access(nest, order, access, Flow::Read, guard);
                }
                Load::Index(index) => {
                    let step = |axis: usize| (order[axis] == index) as isize;
                    let form = nest.push_port(Flow::Index, std::ptr::null_mut(), size_of::<i64>(), step).form;
                    nest.origin[form] = self.spans[index].start as isize;
                }
                Load::Bounds(index) => fixed(nest, &self.sized.spans[index]),
                Load::Table(operand) => fixed(nest, &self.buffers[operand]),
            }
        }
        self.bind_access(nest, order, store, flow, None);
    }

    /// Whether two values of `index` can never name the same element of `store`.
    fn separates(&self, store: &Access, index: usize) -> bool {
        let mut functions = store.subscripts.iter().filter_map(|subscript| subscript.exact());
        functions.any(|affine| {
            matches!(*affine.terms, [(only,
            coefficient)] if only == index && self.sized.value(coefficient) != 0)
        })
    }

    fn bind_access(&self, nest: &mut Nest, order: &[usize], access: &Access, flow: Flow, guard: Option<u32>) {
        let buffer = &self.buffers[access.operand];
        let form = nest.push_port(flow, buffer.base, buffer.dtype.size(), |_| 0).form;
        let first_edge = nest.edges.len();
        let mut may_miss = false;
        for (axis, (subscript, &Extent { span, stride })) in access.subscripts.iter().zip(&buffer.axes).enumerate() {
            let (edge_form, table) = match &subscript.position {
                Position::Affine(affine) if affine.bare().is_some_and(|index| self.spans[index] == span) => {
                    let step = &mut nest.axes[axis_of(order, affine.terms[0].0)].steps[form];
                    *step = if span.len > 1 { step.wrapping_add(stride) } else { 0 };
                    continue;
                }
                Position::Affine(affine) => {
                    let (low, high) = self.sized.extremes(affine, self.spans, None);
                    if low >= span.start as i128 && high < span.end() as i128 {
                        self.add(nest, order, form, affine, span.start, stride);
                        continue;
                    }
                    let edge_form = nest.push_form(0, |_| 0);
                    self.add(nest, order, edge_form, affine, span.start, 1);
                    (edge_form, std::ptr::null())
                }
                &Position::Gathered(table) => self.bind_table(nest, order, table),
                Position::Computed => unreachable!("a computed subscript is looked up by the body"),
            };
            may_miss |= subscript.mode == Mode::Checked || span.len == 0;
            let site = Miss { text: access.text, operand: access.operand, axis, position: span.start };
            nest.edges.push(Edge { form: edge_form, table, mode: subscript.mode, len: span.len, stride, site });
        }
        let port = nest.ports.last_mut().expect("a port was just added");
        port.edges = first_edge..nest.edges.len();
        port.guard = guard.filter(|_| may_miss);
        port.fill = access.fill.map_or(std::ptr::null(), |fill| self.fills[fill]);
    }

    /// Adds `scale * (affine - start)` to a form. Its parts may wrap; their sum was checked.
    fn add(&self, nest: &mut Nest, order: &[usize], form: usize, affine: &Affine, start: i64, scale: isize) {
        let mut corner = self.sized.value(affine.offset).wrapping_sub(start);
        for &(index, coefficient) in affine.terms {
            let (coefficient, span) = (self.sized.value(coefficient), self.spans[index]);
            corner = corner.wrapping_add(coefficient.wrapping_mul(span.start));
            if span.len > 1 {
                let step = &mut nest.axes[axis_of(order, index)].steps[form];
                *step = step.wrapping_add((coefficient as isize).wrapping_mul(scale));
            }
        }
        nest.origin[form] = nest.origin[form].wrapping_add((corner as isize).wrapping_mul(scale));
    }

    fn bind_table(&self, nest: &mut Nest, order: &[usize], table: usize) -> (usize, *const u8) {
        let (buffer, form) = (&self.buffers[table], nest.push_form(0, |_| 0));
        for (&index, extent) in self.sized.program.operands[table].axes.iter().zip(&buffer.axes) {
            nest.origin[form] += (self.spans[index].start - extent.span.start) as isize * extent.stride;
            nest.axes[axis_of(order, index)].steps[form] = extent.stride;
        }
        (form, buffer.base)
    }
}

/// A nest that writes one buffer, perhaps from another of its shape.
pub(crate) fn filling(source: Option<&Buffer>, target: &Buffer) -> Nest {
    let mut nest = Nest::default();
    target.axes.iter().for_each(|extent| nest.push_axis(extent.span.len, false));
    for (buffer, flow) in source.map(|source| (source, Flow::Read)).into_iter().chain([(target, Flow::Write)]) {
        nest.push_port(flow, buffer.base, buffer.dtype.size(), |axis| buffer.axes[axis].stride);
    }
    nest
}

/// The index of each axis of a stage's nest.
#[inline]
pub(crate) fn axis_order(stage: &Stage) -> SmallVec<[usize; 16]> {
    let mut order = SmallVec::new();
    stage.indices().rev().for_each(|index| order.push(index));
    order
}

pub(crate) fn axis_of(order: &[usize], index: usize) -> usize {
    order.iter().position(|&other| other == index).expect("a stage loops over the indices of its accesses")
}

fn fixed<T>(nest: &mut Nest, value: &T) {
    nest.push_port(Flow::Fixed, std::ptr::from_ref(value).cast_mut().cast(), 0, |_| 0);
}

//! Turns a stage into a loop nest.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::Planner;
use super::buffer::Buffer;
use super::lasting::Lasting;
use super::schedule::LoopAxis;
use crate::base::{DType, Mode};
use crate::ir::collisions::FEW_WRITES;
use crate::ir::fault::Miss;
use crate::ir::nest::{Axis, AxisKind, Edge, Flow, Nest, Source, Steps};
use crate::ir::program::{Access, Affine, Load, Position, Stage, StageKind, Subscript};
use crate::ir::ranges::{Extent, Ranges, Span};

/// How the writes of a scatter may meet.
#[derive(Clone, Default)]
pub(super) struct Crowding {
    /// The number of the destination's elements, if they are dense and no other chunk writes them.
    pub dense: Option<usize>,
    /// Those that a chunk may write, unless each is known to get few writes.
    pub reach: Option<Reach>,
    /// Their rounding errors, if those outlast the chunk.
    pub lasting: Option<Lasting>,
}

/// The byte offsets of the part of a destination that a chunk may write.
#[derive(Clone)]
pub(crate) struct Reach {
    /// Those of a chunk whose indices start at zero.
    offsets: RangeInclusive<isize>,
    /// The indices that move it, each with its stride.
    moves: SmallVec<[(usize, isize); 2]>,
}

impl Reach {
    /// From the first offset to the last.
    pub fn span(&self) -> usize {
        self.offsets.end().abs_diff(*self.offsets.start())
    }

    /// The offsets, where the indices have these ranges.
    pub fn at(&self, spans: &[Span]) -> RangeInclusive<isize> {
        let shift: isize = self.moves.iter().map(|&(index, stride)| spans[index].start as isize * stride).sum();
        self.offsets.start() + shift..=self.offsets.end() + shift
    }
}

/// The part of a program's ranges that nests are made for: the whole, or some equal chunks of a loop.
pub(super) struct Binder<'a> {
    pub ranges: &'a Ranges<'a>,
    /// Each index's range in the first of those chunks, and in all together.
    pub spans: Vec<Span>,
    hulls: Vec<Span>,
    loops: Vec<LoopAxis>,
}

impl Planner<'_> {
    /// The binder for all of the ranges, or of the current step.
    pub(super) fn whole<'a>(&self, ranges: &'a Ranges<'a>) -> Binder<'a> {
        self.chunk(ranges, &[], &[])
    }

    /// That for the chunks that cover some positions along each axis of a loop.
    pub(super) fn chunk<'a>(&self, ranges: &'a Ranges<'a>, axes: &[LoopAxis], covered: &[Range<usize>]) -> Binder<'a> {
        let (mut spans, mut hulls, loops) =
            (ranges.spans.to_vec(), ranges.spans.to_vec(), [&self.serial, axes].concat());
        let steps = self.serial.iter().map(|axis| axis.first..axis.first + axis.len);
        for (axis, covered) in loops.iter().zip(steps.chain(covered.iter().cloned())) {
            for &index in &axis.indices {
                hulls[index] = Span { start: ranges.spans[index].start + covered.start as i64, len: covered.len() };
                spans[index] = Span { len: covered.len().min(axis.chunk), ..hulls[index] };
            }
        }
        Binder { ranges, spans, hulls, loops }
    }
}

impl Binder<'_> {
    /// The number of combinations of some indices in a chunk.
    pub fn volume(&self, indices: &[usize]) -> usize {
        indices.iter().fold(1, |volume, &index| volume.saturating_mul(self.spans[index].len))
    }

    fn is_cut(&self, index: usize) -> bool {
        self.loops.iter().any(|axis| axis.indices.contains(&index))
    }

    /// Lays a temporary out to hold one chunk.
    pub fn hold_chunk(&self, buffer: &mut Buffer) {
        for (axis, &index) in self.ranges.program.operands[buffer.operand].axes.iter().enumerate() {
            buffer.axes[axis].span = self.spans[index];
            buffer.chunked |= u64::from(self.is_cut(index)) << axis;
        }
        buffer.pack();
    }

    /// A nest with no axes yet, inside the loop.
    fn empty(&self) -> Nest {
        let outer = self.loops.iter().map(|axis| {
            let len = self.hulls[axis.indices[0]].len.div_ceil(axis.chunk);
            Axis { len, steps: Steps::new(), kind: axis.kind, indices: 0 }
        });
        Nest { outer: outer.collect(), ..Nest::default() }
    }

    /// The stage's axes, innermost first, its loads, and the destination `store`.
    pub fn nest(&self, buffers: &[Buffer], stage: &Stage, store: &Access) -> Nest {
        let (mut nest, order, mut guards) = (self.empty(), &axis_order(stage)[..], 0..);
        for &index in order {
            let shared = stage.kind == StageKind::Scatter && !self.separates(store, index);
            nest.push_axis(self.spans[index].len, AxisKind::reduced_if(shared || stage.reduced.contains(&index)));
        }
        for load in stage.loads {
            match *load {
                Load::Element(ref access) => {
                    let guard = if access.conditional { guards.next() } else { None };
                    self.access(&mut nest, order, buffers, access, Flow::Read, guard);
                }
                Load::Index(index) => {
                    let form = nest.push_port(Flow::Index, Source::Index, size_of::<i64>(), |_| 0).form;
                    self.add(&mut nest, form, place_of(order, index), index, 1);
                }
                Load::Bounds(index) => _ = nest.push_port(Flow::Fixed, Source::Bounds(index), 0, |_| 0),
                Load::Table(operand) => _ = nest.push_port(Flow::Fixed, Source::Table(operand), 0, |_| 0),
            }
        }
        self.access(&mut nest, order, buffers, store, if stage.updates { Flow::Update } else { Flow::Write }, None);
        nest
    }

    /// Whether two values of `index` can never name the same element of `store`.
    pub fn separates(&self, store: &Access, index: usize) -> bool {
        store.subscripts.iter().filter_map(Subscript::exact).any(|affine| {
            matches!(*affine.terms, [(only, coefficient)] if only == index && self.ranges.value(coefficient) != 0)
        })
    }

    /// Adds a port. Each subscript that is not shown to stay inside its axis gets an edge, which checks it.
    fn access(
        &self,
        nest: &mut Nest,
        order: &[usize],
        buffers: &[Buffer],
        access: &Access,
        flow: Flow,
        guard: Option<u32>,
    ) {
        let (buffer, first_edge, mut may_miss) = (&buffers[access.operand], nest.edges.len(), false);
        let form = nest.push_port(flow, Source::Elements(buffer.operand), buffer.dtype.size(), |_| 0).form;
        for (axis, (subscript, &Extent { span, stride })) in access.subscripts.iter().zip(&buffer.axes).enumerate() {
            if let Some(index) = subscript.bare().filter(|_| buffer.is_chunked(axis)) {
                self.bare(nest, form, place_of(order, index), index, buffer, axis);
                continue;
            }
            let (edge_form, table) = match &subscript.position {
                Position::Affine(affine) => {
                    let (low, high) = self.ranges.extremes(affine, &self.hulls, None);
                    if low >= span.start as i128 && high < span.end() as i128 {
                        self.affine(nest, order, form, affine, span.start, stride);
                        continue;
                    }
                    let edge_form = nest.push_form(0, |_| 0);
                    self.affine(nest, order, edge_form, affine, span.start, 1);
                    (edge_form, None)
                }
                &Position::Gathered(table) => {
                    let edge_form = nest.push_form(0, |_| 0);
                    for (axis, &index) in self.ranges.program.operands[table].axes.iter().enumerate() {
                        self.bare(nest, edge_form, place_of(order, index), index, &buffers[table], axis);
                    }
                    (edge_form, Some(table))
                }
            };
            may_miss |= subscript.mode == Mode::Checked || span.len == 0;
            let site = Miss { text: access.text, operand: access.operand, axis, position: span.start };
            nest.edges.push(Edge { form: edge_form, table, mode: subscript.mode, len: span.len, stride, site });
        }
        let port = nest.ports.last_mut().expect("a port was just added");
        (port.edges, port.guard, port.fill) = (first_edge..nest.edges.len(), guard.filter(|_| may_miss), access.fill);
    }

    /// Adds `scale * index` to a form, where the index is the nest's `along`th axis, unless it is ordered.
    fn add(&self, nest: &mut Nest, form: usize, along: Option<usize>, index: usize, scale: isize) {
        let add = |sum: &mut isize, times: isize| *sum = sum.wrapping_add(scale.wrapping_mul(times));
        add(&mut nest.origin[form], self.spans[index].start as isize);
        along.inspect(|&axis| add(&mut nest.axes[axis].steps[form], (self.spans[index].len > 1).into()));
        self.each_chunking(nest, index, |outer, chunk| add(&mut outer.steps[form], chunk));
    }

    /// Visits each loop around a nest that moves it along an index, with the length of its chunks.
    pub fn each_chunking(&self, nest: &mut Nest, index: usize, mut visit: impl FnMut(&mut Axis, isize)) {
        for (outer, own) in nest.outer.iter_mut().zip(&self.loops) {
            if own.indices.contains(&index) && outer.len > 1 {
                visit(outer, own.chunk as isize);
            }
        }
    }

    /// Adds the offset along an axis of a buffer, which holds the index's range or its current chunk.
    fn bare(&self, nest: &mut Nest, form: usize, along: Option<usize>, index: usize, buffer: &Buffer, axis: usize) {
        let Extent { span, stride } = buffer.axes[axis];
        if buffer.is_chunked(axis) {
            along.inspect(|&axis| nest.axes[axis].steps[form] += stride);
        } else {
            self.add(nest, form, along, index, stride);
            nest.origin[form] = nest.origin[form].wrapping_sub(stride.wrapping_mul(span.start as isize));
        }
    }

    /// Adds `scale * (affine - start)` to a form. Its parts may wrap; their sum was checked.
    pub fn affine(&self, nest: &mut Nest, order: &[usize], form: usize, affine: &Affine, start: i64, scale: isize) {
        let offset = self.ranges.value(affine.offset).wrapping_sub(start) as isize;
        nest.origin[form] = nest.origin[form].wrapping_add(offset.wrapping_mul(scale));
        for &(index, coefficient) in affine.terms {
            let scale = scale.wrapping_mul(self.ranges.value(coefficient) as isize);
            self.add(nest, form, place_of(order, index), index, scale);
        }
    }

    /// The index that subscripts an axis of a destination, if its range is inside that axis.
    fn covering(&self, store: &Access, buffer: &Buffer, axis: usize) -> Option<usize> {
        let span = buffer.axes[axis].span;
        store.subscripts[axis].bare().filter(|&index| {
            let hull = self.hulls[index];
            buffer.is_chunked(axis) || (hull.len > 0 && span.start <= hull.start && hull.end() <= span.end())
        })
    }

    /// A dense buffer for the part of a destination that one chunk may write.
    pub fn written_part(&self, store: &Access, buffer: &Buffer, dtype: DType) -> Buffer {
        let mut part = Buffer { dtype, ..buffer.clone() };
        for axis in 0..part.axes.len() {
            if let Some(index) = self.covering(store, buffer, axis) {
                part.axes[axis].span = self.spans[index];
                part.chunked |= 1 << axis;
            }
        }
        part.pack();
        part
    }

    /// A nest over such a `part`, which reads the first of two buffers and writes the second.
    pub fn copying(&self, store: &Access, part: &Buffer, sides: [&Buffer; 2]) -> Nest {
        let mut nest = self.empty();
        part.axes.iter().for_each(|extent| nest.push_axis(extent.span.len, AxisKind::Parallel));
        for (buffer, flow) in sides.into_iter().zip([Flow::Read, Flow::Write]) {
            let step = |axis: usize| if part.is_chunked(axis) { 0 } else { buffer.axes[axis].stride };
            let form = nest.push_port(flow, Source::Elements(buffer.operand), buffer.dtype.size(), step).form;
            for (axis, subscript) in store.subscripts.iter().enumerate().filter(|(axis, _)| part.is_chunked(*axis)) {
                self.bare(&mut nest, form, Some(axis), subscript.bare().expect("an index covers it"), buffer, axis);
            }
        }
        nest
    }

    pub fn crowding(&self, stage: &Stage, buffer: &Buffer) -> Crowding {
        // Private copies are merged into the whole buffer, so no other chunk may be writing a part of it.
        let mut subscripts = stage.store.subscripts.iter().enumerate();
        let is_shared =
            subscripts.any(|(axis, own)| own.bare().is_some_and(|own| self.is_cut(own)) && !buffer.is_chunked(axis));
        let reach = (!self.has_few_writes(stage, buffer)).then(|| self.reach(&stage.store, buffer));
        Crowding { dense: buffer.dense_len().filter(|_| !is_shared), reach, lasting: None }
    }

    fn reach(&self, store: &Access, buffer: &Buffer) -> Reach {
        let (mut part, mut moves) = (buffer.clone(), SmallVec::new());
        for (axis, Extent { span, stride }) in part.axes.iter_mut().enumerate() {
            let is_moving = |&index: &usize| self.is_cut(index) && !buffer.is_chunked(axis) && span.start == 0;
            if let Some(index) = self.covering(store, buffer, axis).filter(is_moving) {
                span.len = self.spans[index].len;
                moves.push((index, *stride));
            }
        }
        Reach { offsets: part.reach(), moves }
    }

    /// Whether the subscripts alone show that a scatter writes no element more than [`FEW_WRITES`] times.
    ///
    /// Once the other indices are fixed, each affine subscript leaves one of its own a single value, or a few where a
    /// boundary mode folds it back.
    fn has_few_writes(&self, stage: &Stage, buffer: &Buffer) -> bool {
        let Self { ranges, spans, hulls, .. } = self;
        let (mut writes, mut settled, mut mentioned) =
            (1usize, SmallVec::<[usize; 8]>::new(), SmallVec::<[usize; 8]>::new());
        for (subscript, extent) in stage.store.subscripts.iter().zip(&buffer.axes) {
            let Position::Affine(affine) = &subscript.position else { continue };
            let indices = affine.terms.iter().filter(|term| ranges.value(term.1) != 0).map(|term| term.0);
            if let Some(index) =
                indices.clone().filter(|own| !mentioned.contains(own)).max_by_key(|&own| spans[own].len)
            {
                let (low, high) = ranges.extremes(affine, hulls, None);
                let beyond =
                    [i128::from(extent.span.start).saturating_sub(low), high.saturating_sub(extent.span.end().into())];
                let folded = beyond[0].max(0).saturating_add(beyond[1].saturating_add(1).max(0));
                let values =
                    if matches!(subscript.mode, Mode::Checked | Mode::Pad) { 1 } else { folded.saturating_add(1) };
                writes = writes.saturating_mul(values.min(spans[index].len as i128) as usize);
                settled.push(index);
                mentioned.extend(indices);
            }
        }
        let free = stage.indices().filter(|index| !settled.contains(index));
        // Other chunks of such an index write the same elements.
        free.fold(writes, |writes, index| writes.saturating_mul(ranges.spans[index].len)) <= FEW_WRITES
    }
}

/// The index of each axis of a stage's nest.
pub(super) fn axis_order(stage: &Stage) -> SmallVec<[usize; 16]> {
    stage.indices().rev().collect()
}

fn place_of(order: &[usize], index: usize) -> Option<usize> {
    order.iter().position(|&other| other == index)
}

pub(super) fn axis_of(order: &[usize], index: usize) -> usize {
    place_of(order, index).expect("a stage loops over it")
}

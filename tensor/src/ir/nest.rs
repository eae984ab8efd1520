//! A loop nest: a box of positions, and where each operand's element is at each of them.
//!
//! Everything that varies is a *form*: a linear function of the position, kept as a value at the box's
//! corner and a step along each axis. A port's byte offset is a form, and so is an index's value or a
//! subscript that may leave its axis. Axes can then be reordered, merged and tiled with no regard to
//! what the forms mean. A nest holds no address, so it serves every call with the same layouts.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::fault::Miss;
use super::shuffle::Shuffles;
use crate::base::{DType, Mode};

/// The value of each form at some position. Executors keep these on the stack.
pub(crate) type Forms = SmallVec<[isize; 32]>;
/// One number for each form, as a plan keeps them.
pub(crate) type Steps = SmallVec<[isize; 8]>;

/// How far apart gathered elements count as.
pub(crate) const GATHERED: isize = isize::MAX / 2;

/// How the positions along an axis depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AxisKind {
    /// Not at all.
    Parallel,
    /// They may share an element of the destination.
    Reduce,
    /// Each needs the one before it, so the axis is never reversed, merged or shared among threads.
    Serial,
}

impl AxisKind {
    #[inline]
    pub fn reduced_if(reduced: bool) -> Self {
        if reduced { Self::Reduce } else { Self::Parallel }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub len: usize,
    pub steps: Steps,
    pub kind: AxisKind,
    /// The axes that it covers, as a set of their positions when they were added.
    pub indices: u64,
}

impl Axis {
    #[inline]
    pub fn is_reduced(&self) -> bool {
        self.kind == AxisKind::Reduce
    }
}

/// What a port leads to. Operands are numbered as in their problem, and the planner's temporaries follow them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// An operand's elements.
    Elements(usize),
    /// A whole operand, which the body subscripts.
    Table(usize),
    /// An index's range.
    Bounds(usize),
    /// Nothing: its form is its value.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Elements are read.
    Read,
    /// Elements are written, and may be uninitialised before.
    Write,
    /// Elements are read and written.
    Update,
    /// The value is the port's form itself, as an `i64`.
    Index,
    /// One value serves every position.
    Fixed,
}

impl Flow {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }
}

/// One argument or result of a body.
#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub flow: Flow,
    pub source: Source,
    /// The size of an element in memory.
    pub size: usize,
    /// The byte offset from the source's first element, before the edges add theirs.
    pub form: usize,
    pub edges: Range<usize>,
    /// Which of the call's fill values `pad` gives, if not zero.
    pub fill: Option<usize>,
    /// Its number among the conditional loads, if it is one and some position is outside the operand.
    pub guard: Option<u32>,
    /// A conversion to apply as it is read.
    pub widen: Option<(DType, DType)>,
    /// If the plan has listed its offsets along the first axis, how rows of them are read, or are added to.
    pub shuffles: Option<Arc<Shuffles>>,
}

impl Port {
    /// The operand whose elements it has.
    pub fn operand(&self) -> usize {
        let Source::Elements(operand) = self.source else { unreachable!("the port has no elements") };
        operand
    }

    /// The size of an element as the body gets it.
    pub fn value_size(&self) -> usize {
        self.widen.map_or(self.size, |(_, to)| to.size())
    }
}

/// A subscript that is not known to stay inside its axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    /// The subscript less the axis's first position; or, with a `table`, a byte offset into that.
    pub form: usize,
    /// The operand that holds the subscript's values, as `i64`s, unless it is affine.
    pub table: Option<usize>,
    pub mode: Mode,
    pub len: usize,
    /// The axis's stride, in bytes.
    pub stride: isize,
    /// What to report if it is outside. Its `position` is the axis's first.
    pub site: Miss,
}

impl Edge {
    #[cold]
    pub fn miss(&self, position: i64) -> Miss {
        Miss { position: position.saturating_add(self.site.position), ..self.site }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Nest {
    /// Each form's value at the corner.
    pub origin: Steps,
    /// Innermost first, once planned.
    pub axes: Vec<Axis>,
    /// How the corner moves with each axis of the schedule's loops around the nest, outermost first.
    pub outer: Vec<Axis>,
    /// The body's arguments, then its results.
    pub ports: Vec<Port>,
    pub edges: Vec<Edge>,
}

impl Nest {
    /// Adds an axis along which nothing varies yet.
    pub fn push_axis(&mut self, len: usize, kind: AxisKind) {
        let indices = 1u64.unbounded_shl(self.axes.len() as u32);
        self.axes.push(Axis { len, steps: Steps::from_elem(0, self.origin.len()), kind, indices });
    }

    /// Adds a form, given its step along each axis.
    #[inline]
    pub fn push_form(&mut self, origin: isize, mut step: impl FnMut(usize) -> isize) -> usize {
        for (n, axis) in self.axes.iter_mut().enumerate() {
            axis.steps.push(step(n));
        }
        self.outer.iter_mut().for_each(|axis| axis.steps.push(0));
        self.origin.push(origin);
        self.origin.len() - 1
    }

    /// Adds a port without edges, given its step along each axis in bytes.
    pub fn push_port(
        &mut self,
        flow: Flow,
        source: Source,
        size: usize,
        step: impl FnMut(usize) -> isize,
    ) -> &mut Port {
        let form = self.push_form(0, step);
        self.ports.push(Port {
            flow,
            source,
            size,
            form,
            edges: 0..0,
            fill: None,
            guard: None,
            widen: None,
            shuffles: None,
        });
        self.ports.last_mut().expect("it was just pushed")
    }

    /// Every port but the last.
    #[inline]
    pub fn sources(&self) -> &[Port] {
        &self.ports[..self.ports.len() - 1]
    }

    /// The last port, which is the destination of a reduction or a scatter.
    #[inline]
    pub fn destination(&self) -> &Port {
        self.ports.last().expect("every nest has a destination")
    }

    #[inline]
    pub fn edges_of(&self, port: &Port) -> &[Edge] {
        if port.edges.is_empty() { &[] } else { &self.edges[port.edges.clone()] }
    }

    /// The number of positions.
    pub fn volume(&self) -> usize {
        self.axes.iter().fold(1, |volume, axis| volume.saturating_mul(axis.len))
    }

    /// How many bytes apart a port's elements lie along `axis`, away from any boundary.
    #[inline]
    pub fn pace(&self, port: &Port, axis: &Axis) -> isize {
        self.edges_of(port).iter().fold(axis.steps[port.form], |pace, edge| match axis.steps[edge.form] {
            0 => pace,
            _ if edge.table.is_some() => GATHERED,
            step => pace.saturating_add(step.saturating_mul(edge.stride)),
        })
    }

    #[inline]
    pub fn varies(&self, port: &Port, axis: &Axis) -> bool {
        axis.steps[port.form] != 0 || self.edges_of(port).iter().any(|edge| axis.steps[edge.form] != 0)
    }

    /// Puts the axes in the destination's memory order, densest first, and the sources' where that ties.
    pub fn sort_axes(&mut self) {
        self.sort_by(|nest, axis| nest.pace(nest.destination(), axis).unsigned_abs());
    }

    /// Puts the kept axes before the reduced ones, each in the operands' memory order.
    pub fn sort_by_sources(&mut self) {
        self.sort_by(|_, axis| axis.is_reduced());
    }

    /// The same, except that the reduced axes are in their logical order.
    pub fn sort_keeping_order(&mut self) {
        self.sort_by(|_, axis| axis.is_reduced().then_some(axis.indices));
    }

    /// How far all the operands move along an axis.
    pub fn spread(&self, axis: &Axis) -> usize {
        let stored = self.ports.iter().filter(|port| port.flow != Flow::Index);
        stored.fold(0, |spread, port| spread.saturating_add(self.pace(port, axis).unsigned_abs()))
    }

    /// Drops the axes of length 1, and sorts the others by `key` and then by their spread. Gives the keys.
    pub fn sort_by<K: Ord>(&mut self, key: impl Fn(&Self, &Axis) -> K) -> SmallVec<[K; 8]> {
        self.drop_single_axes();
        let mut keys = SmallVec::<[K; 8]>::new();
        for next in 0..self.axes.len() {
            keys.push(key(self, &self.axes[next]));
            for at in (0..next).rev() {
                let spread = |at: usize| self.spread(&self.axes[at]);
                if keys[at].cmp(&keys[at + 1]).then_with(|| spread(at).cmp(&spread(at + 1))).is_le() {
                    break;
                }
                keys.swap(at, at + 1);
                self.axes.swap(at, at + 1);
            }
        }
        keys
    }

    #[inline]
    fn drop_single_axes(&mut self) {
        if self.axes.iter().any(|axis| axis.len == 1) {
            self.axes.retain(|axis| axis.len != 1);
        }
    }

    /// Joins each axis to the one inside it wherever every form runs straight across the two.
    pub fn merge_axes(&mut self) {
        self.drop_single_axes();
        (1..self.axes.len()).rev().for_each(|axis| _ = self.merge_into_inner(axis));
    }

    /// Joins one axis to the one inside it, if it can.
    pub fn merge_into_inner(&mut self, axis: usize) -> bool {
        let [inner, outer] = &mut self.axes[axis - 1..=axis] else { unreachable!("the range has two axes") };
        let mut steps = inner.steps.iter().zip(&outer.steps);
        let joins = inner.kind == outer.kind
            && inner.kind != AxisKind::Serial
            && steps.all(|(&step, &leap)| step.checked_mul(inner.len as isize) == Some(leap));
        if joins {
            inner.len *= outer.len;
            inner.indices |= outer.indices;
            self.axes.remove(axis);
        }
        joins
    }

    /// Cuts an axis into runs of `len`, which divides it, and adds a last axis for the runs.
    pub fn split(&mut self, axis: usize, len: usize) {
        let inner = &mut self.axes[axis];
        let steps = inner.steps.iter().map(|step| step.wrapping_mul(len as isize)).collect();
        let outer = Axis { len: inner.len / len, steps, ..*inner };
        inner.len = len;
        self.axes.push(outer);
    }

    /// Keeps only some of an axis's positions.
    pub fn restrict(&mut self, axis: usize, range: Range<usize>) {
        advance(&mut self.origin, &self.axes[axis], range.start);
        self.axes[axis].len = range.len();
    }

    /// Keeps the first `chunk` of an axis's positions, which a further loop around the nest moves along the rest.
    pub fn cut(&mut self, axis: usize, chunk: usize) {
        let inner = &mut self.axes[axis];
        let len = inner.len.div_ceil(chunk);
        let steps = inner.steps.iter().map(|step| if len > 1 { step.wrapping_mul(chunk as isize) } else { 0 });
        self.outer.push(Axis { len, steps: steps.collect(), ..*inner });
        inner.len = inner.len.min(chunk);
    }

    /// Walks the other way along each axis where the destination runs backwards.
    pub fn face_forwards(&mut self) {
        let destination = self.destination().form;
        for axis in self.axes.iter_mut().filter(|axis| axis.steps[destination] < 0 && axis.kind != AxisKind::Serial) {
            advance(&mut self.origin, axis, axis.len - 1);
            axis.steps.iter_mut().for_each(|step| *step = step.wrapping_neg());
        }
    }

    /// Moves an axis to position `to`, at or before where it is. With none, puts an axis of length 1 there.
    pub fn bring(&mut self, axis: Option<usize>, to: usize, reduced: bool) {
        let from = axis.unwrap_or_else(|| {
            let last = self.axes.len();
            self.push_axis(1, AxisKind::reduced_if(reduced));
            self.axes[last].indices = 0;
            last
        });
        self.axes[to..=from].rotate_right(1);
    }
}

/// Moves `at` by `count` positions along `axis`.
#[inline]
pub(crate) fn advance(at: &mut [isize], axis: &Axis, count: usize) {
    for (value, step) in at.iter_mut().zip(&axis.steps) {
        *value = value.wrapping_add(step.wrapping_mul(count as isize));
    }
}

/// Moves `at` to the `flat`th position of `axes`, which are innermost first.
#[inline]
pub(crate) fn seek<'a>(at: &mut [isize], axes: impl IntoIterator<Item = &'a Axis>, mut flat: usize) {
    for axis in axes {
        if flat < axis.len {
            return advance(at, axis, flat);
        }
        advance(at, axis, flat % axis.len);
        flat /= axis.len;
    }
}

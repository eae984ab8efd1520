//! A loop nest: a box of positions, and where each operand's element is at each of them.
//!
//! Everything that varies is a *form*: a linear function of the position, kept as a value at the box's
//! corner and a step along each axis. A port's byte offset is a form, and so is an index's value or a
//! subscript that may leave its axis. Axes can then be reordered, merged and tiled with no regard to
//! what the forms mean.

use std::mem::swap;
use std::ops::Range;

use smallvec::SmallVec;

use super::boundary::Mode;
use super::context::Miss;
use crate::base::DType;

/// One number for each form of a nest.
pub(crate) type Forms = SmallVec<[isize; 32]>;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub len: usize,
    pub steps: Forms,
    /// Whether positions along it may share an element of the destination.
    pub reduced: bool,
    /// The axes that it covers, as a set of their positions when they were added.
    pub indices: u64,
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
    /// One value, at `base`, serves every position.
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
    pub base: *mut u8,
    /// The size of an element in memory.
    pub size: usize,
    /// The byte offset from `base`, before the edges add theirs.
    pub form: usize,
    pub edges: Range<usize>,
    /// The element that `pad` gives; null for zero.
    pub fill: *const u8,
    /// Its number among the conditional loads, if it is one and some position is outside the operand.
    pub guard: Option<u32>,
    /// A conversion to apply as it is read.
    pub widen: Option<(DType, DType)>,
}

impl Port {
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
    /// The subscript's values, as `i64`s; null if it is affine.
    pub table: *const u8,
    pub mode: Mode,
    pub len: usize,
    /// The axis's stride, in bytes.
    pub stride: isize,
    /// What to report if it is outside. Its `position` is the axis's first.
    pub site: Miss,
}

impl Edge {
    /// The subscript, counted from the axis's first position, where the edge's form is `value`.
    ///
    /// # Safety
    /// `value` is the form at a position of the nest, and the table is initialised.
    #[inline(always)]
    pub unsafe fn position(&self, value: isize) -> i64 {
        if self.table.is_null() {
            return value as i64;
        }
        // SAFETY: The caller's promise.
        unsafe { self.table.offset(value).cast::<i64>().read() }.saturating_sub(self.site.position)
    }

    #[cold]
    pub fn miss(&self, position: i64) -> Miss {
        Miss { position: position.saturating_add(self.site.position), ..self.site }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Nest {
    /// Each form's value at the corner.
    pub origin: Forms,
    /// Innermost first, once planned.
    pub axes: SmallVec<[Axis; 8]>,
    /// The body's arguments, then its results.
    pub ports: SmallVec<[Port; 20]>,
    pub edges: SmallVec<[Edge; 16]>,
}

// SAFETY: A nest only holds addresses. Whoever runs one answers for what threads do with them.
unsafe impl Sync for Nest {}

impl Nest {
    /// Adds an axis along which nothing varies yet.
    pub fn push_axis(&mut self, len: usize, reduced: bool) {
        let indices = 1u64.unbounded_shl(self.axes.len() as u32);
        // An axis is too large to move cheaply, so it is filled where it lies.
        self.axes.push(Axis { len, steps: Forms::new(), reduced, indices });
        let steps = &mut self.axes.last_mut().expect("an axis was just added").steps;
        self.origin.iter().for_each(|_| steps.push(0));
    }

    /// Adds a form, given its step along each axis.
    #[inline]
    pub fn push_form(&mut self, origin: isize, mut step: impl FnMut(usize) -> isize) -> usize {
        for (n, axis) in self.axes.iter_mut().enumerate() {
            axis.steps.push(step(n));
        }
        self.origin.push(origin);
        self.origin.len() - 1
    }

    /// Adds a port without edges, given its step along each axis in bytes.
    #[inline]
    pub fn push_port(&mut self, flow: Flow, base: *mut u8, size: usize, step: impl FnMut(usize) -> isize) -> &mut Port {
        let form = self.push_form(0, step);
        let fill = std::ptr::null();
        self.ports.push(Port { flow, base, size, form, edges: 0..0, fill, guard: None, widen: None });
        self.ports.last_mut().expect("a port was just added")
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
    /// Gathered ones count as very far apart.
    #[inline]
    pub fn pace(&self, port: &Port, axis: &Axis) -> isize {
        self.edges_of(port).iter().fold(axis.steps[port.form], |pace, edge| match axis.steps[edge.form] {
            0 => pace,
            _ if !edge.table.is_null() => isize::MAX / 2,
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
        self.sort_by(|_, axis| axis.reduced);
    }

    /// The same, except that the reduced axes are in their logical order.
    pub fn sort_keeping_order(&mut self) {
        self.sort_by(|_, axis| axis.reduced.then_some(axis.indices));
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
                self.swap_with_next(at);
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

    /// Moves only the steps that are in use.
    fn swap_with_next(&mut self, axis: usize) {
        let [inner, outer] = &mut self.axes[axis..=axis + 1] else { unreachable!("the range has two axes") };
        inner.steps.swap_with_slice(&mut outer.steps);
        swap(&mut inner.len, &mut outer.len);
        swap(&mut inner.reduced, &mut outer.reduced);
        swap(&mut inner.indices, &mut outer.indices);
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
        let joins = inner.reduced == outer.reduced
            && steps.all(|(&step, &leap)| step.checked_mul(inner.len as isize) == Some(leap));
        if joins {
            inner.len *= outer.len;
            inner.indices |= outer.indices;
            self.axes.remove(axis);
        }
        joins
    }

    /// Cuts the last axis into runs of `len`, which divides it, and adds an axis for the runs.
    pub fn split_last(&mut self, len: usize) {
        let inner = self.axes.last_mut().expect("there is an axis to split");
        let steps = inner.steps.iter().map(|step| step.wrapping_mul(len as isize)).collect();
        let outer = Axis { len: inner.len / len, steps, ..*inner };
        inner.len = len;
        self.axes.push(outer);
    }

    /// Walks the other way along each axis where the destination runs backwards.
    pub fn face_forwards(&mut self) {
        let destination = self.destination().form;
        for axis in self.axes.iter_mut().filter(|axis| axis.steps[destination] < 0) {
            advance(&mut self.origin, axis, axis.len - 1);
            axis.steps.iter_mut().for_each(|step| *step = step.wrapping_neg());
        }
    }

    /// Moves an axis to position `to`, at or before where it is. With none, puts an axis of length 1 there.
    pub fn bring(&mut self, axis: Option<usize>, to: usize, reduced: bool) {
        let from = axis.unwrap_or_else(|| {
            let last = self.axes.len();
            self.push_axis(1, reduced);
            self.axes[last].indices = 0;
            last
        });
        (to..from).rev().for_each(|at| self.swap_with_next(at));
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

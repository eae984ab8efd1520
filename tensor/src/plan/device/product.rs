//! Contractions in the library's own kernels: tiles, or reductions where a tile would be nearly empty.

use super::draft::AxisGroup;
use super::recipe::{LOCAL_BYTES, Scheme, Setting, TILE};
use crate::base::Few;
use crate::ir::formula::{Operator, Reducer};
use crate::ir::nest::{Axis, AxisKind, Flow, Nest, Port, Source};
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::roles::{Roles, Side, is_matrix_product, side_len};
use crate::plan::schedule::{Epilogue, Uses};
use crate::plan::work::Work;

/// A tile's sides are at least this long, or nearly all of its work would be wasted.
const SHORTEST_SIDE: usize = 4;
/// With no more results than one tile has, a reduction as long as this is better cut into parts.
const LONG_REDUCTION: usize = 4096;
const DEPTH: usize = 16;
/// A sum is cut until there are this many tiles, into parts of at least that many steps.
const BUSY_TILES: usize = 256;
const SHORTEST_PART: usize = 512;

pub(super) fn suits_tile(nest: &Nest, wide: u64) -> bool {
    let [rows, lanes, steps, batch] =
        [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| side_len(nest, wide, side));
    let is_long = steps >= LONG_REDUCTION && rows * lanes * batch <= TILE * TILE;
    // A tile loads an element before it knows whether the body will use it.
    rows.min(lanes) >= SHORTEST_SIDE && steps > 0 && !is_long && nest.ports.iter().all(|port| port.guard.is_none())
}

impl Planner<'_> {
    /// Tiles, whose sum is cut into parts if there would be too few of them. A reduction then combines the parts.
    pub(super) fn launch_tiles(&mut self, work: &mut Work, wide: u64) {
        let (reducer, nest) = (self.reducer(work), &work.nest);
        let [rows, lanes, batch] = [Side::Rows, Side::Lanes, Side::Batch].map(|side| side_len(nest, wide, side));
        let tiles = rows.div_ceil(TILE) * lanes.div_ceil(TILE) * batch;
        let reduced = (0..nest.axes.len()).filter(|&axis| nest.axes[axis].is_reduced());
        // A sum of one term may have no axis.
        let Some(axis) = reduced.max_by_key(|&axis| nest.axes[axis].len) else { return self.launch_tile(work, wide) };
        let len = nest.axes[axis].len;
        let parts = (BUSY_TILES / tiles).min(len / SHORTEST_PART);
        if parts < 2 || reducer.has_tally() {
            return self.launch_tile(work, wide);
        }
        let (dtype, mut nest, mut results) = (reducer.identity.dtype, nest.clone(), 1);
        let mut steps = vec![0; nest.axes.len()];
        let mut kept = Vec::from_iter((0..nest.axes.len()).filter(|&axis| !nest.axes[axis].is_reduced()));
        kept.sort_few_by_key(|&axis| nest.pace(nest.destination(), &nest.axes[axis]).unsigned_abs());
        for axis in kept {
            steps[axis] = (results * dtype.size()) as isize;
            results *= nest.axes[axis].len;
        }
        // What is left over is one more part.
        let (whole, count, pitch) = (len / parts * parts, len.div_ceil(len / parts), (results * dtype.size()) as isize);
        let (source, form) =
            (Source::Elements(self.temporary(dtype, count * results)), nest.push_form(0, |n| steps[n]));
        let totals = Port { source, form, size: dtype.size(), edges: 0..0, fill: None, ..nest.destination().clone() };
        let destination = std::mem::replace(nest.ports.last_mut().expect("it has a destination"), totals.clone());
        for (range, first) in [(0..whole, 0), (whole..len, parts)].into_iter().filter(|own| !own.0.is_empty()) {
            let (mut part, part_len) = (nest.clone(), range.len().min(len / parts));
            part.restrict(axis, range);
            part.split(axis, part_len);
            let last = part.axes.last_mut().expect("one has been added");
            (last.kind, last.steps[form], part.origin[form]) = (AxisKind::Parallel, pitch, first as isize * pitch);
            self.launch_tile(&mut Work { epilogue: Epilogue::Store, ..work.over(part) }, wide);
        }
        nest.axes.retain(|axis| !axis.is_reduced());
        nest.push_axis(count, AxisKind::Reduce);
        nest.axes.last_mut().expect("one has been added").steps[form] = pitch;
        nest.ports = vec![Port { flow: Flow::Read, ..totals }, destination];
        let operator = if reducer.operator.adds() { Operator::Sum } else { reducer.operator };
        let task = Task::Reduce { reducer: Reducer { operator, ..reducer }, has_body: false, wide: None };
        self.launch_reduction(&mut Work { uses: Uses::Conversion(dtype, dtype), task, nest, ..work.clone() });
    }

    fn launch_tile(&mut self, work: &mut Work, wide: u64) {
        let (reducer, roles) = (self.reducer(work), Roles::assign(&mut work.nest, wide));
        let (nest, sources) = (&work.nest, work.nest.sources());
        let sides = [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| roles.axes(nest, side));
        let bytes: usize = sources.iter().map(|port| port.value_size().max(4) * (TILE + 4)).sum();
        let [narrow_along_steps, wide_along_steps] = [0, 1].map(|side| {
            let ports = sources.iter().enumerate().filter(|(n, _)| (wide >> n & 1) as usize == side);
            let pace = |axis: &Axis| ports.clone().map(|(_, port)| nest.pace(port, axis).unsigned_abs()).max();
            pace(&sides[2][0]) < pace(&sides[side][0])
        });
        let scheme = Scheme::Tile { reducer, wide, depth: 1 << (LOCAL_BYTES / bytes).min(DEPTH).ilog2() };
        // Plain matrices have a kernel to themselves, and all other shapes share one.
        let side = if sides[..3].iter().all(|axes| axes.len() == 1) { AxisGroup::tight } else { AxisGroup::of };
        let sides = [side(sides[0]), side(sides[1]), side(sides[2]), AxisGroup::of(sides[3])];
        let mut draft = self.draft(work, scheme, &sides);
        draft.set(Setting::NarrowAlongSteps, narrow_along_steps).set(Setting::WideAlongSteps, wide_along_steps);
        draft.set(Setting::Accumulates, work.epilogue == Epilogue::Accumulate);
        self.launch(
            work,
            "tile",
            &[draft],
            sides[0].len().div_ceil(TILE) * sides[1].len().div_ceil(TILE) * sides[3].len(),
        )
    }

    /// A product of two factors, without BLAS. One that only stands by for that takes no memory for the parts of tiles.
    pub(super) fn launch_own_product(&mut self, work: &mut Work, stands_by: bool) {
        let nest = &mut work.nest;
        if nest.volume() == 0 || !is_matrix_product(nest) {
            return self.launch_reduction(work);
        }
        // The lanes are where the destination is dense.
        nest.sort_axes();
        if nest.axes.iter().find(|axis| !axis.is_reduced()).is_some_and(|axis| !nest.varies(&nest.ports[1], axis)) {
            nest.ports.swap(0, 1);
        }
        match (suits_tile(nest, 0b10), stands_by) {
            (true, true) => self.launch_tile(work, 0b10),
            (true, false) => self.launch_tiles(work, 0b10),
            (false, _) => self.launch_reduction(work),
        }
    }
}

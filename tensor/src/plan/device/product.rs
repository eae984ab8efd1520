//! Contractions in the library's own kernels: tiles, or reductions where a tile would be nearly empty.

use super::draft::AxisGroup;
use super::recipe::{LOCAL_BYTES, Scheme, Setting, TILE};
use crate::ir::nest::{Axis, Nest};
use crate::plan::Planner;
use crate::plan::roles::{Roles, Side, is_matrix_product, side_len};
use crate::plan::schedule::Epilogue;
use crate::plan::work::Work;

/// A tile's sides are at least this long, or nearly all of its work would be wasted.
const SHORTEST_SIDE: usize = 4;
/// With no more results than one tile has, a reduction as long as this is better cut into parts.
const LONG_REDUCTION: usize = 4096;
const DEPTH: usize = 16;

pub(super) fn suits_tile(nest: &Nest, wide: u64) -> bool {
    let [rows, lanes, steps, batch] =
        [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| side_len(nest, wide, side));
    let is_long = steps >= LONG_REDUCTION && rows * lanes * batch <= TILE * TILE;
    // A tile loads an element before it knows whether the body will use it.
    rows.min(lanes) >= SHORTEST_SIDE && steps > 0 && !is_long && nest.ports.iter().all(|port| port.guard.is_none())
}

impl Planner<'_> {
    pub(super) fn launch_tile(&mut self, work: &mut Work, wide: u64) {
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

    /// A product of two factors, without BLAS.
    pub(super) fn launch_own_product(&mut self, work: &mut Work) {
        let nest = &mut work.nest;
        if nest.volume() == 0 || !is_matrix_product(nest) {
            return self.launch_reduction(work);
        }
        // The lanes are where the destination is dense.
        nest.sort_axes();
        if nest.axes.iter().find(|axis| !axis.is_reduced()).is_some_and(|axis| !nest.varies(&nest.ports[1], axis)) {
            nest.ports.swap(0, 1);
        }
        if suits_tile(nest, 0b10) { self.launch_tile(work, 0b10) } else { self.launch_reduction(work) }
    }
}

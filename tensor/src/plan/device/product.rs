//! Contractions: by the device's BLAS where it has one and the strides suit, and otherwise in tiles.

use super::draft::AxisGroup;
use super::recipe::{LOCAL_BYTES, Scheme, Setting, TILE};
use crate::base::DType;
use crate::driver::{Gemm, Handle, Matrices};
use crate::ir::nest::{Axis, Nest, Port};
use crate::plan::Planner;
use crate::plan::roles::{Roles, Side, is_matrix_product, side_len};
use crate::plan::schedule::{Epilogue, Label, Method};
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

/// Matrices that BLAS can take, from the length and the step of their rows and their columns.
fn matrices(memory: Handle, offset: usize, axes: [(usize, isize); 2], batch_stride: isize) -> Option<Matrices> {
    [false, true].into_iter().find_map(|transposed| {
        let ((len, step), (count, leap)) = (axes[usize::from(transposed)], axes[usize::from(!transposed)]);
        let leading = i32::try_from(if count == 1 { len as isize } else { leap }).ok()?;
        let fits = (len == 1 || step == 1)
            && usize::try_from(leading).is_ok_and(|leading| leading >= len)
            && batch_stride >= 0;
        fits.then_some(Matrices { memory, offset, transposed, leading, batch_stride: batch_stride as i64 })
    })
}

/// The call of BLAS for a product whose `axes` are its rows, lanes, steps and batch. `places` has the memory
/// and the offset of each port.
fn blas_call(
    nest: &Nest,
    axes: [&Axis; 4],
    places: [(Handle, usize); 3],
    dtype: DType,
    accumulate: bool,
) -> Option<Gemm> {
    let [rows, lanes, steps, batch] = axes;
    let of = |port: usize, axes: [&Axis; 2]| {
        let step = |axis: &Axis| {
            if axis.len > 1 { axis.steps[nest.ports[port].form] / nest.ports[port].size as isize } else { 0 }
        };
        matrices(places[port].0, places[port].1, axes.map(|axis| (axis.len, step(axis))), step(batch))
    };
    // BLAS cannot transpose its result, but it can swap the factors.
    [(1, lanes, 0, rows), (0, rows, 1, lanes)].into_iter().find_map(|(left, down, right, across)| {
        let [m, n, k, count] = [down, across, steps, batch].map(|axis| i32::try_from(axis.len).ok());
        let result = of(2, [down, across]).filter(|result| !result.transposed)?;
        Some(Gemm {
            dtype,
            lens: [m?, n?, k?, count?],
            left: of(left, [down, steps])?,
            right: of(right, [steps, across])?,
            result,
            accumulate,
        })
    })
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

    /// The call of BLAS, with each matrix's operand in place of its memory, and its offset from that one's start. With
    /// that come the moves of those offsets along each ordered index.
    fn by_blas(&self, work: &Work, dtype: DType) -> Option<(Gemm, Vec<[usize; 3]>)> {
        let [first, second] = [0, 1].map(|port| self.buffers[work.nest.ports[port].operand()].dtype);
        let suits = !dtype.is_integer() && (second, dtype) == (first, first.compute()) && work.nest.edges.is_empty();
        let mut nest = (suits && self.target.device?.has_blas).then(|| work.nest.clone())?;
        let roles = Roles::assign(&mut nest, 0b10);
        let [[rows], [lanes], [steps], [batch]] =
            [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| roles.axes(&nest, side))
        else {
            return None;
        };
        let call = |forms: &[isize]| {
            let place = |port: &Port| (port.operand() as Handle, (forms[port.form] / port.size as isize) as usize);
            let places = [0, 1, 2].map(|port| place(&nest.ports[port]));
            blas_call(&nest, [rows, lanes, steps, batch], places, first, work.epilogue == Epilogue::Accumulate)
        };
        let moves = |axis: &Axis| call(&axis.steps).map(|own| [own.left, own.right, own.result].map(|own| own.offset));
        Some((call(&nest.origin)?, nest.outer.iter().take(self.serial.len()).map(moves).collect::<Option<_>>()?))
    }

    pub(super) fn launch_product(&mut self, mut work: Work, dtype: DType) {
        if work.nest.volume() == 0 || !is_matrix_product(&work.nest) {
            return self.launch_reduction(&mut work);
        }
        let (gemm, first) = (self.by_blas(&work, dtype), self.steps.len());
        // The lanes are where the destination is dense.
        let nest = &mut work.nest;
        nest.sort_axes();
        if nest.axes.iter().find(|axis| !axis.is_reduced()).is_some_and(|axis| !nest.varies(&nest.ports[1], axis)) {
            nest.ports.swap(0, 1);
        }
        if suits_tile(nest, 0b10) {
            self.launch_tile(&mut work, 0b10)
        } else {
            self.launch_reduction(&mut work)
        }
        if let Some((gemm, moves)) = gemm {
            let method = Method::Blas(gemm, moves, self.steps.split_off(first));
            self.emit(work, Label::Kernel("gemm"), method, 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::nest::{AxisKind, Flow, Source};

    /// Every element that the call reaches, by BLAS's rules, is the one that the nest has there.
    #[test]
    fn blas_is_given_the_nests_own_elements() {
        let (mut calls, lens) = (0, [3, 4, 5, 2]);
        // Each port's steps along its two axes, in either order, padded, broadcast or reversed.
        let layouts = [[1, 7], [7, 1], [1, 5], [2, 11], [0, 1], [1, 0], [-1, 7], [1, 2]];
        for choice in 0..layouts.len().pow(3) {
            let [[ar, ak], [bl, bk], [cr, cl]] = [1, 8, 64].map(|place| layouts[choice / place % 8]);
            let steps = [[ar, 0, ak, 50], [0, bl, bk, 0], [cr, cl, 0, 60]];
            let mut nest = Nest::default();
            lens.iter().for_each(|&len| nest.push_axis(len, AxisKind::Parallel));
            steps
                .iter()
                .for_each(|steps| _ = nest.push_port(Flow::Read, Source::Elements(0), 4, |axis| 4 * steps[axis]));
            let axes = [0, 1, 2, 3].map(|axis| &nest.axes[axis]);
            let Some(gemm) = blas_call(&nest, axes, [(0, 10), (1, 20), (2, 30)], DType::F32, false) else { continue };
            let (swapped, [m, n, k, count]) = (gemm.left.memory == 1, gemm.lens);
            assert_eq!(if swapped { [n, m, k, count] } else { [m, n, k, count] }, lens.map(|len| len as i32));
            for (own, rows, columns) in [(gemm.left, m, k), (gemm.right, k, n), (gemm.result, m, n)] {
                assert!(own.leading >= if own.transposed { columns } else { rows });
            }
            for (i, j, l, b) in [(0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (2, 2, 4, 1)] {
                let position = if swapped { [j, i, l, b] } else { [i, j, l, b] };
                for (own, row, column) in [(gemm.left, i, l), (gemm.right, l, j), (gemm.result, i, j)] {
                    let (row, column) = if own.transposed { (column, row) } else { (row, column) };
                    let reached =
                        own.offset as isize + row + column * own.leading as isize + b * own.batch_stride as isize;
                    let expected: isize =
                        steps[own.memory as usize].iter().zip(position).map(|(step, at)| step * at).sum();
                    assert_eq!(reached, 10 * (own.memory as isize + 1) + expected);
                }
            }
            assert!(!gemm.result.transposed);
            calls += 1;
        }
        assert_eq!(calls, 27, "three layouts of each port suit BLAS");
    }
}

//! Contractions: by the device's BLAS where it has one and the strides suit, and otherwise in tiles.

use super::draft::Side;
use super::recipe::{LOCAL_BYTES, Scheme, TILE};
use super::{Launcher, Task, Typing, Work};
use crate::base::formula::{Formula, Operator, Reducer, Value};
use crate::base::{DType, Error};
use crate::driver::{Gemm, Handle, Matrices};
use crate::kernel::context::Fault;
use crate::kernel::nest::{Axis, Nest};
use crate::kernel::pairing::in_pairs;
use crate::kernel::roles::{self, Roles, Side as Role, is_matrix_product};

/// A tile's sides are at least this long, or nearly all of its work would be wasted.
const SHORTEST_SIDE: usize = 4;
/// With no more results than one tile has, a reduction as long as this is better cut into parts.
const LONG_REDUCTION: usize = 4096;
const DEPTH: usize = 16;

pub(super) fn suits_tile(nest: &Nest, wide: u64) -> bool {
    let [rows, lanes, steps, batch] =
        [Role::Rows, Role::Lanes, Role::Steps, Role::Batch].map(|side| roles::extent(nest, wide, side));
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

impl Work {
    /// Its reducer, whether it adds to its destination, and its first position.
    pub(super) fn reduction(&self) -> (Reducer, bool, i64) {
        match self.task {
            Task::Reduce { reducer, accumulate, start, .. } => (reducer, accumulate, start),
            Task::Product { dtype, accumulate, checked } => {
                (Reducer::new(Operator::Dot, Value::zero(dtype)).checking(checked), accumulate, 0)
            }
            _ => unreachable!("only these two reduce"),
        }
    }
}

impl Launcher {
    /// # Safety
    /// As for [`run`](Self::run).
    pub(super) unsafe fn tile(&mut self, work: &mut Work, wide: u64) -> Result<(), Error> {
        let ((reducer, accumulate, _), roles) = (work.reduction(), Roles::assign(&mut work.nest, wide));
        let (nest, sources) = (&work.nest, &work.nest.ports[..work.nest.ports.len() - 1]);
        let sides = [Role::Rows, Role::Lanes, Role::Steps, Role::Batch].map(|side| roles.axes(nest, side));
        let bytes: usize = sources.iter().map(|port| port.value_size().max(4) * (TILE + 4)).sum();
        let along_steps = |side: usize| {
            let ports = sources.iter().enumerate().filter(|(n, _)| (wide >> n & 1) as usize == side);
            let pace = |axis: &Axis| ports.clone().map(|(_, port)| nest.pace(port, axis).unsigned_abs()).max();
            usize::from(pace(&sides[2][0]) < pace(&sides[side][0]))
        };
        let scheme = Scheme::Tile { reducer, wide, depth: 1 << (LOCAL_BYTES / bytes).min(DEPTH).ilog2() };
        let settings = [along_steps(0), along_steps(1), accumulate.into()];
        // Plain matrices have a kernel to themselves, and all other shapes share one.
        let side = if sides[..3].iter().all(|axes| axes.len() == 1) { Side::tight } else { Side::of };
        let sides = [side(sides[0]), side(sides[1]), side(sides[2]), Side::of(sides[3])];
        let groups = sides[0].len().div_ceil(TILE) * sides[1].len().div_ceil(TILE) * sides[3].len();
        // SAFETY: The caller's promise.
        unsafe {
            let draft = self.draft(work, scheme, &sides, &settings)?;
            self.launch("tile", &[draft], groups)
        }
    }

    fn by_blas(&mut self, work: &Work, accumulate: bool) -> Result<Option<Gemm>, Error> {
        let [Typing::Element(dtype), Typing::Element(other), Typing::Element(result)] = work.types[..] else {
            return Ok(None);
        };
        if !self.runtime.driver.has_gemm()
            || dtype.is_integer()
            || (other, result) != (dtype, dtype.compute())
            || !work.nest.edges.is_empty()
        {
            return Ok(None);
        }
        let mut nest = work.nest.clone();
        let roles = Roles::assign(&mut nest, 0b10);
        let [[rows], [lanes], [steps], [batch]] =
            [Role::Rows, Role::Lanes, Role::Steps, Role::Batch].map(|side| roles.axes(&nest, side))
        else {
            return Ok(None);
        };
        let mut places = [(0, 0); 3];
        for (place, port) in places.iter_mut().zip(&nest.ports) {
            let region = self.region(port.base)?;
            *place = (
                region.memory,
                (port.base.addr() - region.start).wrapping_add_signed(nest.origin[port.form]) / port.size,
            );
        }
        Ok(blas_call(&nest, [rows, lanes, steps, batch], places, dtype, accumulate))
    }

    /// # Safety
    /// As for [`run`](Self::run).
    pub(super) unsafe fn product(&mut self, mut work: Work, dtype: DType, accumulate: bool) -> Result<(), Error> {
        if work.nest.volume() == 0 {
            // With no terms, the factors beyond a pair do not matter.
            let spare = 2..work.nest.ports.len() - 1;
            work.nest.ports.drain(spare.clone());
            work.types.drain(spare);
        } else if work.nest.ports.len() > 3 {
            // SAFETY: The caller's promise.
            return unsafe { self.chain(work, dtype, accumulate) };
        }
        // SAFETY: The caller's promise.
        unsafe {
            if work.nest.volume() == 0 || !is_matrix_product(&work.nest) {
                return self.reduce(&mut work);
            }
            if let Some(gemm) = self.by_blas(&work, accumulate)?
                && self.gemm(&gemm)?
            {
                return Ok(());
            }
            // The lanes are where the destination is dense.
            work.nest.sort_axes();
            if work
                .nest
                .axes
                .iter()
                .find(|axis| !axis.reduced)
                .is_some_and(|axis| !work.nest.varies(&work.nest.ports[1], axis))
            {
                work.nest.ports.swap(0, 1);
                work.types.swap(0, 1);
            }
            if suits_tile(&work.nest, 0b10) { self.tile(&mut work, 0b10) } else { self.reduce(&mut work) }
        }
    }

    /// Contracts three or more factors, two at a time.
    unsafe fn chain(&mut self, mut work: Work, dtype: DType, accumulate: bool) -> Result<(), Error> {
        let (mut pairs, mut refusal, checked) = (Vec::new(), None, work.reduction().0.checked);
        let mut allocate =
            |bytes| self.temporary(dtype, bytes).map_err(|error| (refusal = Some(error), Fault::OutOfMemory(bytes)).1);
        let outcome = in_pairs(&mut work.nest, dtype.size(), &mut allocate, &mut |pair, last| {
            let types =
                pair.ports.iter().map(|port| Typing::Element(port.widen.map_or(dtype, |(from, _)| from))).collect();
            let task = Task::Product { dtype, accumulate: accumulate && last, checked };
            pairs.push(Work { nest: pair.clone(), types, formula: Formula::pair(), task });
            Ok(())
        });
        outcome.map_err(|fault| refusal.unwrap_or_else(|| fault.into_error(self.operation)))?;
        // SAFETY: The caller's promise. Each intermediate result is written before it is read.
        pairs.into_iter().try_for_each(|pair| unsafe { self.run(pair) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::nest::Flow;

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
            lens.iter().for_each(|&len| nest.push_axis(len, false));
            steps
                .iter()
                .for_each(|steps| _ = nest.push_port(Flow::Read, std::ptr::null_mut(), 4, |axis| 4 * steps[axis]));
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

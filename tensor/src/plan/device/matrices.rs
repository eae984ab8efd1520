//! Sees a product's operands as the batches of matrices that BLAS takes, and chooses which to pack so that they are.

use crate::base::{DType, Few};
use crate::driver::{Gemm, Handle, Matrices};
use crate::ir::nest::{Axis, AxisKind, Nest, Steps};
use crate::plan::roles::{Roles, Side};

/// One more launch is taken to cost as much as moving this many bytes.
const LAUNCH_BYTES: usize = 4 << 20;
const MOST_CALLS: usize = 64;
/// A side is cut only if this much of it stays in each matrix, or BLAS's tiles would be partly empty.
const SHORTEST_CUT: usize = 128;
/// With a shorter side, each packed element would be used too seldom to pay for its copy.
const SHORTEST_PACKED: usize = 8;

const ROWS: usize = Side::Rows as usize;
const LANES: usize = Side::Lanes as usize;
const STEPS: usize = Side::Steps as usize;
const BATCH: usize = Side::Batch as usize;
/// The two sides of each port's matrices.
const SIDES: [[usize; 2]; 3] = [[ROWS, STEPS], [STEPS, LANES], [ROWS, LANES]];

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
pub(super) fn blas_call(
    nest: &Nest,
    axes: [&Axis; 4],
    places: [(Handle, usize); 3],
    [dtype, result_dtype]: [DType; 2],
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
            result_dtype,
            lens: [m?, n?, k?, count?],
            left: of(left, [down, steps])?,
            right: of(right, [steps, across])?,
            result,
            accumulate,
        })
    })
}

/// What each axis of a product is to BLAS. Axes are listed innermost first.
pub(super) struct Arrangement {
    /// Those that it takes as one axis: of rows, lanes, steps and the batch.
    sides: [Vec<usize>; 4],
    /// Those that have a call for each position. The reduced ones come first.
    pub looped: Vec<usize>,
    /// Whether each port has to be copied to be matrices. For a convolution's image, that is im2col.
    pub packed: [bool; 3],
}

fn volume(nest: &Nest, axes: &[usize]) -> usize {
    axes.iter().fold(1, |volume, &axis| volume.saturating_mul(nest.axes[axis].len))
}

/// Each way to part a side's axes into those that stay in it and the rest.
fn cuts<'a>(nest: &'a Nest, axes: &'a [usize]) -> impl Iterator<Item = (&'a [usize], &'a [usize])> {
    let all = (0..=axes.len()).rev().map(|count| axes.split_at(count));
    all.filter(|(inner, rest)| rest.is_empty() || volume(nest, inner) >= SHORTEST_CUT)
}

impl Arrangement {
    /// The cheapest for a product of two factors, whose axes it sorts, unless the library's own tiles would do better.
    pub fn best(nest: &mut Nest) -> Option<Self> {
        let (roles, nest) = (Roles::assign(nest, 0b10), &*nest);
        let [rows, lanes, steps, batch] = [Side::Rows, Side::Lanes, Side::Steps, Side::Batch]
            .map(|side| Vec::from_iter(roles.range(side).filter(|&axis| nest.axes[axis].len > 1)));
        let in_order_of = |port: usize, mut axes: Vec<usize>| {
            axes.sort_few_by_key(|&axis| nest.pace(&nest.ports[port], &nest.axes[axis]).unsigned_abs());
            axes
        };
        let is_small = [&rows, &lanes, &steps].iter().any(|axes| volume(nest, axes) < SHORTEST_PACKED);
        let mut candidates = Vec::new();
        for (steps, terms) in [0, 1].map(|port| in_order_of(port, steps.clone())).iter().flat_map(|own| cuts(nest, own))
        {
            for (rows, lanes) in cuts(nest, &rows).flat_map(|rows| cuts(nest, &lanes).map(move |lanes| (rows, lanes))) {
                // The batch is all the other kept axes, or one of them.
                let others = in_order_of(2, [rows.1, lanes.1, &batch].concat());
                let singles = others.iter().filter(|_| others.len() > 1).map(|&axis| vec![axis]);
                for batch in [others.clone()].into_iter().chain(singles) {
                    let looped =
                        terms.iter().chain(others.iter().filter(|axis| !batch.contains(axis))).copied().collect();
                    candidates.push(Self::new(
                        nest,
                        [rows.0.to_vec(), lanes.0.to_vec(), steps.to_vec(), batch],
                        looped,
                    ));
                }
            }
        }
        candidates.retain(|own| {
            let is_countable = own.sides.iter().all(|axes| i32::try_from(volume(nest, axes)).is_ok());
            is_countable && volume(nest, &own.looped) <= MOST_CALLS && !(is_small && own.cost(nest) > LAUNCH_BYTES)
        });
        candidates.into_iter().min_by_key(|own| own.cost(nest))
    }

    fn new(nest: &Nest, sides: [Vec<usize>; 4], looped: Vec<usize>) -> Self {
        let is_matrices = |n: usize| {
            let port = &nest.ports[n];
            // The length and the step of some axes, if the port runs straight across them.
            let run = |side: usize| {
                let step = sides[side].first().map_or(0, |&axis| nest.axes[axis].steps[port.form]);
                let len = sides[side].iter().try_fold(1usize, |len, &axis| {
                    let Axis { len: own, steps, .. } = &nest.axes[axis];
                    (step.checked_mul(len as isize) == Some(steps[port.form])).then(|| len.saturating_mul(*own))
                });
                len.map(|len| (len, step / port.size as isize))
            };
            let found = || matrices(0, 0, [run(SIDES[n][0])?, run(SIDES[n][1])?], run(BATCH)?.1);
            port.edges.is_empty() && found().is_some()
        };
        Self { packed: [0, 1, 2].map(|port| !is_matrices(port)), sides, looped }
    }

    fn cost(&self, nest: &Nest) -> usize {
        let launches = volume(nest, &self.looped) + self.packed.iter().filter(|&&own| own).count();
        // A copy is written and then read.
        self.packed_bytes(nest)
            .iter()
            .fold(launches * LAUNCH_BYTES, |cost, own| cost.saturating_add(own.saturating_mul(2)))
    }

    /// The calls that add to each result.
    pub fn terms(&self, nest: &Nest) -> usize {
        self.looped.iter().map(|&axis| &nest.axes[axis]).filter(|axis| axis.is_reduced()).map(|axis| axis.len).product()
    }

    /// The axes of a port's packed copy: the side along which the port is denser, the other, and the rest.
    pub fn packing_order(&self, nest: &Nest, port: usize) -> [Vec<usize>; 3] {
        let (own, [mut first, mut second]) = (&nest.ports[port], SIDES[port].map(|side| self.sides[side].clone()));
        let pace = |axes: &[usize]| axes.first().map(|&axis| nest.pace(own, &nest.axes[axis]).unsigned_abs());
        if pace(&second) < pace(&first) {
            std::mem::swap(&mut first, &mut second);
        }
        let varies = |axis: &usize| nest.varies(own, &nest.axes[*axis]);
        let batch = self.sides[BATCH].iter().filter(|_| self.sides[BATCH].iter().any(varies)).copied();
        [first, second, batch.chain(self.looped.iter().copied().filter(varies)).collect()]
    }

    /// About the size of each port's packed copy, or zero.
    pub fn packed_bytes(&self, nest: &Nest) -> [usize; 3] {
        let bytes =
            |port: usize| volume(nest, &self.packing_order(nest, port).concat()).saturating_mul(nest.ports[port].size);
        [0, 1, 2].map(|port| if self.packed[port] { bytes(port) } else { 0 })
    }

    /// Each side as one axis, for a nest whose forms all run straight across it.
    pub fn joined(&self, nest: &Nest) -> [Axis; 4] {
        std::array::from_fn(|side| {
            let (axes, still) = (&self.sides[side], || Steps::from_elem(0, nest.origin.len()));
            let steps = axes.first().map_or_else(still, |&axis| nest.axes[axis].steps.clone());
            Axis { len: volume(nest, axes), steps, kind: AxisKind::reduced_if(side == STEPS), indices: 0 }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::nest::{Flow, Source};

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
            let Some(gemm) = blas_call(&nest, axes, [(0, 10), (1, 20), (2, 30)], [DType::F32; 2], false) else {
                continue;
            };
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

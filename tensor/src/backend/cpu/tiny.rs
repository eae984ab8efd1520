//! Plain loops for products so small that choosing a better way would take longer.

use super::matrices::Matrices;
use crate::kernel::nest::{Axis, Nest};
use crate::math::Isa;
use crate::math::methods::Arithmetic;

/// The most multiplications.
pub(super) const MOST: usize = 512;

/// An axis's length, and its steps in the two factors and the result.
type Line = (usize, [isize; 3]);

/// [`multiply`], for some type.
pub(super) type Loops = unsafe fn([*mut u8; 3], &[Line; 3], bool);

/// Whether a product of two factors is small, and has one reduced axis and nothing to stage.
pub(super) fn applies(nest: &Nest) -> bool {
    nest.volume() <= MOST
        && nest.axes.iter().filter(|axis| axis.reduced).count() == 1
        && nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
}

#[inline(always)]
fn along(at: [*mut u8; 3], (_, step): Line, n: usize) -> [*mut u8; 3] {
    [0, 1, 2].map(|port| at[port].wrapping_offset(step[port] * n as isize))
}

/// # Safety
/// As for [`product::run`](super::product::run), with elements of the loops' type; and the method [`applies`].
pub(super) unsafe fn run(nest: &Nest, loops: Loops, accumulate: bool) {
    let forms = [0, 1, 2].map(|port| nest.ports[port].form);
    let line = |axis: &Axis| (axis.len, forms.map(|form| axis.steps[form]));
    let mut kept = nest.axes.iter().filter(|axis| !axis.reduced && axis.len > 1).map(line);
    let [cols, rows] = [(); 2].map(|()| kept.next().unwrap_or((1, [0; 3])));
    let steps = nest.axes.iter().find(|axis| axis.reduced).map(line).expect("there is a reduced axis");
    let corner = [0, 1, 2].map(|port| nest.ports[port].base.wrapping_offset(nest.origin[forms[port]]));
    for matrix in 0..kept.clone().map(|axis| axis.0).product() {
        let (first, _) =
            kept.clone().fold((corner, matrix), |(at, rest), axis| (along(at, axis, rest % axis.0), rest / axis.0));
        // SAFETY: The caller's promise, and these are positions of the nest.
        unsafe { loops(first, &[rows, cols, steps], accumulate) };
    }
}

/// # Safety
/// The matrices are valid and have the loops' type. Nothing else uses the result.
pub(super) unsafe fn run_one(matrices: &Matrices, loops: Loops, accumulate: bool) {
    let Matrices { rows, lanes, steps, grids: [left, right, result] } = *matrices;
    let lines =
        [(rows, [left.row, 0, result.row]), (lanes, [0, right.col, result.col]), (steps, [left.col, right.row, 0])];
    // SAFETY: The caller's promise.
    unsafe { loops([left.first, right.first, result.first], &lines, accumulate) }
}

/// # Safety
/// Each position along the three lines from `first` is an element of type `C`.
pub(super) unsafe fn multiply<C: Arithmetic>(first: [*mut u8; 3], &[rows, cols, steps]: &[Line; 3], accumulate: bool) {
    for row in 0..rows.0 {
        for col in 0..cols.0 {
            let at = along(along(first, rows, row), cols, col);
            // SAFETY: The caller's promise.
            unsafe {
                let total = (0..steps.0)
                    .map(|step| along(at, steps, step))
                    .fold(C::ZERO, |total, [a, b, _]| C::accumulate(Isa::BASELINE, *a.cast(), *b.cast(), total));
                let result = at[2].cast::<C>();
                *result = if accumulate { C::wrapping_add(Isa::BASELINE, *result, total) } else { total };
            }
        }
    }
}

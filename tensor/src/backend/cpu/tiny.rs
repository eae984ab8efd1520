//! Plain loops for products so small that choosing a better way would take longer.

use crate::kernel::nest::{Axis, Nest};
use crate::math::Isa;
use crate::math::methods::Arithmetic;

/// The most multiplications.
const MOST: usize = 512;

/// Whether a product of two factors is small, and has one reduced axis and nothing to stage.
pub(super) fn applies(nest: &Nest) -> bool {
    nest.volume() <= MOST
        && nest.axes.iter().filter(|axis| axis.reduced).count() == 1
        && nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
}

/// # Safety
/// As for [`product::run`](super::product::run), with elements of type `C`; and the loops [`applies`].
pub(super) unsafe fn run<C: Arithmetic>(nest: &Nest, accumulate: bool) {
    let forms = [0, 1, 2].map(|port| nest.ports[port].form);
    let line = |axis: &Axis| (axis.len, forms.map(|form| axis.steps[form]));
    let mut kept = nest.axes.iter().filter(|axis| !axis.reduced && axis.len > 1).map(line);
    let [cols, rows] = [(); 2].map(|()| kept.next().unwrap_or((1, [0; 3])));
    let steps = nest.axes.iter().find(|axis| axis.reduced).map(line).expect("there is a reduced axis");
    let along = |at: [*mut u8; 3], (_, step): (usize, [isize; 3]), n: usize| {
        [0, 1, 2].map(|port| at[port].wrapping_offset(step[port] * n as isize))
    };
    let corner = [0, 1, 2].map(|port| nest.ports[port].base.wrapping_offset(nest.origin[forms[port]]));
    for matrix in 0..kept.clone().map(|axis| axis.0).product() {
        let (first, _) =
            kept.clone().fold((corner, matrix), |(at, rest), axis| (along(at, axis, rest % axis.0), rest / axis.0));
        for row in 0..rows.0 {
            for col in 0..cols.0 {
                let at = along(along(first, rows, row), cols, col);
                // SAFETY: The caller's promise, and these are positions of the nest.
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
}

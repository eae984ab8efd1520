//! A product of two plain matrices, which is all that the loops for small products need to know.

use super::copy::Grid;
use crate::kernel::nest::{Axis, Nest};

/// Where a matrix's first element is, and its steps in bytes between rows and between columns.
pub(crate) type Placement = (*mut u8, [isize; 2]);

/// `result = left · right`.
#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    /// The result's rows and columns, and the length of the sum.
    pub(super) rows: usize,
    pub(super) lanes: usize,
    pub(super) steps: usize,
    /// The left factor, the right one and the result.
    pub(super) grids: [Grid; 3],
}

// SAFETY: It only holds addresses. Whoever runs the product answers for what threads do with them.
unsafe impl Sync for Matrices {}

impl Matrices {
    #[inline]
    pub fn new([rows, lanes, steps]: [usize; 3], placements: [Placement; 3]) -> Self {
        Self { rows, lanes, steps, grids: placements.map(|(first, [row, col])| Grid { first, col, row }) }
    }

    /// The product at the corner of a nest of two factors, along three of its axes.
    pub(super) fn at_corner(nest: &Nest, [rows, lanes, steps]: [&Axis; 3]) -> Self {
        let place = |port: usize, axes: [&Axis; 2]| {
            let port = &nest.ports[port];
            (port.base.wrapping_offset(nest.origin[port.form]), axes.map(|axis| axis.steps[port.form]))
        };
        let placements = [place(0, [rows, steps]), place(1, [steps, lanes]), place(2, [rows, lanes])];
        Self::new([rows.len, lanes.len, steps.len], placements)
    }

    /// The `n`th such product along other axes of that nest, which are innermost first.
    pub(super) fn nth(mut self, nest: &Nest, batch: &[Axis], mut n: usize) -> Self {
        for axis in batch {
            for (grid, port) in self.grids.iter_mut().zip(&nest.ports) {
                grid.first = grid.first.wrapping_offset(axis.steps[port.form].wrapping_mul((n % axis.len) as isize));
            }
            n /= axis.len;
        }
        self
    }
}

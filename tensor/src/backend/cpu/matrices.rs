//! A product of two plain matrices, which is all that the loops for small products need to know.

use std::ops::Range;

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

impl Matrices {
    #[inline]
    pub fn new([rows, lanes, steps]: [usize; 3], placements: [Placement; 3]) -> Self {
        Self { rows, lanes, steps, grids: placements.map(|(first, [row, col])| Grid { first, col, row }) }
    }

    /// The product that gives a part of the result.
    pub(super) fn part(self, rows: Range<usize>, lanes: Range<usize>) -> Self {
        let [left, right, result] = self.grids;
        let grids = [left.from(0, rows.start), right.from(lanes.start, 0), result.from(lanes.start, rows.start)];
        Self { rows: rows.len(), lanes: lanes.len(), grids, ..self }
    }

    /// The product along three axes of a nest of two factors, from where its forms are `at`.
    pub(super) fn in_nest(nest: &Nest, at: &[isize], [rows, lanes, steps]: [&Axis; 3]) -> Self {
        let place = |port: usize, axes: [&Axis; 2]| {
            let port = &nest.ports[port];
            (port.base.wrapping_offset(at[port.form]), axes.map(|axis| axis.steps[port.form]))
        };
        let placements = [place(0, [rows, steps]), place(1, [steps, lanes]), place(2, [rows, lanes])];
        Self::new([rows.len, lanes.len, steps.len], placements)
    }
}

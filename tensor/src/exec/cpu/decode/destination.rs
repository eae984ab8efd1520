//! Moves a task's totals between scratch memory and the destination.

use std::ops::Range;

use super::tasks::Worker;
use crate::exec::cpu::contract::pack::patches;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::decoding::LANES;
use crate::ir::nest::{Forms, seek};
use crate::plan::cpu::decoded::{LANE, LINE};

impl Worker<'_> {
    /// The lines of the cache that a task's results go to, if its rows are dense and evenly spaced.
    pub(super) fn destination_lines(
        &self,
        corner: &[isize],
        rows: &Range<usize>,
        results: &Range<usize>,
    ) -> (Prefetcher, usize) {
        let (Self { nest, plan, .. }, port) = (*self, self.nest.destination());
        let col = nest.axes[if plan.is_across { LANE } else { LINE }].steps[port.form];
        let ([axis], true) = (&nest.axes[plan.rows.clone()], col == port.size as isize) else {
            return (Prefetcher::IDLE, 0);
        };
        let grid =
            Grid { first: nest.address(port, corner), col, row: axis.steps[port.form] }.from(results.start, rows.start);
        let bytes = results.len() * port.size;
        (Prefetcher::by_line(grid.first, bytes, grid.row), rows.len() * bytes.div_ceil(64))
    }

    /// Copies a task's totals to the destination, or else from it.
    ///
    /// # Safety
    /// As for a task, whose totals these are.
    pub(super) unsafe fn exchange(
        &self,
        corner: &[isize],
        rows: &Range<usize>,
        results: &Range<usize>,
        totals: Grid,
        stores: bool,
    ) {
        let (Self { level, nest, plan, .. }, port, mut at) =
            (*self, self.nest.destination(), Forms::from_slice(corner));
        let (axes, col) =
            (&nest.axes[plan.rows.clone()], nest.axes[if plan.is_across { LANE } else { LINE }].steps[port.form]);
        for run in patches(rows.clone(), axes[0].len, 1) {
            at.copy_from_slice(corner);
            seek(&mut at, axes, run.start);
            let destination =
                Grid { first: nest.address(port, &at), col, row: axes[0].steps[port.form] }.from(results.start, 0);
            let totals = totals.from(0, run.start - rows.start);
            let copy = |own: Grid, other: Grid, cols: usize| {
                let (source, target) = if stores { (own, other) } else { (other, own) };
                // SAFETY: Both hold these results of these rows, and the destination's are this task's alone.
                unsafe { Transfer { source, target, cols, rows: run.len }.run(level, port.size) }
            };
            if !plan.is_across || plan.interleave == 1 {
                copy(totals, destination, results.len());
                continue;
            }
            for vector in 0..self.padded(results.len()) / LANES {
                let first = vector / plan.interleave * plan.interleave * LANES + vector % plan.interleave;
                let (spread, left) = (
                    Grid { col: col * plan.interleave as isize, ..destination.from(first, 0) },
                    results.len().saturating_sub(first),
                );
                if left > 0 {
                    copy(totals.from(vector * LANES, 0), spread, left.div_ceil(plan.interleave).min(LANES));
                }
            }
        }
    }
}

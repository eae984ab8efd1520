//! Runs a decoded product, a task at a time.
//!
//! Integers start as narrow as the plan allows. A thread that meets one which does not fit takes that task again, and
//! its later ones, at twice the size. The sums are exact at any size, so the result does not depend on that.

use std::ops::Range;

use super::decoder::Decode;
use crate::base::DType;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::decoding::{LANES, Scaling};
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, seek};
use crate::plan::cpu::decoded::{Decoded, Form, Segment, volume};
use crate::plan::cpu::tile_shapes::MAX_ROWS;
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// One thread's part in a product.
#[derive(Clone, Copy)]
pub(super) struct Worker<'a> {
    pub level: Level,
    pub nest: &'a Bound<'a>,
    pub plan: &'a Decoded,
    pub decoder: &'a dyn Decode,
    scratch: *mut u8,
    /// The bytes of each packed factor.
    pub size: usize,
    pub report: *mut Report,
}

/// A segment at one position of the other reduced axes, with the steps and the blocks that are packed before it.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub segment: &'a Segment,
    pub steps: usize,
    blocks: usize,
}

/// # Safety
/// The nest is valid, and the plan and the decoder are its own.
pub(crate) unsafe fn run(
    level: Level,
    nest: &Bound<'_>,
    plan: &Decoded,
    threads: usize,
    decoder: &dyn Decode,
) -> Result<(), Fault> {
    let (batch, all_rows) = (&nest.axes[plan.batch.clone()], volume(&nest.axes[plan.rows.clone()]));
    let (pieces, blocks) = (plan.pieces(nest), all_rows.div_ceil(plan.height));
    share(threads, pieces * blocks * volume(batch), &|tasks| {
        with_scratch(plan.regions.bytes, &mut |scratch| {
            let (mut report, mut packed) = (Report::default(), None);
            let mut worker =
                Worker { level, nest, plan, decoder, scratch, size: plan.narrowest, report: &raw mut report };
            tasks.try_for_each(|task| {
                let (results, input) = (plan.piece(nest, task % pieces), task / pieces / plan.sharing);
                let (top, mut corner) = (input % blocks * plan.height, Forms::from_slice(nest.origin));
                let rows = top..all_rows.min(top + plan.height);
                seek(&mut corner, batch, input / blocks * plan.sharing + task / pieces % plan.sharing);
                // SAFETY: The task is in the nest, its results are its alone, and the scratch memory is the plan's.
                unsafe {
                    loop {
                        let is_packed = packed.replace(input) == Some(input) || worker.pack_input(&corner, &rows)?;
                        if is_packed && worker.task(&corner, &rows, &results)? {
                            return (*worker.report).check();
                        }
                        (worker.size, packed) = (2 * worker.size, None);
                    }
                }
            })
        })
    })
}

impl Worker<'_> {
    pub(super) fn at(&self, offset: usize) -> *mut u8 {
        self.scratch.wrapping_add(offset)
    }

    pub(super) fn is_narrowed(&self) -> bool {
        self.plan.dtype == DType::I32 && self.plan.form != Form::Fused
    }

    /// The bytes of a row's steps that are packed together.
    pub(super) fn word(&self) -> usize {
        self.plan.dtype.size()
    }

    /// The exact sums of integers that a segment is taken in.
    pub(super) fn blocks(&self, segment: &Segment) -> usize {
        if self.plan.scaling == Scaling::None { self.is_narrowed().into() } else { segment.outer.len() }
    }

    /// A place's packed input from a row on, as far as that one's panel goes. Its rows are words.
    pub(super) fn input(&self, place: Place<'_>, row: usize) -> Grid {
        let (&Decoded { panel, padded_height, .. }, word) = (self.plan, self.word());
        let (first, pitch) = (
            self.at(self.plan.regions.input + place.steps * self.size * padded_height),
            place.segment.steps() * self.size,
        );
        match self.plan.form {
            Form::Tiles => {
                Grid::rows(first.wrapping_add(row / panel * panel * pitch), word, panel * word).from(row % panel, 0)
            }
            _ => Grid::rows(first, word, pitch).transposed().from(row, 0),
        }
    }

    /// A place's biases and scales of the input. Their rows are blocks.
    pub(super) fn block_grids(&self, place: Place<'_>) -> [Grid; 2] {
        let Decoded { ref regions, padded_height, .. } = *self.plan;
        [regions.biases, regions.input_scales]
            .map(|offset| Grid::rows(self.at(offset), 4, 4 * padded_height).from(0, place.blocks))
    }

    /// Visits each place, with its position of the other reduced axes, for as long as that gives true.
    pub(super) fn each_place(
        &self,
        corner: &[isize],
        mut visit: impl FnMut(&[isize], Place<'_>) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let (axes, mut at, mut blocks) = (&self.nest.axes[self.plan.reduced.clone()], Forms::from_slice(corner), 0);
        for n in 0..volume(axes) {
            at.copy_from_slice(corner);
            seek(&mut at, axes, n);
            for segment in &self.plan.segments {
                if !visit(&at, Place { segment, steps: n * self.plan.steps + segment.offset, blocks })? {
                    return Ok(false);
                }
                blocks += self.blocks(segment);
            }
        }
        Ok(true)
    }

    /// The totals that some results take in a row, where those are the lanes.
    pub(super) fn padded(&self, results: usize) -> usize {
        if self.plan.is_across { results.next_multiple_of(LANES * self.plan.interleave) } else { results }
    }

    /// Computes some results of a packed block, unless a weight does not fit.
    ///
    /// # Safety
    /// `corner` is a position of the batch, the rows are packed, and the results are one of the plan's pieces.
    unsafe fn task(&self, corner: &[isize], rows: &Range<usize>, results: &Range<usize>) -> Result<bool, Fault> {
        let (plan, size) = (self.plan, self.nest.destination().size);
        let (first, count) = (self.at(plan.regions.totals[0]), self.padded(results.len()));
        // Their columns are results.
        let (totals, len) = match plan.form {
            Form::Tiles => {
                let pitch = plan.padded_height * size;
                (Grid::rows(first, size, pitch).transposed(), count.next_multiple_of(MAX_ROWS) * pitch)
            }
            _ => (Grid::rows(first, size, plan.width * size), plan.padded_height * plan.width * size),
        };
        // SAFETY: The totals have room for every result with its padding, and each place of the input is packed.
        unsafe {
            first.write_bytes(0, len);
            if plan.epilogue == Epilogue::Accumulate {
                self.exchange(corner, rows, results, totals, false);
            }
            let fits = match plan.form {
                Form::Fused => {
                    self.each_place(corner, |at, place| Ok(self.fused(at, place, rows.len(), results, totals)))?
                }
                Form::Dots => results.clone().step_by(plan.band).try_fold(true, |fits, start| {
                    let (lines, totals) =
                        (start..results.end.min(start + plan.band), totals.from(start - results.start, 0));
                    Ok(fits
                        && self.each_place(corner, |at, place| {
                            Ok(self.dots(at, place, rows.len(), lines.clone(), totals))
                        })?)
                })?,
                Form::Tiles => {
                    let band = if plan.is_across { plan.width } else { plan.band };
                    let (mut ahead, lines) = self.destination_lines(corner, rows, results);
                    let share = lines.div_ceil(results.len().div_ceil(band) * plan.segments.len());
                    let mut left = lines;
                    self.each_place(corner, |at, place| {
                        Ok(results.clone().step_by(band).all(|start| {
                            ahead.leap(share.min(left));
                            left = left.saturating_sub(share);
                            let totals = totals.from(start - results.start, 0);
                            self.tiles(at, place, rows.len(), start..results.end.min(start + band), totals)
                        }))
                    })?
                }
            };
            if fits {
                self.exchange(corner, rows, results, totals, true);
            }
            Ok(fits)
        }
    }
}

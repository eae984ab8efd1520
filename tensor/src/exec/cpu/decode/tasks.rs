//! Runs a decoded product, a task at a time.
//!
//! Integers start as narrow as the plan allows. A thread that meets one which does not fit takes that task again, and
//! its later ones, at twice the size. The sums are exact at any size, so the result does not depend on that.

use std::ops::Range;

use smallvec::SmallVec;

use super::decoder::{Decode, Pass, Use};
use super::integers::Blocks;
use crate::base::DType;
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::table::TablePort;
use crate::exec::cpu::contract::micro_kernel::Tile;
use crate::exec::cpu::contract::pack::patches;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::decoding::{LANES, Scaling};
use crate::ir::fault::Fault;
use crate::ir::nest::{Axis, Flow, Forms, seek};
use crate::ir::ranges::{Extent, Span};
use crate::plan::cpu::decoded::{DOT_LINES, Decoded, FUSED_ROWS, Form, LANE, LINE, Segment, Supply};
use crate::plan::cpu::tile_shapes::MAX_ROWS;
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// One thread's part in a product.
#[derive(Clone, Copy)]
pub(super) struct Worker<'a> {
    pub level: Level,
    pub nest: &'a Bound<'a>,
    pub plan: &'a Decoded,
    decoder: &'a dyn Decode,
    scratch: *mut u8,
    /// The bytes of each packed factor.
    pub size: usize,
    report: *mut Report,
}

/// A segment at one position of the other reduced axes, with the steps and the blocks that are packed before it.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub segment: &'a Segment,
    steps: usize,
    blocks: usize,
}

fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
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

/// Makes words of the integers at one position of each of several lines.
struct Interleaving {
    source: Grid,
    target: Grid,
    size: usize,
    len: usize,
    words: usize,
}

impl Compiled for Interleaving {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let Self { source, target, size, len, words } = *self;
        macro_rules! interleave {
            ($ty:ty: $($line:literal)*) => {
                for word in 0..words {
                    let lines = [$(source.at(0, word * 4 / size + $line).cast::<$ty>()),*];
                    for n in 0..len {
                        // SAFETY: Each line has this integer, and the target has this word.
                        unsafe { *target.at(0, word).cast::<[$ty; 4 / size_of::<$ty>()]>().add(n) = [$(*lines[$line].add(n)),*] };
                    }
                }
            };
        }
        if size == 1 { interleave!(u8: 0 1 2 3) } else { interleave!(u16: 0 1) }
    }
}

impl Worker<'_> {
    pub(super) fn at(&self, offset: usize) -> *mut u8 {
        self.scratch.wrapping_add(offset)
    }

    fn is_narrowed(&self) -> bool {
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

    /// Runs the decoder over some results at a place, and says whether the weights fitted. The target's rows are dense.
    ///
    /// # Safety
    /// Those are in the nest. The input, whose columns are rows, and the target are valid for the purpose.
    unsafe fn pass(
        &self,
        at: &[isize],
        segment: &Segment,
        results: Range<usize>,
        purpose: Use,
        [input, target]: [Grid; 2],
        rows: usize,
    ) -> bool {
        /// What the loads that the decoder does not use are read from.
        static UNUSED: [u128; 1] = [0];
        let (Self { nest, plan, .. }, mut ports) = (*self, SmallVec::<[*mut u8; 16]>::new());
        let (values, axes, table): (SmallVec<[i64; 16]>, _, _);
        let starts = match plan.supply {
            Supply::Formula(forms) => {
                values = nest.sources().iter().map(|port| at[port.form] as i64).collect();
                ports.extend(nest.sources().iter().zip(&values).map(|(port, value)| match port.flow {
                    Flow::Index => std::ptr::from_ref(value).cast_mut().cast(),
                    Flow::Fixed => nest.base(port),
                    _ => UNUSED.as_ptr().cast_mut().cast(),
                }));
                forms.map(|form| form.map_or(0, |form| at[form] as i64))
            }
            Supply::Matrix(port) => {
                let port = &nest.ports[port];
                let extent =
                    |axis: &Axis| Extent { span: Span { start: 0, len: axis.len }, stride: axis.steps[port.form] };
                axes = [LINE, LANE].map(|axis| extent(&nest.axes[axis]));
                table = TablePort { first: nest.address(port, at), operand: port.operand(), axes: &axes };
                ports.push(std::ptr::from_ref(&table).cast_mut().cast());
                [0; 3]
            }
        };
        let (lanes, lines) =
            if plan.is_across { (results, segment.run.clone()) } else { (segment.run.clone(), results) };
        let padded =
            (lanes.end > plan.whole).then(|| if plan.is_across { self.padded(lanes.len()) } else { segment.padded });
        let moved = |range: Range<usize>, start: i64| start + range.start as i64..start + range.end as i64;
        let pass = Pass {
            purpose,
            ports: ports.as_ptr(),
            lanes: moved(lanes, starts[0]),
            outer: moved(segment.outer.clone(), starts[1]),
            lines: moved(lines, starts[2]),
            padded,
            lead: plan.lead as isize,
            input: input.first,
            input_pitch: input.col as usize,
            target: target.first,
            target_pitch: target.row as usize,
            target_bytes: rows * target.row as usize,
            report: self.report,
        };
        // SAFETY: The plan has shown that the decoder's terms are inside, and has chosen this purpose.
        unsafe { self.decoder.run(self.level, &pass) }
    }

    /// The totals that some results take in a row, where those are the lanes.
    fn padded(&self, results: usize) -> usize {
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

    /// The lines of the cache that a task's results go to, if its rows are dense and evenly spaced.
    fn destination_lines(&self, corner: &[isize], rows: &Range<usize>, results: &Range<usize>) -> (Prefetcher, usize) {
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
    /// As for [`task`](Self::task), whose totals these are.
    unsafe fn exchange(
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

    /// Multiplies a place's weights as they are decoded.
    ///
    /// # Safety
    /// As for [`task`](Self::task), and `at` is the place's position.
    unsafe fn fused(&self, at: &[isize], place: Place<'_>, rows: usize, results: &Range<usize>, totals: Grid) -> bool {
        let (plan, len) = (self.plan, self.plan.padded_height * self.plan.width);
        // Lines are added one by one, so each segment of those starts afresh, to keep the sum accurate.
        let own = if plan.is_across { Grid { first: self.at(plan.regions.totals[1]), ..totals } } else { totals };
        // SAFETY: The input and both kinds of totals have every group of rows, with its padding.
        unsafe {
            if plan.is_across {
                own.first.write_bytes(0, len * self.size);
            }
            for row in (0..rows).step_by(FUSED_ROWS) {
                let count = if row + 1 == rows { 1 } else { FUSED_ROWS };
                self.pass(
                    at,
                    place.segment,
                    results.clone(),
                    Use::Multiply(count),
                    [self.input(place, row), own.from(0, row)],
                    count,
                );
            }
            if plan.is_across {
                self.decoder.products().fold.merge(self.level, totals.first, own.first, len);
            }
        }
        true
    }

    /// Decodes some results' weights at a place, with zeros up to a multiple of `unit` results, and their scales. Gives
    /// all that a kernel needs but its rows, unless a weight does not fit.
    ///
    /// # Safety
    /// As for [`fused`](Self::fused), and the results are at most a band, or a piece if they are lanes.
    unsafe fn decode(&self, at: &[isize], place: Place<'_>, results: Range<usize>, unit: usize) -> Option<Blocks> {
        let (Self { plan, size, .. }, segment, word) = (*self, place.segment, self.word());
        let (steps, used) = (segment.steps(), self.padded(results.len()));
        let (all, pitch) = (used.next_multiple_of(unit), (plan.pitch * size / word).next_multiple_of(64) | 64);
        let (stored, lines) =
            (Grid::rows(self.at(plan.regions.weights[0]), size, pitch), if plan.is_across { steps } else { all });
        let (count, of_lines) =
            (self.blocks(segment), Grid::rows(self.at(plan.regions.weight_scales), 4, 4 * plan.band));
        // SAFETY: Each area of weights has that many lines at this pitch, and there is a scale for each line and block.
        unsafe {
            self.pass(at, segment, results.clone(), Use::Store(size), [stored; 2], lines).then_some(())?;
            let weights = if plan.is_across {
                (0..segment.run.len())
                    .filter(|_| all > used)
                    .for_each(|line| stored.at(used, line).write_bytes(0, (all - used) * size));
                stored.at(0, segment.run.len()).write_bytes(0, (steps - segment.run.len()) * pitch);
                let target = Grid::rows(self.at(plan.regions.weights[1]), word, plan.pitch);
                if size < word {
                    self.level.run(&Interleaving {
                        source: stored,
                        target,
                        size,
                        len: all,
                        words: steps * size / word,
                    });
                }
                if size < word { target } else { stored }
            } else {
                stored.at(0, used).write_bytes(0, (all - used) * pitch);
                Grid { col: word as isize, ..stored }.transposed()
            };
            if plan.scaling != Scaling::None {
                if all > used {
                    of_lines.first.write_bytes(0, count * 4 * plan.band);
                }
                self.pass(at, segment, results, Use::Scales, [of_lines; 2], count);
            }
            let [biases, of_rows] = self.block_grids(place);
            let (words, scales) =
                (steps * size / word / count.max(1), (plan.scaling != Scaling::None).then_some([of_lines, of_rows]));
            Some(Blocks { size, count, words, weights, input: weights, biases, scales, totals: weights })
        }
    }

    /// The same from one of those results and from a row on, with totals whose columns are the results.
    fn part(&self, blocks: Blocks, place: Place<'_>, [first, row]: [usize; 2], totals: Grid) -> Blocks {
        Blocks {
            weights: blocks.weights.from(first, 0),
            input: self.input(place, row),
            biases: blocks.biases.from(row, 0),
            scales: blocks.scales.map(|[of_lines, of_rows]| [of_lines.from(first, 0), of_rows.from(row, 0)]),
            totals: totals.from(first, row).transposed(),
            ..blocks
        }
    }

    /// Takes the dot products of a few lines of integers with each row.
    ///
    /// # Safety
    /// As for [`decode`](Self::decode), and the totals start at these lines.
    unsafe fn dots(&self, at: &[isize], place: Place<'_>, rows: usize, lines: Range<usize>, totals: Grid) -> bool {
        // SAFETY: The lines are padded to a kernel's, and so are the totals. The plan's blocks are whole vectors.
        unsafe {
            let Some(band) = self.decode(at, place, lines.clone(), DOT_LINES) else { return false };
            for (first, row) in
                (0..lines.len()).step_by(DOT_LINES).flat_map(|first| (0..rows).map(move |row| (first, row)))
            {
                self.decoder.integers().dots(self.level, &self.part(band, place, [first, row], totals));
            }
        }
        true
    }

    /// Runs tiles over a panel of weights.
    ///
    /// # Safety
    /// As for [`dots`](Self::dots).
    unsafe fn tiles(&self, at: &[isize], place: Place<'_>, rows: usize, results: Range<usize>, totals: Grid) -> bool {
        let (Self { level, plan, report, .. }, count, rows) =
            (*self, self.padded(results.len()), rows.next_multiple_of(LANES));
        let (products, mut idle) = (self.decoder.products(), Prefetcher::IDLE);
        // SAFETY: The results and the rows are padded to whole tiles, in the weights, the input and the totals.
        unsafe {
            let Some(panel) = self.decode(at, place, results, MAX_ROWS) else { return false };
            for first in (0..count).step_by(MAX_ROWS) {
                let mut row = 0;
                while row < rows {
                    let own = self.part(panel, place, [first, row], totals);
                    let mut lanes = (rows - row).min(plan.panel - row % plan.panel);
                    if self.is_narrowed() {
                        self.decoder.integers().tiles(level, &own, lanes);
                    } else {
                        lanes = products.tiles.shape(level, MAX_ROWS, lanes).1;
                        let (arguments, fresh) =
                            ([own.weights, own.input], place.steps == 0 && plan.epilogue == Epilogue::Store);
                        let (arguments, steps, totals, ahead) =
                            (arguments.as_ptr(), own.words, own.totals, &raw mut idle);
                        products.tiles.run(
                            level,
                            &Tile { arguments, steps, rows: MAX_ROWS, lanes, totals, fresh, report, ahead },
                        );
                    }
                    row += lanes;
                }
            }
        }
        true
    }
}

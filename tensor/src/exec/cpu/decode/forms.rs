//! Multiplies the weights at one place of the sum, in each form of a plan.

use std::ops::Range;

use smallvec::SmallVec;

use super::decoder::{Pass, Use};
use super::integers::Blocks;
use super::tasks::{Place, Worker};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::table::TablePort;
use crate::exec::cpu::contract::micro_kernel::Tile;
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::ir::decoding::{LANES, Scaling};
use crate::ir::nest::{Axis, Flow};
use crate::ir::ranges::{Extent, Span};
use crate::plan::cpu::decoded::{DOT_LINES, FUSED_ROWS, LANE, LINE, Segment, Supply};
use crate::plan::cpu::tile_shapes::MAX_ROWS;
use crate::plan::schedule::Epilogue;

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

    /// Multiplies a place's weights as they are decoded.
    ///
    /// # Safety
    /// As for a task, and `at` is the place's position.
    pub(super) unsafe fn fused(
        &self,
        at: &[isize],
        place: Place<'_>,
        rows: usize,
        results: &Range<usize>,
        totals: Grid,
    ) -> bool {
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
    pub(super) unsafe fn dots(
        &self,
        at: &[isize],
        place: Place<'_>,
        rows: usize,
        lines: Range<usize>,
        totals: Grid,
    ) -> bool {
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
    pub(super) unsafe fn tiles(
        &self,
        at: &[isize],
        place: Place<'_>,
        rows: usize,
        results: Range<usize>,
        totals: Grid,
    ) -> bool {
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

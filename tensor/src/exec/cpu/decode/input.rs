//! Packs a block of the input's rows: in the order of the decoder's lanes, padded, narrowed, and for tiles, transposed.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::tasks::{Place, Worker};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::contract::pack::{Positions, pack};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::decoding::{LANES, Scaling};
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, advance};
use crate::plan::cpu::decoded::{Form, LANE, LINE, OUTER, STAGED_ROWS};

/// Narrows dense `i32`s to `size` bytes each, and for bytes, finds the bias of each block of `len`.
struct Narrowing<'a> {
    source: &'a [i32],
    target: *mut u8,
    size: usize,
    len: usize,
    /// Its rows are the blocks.
    biases: Grid,
    fits: *mut bool,
}

impl Compiled for Narrowing<'_> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let Self { source, target, size, len, biases, fits } = *self;
        macro_rules! narrow {
            ($ty:ty) => {{
                let mut lost = 0;
                for (narrow, &wide) in from_raw_parts_mut(target.cast::<$ty>(), source.len()).iter_mut().zip(source) {
                    (*narrow, lost) = (wide as $ty, lost | (i32::from(wide as $ty) ^ wide));
                }
                *fits &= lost == 0;
            }};
        }
        // SAFETY: The target has room for the narrow integers, and is apart from the source. Each block has a bias.
        unsafe {
            if size == 2 {
                return narrow!(i16);
            }
            narrow!(i8);
            for (n, block) in source.chunks(len).enumerate() {
                let ((vectors, rest), mut sums) = (block.as_chunks::<LANES>(), [0i32; LANES]);
                for vector in vectors {
                    sums.iter_mut().zip(vector).for_each(|(sum, &own)| *sum = sum.wrapping_add(own));
                }
                let sum = sums.into_iter().fold(rest.iter().copied().fold(0, i32::wrapping_add), i32::wrapping_add);
                *biases.at(0, n).cast() = sum.wrapping_mul(-128);
            }
        }
    }
}

impl Worker<'_> {
    /// Packs some rows at every place of the sum, and says whether they fit the current size.
    ///
    /// # Safety
    /// `corner` is a position of the batch, and the rows are a block's.
    pub(super) unsafe fn pack_input(&self, corner: &[isize], rows: &Range<usize>) -> Result<bool, Fault> {
        let (plan, mut fits) = (self.plan, true);
        self.each_place(corner, |at, place| {
            let steps = place.segment.steps() * self.size / self.word();
            // SAFETY: The place is in the nest, and has its own part of the packed block, with room for the padding.
            unsafe {
                for first in rows.clone().step_by(STAGED_ROWS) {
                    fits &= self.pack_rows(at, place, first..rows.end.min(first + STAGED_ROWS), first - rows.start)?;
                }
                // A tile or a group of rows runs past the last.
                let (last, end) = (
                    rows.len(),
                    if plan.form == Form::Tiles { rows.len().next_multiple_of(LANES) } else { plan.padded_height },
                );
                let (blocks, zero) = (self.blocks(place.segment), 0u64);
                let source = Grid { first: (&raw const zero).cast_mut().cast(), col: 0, row: 0 };
                let [biases, scales] = self.block_grids(place);
                for (target, size, count) in [
                    (self.input(place, last), self.word(), steps),
                    (biases.from(last, 0), 4, blocks),
                    (scales.from(last, 0), 4, blocks),
                ] {
                    if end > last && count > 0 {
                        Transfer { source, target, cols: end - last, rows: count }.run(self.level, size);
                    }
                }
            }
            Ok(fits)
        })
    }

    /// Packs a few rows at one place, as the block's rows from `row` on.
    ///
    /// # Safety
    /// `at` is that place's position of the other reduced axes, and the rows are in one panel.
    unsafe fn pack_rows(&self, at: &[isize], place: Place<'_>, rows: Range<usize>, row: usize) -> Result<bool, Fault> {
        let (Self { level, nest, plan, .. }, segment, count) = (*self, place.segment, rows.len());
        let (size, steps, mut fits) = (plan.dtype.size(), segment.steps(), true);
        let [mut source, mut spare] = plan.regions.staged.map(|offset| Grid::rows(self.at(offset), size, steps * size));
        let rows = Positions { axes: &nest.axes[plan.rows.clone()], range: rows };
        let (axis, port) = (if plan.is_across { LINE } else { LANE }, &nest.ports[plan.input]);
        // SAFETY: Each staged area holds these rows of the deepest segment, and the packed block has their place.
        unsafe {
            if segment.run.len() == nest.axes[axis].len && segment.padded == segment.run.len() && !plan.is_across {
                let range = segment.outer.start * segment.padded..segment.outer.end * segment.padded;
                pack(level, (nest, port), at, &Positions { axes: &nest.axes[LANE..=OUTER], range }, &rows, source)?;
            } else {
                source.first.write_bytes(0, count * steps * size);
                let run = Positions { axes: &nest.axes[axis..=axis], range: segment.run.clone() };
                for (n, outer) in segment.outer.clone().enumerate() {
                    let mut at = Forms::from_slice(at);
                    advance(&mut at, &nest.axes[OUTER], outer);
                    pack(level, (nest, port), &at, &run, &rows, source.from(n * segment.padded, 0))?;
                }
            }
            if plan.interleave > 1 && !plan.is_across {
                let (unit, along) = ((LANES * plan.interleave * size) as isize, (plan.interleave * size) as isize);
                for part in 0..plan.interleave {
                    let from = Grid { first: source.at(part, 0), col: along, row: unit };
                    let to = Grid { first: spare.at(part * LANES, 0), col: size as isize, row: unit };
                    let units = count * steps / (LANES * plan.interleave);
                    Transfer { source: from, target: to, cols: LANES, rows: units }.run(level, size);
                }
                (source, spare) = (spare, source);
            }
            let ([biases, scales], blocks) =
                (self.block_grids(place).map(|own| own.from(row, 0)), self.blocks(segment));
            if self.size < size {
                for n in 0..count {
                    let (source, target) = (from_raw_parts(source.at(0, n).cast(), steps), spare.at(0, n));
                    let (len, biases, fits) = (steps / blocks, biases.from(n, 0), &raw mut fits);
                    level.run(&Narrowing { source, target, size: self.size, len, biases, fits });
                }
                source = spare;
            }
            let (word, target) = (self.word(), self.input(place, row));
            let source = Grid { col: word as isize, ..source }.transposed();
            Transfer { source, target, cols: count, rows: steps * self.size / word }.run(level, word);
            match plan.scaling {
                Scaling::None => {}
                Scaling::Weight => (0..blocks).for_each(|n| {
                    from_raw_parts_mut(scales.at(0, n).cast::<std::mem::MaybeUninit<f32>>(), count)
                        .fill(std::mem::MaybeUninit::new(1.0))
                }),
                Scaling::Both => {
                    let outer = Positions { axes: &nest.axes[OUTER..=OUTER], range: segment.outer.clone() };
                    pack(level, (nest, &nest.ports[0]), at, &rows, &outer, scales)?;
                }
            }
        }
        Ok(fits)
    }
}

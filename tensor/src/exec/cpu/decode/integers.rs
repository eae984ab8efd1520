//! The micro-kernels for narrowed integers. Each takes exact sums over blocks of steps, and adds those to its totals,
//! either as they are or converted and scaled.

use std::marker::PhantomData;

use super::words::{Eight, Portable, Words};
#[cfg(target_arch = "x86_64")]
use super::words::{Ymm, Zmm};
use crate::exec::cpu::memory::grid::Grid;
use crate::plan::cpu::decoded::DOT_LINES;
use crate::plan::cpu::tile_shapes::MAX_ROWS;
use crate::plan::target::Level;

/// The products of some lines of weights with some rows of the input.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// The bytes of an integer, the number of blocks, and the words in each.
    pub(super) size: usize,
    pub(super) count: usize,
    pub(super) words: usize,
    /// Their columns are lines and rows, and their rows are words.
    pub(super) weights: Grid,
    pub(super) input: Grid,
    /// Where integers are bytes, what starts each row's sum, so as to cancel the weights' bias. Their rows are blocks.
    pub(super) biases: Grid,
    /// Those of each line and of each row, if the totals are `f32`. Their rows are blocks.
    pub(super) scales: Option<[Grid; 2]>,
    /// Their columns are rows of the input, and their rows are lines.
    pub(super) totals: Grid,
}

/// Those kernels, with their types erased. Bytes need a level that has products of those.
pub trait IntegerLoops: Sync {
    /// Runs one row with [`DOT_LINES`] lines.
    ///
    /// # Safety
    /// All the memory is valid. Words are dense, and so are the totals. A block is a multiple of eight words.
    unsafe fn dots(&self, level: Level, blocks: &Blocks);

    /// Runs that many rows, a multiple of sixteen, with [`MAX_ROWS`] lines.
    ///
    /// # Safety
    /// All the memory is valid, and the rows are dense in each grid that has them.
    unsafe fn tiles(&self, level: Level, blocks: &Blocks, rows: usize);
}

/// It is generic only so that programs which do not use it do not compile it.
pub(super) struct IntegerProducts<C>(pub PhantomData<fn() -> C>);

/// # Safety
/// As for [`IntegerLoops::dots`], and the processor has `V`.
#[inline(always)]
unsafe fn dots<V: Eight, const SIZE: usize>(blocks: &Blocks) {
    let Blocks { count, words, weights, input, biases, scales, totals, .. } = *blocks;
    // SAFETY: Each line and the row have every block, and there is a total for each line.
    unsafe {
        let mut sums = V::load(totals.first);
        for block in 0..count {
            let (mut lines, mut word) = ([V::splat(0); DOT_LINES], block * words);
            loop {
                let inputs = V::load(input.first.add(4 * word));
                for (line, sum) in lines.iter_mut().enumerate() {
                    *sum = sum.dot::<SIZE>(V::load(weights.at(line, 0).add(4 * word)), inputs);
                }
                word += V::LANES;
                if word >= (block + 1) * words {
                    break;
                }
            }
            let own =
                if SIZE == 1 { V::sums(lines).add(V::splat(*biases.at(0, block).cast())) } else { V::sums(lines) };
            match scales {
                Some([of_lines, of_row]) => {
                    own.add_scaled((&raw mut sums).cast(), of_lines.at(0, block).cast(), *of_row.at(0, block).cast())
                }
                None => sums = sums.add(own),
            }
        }
        totals.first.cast::<V>().write_unaligned(sums);
    }
}

/// A tile of `VECTORS` vectors of rows, from the `first` row on.
///
/// # Safety
/// As for [`IntegerLoops::tiles`], for those rows, and the processor has `V`.
#[inline(always)]
unsafe fn tile<V: Words, const SIZE: usize, const VECTORS: usize>(blocks: &Blocks, first: usize) {
    let Blocks { count, words, weights, input, biases, scales, totals, .. } = *blocks;
    let place = |grid: Grid, vector: usize, row: usize| grid.at(0, row).wrapping_add(4 * (first + vector * V::LANES));
    // SAFETY: Each line and each row have every block, and there is a total for each pair.
    unsafe {
        let (mut weight, mut rows) = (weights.first, place(input, 0, 0));
        for block in 0..count {
            let mut start = [V::splat(0); VECTORS];
            for (vector, sum) in start.iter_mut().enumerate().filter(|_| SIZE == 1) {
                *sum = V::load(place(biases, vector, block));
            }
            let mut sums = [start; MAX_ROWS];
            for _ in 0..words {
                let mut inputs = start;
                for (vector, own) in inputs.iter_mut().enumerate() {
                    *own = V::load(rows.add(4 * vector * V::LANES));
                }
                for (line, sums) in sums.iter_mut().enumerate() {
                    let word = V::splat(weight.offset(line as isize * weights.col).cast::<i32>().read());
                    for (sum, inputs) in sums.iter_mut().zip(inputs) {
                        *sum = sum.dot::<SIZE>(word, inputs);
                    }
                }
                (weight, rows) = (weight.wrapping_offset(weights.row), rows.wrapping_offset(input.row));
            }
            macro_rules! each_sum {
                ($line:ident, $vector:ident, $sum:ident => $body:expr) => {
                    for ($line, sums) in sums.iter().enumerate() {
                        for ($vector, &$sum) in sums.iter().enumerate() {
                            $body
                        }
                    }
                };
            }
            match scales {
                Some([of_lines, of_rows]) => each_sum!(line, vector, sum => {
                    let scale = *of_lines.at(line, block).cast();
                    sum.add_scaled(place(totals, vector, line).cast(), place(of_rows, vector, block).cast(), scale)
                }),
                None => each_sum!(line, vector, sum => {
                    let total = place(totals, vector, line);
                    total.cast::<V>().write_unaligned(V::load(total).add(sum))
                }),
            }
        }
    }
}

/// # Safety
/// As for [`IntegerLoops::tiles`], and the processor has `V`.
#[inline(always)]
unsafe fn tiles<V: Words, const SIZE: usize>(blocks: &Blocks, rows: usize) {
    let mut first = 0;
    while first < rows {
        // SAFETY: Each tile has rows that are left.
        unsafe {
            first += match rows - first {
                64.. if V::LANES == 16 => (tile::<V, SIZE, 4>(blocks, first), 64).1,
                16 if V::LANES == 16 => (tile::<V, SIZE, 1>(blocks, first), 16).1,
                _ => (tile::<V, SIZE, 2>(blocks, first), 2 * V::LANES).1,
            }
        }
    }
}

/// Defines the function that runs dot products, or with some rows, tiles, by one set of instructions.
macro_rules! entries {
    ($($(#[$attribute:meta])* $name:ident: $dots:ty, $tiles:ty;)*) => {$(
        /// # Safety
        /// As for the function of [`IntegerLoops`] that it stands for, and the processor has these instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<const SIZE: usize>(blocks: &Blocks, rows: Option<usize>) {
            // SAFETY: The blocks are valid for that function, and the processor has the instructions of both types.
            unsafe { if let Some(rows) = rows { tiles::<$tiles, SIZE>(blocks, rows) } else { dots::<$dots, SIZE>(blocks) } }
        }
    )*};
}

entries! {
    portable: Portable, Portable;
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    avx2: Ymm<false>, Ymm<false>;
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,avx512f,avx512vl,avx512vnni")]
    vnni: Ymm<true>, Zmm;
}

impl<C> IntegerProducts<C> {
    /// # Safety
    /// As for [`IntegerLoops::tiles`] with rows, and for [`IntegerLoops::dots`] without.
    unsafe fn run(level: Level, blocks: &Blocks, rows: Option<usize>) {
        // SAFETY: A level exists only if the processor has it, and the blocks are valid.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            match (level.has_byte_products(), level.has_variants(), blocks.size) {
                (true, _, 1) => return vnni::<1>(blocks, rows),
                (true, _, 2) => return vnni::<2>(blocks, rows),
                (true, ..) => return vnni::<4>(blocks, rows),
                (_, true, 2) => return avx2::<2>(blocks, rows),
                (_, true, _) => return avx2::<4>(blocks, rows),
                _ => {}
            }
            let _ = level;
            if blocks.size == 2 { portable::<2>(blocks, rows) } else { portable::<4>(blocks, rows) }
        }
    }
}

impl<C> IntegerLoops for IntegerProducts<C> {
    unsafe fn dots(&self, level: Level, blocks: &Blocks) {
        // SAFETY: The blocks are valid for dot products.
        unsafe { Self::run(level, blocks, None) }
    }

    unsafe fn tiles(&self, level: Level, blocks: &Blocks, rows: usize) {
        // SAFETY: The blocks are valid for that many rows.
        unsafe { Self::run(level, blocks, Some(rows)) }
    }
}

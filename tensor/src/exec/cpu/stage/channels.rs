//! Parts, joins and reverses pixels of a few channels, in one pass of byte shuffles.
//!
//! The pixels of which one channel fills 16 bytes are a *group*. On either side of a copy, a group is one vector
//! for each channel, so any vector of the target is some bytes from each of the source's. Which bytes is worked out
//! for each copy, and one loop serves every element size and direction.

use std::arch::x86_64::*;
use std::array;

use super::copy::Transfer;
use crate::exec::cpu::memory::grid::Grid;

const VECTOR: usize = 16;
/// With fewer pixels, working out the shuffles takes longer than they save. It is at least two groups.
const FEWEST: usize = 2 * VECTOR;
/// A group takes as many shuffles as the square of its channels. Wider pixels are copied faster without.
const WIDEST: usize = 24;

/// One side of a copy, with a column for each pixel and a row for each channel.
#[derive(Clone, Copy)]
struct PixelSide {
    /// From the lowest address of the first group, with a row for each of its vectors.
    vectors: Grid,
    /// Among a group's bytes: where its first element is, and the steps to the next pixel and the next channel.
    steps: [isize; 3],
    packed: bool,
}

impl PixelSide {
    /// There is none unless the grid is dense planes, or pixels without gaps.
    #[inline(always)]
    fn new(grid: Grid, channels: usize, size: usize) -> Option<Self> {
        let [along, down] = [grid.col, grid.row].map(isize::unsigned_abs);
        let packed = down == size && along == channels * size;
        if !packed && along != size {
            return None;
        }
        let last = (VECTOR >> size.trailing_zeros()) as isize - 1;
        let lowest = (grid.col * last).min(0) + if packed { (grid.row * (channels as isize - 1)).min(0) } else { 0 };
        let (row, channel) = if packed { (VECTOR as isize, grid.row) } else { (grid.row, VECTOR as isize) };
        let vectors = Grid { first: grid.first.wrapping_offset(lowest), col: grid.col, row };
        Some(Self { vectors, steps: [-lowest, grid.col, channel], packed })
    }
}

/// Does the copy, if it is of such pixels, and says whether it was.
///
/// # Safety
/// As for [`Transfer::run`], and the processor has AVX2.
#[inline]
pub(crate) unsafe fn regroup(transfer: &Transfer, size: usize) -> bool {
    let (pixels, channels) = (transfer.cols.max(transfer.rows), transfer.cols.min(transfer.rows));
    if !(2..=8).contains(&channels) || pixels < FEWEST || channels * size > WIDEST {
        return false;
    }
    let turned = |grid: Grid| if transfer.cols == pixels { grid } else { grid.transposed() };
    let (source, target) = (turned(transfer.source), turned(transfer.target));
    if target.col < 0 || target.row < 0 || (source.col == target.col && source.row > 0) {
        return false;
    }
    let (Some(from), Some(to)) = (PixelSide::new(source, channels, size), PixelSide::new(target, channels, size))
    else {
        return false;
    };
    if !(from.packed || to.packed) {
        return false;
    }
    let shuffle = [shuffle::<2>, shuffle::<3>, shuffle::<4>, shuffle::<5>, shuffle::<6>, shuffle::<7>, shuffle::<8>];
    // SAFETY: The processor has AVX2. The sides describe the copy's grids, which have at least two groups.
    unsafe { shuffle[channels - 2](&from, &to, pixels, size) };
    true
}

/// # Safety
/// The sides have `K` channels and at least two groups of pixels, and the target runs forwards.
#[target_feature(enable = "avx2")]
unsafe fn shuffle<const K: usize>(from: &PixelSide, to: &PixelSide, pixels: usize, size: usize) {
    let (shift, [first, along, down]) = (size.trailing_zeros() as u16, from.steps.map(|step| step as u16));
    let (group, mut places) = (VECTOR >> shift, [[0u8; VECTOR]; K]);
    for (place, n) in places.as_flattened_mut().iter_mut().zip(0u16..) {
        let (element, byte) = (n >> shift, n & (size as u16 - 1));
        let (pixel, channel) = match to.packed {
            true => (element / K as u16, element % K as u16),
            false => (element & (group as u16 - 1), n / VECTOR as u16),
        };
        *place = (first + byte).wrapping_add(along.wrapping_mul(pixel)).wrapping_add(down.wrapping_mul(channel)) as u8;
    }
    // A place outside the source's `n`th vector gets its top bit set, which a shuffle reads as zero.
    let masks: [[__m256i; K]; K] = places.map(|places| {
        // SAFETY: The array is one vector.
        let places = _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(places.as_ptr().cast()) });
        array::from_fn(|n| {
            _mm256_adds_epu8(_mm256_sub_epi8(places, _mm256_set1_epi8((n * VECTOR) as i8)), _mm256_set1_epi8(0x70))
        })
    });
    let (packed, from, to) = (to.packed, from.vectors, to.vectors);
    // Each half of a register holds a group.
    // SAFETY: Both groups are in the block, their vectors hold nothing else, and the sides do not overlap.
    let two_groups = |from: Grid, to: Grid| unsafe {
        let sources: [__m256i; K] =
            array::from_fn(|n| _mm256_loadu2_m128i(from.at(group, n).cast(), from.at(0, n).cast()));
        for (n, masks) in masks.iter().enumerate() {
            // An iterator's `fold` may be compiled elsewhere, without AVX2, and then inlines none of this.
            let mut whole = _mm256_setzero_si256();
            for (&source, &mask) in sources.iter().zip(masks) {
                whole = _mm256_or_si256(whole, _mm256_shuffle_epi8(source, mask));
            }
            match packed {
                true => {
                    _mm256_storeu2_m128i(to.first.add((K + n) * VECTOR).cast(), to.first.add(n * VECTOR).cast(), whole)
                }
                false => _mm256_storeu_si256(to.at(0, n).cast(), whole),
            }
        }
    };
    // The last two overlap those before them.
    let (last, mut pixel) = (pixels - 2 * group, 0);
    while pixel < last {
        two_groups(from.from(pixel, 0), to.from(pixel, 0));
        pixel += 2 * group;
    }
    two_groups(from.from(last, 0), to.from(last, 0));
}

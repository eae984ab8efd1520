//! Copies a block whose source is dense down its columns, and whose target is dense along its rows.

use super::copy::{DISTANT, Transfer};
use crate::exec::cpu::body::dispatch::Simd;
use crate::exec::cpu::memory::prefetch::Prefetcher;

/// # Safety
/// As for [`Transfer::run`], with `source.row` and `target.col` the size of `W`.
#[inline(always)]
pub(crate) unsafe fn transpose<W: Copy, L: Simd>(transfer: Transfer) {
    // SAFETY: Both grids hold the block, and `square` has each of these sides for such elements.
    unsafe {
        if const { size_of::<W>() == 4 && L::BYTES == 64 } && transfer.cols.min(transfer.rows) >= 16 {
            return by_squares::<W, L>(transfer, 16);
        }
        by_squares::<W, L>(transfer, if size_of::<W>() == 8 { 4 } else { 8 })
    }
}

/// # Safety
/// As for [`transpose`], which chose the side.
#[inline(always)]
unsafe fn by_squares<W: Copy, L: Simd>(transfer: Transfer, side: usize) {
    let Transfer { cols, rows, .. } = transfer;
    if cols < side || rows < side {
        // SAFETY: Both grids hold the block's elements, of the size of `W`, and they do not overlap.
        return unsafe { transfer.plain::<W>() };
    }
    let (source, size) = (transfer.source, size_of::<W>());
    let is_far = source.col.unsigned_abs() >= DISTANT;
    let each = if is_far { (side * (rows * size + 63).div_ceil(64)).div_ceil(rows.div_ceil(side)) } else { 0 };
    let lead = if rows * size >= 256 { side } else { 2 * side };
    // The source is read along a few of its lines at a time. If those are far apart, later ones are prefetched meanwhile.
    // The last square of each direction overlaps the one before.
    for col in (0..cols).step_by(side) {
        let mut ahead = Prefetcher::by_line(source.at(col + lead, 0), rows * size, source.col);
        for row in (0..rows).step_by(side) {
            (0..each).for_each(|_| ahead.step());
            // SAFETY: The square is part of the block.
            unsafe { square::<W, L>(transfer.part(col.min(cols - side), row.min(rows - side), side, side)) }
        }
    }
}

/// # Safety
/// As for [`transpose`], and the block is one of its squares.
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
#[inline(always)]
unsafe fn square<W: Copy, L: Simd>(part: Transfer) {
    // SAFETY: Both grids hold the square's elements, of the size of `W`, and they do not overlap.
    unsafe { part.plain::<W>() }
}

/// # Safety
/// As for [`transpose`], and the block is one of its squares.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn square<W: Copy, L: Simd>(part: Transfer) {
    use std::arch::x86_64::*;

    let Transfer { source, target, .. } = part;
    // Each round interleaves line `n` with line `n + half`; as many rounds as a line has bits in its length transpose.
    macro_rules! shuffle {
        ($low:ident, $high:ident; $($a:ident $b:ident),* => $($name:ident)*) => {
            let [$($name),*] = [$($low($a, $b), $high($a, $b)),*];
        };
    }
    // SAFETY: Both grids hold the square, in dense lines. SSE2 is always present, and each wider set with its vectors.
    unsafe {
        match size_of::<W>() {
            1 => {
                macro_rules! load { ($($n:literal)*) => { [$(_mm_loadl_epi64(source.at($n, 0).cast())),*] } }
                let [a, b, c, d, e, f, g, h] = load!(0 1 2 3 4 5 6 7);
                let [a, b, c, d] = [
                    _mm_unpacklo_epi8(a, e),
                    _mm_unpacklo_epi8(b, f),
                    _mm_unpacklo_epi8(c, g),
                    _mm_unpacklo_epi8(d, h),
                ];
                shuffle!(_mm_unpacklo_epi8, _mm_unpackhi_epi8; a c, b d => a b c d);
                shuffle!(_mm_unpacklo_epi8, _mm_unpackhi_epi8; a c, b d => a b c d);
                for (n, pair) in [a, b, c, d].into_iter().enumerate() {
                    _mm_storel_epi64(target.at(0, 2 * n).cast(), pair);
                    _mm_storel_epi64(target.at(0, 2 * n + 1).cast(), _mm_unpackhi_epi64(pair, pair));
                }
            }
            2 => {
                macro_rules! load { ($($n:literal)*) => { [$(_mm_loadu_si128(source.at($n, 0).cast())),*] } }
                let [a, b, c, d, e, f, g, h] = load!(0 1 2 3 4 5 6 7);
                shuffle!(_mm_unpacklo_epi16, _mm_unpackhi_epi16; a e, b f, c g, d h => a b c d e f g h);
                shuffle!(_mm_unpacklo_epi16, _mm_unpackhi_epi16; a e, b f, c g, d h => a b c d e f g h);
                shuffle!(_mm_unpacklo_epi16, _mm_unpackhi_epi16; a e, b f, c g, d h => a b c d e f g h);
                for (n, line) in [a, b, c, d, e, f, g, h].into_iter().enumerate() {
                    _mm_storeu_si128(target.at(0, n).cast(), line);
                }
            }
            // Each store is a whole line of the cache.
            4 if L::BYTES == 64 && part.cols == 16 => {
                for row in [0, 4, 8, 12] {
                    macro_rules! load { ($($n:literal)*) => { [$({
                        let quarter = |col: usize| source.at($n + col, row).cast::<__m128i>().read_unaligned();
                        let half = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(quarter(0)), quarter(4));
                        _mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(half, quarter(8)), quarter(12))
                    }),*] } }
                    let [a, b, c, d] = load!(0 1 2 3);
                    shuffle!(_mm512_unpacklo_epi32, _mm512_unpackhi_epi32; a c, b d => a b c d);
                    shuffle!(_mm512_unpacklo_epi32, _mm512_unpackhi_epi32; a c, b d => a b c d);
                    for (n, line) in [a, b, c, d].into_iter().enumerate() {
                        _mm512_storeu_si512(target.at(0, row + n).cast(), line);
                    }
                }
            }
            4 if L::BYTES >= 32 => {
                for row in [0, 4] {
                    macro_rules! load { ($($n:literal)*) => { [$(_mm256_loadu2_m128i(source.at($n + 4, row).cast(),
                        source.at($n, row).cast())),*] } }
                    let [a, b, c, d] = load!(0 1 2 3);
                    shuffle!(_mm256_unpacklo_epi32, _mm256_unpackhi_epi32; a c, b d => a b c d);
                    shuffle!(_mm256_unpacklo_epi32, _mm256_unpackhi_epi32; a c, b d => a b c d);
                    for (n, line) in [a, b, c, d].into_iter().enumerate() {
                        _mm256_storeu_si256(target.at(0, row + n).cast(), line);
                    }
                }
            }
            8 if L::BYTES >= 32 => {
                for row in [0, 2] {
                    macro_rules! load { ($($n:literal)*) => { [$(_mm256_loadu2_m128i(source.at($n + 2, row).cast(),
                        source.at($n, row).cast())),*] } }
                    let [a, b] = load!(0 1);
                    _mm256_storeu_si256(target.at(0, row).cast(), _mm256_unpacklo_epi64(a, b));
                    _mm256_storeu_si256(target.at(0, row + 1).cast(), _mm256_unpackhi_epi64(a, b));
                }
            }
            _ => part.plain::<W>(),
        }
    }
}

/// # Safety
/// As for [`transpose`], and the block is one of its squares.
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
#[inline(always)]
unsafe fn square<W: Copy, L: Simd>(part: Transfer) {
    use std::arch::aarch64::*;
    use std::array::from_fn;

    let Transfer { source, target, cols: side, .. } = part;
    // Each round interleaves line `n` with line `n + half`; as many rounds as a line has bits in its length transpose.
    macro_rules! in_squares_of {
        ($len:literal, $load:ident, $low:ident, $high:ident, $store:ident) => {
            for (col, row) in (0..(side / $len).pow(2)).map(|n| (n / (side / $len) * $len, n % (side / $len) * $len)) {
                let mut lines: [_; $len] = from_fn(|n| $load(source.at(col + n, row).cast()));
                for _ in 0..usize::ilog2($len) {
                    lines = from_fn(|n| {
                        let (first, second) = (lines[n / 2], lines[n / 2 + $len / 2]);
                        if n % 2 == 0 { $low(first, second) } else { $high(first, second) }
                    });
                }
                (0..$len).for_each(|n| $store(target.at(col, row + n).cast(), lines[n]));
            }
        };
    }
    // SAFETY: Both grids hold the square, in dense lines, and its side is a multiple of each smaller one's.
    unsafe {
        match size_of::<W>() {
            1 => in_squares_of!(8, vld1_u8, vzip1_u8, vzip2_u8, vst1_u8),
            2 => in_squares_of!(8, vld1q_u16, vzip1q_u16, vzip2q_u16, vst1q_u16),
            4 => in_squares_of!(4, vld1q_u32, vzip1q_u32, vzip2q_u32, vst1q_u32),
            8 => in_squares_of!(2, vld1q_u64, vzip1q_u64, vzip2q_u64, vst1q_u64),
            _ => part.plain::<W>(),
        }
    }
}

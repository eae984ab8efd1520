//! Copies short or spaced rows a vector at a time, by AVX-512's masks. A loop of the compiler's takes the end of each row
//! an element at a time.

use std::arch::x86_64::*;

use super::copy::Transfer;
use crate::ir::shuffle::WORD;

const WORDS: usize = 16;

/// Which word of the source each word of a vector is, if elements have `width` words and are `step` elements apart.
const fn sources(width: usize, step: usize) -> [u32; WORDS] {
    let (mut sources, mut word) = ([0; WORDS], 0);
    while word < WORDS {
        sources[word] = (word / width * step * width + word % width) as u32;
        word += 1;
    }
    sources
}

/// Those words, as bits.
const fn wanted(sources: [u32; WORDS]) -> u64 {
    let (mut bits, mut word) = (0, 0);
    while word < WORDS {
        bits |= 1 << sources[word];
        word += 1;
    }
    bits
}

/// Makes the first `words` of a vector. Only the elements themselves are loaded, and not what lies between them.
///
/// # Safety
/// As for [`spaced`], for that many words from these addresses. They are whole elements, and at least one.
#[inline(always)]
unsafe fn vector<W, const STEP: usize>(source: *const u8, target: *mut u8, words: usize) {
    let places = const { sources(size_of::<W>().div_ceil(WORD), STEP) };
    let loaded = const { wanted(sources(size_of::<W>().div_ceil(WORD), STEP)) } & u64::MAX >> (64 - words * STEP);
    // SAFETY: The processor has AVX-512. Masks keep the loads to the elements, and the store to their places.
    unsafe {
        let mut all = _mm512_maskz_loadu_epi32(loaded as u16, source.cast());
        let places = _mm512_loadu_epi32(places.as_ptr().cast());
        for window in 1..STEP {
            let next =
                _mm512_maskz_loadu_epi32((loaded >> (WORDS * window)) as u16, source.wrapping_add(64 * window).cast());
            let later = _mm512_cmpge_epu32_mask(places, _mm512_set1_epi32((WORDS * window) as i32));
            all = match window {
                1 => _mm512_permutex2var_epi32(all, places, next),
                _ => _mm512_mask_permutexvar_epi32(all, later, places, next),
            };
        }
        _mm512_mask_storeu_epi32(target.cast(), u16::MAX >> (WORDS - words), all);
    }
}

/// # Safety
/// As for [`Transfer::run`], and the processor has AVX-512. `W` has one or two words. The target's rows are dense and
/// not empty, and the source moves by `STEP` elements, at most four, for each column.
#[inline(always)]
pub(super) unsafe fn spaced<W, const STEP: usize>(Transfer { source, target, cols, rows }: Transfer) {
    let words = cols * size_of::<W>() / WORD;
    let whole = (words - 1) / WORDS;
    for row in 0..rows {
        let (source, target) = (source.at(0, row), target.at(0, row));
        // SAFETY: Each vector's elements are in the row.
        unsafe {
            for n in 0..whole {
                vector::<W, STEP>(source.add(64 * STEP * n), target.add(64 * n), WORDS);
            }
            vector::<W, STEP>(source.add(64 * STEP * whole), target.add(64 * whole), words - WORDS * whole);
        }
    }
}

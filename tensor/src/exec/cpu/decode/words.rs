//! Vectors of 32-bit words, each of which holds one, two or four integers, and the dot products of those.
//!
//! With one byte to an integer, the weights are unsigned and the inputs signed. All sums wrap, and none saturates.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Each function needs the processor to have the type's instructions, and its addresses to be valid. None is aligned.
pub(super) trait Words: Copy {
    const LANES: usize;

    unsafe fn splat(word: i32) -> Self;

    #[inline(always)]
    unsafe fn load(first: *const u8) -> Self {
        // SAFETY: There is a vector at the address.
        unsafe { first.cast::<Self>().read_unaligned() }
    }

    unsafe fn add(self, other: Self) -> Self;

    /// Adds the products of the integers, of `SIZE` bytes each, in each word of the two.
    unsafe fn dot<const SIZE: usize>(self, weights: Self, inputs: Self) -> Self;

    /// Converts the words to `f32`, multiplies them by a vector of scales and by one more, and adds them to some totals.
    unsafe fn add_scaled(self, totals: *mut f32, scales: *const f32, scale: f32);
}

/// A vector of eight words.
pub(super) trait Eight: Words {
    /// The sum of each vector's words.
    unsafe fn sums(vectors: [Self; 8]) -> Self;
}

#[derive(Clone, Copy)]
pub(super) struct Portable([i32; 8]);

impl Words for Portable {
    const LANES: usize = 8;

    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        Self([word; 8])
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane].wrapping_add(other.0[lane])))
    }

    #[inline(always)]
    unsafe fn dot<const SIZE: usize>(self, weights: Self, inputs: Self) -> Self {
        const { assert!(SIZE > 1, "bytes need their own instruction") };
        Self(std::array::from_fn(|lane| {
            let (weight, input) = (weights.0[lane], inputs.0[lane]);
            let pair =
                || ((weight >> 16) * (input >> 16)).wrapping_add(i32::from(weight as i16) * i32::from(input as i16));
            self.0[lane].wrapping_add(if SIZE == 2 { pair() } else { weight.wrapping_mul(input) })
        }))
    }

    #[inline(always)]
    unsafe fn add_scaled(self, totals: *mut f32, scales: *const f32, scale: f32) {
        for (lane, word) in self.0.into_iter().enumerate() {
            // SAFETY: There is a total and a scale for each lane.
            unsafe { *totals.add(lane) += word as f32 * *scales.add(lane) * scale };
        }
    }
}

impl Eight for Portable {
    #[inline(always)]
    unsafe fn sums(vectors: [Self; 8]) -> Self {
        Self(vectors.map(|own| own.0.into_iter().fold(0, i32::wrapping_add)))
    }
}

/// AVX2's, with the dot products of AVX-512 VNNI if the flag is set.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(super) struct Ymm<const VNNI: bool>(__m256i);

#[cfg(target_arch = "x86_64")]
impl<const VNNI: bool> Words for Ymm<VNNI> {
    const LANES: usize = 8;

    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        // SAFETY: The processor has AVX2.
        Self(unsafe { _mm256_set1_epi32(word) })
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        // SAFETY: The processor has AVX2.
        Self(unsafe { _mm256_add_epi32(self.0, other.0) })
    }

    #[inline(always)]
    unsafe fn dot<const SIZE: usize>(self, weights: Self, inputs: Self) -> Self {
        const { assert!(VNNI || SIZE > 1, "AVX2's products of bytes saturate") };
        // SAFETY: The processor has AVX2, and VNNI if the flag is set.
        Self(unsafe {
            match SIZE {
                1 => _mm256_dpbusd_epi32(self.0, weights.0, inputs.0),
                2 if VNNI => _mm256_dpwssd_epi32(self.0, weights.0, inputs.0),
                2 => _mm256_add_epi32(self.0, _mm256_madd_epi16(weights.0, inputs.0)),
                _ => _mm256_add_epi32(self.0, _mm256_mullo_epi32(weights.0, inputs.0)),
            }
        })
    }

    #[inline(always)]
    unsafe fn add_scaled(self, totals: *mut f32, scales: *const f32, scale: f32) {
        // SAFETY: The processor has AVX2 and FMA, and there is a total and a scale for each lane.
        unsafe {
            let scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(self.0), _mm256_loadu_ps(scales));
            _mm256_storeu_ps(totals, _mm256_fmadd_ps(scaled, _mm256_set1_ps(scale), _mm256_loadu_ps(totals)));
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl<const VNNI: bool> Eight for Ymm<VNNI> {
    #[inline(always)]
    unsafe fn sums([a, b, c, d, e, f, g, h]: [Self; 8]) -> Self {
        // SAFETY: The processor has AVX2.
        unsafe {
            let low = _mm256_hadd_epi32(_mm256_hadd_epi32(a.0, b.0), _mm256_hadd_epi32(c.0, d.0));
            let high = _mm256_hadd_epi32(_mm256_hadd_epi32(e.0, f.0), _mm256_hadd_epi32(g.0, h.0));
            Self(_mm256_add_epi32(_mm256_blend_epi32::<0xf0>(low, high), _mm256_permute2x128_si256::<0x21>(low, high)))
        }
    }
}

/// AVX-512's, with VNNI.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(super) struct Zmm(__m512i);

#[cfg(target_arch = "x86_64")]
impl Words for Zmm {
    const LANES: usize = 16;

    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        // SAFETY: The processor has AVX-512.
        Self(unsafe { _mm512_set1_epi32(word) })
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        // SAFETY: The processor has AVX-512.
        Self(unsafe { _mm512_add_epi32(self.0, other.0) })
    }

    #[inline(always)]
    unsafe fn dot<const SIZE: usize>(self, weights: Self, inputs: Self) -> Self {
        // SAFETY: The processor has AVX-512 and VNNI.
        Self(unsafe {
            match SIZE {
                1 => _mm512_dpbusd_epi32(self.0, weights.0, inputs.0),
                2 => _mm512_dpwssd_epi32(self.0, weights.0, inputs.0),
                _ => _mm512_add_epi32(self.0, _mm512_mullo_epi32(weights.0, inputs.0)),
            }
        })
    }

    #[inline(always)]
    unsafe fn add_scaled(self, totals: *mut f32, scales: *const f32, scale: f32) {
        // SAFETY: The processor has AVX-512, and there is a total and a scale for each lane.
        unsafe {
            let scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(self.0), _mm512_loadu_ps(scales));
            _mm512_storeu_ps(totals, _mm512_fmadd_ps(scaled, _mm512_set1_ps(scale), _mm512_loadu_ps(totals)));
        }
    }
}

//! Converts rows of `f16` by the processor's own instructions, which the compiler cannot find for a scalar loop.

use half::f16;

use super::dispatch::Simd;
use crate::base::Convert;

/// Whether a level has the instructions.
pub(crate) const fn are_native<L: Simd>() -> bool {
    cfg!(all(target_arch = "aarch64", target_feature = "neon")) || (cfg!(target_arch = "x86_64") && L::BYTES >= 32)
}

macro_rules! conversions {
    ($($name:ident: $from:ty => $to:ty, |$source:ident, $target:ident| $eight:expr, $neon:literal;)*) => {$(
        /// # Safety
        /// The processor has `L`. Both rows have `len` elements, and they do not overlap.
        #[inline(always)]
        pub(crate) unsafe fn $name<L: Simd>(source: *const $from, target: *mut $to, len: usize) {
            if len < 8 || const { !are_native::<L>() } {
                // SAFETY: Both rows have `len` elements, and `n` is below that.
                return (0..len).for_each(|n| unsafe { *target.add(n) = Convert::convert(*source.add(n)) });
            }
            // The last eight overlap those before them.
            #[cfg(target_arch = "x86_64")]
            // SAFETY: The level has F16C, and each eight elements are in the row.
            unsafe {
                use std::arch::x86_64::*;
                for n in 0..(len - 1) / 8 {
                    let ($source, $target) = (source.add(8 * n), target.add(8 * n));
                    $eight;
                }
                let ($source, $target) = (source.add(len - 8), target.add(len - 8));
                $eight;
            }
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            for n in (0..len).step_by(8).map(|n| n.min(len - 8)) {
                // SAFETY: These eight elements are in both rows, and the instructions reach no others.
                unsafe {
                    std::arch::asm!(
                        $neon,
                        source = in(reg) source.add(n),
                        target = in(reg) target.add(n),
                        out("v0") _,
                        out("v1") _,
                        options(nostack),
                    )
                }
            }
        }
    )*};
}

conversions! {
    widen: f16 => f32, |source, target| _mm256_storeu_ps(target, _mm256_cvtph_ps(_mm_loadu_si128(source.cast()))),
        "ld1 {{v1.8h}}, [{source}]\n fcvtl v0.4s, v1.4h\n fcvtl2 v1.4s, v1.8h\n st1 {{v0.4s, v1.4s}}, [{target}]";
    narrow: f32 => f16, |source, target| {
        _mm_storeu_si128(target.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(source)))
    }, "ld1 {{v0.4s, v1.4s}}, [{source}]\n fcvtn v0.4h, v0.4s\n fcvtn2 v0.8h, v1.4s\n st1 {{v0.8h}}, [{target}]";
}

//! What a decoder is written in: loads and look-ups that give one value for each lane.
//!
//! Nothing here checks a subscript that is arithmetic on indices. The planner has shown that those are on their axes,
//! and that every axis starts at zero and is not empty.

use std::mem::MaybeUninit;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use crate::base::{Convert, DType, Element};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::body::table::Table;
use crate::exec::cpu::memory::prefetch::prefetch_line;
pub use crate::ir::decoding::LANES;

/// The positions of one vector. The other fields are constants once a decoder is inlined.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub(super) first: i64,
    /// With zero, every lane has the first position. Otherwise that is less than this past a multiple of `LANES * step`.
    pub(super) step: i64,
    /// If the vector is not whole, the lanes from here on have the first position instead. That may then be any, but
    /// this is at most the next such multiple.
    pub(super) end: Option<i64>,
    /// How many lines ahead to prefetch, if at all.
    pub(super) lead: Option<isize>,
    /// The size of the level's vectors.
    pub(super) bytes: usize,
}

/// How an access moves along the lanes, provided that the divisors in its subscripts suit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Not at all.
    Uniform,
    /// By one element.
    Dense,
    /// In some other way.
    Irregular,
}

impl Lanes {
    /// One position, in every lane.
    #[inline(always)]
    pub(super) fn single(first: i64, bytes: usize) -> Self {
        Self { first, step: 0, end: None, lead: None, bytes }
    }

    /// The position of a lane.
    #[inline(always)]
    pub fn at(self, lane: usize) -> i64 {
        let position = self.first.wrapping_add(self.step.wrapping_mul(lane as i64));
        if lane > 0 && self.end.is_some_and(|end| position >= end) { self.first } else { position }
    }
}

/// A value for each lane.
#[inline(always)]
pub fn each<V: Copy>(mut value: impl FnMut(usize) -> V) -> [V; LANES] {
    let (mut all, mut lane) = (MaybeUninit::<[V; LANES]>::uninit(), 0);
    while lane < LANES {
        // SAFETY: The array has this lane.
        unsafe { all.as_mut_ptr().cast::<V>().add(lane).write(value(lane)) };
        lane += 1;
    }
    // SAFETY: Every lane has been written.
    unsafe { all.assume_init() }
}

/// The same with no loop, so that what each lane's number decides is folded before anything is vectorised.
#[inline(always)]
pub fn unrolled<V>(value: impl Fn(usize) -> V) -> [V; LANES] {
    macro_rules! all {
        ($($lane:literal)*) => { [$(value($lane)),*] };
    }
    all!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
}

/// The same values, of which the compiler then knows only that they are a vector. If it saw how each lane was made, it
/// would simplify each in its own way, and they would no longer vectorise.
#[inline(always)]
pub fn opaque<V: Copy>(lanes: Lanes, values: [V; LANES]) -> [V; LANES] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, __m256i, __m512i};
        macro_rules! hide {
            ($feature:literal, $class:ident, $vector:ty, $count:literal) => {{
                #[target_feature(enable = $feature)]
                #[inline]
                fn hidden(mut vector: $vector) -> $vector {
                    // SAFETY: It does nothing.
                    unsafe { std::arch::asm!("/* {0} */", inout($class) vector, options(pure, nomem, nostack, preserves_flags)) };
                    vector
                }
                // SAFETY: A level with such vectors has the feature, the sizes match, and the bits do not change.
                return unsafe {
                    let mut vectors: [$vector; $count] = transmute_copy(&values);
                    vectors[0] = hidden(vectors[0]);
                    vectors[$count - 1] = hidden(vectors[$count - 1]);
                    transmute_copy(&vectors)
                };
            }};
        }
        match (size_of::<V>(), lanes.bytes) {
            _ if lanes.step == 0 => {}
            (1, _) => hide!("sse2", xmm_reg, __m128i, 1),
            (2, 32..) => hide!("avx", ymm_reg, __m256i, 1),
            (4, 32) => hide!("avx", ymm_reg, __m256i, 2),
            (4, 64) => hide!("avx512f", zmm_reg, __m512i, 1),
            _ => {}
        }
    }
    let _ = lanes;
    values
}

/// Divides what is not negative by what is positive.
#[inline(always)]
pub fn quotient(dividend: i64, divisor: i64) -> i64 {
    let (dividend, divisor) = (dividend as u64, (divisor as u64).max(1));
    (if divisor.is_power_of_two() { dividend >> divisor.trailing_zeros() } else { dividend / divisor }) as i64
}

/// What that leaves.
#[inline(always)]
pub fn remainder(dividend: i64, divisor: i64) -> i64 {
    let (dividend, divisor) = (dividend as u64, (divisor as u64).max(1));
    (if divisor.is_power_of_two() { dividend & (divisor - 1) } else { dividend % divisor }) as i64
}

/// Whether `S` is `f16`, and a level with vectors of that size can convert it.
#[inline(always)]
fn has_native_halves<S: Element>(bytes: usize) -> bool {
    cfg!(target_arch = "x86_64") && matches!(S::DTYPE, DType::F16) && bytes >= 32
}

#[inline(always)]
fn are_below(codes: [u32; LANES], limit: usize) -> bool {
    let (mut lane, mut all) = (0, true);
    while lane < LANES {
        all &= codes[lane] < limit as u32;
        lane += 1;
    }
    all
}

/// Picks one of sixteen entries for each lane by a shuffle, if the level has one for their size.
#[inline(always)]
fn shuffled<C: Element>(bytes: usize, entries: &[C; LANES], codes: [u32; LANES]) -> Option<[C; LANES]> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: A level with such vectors has these instructions, the sizes match, and each result is one of the entries.
    unsafe {
        use std::arch::x86_64::*;
        if size_of::<C>() == 4 && bytes == 64 {
            return Some(transmute_copy(&_mm512_permutexvar_ps(transmute_copy(&codes), transmute_copy(entries))));
        } else if size_of::<C>() == 4 && bytes == 32 {
            let ([low, high], [first, second]): ([__m256; 2], [__m256i; 2]) =
                (transmute_copy(entries), transmute_copy(&codes));
            macro_rules! half {
                ($codes:ident) => {{
                    let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>($codes));
                    _mm256_blendv_ps(
                        _mm256_permutevar8x32_ps(low, $codes),
                        _mm256_permutevar8x32_ps(high, $codes),
                        is_high,
                    )
                }};
            }
            return Some(transmute_copy(&[half!(first), half!(second)]));
        } else if size_of::<C>() == 1 && bytes >= 32 {
            let codes = each(
                #[inline(always)]
                |lane| codes[lane] as u8,
            );
            return Some(transmute_copy(&_mm_shuffle_epi8(transmute_copy(entries), transmute_copy(&codes))));
        }
    }
    let _ = (bytes, entries, codes);
    None
}

/// A function of the low four bits of each lane's code, if one shuffle can look that up. It is given a lane and a code.
#[inline(always)]
pub fn tabulated<K: Element, C: Element>(
    lanes: Lanes,
    code: impl Fn(usize) -> K,
    value: impl Fn(usize, K) -> C,
) -> Option<[C; LANES]> {
    if !cfg!(target_arch = "x86_64") || lanes.bytes != 64 || lanes.step == 0 || size_of::<C>() != 4 {
        return None;
    }
    let all = opaque(
        lanes,
        each(
            #[inline(always)]
            |lane| lane as u8,
        ),
    );
    let entries = each(
        #[inline(always)]
        |lane| value(lane, <u8 as Convert>::convert(all[lane])),
    );
    // At this level, a shuffle ignores the other bits.
    shuffled(
        64,
        &entries,
        each(
            #[inline(always)]
            |lane| K::convert(code(lane)),
        ),
    )
}

impl<S: Element, C: Element, const N: usize> Table<S, C, N> {
    /// The byte offset of a position on an axis, which starts at zero.
    #[inline(always)]
    pub fn along(&self, axis: usize, position: i64) -> isize {
        (position as isize).wrapping_mul(self.extent(axis).stride)
    }

    /// The element at a byte offset.
    ///
    /// # Safety
    /// There is one, and the processor has the level of `lanes`.
    #[inline(always)]
    pub unsafe fn single(&self, lanes: Lanes, offset: isize) -> C {
        #[cfg(target_arch = "x86_64")]
        if has_native_halves::<S>(lanes.bytes) {
            // SAFETY: The element is an `f16`, so `C` is `f32`, and the level has F16C.
            return unsafe {
                use std::arch::x86_64::*;
                // Seeing 16 bits, the compiler would insert them into a register, and wait for whatever last wrote that.
                let mut bits = i32::from(*self.element(offset).cast::<u16>());
                std::arch::asm!("/* {0:e} */", inout(reg) bits, options(pure, nomem, nostack, preserves_flags));
                transmute_copy(&_mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(bits))))
            };
        }
        let _ = lanes;
        // SAFETY: The offset leads to an element.
        unsafe { self.load(offset) }
    }

    /// That element in every lane.
    ///
    /// # Safety
    /// As for [`single`](Self::single).
    #[inline(always)]
    pub unsafe fn repeated(&self, lanes: Lanes, offset: isize) -> [C; LANES] {
        // SAFETY: The offset leads to an element.
        unsafe {
            // A load can repeat an `f16` for nothing, and then one instruction converts them all.
            if has_native_halves::<S>(lanes.bytes) && lanes.step != 0 {
                return self.widened(lanes, opaque(lanes, [*self.element(offset); LANES]));
            }
            [self.single(lanes, offset); LANES]
        }
    }

    /// Elements as a body gets them.
    #[inline(always)]
    fn widened(&self, lanes: Lanes, stored: [S; LANES]) -> [C; LANES] {
        #[cfg(target_arch = "x86_64")]
        if has_native_halves::<S>(lanes.bytes) {
            // SAFETY: The elements are `f16`, so `C` is `f32`, and a level with such vectors has these instructions.
            return unsafe {
                use std::arch::x86_64::*;
                if lanes.bytes == 64 {
                    return transmute_copy(&_mm512_cvtph_ps(transmute_copy(&stored)));
                }
                let [low, high]: [__m128i; 2] = transmute_copy(&stored);
                transmute_copy(&[_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
            };
        }
        let _ = lanes;
        each(
            #[inline(always)]
            |lane| self.computed(stored[lane]),
        )
    }

    /// The element for each lane, given the byte offset at a position. Lines are along the axis `down`.
    ///
    /// # Safety
    /// There is an element at each lane's offset. If the divisors `suit`, the offsets have that pace.
    #[inline(always)]
    pub unsafe fn vector(
        &self,
        lanes: Lanes,
        (pace, suit): (Pace, bool),
        down: Option<usize>,
        offset: impl Fn(i64) -> isize,
    ) -> [C; LANES] {
        // SAFETY: Each way reads the elements at the lanes' offsets, and no others.
        unsafe {
            if lanes.step == 0 || (suit && matches!(pace, Pace::Uniform)) {
                return self.repeated(lanes, offset(lanes.first));
            }
            if suit && matches!(pace, Pace::Dense) && lanes.end.is_none() {
                let first = self.element(offset(lanes.first));
                if let (Some(lead), Some(axis)) = (lanes.lead, down) {
                    prefetch_line(first.wrapping_byte_offset(lead.wrapping_mul(self.extent(axis).stride)).cast());
                }
                return self.widened(lanes, first.cast::<[S; LANES]>().read());
            }
            let stored = unrolled(
                #[inline(always)]
                |lane| *self.element(offset(lanes.at(lane))),
            );
            self.widened(lanes, stored)
        }
    }

    /// The byte offset of a subscript that comes from data. One that is outside is a fault, and counts as the first.
    #[inline(always)]
    pub fn checked(&self, context: &Context, text: &'static str, axis: usize, position: i64) -> isize {
        if (position as u64) < self.extent(axis).span.len as u64 {
            return self.along(axis, position);
        }
        self.miss(context, text, axis, position);
        0
    }

    /// The elements along an axis from a byte offset on, if they fit one vector. The last fills any other lanes.
    ///
    /// # Safety
    /// The offset is the sum of one along each other axis, and this one is not empty.
    #[inline(always)]
    pub unsafe fn entries(&self, lanes: Lanes, axis: usize, offset: isize) -> [C; LANES] {
        let (len, stride) = (self.extent(axis).span.len, self.extent(axis).stride);
        if lanes.step == 0 || len > LANES {
            return [C::ZERO; LANES];
        }
        // SAFETY: Each element is on the axis.
        unsafe {
            if len == LANES && stride == size_of::<S>() as isize {
                return self.widened(lanes, self.element(offset).cast::<[S; LANES]>().read());
            }
            let stored = each(
                #[inline(always)]
                |lane| *self.element(offset + lane.min(len - 1) as isize * stride),
            );
            self.widened(lanes, stored)
        }
    }

    /// The element at each lane's `position` along an axis, which comes from data.
    ///
    /// # Safety
    /// As for [`entries`](Self::entries), which gave those if there are any.
    #[inline(always)]
    pub unsafe fn pick(
        &self,
        (context, text): (&Context, &'static str),
        lanes: Lanes,
        (axis, offset): (usize, isize),
        entries: Option<&[C; LANES]>,
        position: impl Fn(usize) -> i64,
    ) -> [C; LANES] {
        let (span, stride) = (self.extent(axis).span, self.extent(axis).stride);
        // SAFETY: A position is used only once it is known to be on the axis.
        unsafe {
            if lanes.step == 0 {
                return [self.single(lanes, offset + self.checked(context, text, axis, position(0))); LANES];
            }
            let codes = each(
                #[inline(always)]
                |lane| (position(lane) as u64).min(u32::MAX.into()) as u32,
            );
            let len = span.len.min(i32::MAX as usize);
            // The compiler can often see that codes have four bits, and then tests none.
            if len == LANES
                && are_below(codes, LANES)
                && let Some(entries) = entries
                && let Some(values) = shuffled(lanes.bytes, entries, codes)
            {
                return values;
            }
            if !are_below(codes, len) {
                crate::base::hint::cold_path();
                // A copy, so that the table itself can stay in registers.
                return { *self }.pick_checked(context, text, axis, offset, each(position));
            }
            if let Some(entries) = entries
                && len <= LANES
                && let Some(values) = shuffled(lanes.bytes, entries, codes)
            {
                return values;
            }
            let stored = each(
                #[inline(always)]
                |lane| *self.element(offset + codes[lane] as isize * stride),
            );
            self.widened(lanes, stored)
        }
    }

    /// The same where some position is outside.
    ///
    /// # Safety
    /// As for [`entries`](Self::entries).
    #[inline(never)]
    unsafe fn pick_checked(
        &self,
        context: &Context,
        text: &'static str,
        axis: usize,
        offset: isize,
        positions: [i64; LANES],
    ) -> [C; LANES] {
        // SAFETY: Each offset along the axis is checked.
        positions.map(|position| unsafe { self.load(offset + self.checked(context, text, axis, position)) })
    }
}

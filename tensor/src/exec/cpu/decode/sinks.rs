//! What becomes of each decoded vector: it is multiplied at once, or stored for a tile.

use std::marker::PhantomData;

use super::decoder::Pass;
use super::lanes::{LANES, Lanes, each, opaque};
use crate::base::{Convert, Element};
use crate::exec::cpu::body::dispatch::Simd;
use crate::exec::cpu::reduce::fold_loops::horizontal;
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};

/// Takes the vectors of one line. Each function needs the pass's memory to be valid for its kind.
pub(super) trait Sink<C> {
    /// Whether it does so little with a vector that it should take four at a time.
    const IS_LIGHT: bool = false;

    /// Starts the pass's `line`th line.
    unsafe fn start(pass: &Pass, target: *mut u8, line: usize) -> Self;

    /// Takes the line's `n`th vector. `turn` tells up to four in a row apart.
    unsafe fn take(&mut self, isa: Isa, turn: usize, n: usize, values: [C; LANES]);

    /// Ends the line, and says whether every value fitted.
    unsafe fn finish<L: Simd>(self) -> bool;
}

/// Stores the values as `W`, in a dense row for each line. Bytes are unsigned, so 128 is added to those.
pub(super) struct Stored<W>(*mut [W; LANES], bool);

impl<C: Element, W: Element> Sink<C> for Stored<W> {
    #[inline(always)]
    unsafe fn start(pass: &Pass, target: *mut u8, line: usize) -> Self {
        Self(target.wrapping_add(line * pass.target_pitch).cast(), true)
    }

    #[inline(always)]
    unsafe fn take(&mut self, _: Isa, _: usize, n: usize, values: [C; LANES]) {
        let narrow = each(
            #[inline(always)]
            |lane| {
                let narrow: W = C::convert(values[lane]);
                if const { size_of::<W>() < size_of::<C>() } {
                    self.1 &= W::convert::<C>(narrow) == values[lane];
                }
                if const { size_of::<W>() == 1 } { i8::convert(W::convert::<i8>(narrow) ^ i8::MIN) } else { narrow }
            },
        );
        // SAFETY: The line's row has room for all its vectors.
        unsafe { self.0.add(n).write(narrow) }
    }

    #[inline(always)]
    unsafe fn finish<L: Simd>(self) -> bool {
        self.1
    }
}

#[inline(always)]
fn accumulate<C: Arithmetic>(isa: Isa, left: [C; LANES], right: [C; LANES], totals: [C; LANES]) -> [C; LANES] {
    each(
        #[inline(always)]
        |lane| C::accumulate(isa, left[lane], right[lane], totals[lane]),
    )
}

/// The sum of the lanes.
#[inline(always)]
fn sum<C: Arithmetic, L: Simd>(lanes: [C; LANES]) -> C {
    #[cfg(target_arch = "x86_64")]
    if const { matches!(C::DTYPE, crate::base::DType::F32) && L::BYTES >= 32 } {
        // SAFETY: The lanes are `f32`, and a level with such vectors has these instructions.
        return unsafe {
            use std::arch::x86_64::*;
            use std::mem::transmute_copy;
            if const { L::BYTES == 64 } {
                return transmute_copy(&_mm512_reduce_add_ps(transmute_copy(&lanes)));
            }
            let [low, high]: [__m256; 2] = transmute_copy(&lanes);
            let eight = _mm256_add_ps(low, high);
            let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            transmute_copy(&_mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two))))
        };
    }
    horizontal::<C, Sum, LANES>(L::ISA, lanes)
}

/// Adds each line's dot product with each of `ROWS` rows of the input, which is one or four, to that row's totals.
pub(super) struct Along<C, const ROWS: usize> {
    input: *const u8,
    pitches: [usize; 2],
    totals: *mut C,
    /// Each is its own array, to be kept in registers. One row uses them in turn, so that its additions overlap.
    sums: ([C; LANES], [C; LANES], [C; LANES], [C; LANES]),
}

impl<C: Arithmetic, const ROWS: usize> Sink<C> for Along<C, ROWS> {
    const IS_LIGHT: bool = ROWS == 1;

    #[inline(always)]
    unsafe fn start(pass: &Pass, target: *mut u8, line: usize) -> Self {
        let (zeros, totals) = ([C::ZERO; LANES], target.cast::<C>().wrapping_add(line));
        Self {
            input: pass.input,
            pitches: [pass.input_pitch, pass.target_pitch],
            totals,
            sums: (zeros, zeros, zeros, zeros),
        }
    }

    #[inline(always)]
    unsafe fn take(&mut self, isa: Isa, turn: usize, n: usize, values: [C; LANES]) {
        macro_rules! add {
            ($($sum:tt $row:literal),*) => {{$(
                // SAFETY: Each row of the input has a vector for each of the line's.
                let input = unsafe { self.input.add($row * self.pitches[0]).cast::<[C; LANES]>().add(n).read() };
                self.sums.$sum = accumulate(isa, input, values, self.sums.$sum);
            )*}};
        }
        match (ROWS, turn) {
            (1, 0) => add!(0 0),
            (1, 1) => add!(1 0),
            (1, 2) => add!(2 0),
            (1, _) => add!(3 0),
            _ => add!(0 0, 1 1, 2 2, 3 3),
        }
    }

    #[inline(always)]
    unsafe fn finish<L: Simd>(self) -> bool {
        let ((a, b, c, d), isa) = (self.sums, L::ISA);
        let add = {
            #[inline(always)]
            |row: usize, sums: [C; LANES]| {
                // SAFETY: Each row has a total for this line.
                let total = unsafe { &mut *self.totals.byte_add(row * self.pitches[1]) };
                *total = Sum::combine(isa, *total, sum::<C, L>(sums));
            }
        };
        if const { ROWS == 1 } {
            let sums = each(
                #[inline(always)]
                |lane| Sum::combine(isa, Sum::combine(isa, a[lane], b[lane]), Sum::combine(isa, c[lane], d[lane])),
            );
            add(0, opaque(Lanes { step: 1, ..Lanes::single(0, L::BYTES) }, sums));
        } else {
            add(0, a);
            add(1, b);
            add(2, c);
            add(3, d);
        }
        true
    }
}

/// Adds each line, times its element of each of `ROWS` rows of the input, to that row's totals.
pub(super) struct Across<C, const ROWS: usize>([C; ROWS], *mut u8, usize, PhantomData<C>);

impl<C: Arithmetic, const ROWS: usize> Sink<C> for Across<C, ROWS> {
    #[inline(always)]
    unsafe fn start(pass: &Pass, target: *mut u8, line: usize) -> Self {
        let mut factors = [C::ZERO; ROWS];
        for (row, factor) in factors.iter_mut().enumerate() {
            // SAFETY: Each row of the input has an element for each line.
            *factor = unsafe { *pass.input.add(row * pass.input_pitch).cast::<C>().add(line) };
        }
        Self(factors, target, pass.target_pitch, PhantomData)
    }

    #[inline(always)]
    unsafe fn take(&mut self, isa: Isa, _: usize, n: usize, values: [C; LANES]) {
        macro_rules! add {
            ($($row:literal)*) => {$(if const { $row < ROWS } {
                // SAFETY: Each row has a vector of totals for each of the line's.
                let totals = unsafe { &mut *self.1.add($row * self.2).cast::<[C; LANES]>().add(n) };
                *totals = accumulate(isa, [self.0[$row % ROWS]; LANES], values, *totals);
            })*};
        }
        add!(0 1 2 3);
    }

    #[inline(always)]
    unsafe fn finish<L: Simd>(self) -> bool {
        true
    }
}

//! The vector loops of reductions.
//!
//! Main memory serves four distant places at once faster than one, and faster than it follows prefetches. So
//! the loops read a row from each quarter of a block together.

use std::marker::PhantomData;

use super::fold::{Direction, Folding};
use crate::base::{DType, Element};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::plan::target::Level;

/// How a position's value joins an accumulator.
pub(crate) trait Term<C: Element> {
    type Monoid: Monoid<C>;

    /// # Safety
    /// The rows have an `n`th element.
    unsafe fn step(isa: Isa, total: C, rows: [*const C; 2], n: usize) -> C;
}

/// The value itself, by the monoid `M`.
pub(crate) struct Plain<M>(M);
/// The value, as `M` absorbs it.
pub(super) struct Absorbed<M>(M);
/// The product of two rows.
pub(crate) enum Times {}
/// The product of a row and a constant.
pub(super) enum Scaled {}

impl<C: Element, M: Monoid<C>> Term<C> for Plain<M> {
    type Monoid = M;

    #[inline(always)]
    unsafe fn step(isa: Isa, total: C, rows: [*const C; 2], n: usize) -> C {
        // SAFETY: The first row has an `n`th element.
        M::combine(isa, total, unsafe { *rows[0].add(n) })
    }
}

impl<C: Element, M: Monoid<C>> Term<C> for Absorbed<M> {
    type Monoid = M;

    #[inline(always)]
    unsafe fn step(isa: Isa, total: C, rows: [*const C; 2], n: usize) -> C {
        // SAFETY: The first row has an `n`th element.
        M::absorb(isa, total, unsafe { *rows[0].add(n) })
    }
}

impl<C: Arithmetic> Term<C> for Times {
    type Monoid = Sum;

    #[inline(always)]
    unsafe fn step(isa: Isa, total: C, rows: [*const C; 2], n: usize) -> C {
        // SAFETY: Both rows have an `n`th element.
        unsafe { C::accumulate(isa, *rows[0].add(n), *rows[1].add(n), total) }
    }
}

impl<C: Arithmetic> Term<C> for Scaled {
    type Monoid = Sum;

    #[inline(always)]
    unsafe fn step(isa: Isa, total: C, rows: [*const C; 2], n: usize) -> C {
        // SAFETY: The first row has an `n`th element, and the second holds the constant.
        unsafe { C::accumulate(isa, *rows[0].add(n), *rows[1], total) }
    }
}

/// Folds one row.
///
/// # Safety
/// The rows have `len` elements.
#[inline(always)]
pub(crate) unsafe fn line<C: Element, T: Term<C>>(isa: Isa, rows: [*const C; 2], len: usize) -> C {
    // SAFETY: The rows have `len` elements.
    unsafe {
        match const { C::DTYPE } {
            DType::F32 => in_lanes::<C, T, 16>(isa, rows, len),
            DType::F64 | DType::Complex32 | DType::Complex64 => in_lanes::<C, T, 8>(isa, rows, len),
            // The compiler reorders integer operations by itself.
            _ => in_order::<C, T>(isa, T::Monoid::identity(), rows, 0, len),
        }
    }
}

/// # Safety
/// The rows have `end` elements.
#[inline(always)]
unsafe fn in_order<C: Element, T: Term<C>>(isa: Isa, mut total: C, rows: [*const C; 2], start: usize, end: usize) -> C {
    for n in start..end {
        // SAFETY: The rows have `end` elements, and `n` is below that.
        total = unsafe { T::step(isa, total, rows, n) };
    }
    total
}

/// Keeps four vectors of `V` totals, whatever the level, to hide the latency of each step.
///
/// # Safety
/// The rows have `len` elements.
#[inline(always)]
unsafe fn in_lanes<C: Element, T: Term<C>, const V: usize>(isa: Isa, rows: [*const C; 2], len: usize) -> C {
    let (identity, combine) = (
        T::Monoid::identity(),
        #[inline(always)]
        |a, b| T::Monoid::combine(isa, a, b),
    );
    // SAFETY: The rows have `len` elements, and every position is below that.
    unsafe {
        if len < V {
            return in_order::<C, T>(isa, identity, rows, 0, len);
        }
        let (mut a, mut n) = ([identity; V], 0);
        if len >= 4 * V {
            let (mut b, mut c, mut d) = (a, a, a);
            while n + 4 * V <= len {
                for lane in 0..V {
                    a[lane] = T::step(isa, a[lane], rows, n + lane);
                    b[lane] = T::step(isa, b[lane], rows, n + V + lane);
                    c[lane] = T::step(isa, c[lane], rows, n + 2 * V + lane);
                    d[lane] = T::step(isa, d[lane], rows, n + 3 * V + lane);
                }
                n += 4 * V;
            }
            for lane in 0..V {
                a[lane] = combine(combine(a[lane], b[lane]), combine(c[lane], d[lane]));
            }
        }
        while n + V <= len {
            for (lane, total) in a.iter_mut().enumerate() {
                *total = T::step(isa, *total, rows, n + lane);
            }
            n += V;
        }
        in_order::<C, T>(isa, horizontal::<C, T::Monoid, V>(isa, a), rows, n, len)
    }
}

/// Combines the lanes of a vector.
#[inline(always)]
pub(crate) fn horizontal<C: Element, M: Monoid<C>, const V: usize>(isa: Isa, lanes: [C; V]) -> C {
    // Seeing the halving, the compiler would split the loop that fills the lanes into narrower vectors.
    halved::<C, M, V>(isa, std::hint::black_box(lanes))
}

#[inline(always)]
fn halved<C: Element, M: Monoid<C>, const V: usize>(isa: Isa, mut lanes: [C; V]) -> C {
    let mut width = V / 2;
    while width > 0 {
        for lane in 0..width {
            lanes[lane] = M::combine(isa, lanes[lane], lanes[lane + width]);
        }
        width /= 2;
    }
    lanes[0]
}

/// A vector of `V` totals for each of four rows, and the number of elements of each that are in those.
///
/// # Safety
/// The rows have `cols` elements.
#[inline(always)]
unsafe fn in_vectors<C: Element, T: Term<C>, const V: usize>(
    isa: Isa,
    lines: [[*const C; 2]; 4],
    cols: usize,
) -> ([[C; V]; 4], usize) {
    let ([mut a, mut b, mut c, mut d], mut n) = ([[T::Monoid::identity(); V]; 4], 0);
    while n + V <= cols {
        for lane in 0..V {
            // SAFETY: The position is below `cols`.
            unsafe {
                a[lane] = T::step(isa, a[lane], lines[0], n + lane);
                b[lane] = T::step(isa, b[lane], lines[1], n + lane);
                c[lane] = T::step(isa, c[lane], lines[2], n + lane);
                d[lane] = T::step(isa, d[lane], lines[3], n + lane);
            }
        }
        n += V;
    }
    ([a, b, c, d], n)
}

/// The values of four rows, given a vector of totals for the first `n` elements of each.
///
/// # Safety
/// The rows have `cols` elements.
#[inline(always)]
unsafe fn finished<C: Element, T: Term<C>, const V: usize>(
    isa: Isa,
    vectors: [[C; V]; 4],
    lines: [[*const C; 2]; 4],
    mut n: usize,
    cols: usize,
) -> [C; 4] {
    let mut values = [T::Monoid::identity(); 4];
    for own in 0..4 {
        values[own] = halved::<C, T::Monoid, V>(isa, vectors[own]);
    }
    while n < cols {
        for own in 0..4 {
            // SAFETY: The row has an `n`th element.
            values[own] = unsafe { T::step(isa, values[own], lines[own], n) };
        }
        n += 1;
    }
    values
}

/// Folds a row from each quarter of the block at a time, with one vector of `V` totals for each.
///
/// # Safety
/// The block is valid and not empty, and `totals` has an accumulator for each of its rows.
#[inline(always)]
unsafe fn abreast<C: Element, T: Term<C>, const V: usize>(isa: Isa, folding: &Folding, totals: *mut C) {
    let (Folding { cols, rows, .. }, quarter) = (*folding, folding.rows.div_ceil(4));
    for first in 0..quarter {
        let row = |n: usize| folding.row::<C>((first + n * quarter).min(rows - 1));
        let lines = [row(0), row(1), row(2), row(3)];
        // SAFETY: Each line is a row of the block, with `cols` elements, and each row has an accumulator.
        unsafe {
            let (vectors, n) = in_vectors::<C, T, V>(isa, lines, cols);
            let values = finished::<C, T, V>(isa, std::hint::black_box(vectors), lines, n, cols);
            for (own, value) in values.into_iter().enumerate() {
                if first + own * quarter < rows {
                    folding.keep::<C, T>(isa, totals.add(first + own * quarter), value);
                }
            }
        }
    }
}

impl Folding {
    #[inline(always)]
    pub(crate) fn row<C>(&self, row: usize) -> [*const C; 2] {
        [self.sources[0].at(0, row).cast(), self.sources[1].at(0, row).cast()]
    }

    /// Gives an accumulator the value of its row.
    ///
    /// # Safety
    /// `total` is an accumulator, which is initialised unless the folding is fresh.
    #[inline(always)]
    unsafe fn keep<C: Element, T: Term<C>>(&self, isa: Isa, total: *mut C, value: C) {
        // SAFETY: The accumulator is valid, and is initialised unless it is fresh.
        unsafe { *total = if self.fresh { value } else { T::Monoid::combine(isa, *total, value) } }
    }

    /// Runs a loop with the accumulators, of `size` bytes each, as its exclusive memory.
    ///
    /// # Safety
    /// As for [`Fold::fold`], with accumulators of that size, and `kernel` is a loop over this block.
    #[inline(always)]
    pub(crate) unsafe fn run<K: Compiled>(&self, level: Level, kernel: &K, size: usize) {
        let count = if self.direction == Direction::Across { self.rows } else { self.cols };
        // SAFETY: Each row or column has an accumulator of `size` bytes, which nothing else uses.
        unsafe {
            let accumulators = std::slice::from_raw_parts_mut(self.accumulators.cast(), count * size);
            level.run_into(kernel, [accumulators, &mut [], &mut [], &mut []]);
        }
    }
}

pub(super) struct Across<'a, C, T>(pub &'a Folding, pub PhantomData<(C, T)>);

impl<C: Element, T: Term<C>> Compiled for Across<'_, C, T> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [totals, ..]: [*mut u8; 4]) {
        let (folding, totals) = (*self.0, totals.cast::<C>());
        // SAFETY: The block's rows have `cols` elements, and `totals` has an accumulator for each row.
        unsafe {
            match const { C::DTYPE } {
                DType::F32 if folding.abreast => abreast::<C, T, 16>(L::ISA, &folding, totals),
                DType::F64 if folding.abreast => abreast::<C, T, 8>(L::ISA, &folding, totals),
                _ => {
                    for row in 0..folding.rows {
                        let value = line::<C, T>(L::ISA, folding.row(row), folding.cols);
                        folding.keep::<C, T>(L::ISA, totals.add(row), value);
                    }
                }
            }
        }
    }
}

/// Folds brief rows across, four at a time. With AVX-512, the compiler would join their vectors and part them again.
pub(super) struct Brief<'a, C, T>(pub &'a Folding, pub Level, pub PhantomData<(C, T)>);

impl<C: Element, T: Term<C>> Brief<'_, C, T> {
    /// The values of a row and of the three that follow it at these distances.
    ///
    /// # Safety
    /// They are all rows of the block.
    #[inline(always)]
    unsafe fn four(isa: Isa, first: [*const C; 2], steps: [isize; 2], cols: usize) -> [C; 4] {
        let after =
            |line: [*const C; 2]| [line[0].wrapping_byte_offset(steps[0]), line[1].wrapping_byte_offset(steps[1])];
        let lines = [first, after(first), after(after(first)), after(after(after(first)))];
        // SAFETY: Each line has `cols` elements.
        unsafe {
            let (vectors, n) = in_vectors::<C, T, 4>(isa, lines, cols);
            finished::<C, T, 4>(isa, vectors, lines, n, cols)
        }
    }
}

impl<C: Element, T: Term<C>> Compiled for Brief<'_, C, T> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let (folding @ Folding { sources, cols, rows, .. }, isa) = (*self.0, self.1.isa::<L>());
        let (totals, whole) = (folding.accumulators.cast::<C>(), rows / 4 * 4);
        // SAFETY: The rows are in the block, and each has an accumulator.
        unsafe {
            for first in 0..rows / 4 {
                let values = Self::four(isa, folding.row(4 * first), [sources[0].row, sources[1].row], cols);
                for (own, value) in values.into_iter().enumerate() {
                    folding.keep::<C, T>(isa, totals.add(4 * first + own), value);
                }
            }
            for row in whole..rows {
                folding.keep::<C, T>(isa, totals.add(row), Self::four(isa, folding.row(row), [0; 2], cols)[0]);
            }
        }
    }
}

pub(super) struct Down<'a, C, T>(pub &'a Folding, pub PhantomData<(C, T)>);

impl<C: Element, T: Term<C>> Compiled for Down<'_, C, T> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [totals, ..]: [*mut u8; 4]) {
        let (folding, totals) = (*self.0, totals.cast::<C>());
        let Folding { cols, rows, .. } = folding;
        // SAFETY: The block's rows have `cols` elements, and `totals` has an accumulator for each column.
        unsafe {
            if folding.fresh {
                (0..cols).for_each(|col| *totals.add(col) = T::Monoid::identity());
            }
            // Four rows at a time also load and store the totals a quarter as often.
            for first in 0..rows / 4 {
                let row = |quarter: usize| folding.row(first + quarter * (rows / 4));
                let (a, b, c, d) = (row(0), row(1), row(2), row(3));
                for col in 0..cols {
                    let total = T::step(L::ISA, T::step(L::ISA, *totals.add(col), a, col), b, col);
                    *totals.add(col) = T::step(L::ISA, T::step(L::ISA, total, c, col), d, col);
                }
            }
            for row in rows / 4 * 4..rows {
                let row = folding.row(row);
                for col in 0..cols {
                    *totals.add(col) = T::step(L::ISA, *totals.add(col), row, col);
                }
            }
        }
    }
}

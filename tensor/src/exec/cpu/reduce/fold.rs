//! The vector loops of reductions. They are compiled once for each operation and type, not for each body.
//!
//! Main memory serves four distant places at once faster than one, and faster than it follows prefetches. So
//! the loops read a row from each quarter of a block together.

use std::marker::PhantomData;

use super::combine::{By, Combine, combiner};
use crate::base::{DType, Element};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::ir::formula::{Operator, Reducer};
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Max, Min, Monoid, Sum};
use crate::plan::cpu::reduce::BRIEF;
use crate::plan::target::Level;

/// Which way a block is folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Each row into one accumulator.
    Across,
    /// Each column into one accumulator.
    Down,
}

/// A block of values to fold into accumulators.
#[derive(Clone, Copy)]
pub struct Folding {
    pub(crate) direction: Direction,
    /// The values, as dense rows. A product has two factors, and the second may be constant along a row.
    pub(crate) sources: [Grid; 2],
    pub(crate) cols: usize,
    pub(crate) rows: usize,
    pub(crate) accumulators: *mut u8,
    /// Whether the accumulators are yet to be initialised.
    pub(crate) fresh: bool,
    /// The reduced index's value at the corner.
    pub(crate) position: i64,
    /// Whether rows that are folded across are read four at a time. That changes the order of their values.
    pub(crate) abreast: bool,
}

/// A reduction, with its type erased.
pub trait Fold: Sync {
    /// # Safety
    /// The block is valid and not empty, and there is an accumulator for each of its rows or columns.
    unsafe fn fold(&self, level: Level, folding: &Folding);

    /// Combines `count` accumulators with those of later values.
    ///
    /// # Safety
    /// Both lists are initialised, and they do not overlap.
    unsafe fn merge(&self, level: Level, earlier: *mut u8, later: *mut u8, count: usize) {
        let sources = [Grid::rows(later, 0, 0); 2];
        let folding = Folding {
            direction: Direction::Down,
            sources,
            cols: count,
            rows: 1,
            accumulators: earlier,
            fresh: false,
            position: 0,
            abreast: false,
        };
        // SAFETY: `later` is one row of `count` results, which `plain` folds, and `earlier` has a total for each.
        unsafe { self.plain().fold(level, &folding) }
    }

    /// The same reduction, for the planner.
    fn reducer(&self) -> Reducer;

    /// The reduction of this one's results.
    fn plain(&self) -> &dyn Fold;

    /// Its operator, if values may have to be taken in their logical order: a product of floats, or under overflow
    /// checks, a sum or a product of integers.
    fn in_order(&self) -> Option<&'static dyn Combine> {
        None
    }
}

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
struct Absorbed<M>(M);
/// The product of two rows.
pub(crate) enum Times {}
/// The product of a row and a constant.
enum Scaled {}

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
        let (lines, [mut a, mut b, mut c, mut d]) = ([row(0), row(1), row(2), row(3)], [[T::Monoid::identity(); V]; 4]);
        let mut n = 0;
        // SAFETY: Each line is a row of the block, with `cols` elements, and each row has an accumulator.
        unsafe {
            while n + V <= cols {
                for lane in 0..V {
                    a[lane] = T::step(isa, a[lane], lines[0], n + lane);
                    b[lane] = T::step(isa, b[lane], lines[1], n + lane);
                    c[lane] = T::step(isa, c[lane], lines[2], n + lane);
                    d[lane] = T::step(isa, d[lane], lines[3], n + lane);
                }
                n += V;
            }
            let values = finished::<C, T, V>(isa, std::hint::black_box([a, b, c, d]), lines, n, cols);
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

struct Across<'a, C, T>(&'a Folding, PhantomData<(C, T)>);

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

/// Folds [`BRIEF`] rows across, four at a time. With AVX-512, the compiler would join their vectors and part them again.
struct Brief<'a, C, T>(&'a Folding, Level, PhantomData<(C, T)>);

impl<C: Element, T: Term<C>> Brief<'_, C, T> {
    /// The values of a row and of the three that follow it at these distances.
    ///
    /// # Safety
    /// They are all rows of the block.
    #[inline(always)]
    unsafe fn four(isa: Isa, first: [*const C; 2], steps: [isize; 2], cols: usize) -> [C; 4] {
        let after =
            |line: [*const C; 2]| [line[0].wrapping_byte_offset(steps[0]), line[1].wrapping_byte_offset(steps[1])];
        let (second, [mut a, mut b, mut c, mut d]) = (after(first), [[T::Monoid::identity(); 4]; 4]);
        let (lines, mut n) = ([first, second, after(second), after(after(second))], 0);
        // SAFETY: Each line has `cols` elements.
        unsafe {
            while n + 4 <= cols {
                for lane in 0..4 {
                    a[lane] = T::step(isa, a[lane], lines[0], n + lane);
                    b[lane] = T::step(isa, b[lane], lines[1], n + lane);
                    c[lane] = T::step(isa, c[lane], lines[2], n + lane);
                    d[lane] = T::step(isa, d[lane], lines[3], n + lane);
                }
                n += 4;
            }
            finished::<C, T, 4>(isa, [a, b, c, d], lines, n, cols)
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

struct Down<'a, C, T>(&'a Folding, PhantomData<(C, T)>);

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

/// The reduction of `C` by the term `T`.
pub(crate) struct Folder<C, T>(PhantomData<fn() -> (C, T)>);

impl<C: Element, T: Term<C>> Folder<C, T> {
    /// # Safety
    /// As for [`Fold::fold`].
    unsafe fn run(level: Level, folding: &Folding) {
        // SAFETY: The block is valid and not empty, and has an accumulator of `C` for each result of its direction.
        unsafe {
            match folding.direction {
                Direction::Across
                    if const { matches!(C::DTYPE, DType::F32 | DType::F64) }
                        && folding.abreast
                        && folding.cols < BRIEF.end =>
                {
                    level.run_scalar(&Brief::<C, T>(folding, level, PhantomData))
                }
                Direction::Across => folding.run(level, &Across::<C, T>(folding, PhantomData), size_of::<C>()),
                Direction::Down => folding.run(level, &Down::<C, T>(folding, PhantomData), size_of::<C>()),
            }
        }
    }
}

macro_rules! folders {
    ($([$($generics:tt)*] $term:ty, $monoid:ty, |$level:ident, $folding:ident| $fold:expr;)*) => {$(
        impl<$($generics)*> Fold for Folder<C, $term> {
            unsafe fn fold(&self, $level: Level, $folding: &Folding) {
                // SAFETY: The block is valid and not empty, and has an accumulator of `C` for each result.
                unsafe { $fold }
            }

            fn reducer(&self) -> Reducer {
                <$monoid as Monoid<C>>::reducer()
            }

            fn plain(&self) -> &dyn Fold {
                &Folder::<C, Plain<$monoid>>(PhantomData)
            }

            fn in_order(&self) -> Option<&'static dyn Combine> {
                if const { <$monoid as Monoid<C>>::OPERATOR.keeps_order(C::DTYPE, true) } {
                    Some(combiner::<C, By<$monoid>>())
                } else {
                    None
                }
            }
        }
    )*};
}

folders! {
    [C: Element, M: Monoid<C>] Plain<M>, M, |level, folding| Self::run(level, folding);
    [C: Element, M: Monoid<C>] Absorbed<M>, M, |level, folding| Self::run(level, folding);
    [C: Arithmetic] Times, Sum, |level, folding| match folding.sources[1].col {
        0 => folding.run(level, &Down::<C, Scaled>(folding, PhantomData), size_of::<C>()),
        _ => Self::run(level, folding),
    };
}

/// The reduction of `C` by the monoid `M`. The commonest are compiled once, in the library.
#[inline]
pub fn shared_folder<C: Element, M: Monoid<C>>() -> &'static dyn Fold {
    static SINGLE: [&dyn Fold; 3] = [folder::<f32, Sum>(), folder::<f32, Min>(), folder::<f32, Max>()];
    static DOUBLE: [&dyn Fold; 3] = [folder::<f64, Sum>(), folder::<f64, Min>(), folder::<f64, Max>()];
    if const { matches!((C::DTYPE, M::OPERATOR), (DType::F32 | DType::F64, Operator::Sum | Operator::Min | Operator::Max)) }
    {
        let operator =
            const { matches!(M::OPERATOR, Operator::Min) as usize + 2 * matches!(M::OPERATOR, Operator::Max) as usize };
        (if const { matches!(C::DTYPE, DType::F32) } { &SINGLE } else { &DOUBLE })[operator]
    } else {
        folder::<C, M>()
    }
}

/// The same, compiled where it is used.
#[inline]
pub(crate) const fn folder<C: Element, M: Monoid<C>>() -> &'static dyn Fold {
    if const { M::TRANSFORMS } { &Folder::<C, Absorbed<M>>(PhantomData) } else { &Folder::<C, Plain<M>>(PhantomData) }
}

/// The sum of the products of two factors.
pub(crate) const fn dot_folder<C: Arithmetic>() -> &'static dyn Fold {
    &Folder::<C, Times>(PhantomData)
}

//! The direct forms that `comprehend!` writes, and what they know of a call.

use super::scatter::{Ledger, Scatterer};
use crate::base::Element;
use crate::exec::cpu::body::context::{Context, Report, Whole};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::stream::Types;
use crate::exec::cpu::body::table::Table;
use crate::ir::fault::Fault;
use crate::ir::ranges::{Extent, Span};
use crate::ir::view::View;
use crate::plan::buffer::{Buffer, axis_at};
use crate::plan::direct::{BAND, STRIP, Variant};
use crate::plan::target::Level;

/// Runs an `#[inline(always)]` closure, compiled for the level.
///
/// # Safety
/// The closure may be called with this argument.
#[inline(always)]
pub(crate) unsafe fn inlined<A, F: Fn(&Context, &A) + Copy>(
    level: Level,
    function: &F,
    argument: &A,
) -> Result<(), Fault> {
    struct Call<'a, A, F>(&'a F, &'a A, *mut Report, Level);

    impl<A, F: Fn(&Context, &A) + Copy> Compiled for Call<'_, A, F> {
        #[inline(always)]
        unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
            // A copy of what it captures is known to stay as it is.
            let (context, function) = (Context::new(self.3.isa::<L>()), *self.0);
            function(&context, self.1);
            // SAFETY: The report outlives the call.
            context.close(unsafe { &mut *self.2 });
        }
    }

    let mut report = Report::default();
    // SAFETY: The loop only calls the closure.
    unsafe { level.run_scalar(&Call(function, argument, &raw mut report, level)) };
    report.check()
}

/// A compiled direct form, with its types erased.
pub trait DirectNest: Sync {
    /// # Safety
    /// The frame is of the call that the form was written for, whose ranges are solved, and none of its statement's
    /// is empty. What it reads has been written, and no other thread uses what it writes. Its variant was planned
    /// for these operands and this level.
    unsafe fn run(&self, level: Level, frame: &Frame<'_>, report: &mut Report);
}

impl dyn DirectNest + '_ {
    /// # Safety
    /// As for [`DirectNest::run`].
    #[inline]
    pub(crate) unsafe fn try_run(&self, level: Level, frame: &Frame<'_>) -> Result<(), Fault> {
        let mut report = Report::default();
        // SAFETY: The frame is the form's own.
        unsafe { self.run(level, frame, &mut report) };
        report.check()
    }
}

/// A direct form. The first closure is given the length that its short loops are unrolled for, which is one of the bits
/// of `LENS`, or else zero. The second runs in strips or as a wavefront, if there are `LANES`.
pub struct Nested<F, G, const LENS: u8, const LANES: bool>(F, G);

impl<F, G, const LENS: u8, const LANES: bool> Nested<F, G, LENS, LANES>
where
    F: Fn(&Context, &Frame<'_>, usize) + Copy + Sync,
    G: Fn(&Context, &Frame<'_>, usize) + Copy + Sync,
{
    /// Both must be `#[inline(always)]` closures. They return at a subscript that lands nowhere.
    #[inline(always)]
    pub fn new(plain: F, lanewise: G) -> Self {
        Self(plain, lanewise)
    }
}

/// A closure, with the constant for its last argument.
struct Given<'a, F, const SHORT: usize>(&'a F, &'a Frame<'a>, *mut Report, Level);

impl<F: Fn(&Context, &Frame<'_>, usize) + Copy, const SHORT: usize> Compiled for Given<'_, F, SHORT> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        // A copy of what it captures is known to stay as it is.
        let (context, function) = (Context::new(self.3.isa::<L>()), *self.0);
        let short = match self.1.variant {
            Variant::Unrolled(len) if cfg!(debug_assertions) => len,
            _ => SHORT,
        };
        function(&context, self.1, short);
        // SAFETY: The report outlives the call.
        context.close(unsafe { &mut *self.2 });
    }
}

impl<F, G, const LENS: u8, const LANES: bool> DirectNest for Nested<F, G, LENS, LANES>
where
    F: Fn(&Context, &Frame<'_>, usize) + Copy + Sync,
    G: Fn(&Context, &Frame<'_>, usize) + Copy + Sync,
{
    unsafe fn run(&self, level: Level, frame: &Frame<'_>, report: &mut Report) {
        let report = std::ptr::from_mut(report);
        // SAFETY: The frame is the closures' own, and has a variant only if the level does.
        unsafe {
            macro_rules! dispatch {
                ($($len:literal)*) => {
                    $(if const { LENS >> $len & 1 == 1 && !cfg!(debug_assertions) } && matches!(frame.variant, Variant::Unrolled($len)) {
                        Level::run_variant(&Given::<F, $len>(&self.0, frame, report, level));
                    } else)* if const { LANES } && matches!(frame.variant, Variant::Lanewise | Variant::Wavefront) {
                        Level::run_variant(&Given::<G, 1>(&self.1, frame, report, level));
                    } else {
                        level.run_scalar(&Given::<F, 0>(&self.0, frame, report, level));
                    }
                };
            }
            // A debug build would gain nothing from a copy for each length.
            dispatch!(1 2 3 4);
        }
    }
}

/// The operands and the ranges of one run of a direct form.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) borrowed: &'a [View<'a>],
    /// The first element of each operand.
    pub(crate) addresses: &'a [*mut u8],
    /// The planned layouts, if there are any, which say what holds only a chunk.
    pub(crate) buffers: &'a [Buffer],
    /// Each index's range: the whole, the current chunk, and the part of that to run.
    pub(crate) whole: &'a [Span],
    pub(crate) chunk: &'a [Span],
    pub(crate) part: &'a [Span],
    pub(crate) variant: Variant,
    pub(crate) ledger: &'a Ledger,
    /// Whether it is a fault for a sum or a product of integers to overflow.
    pub checks: bool,
}

// SAFETY: It only holds addresses. Threads are given parts of an index whose values have their own elements.
unsafe impl Sync for Frame<'_> {}

/// Each unsafe function needs numbers, ranks and types that are those of the frame's program.
impl<'a> Frame<'a> {
    /// The first value of an index to run, and the one after the last.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn range(&self, index: usize) -> (i64, i64) {
        // SAFETY: There is a span for each index.
        let span = unsafe { self.part.get_unchecked(index) };
        (span.start, span.end())
    }

    /// The same for a reduction, which threads never share.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn whole_range(&self, index: usize) -> (i64, i64) {
        // SAFETY: There is a span for each index.
        let span = unsafe { self.bounds(index) };
        (span.start, span.end())
    }

    /// The whole range of an index.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn bounds(&self, index: usize) -> Span {
        // SAFETY: There is a span for each index.
        unsafe { *self.whole.get_unchecked(index) }
    }

    /// An operand of the caller's.
    ///
    /// # Safety
    /// The program borrows this operand, which has these types and `N` axes.
    #[inline(always)]
    pub unsafe fn borrowed<S, C, const N: usize>(&self, _: Types<S, C>, operand: usize) -> Table<S, C, N> {
        let mut axes = [Extent { span: Span::default(), stride: 0 }; N];
        // SAFETY: The operand exists, and has `N` axes.
        unsafe {
            let View { first, shape, strides, .. } = *self.borrowed.get_unchecked(operand);
            let mut axis = 0;
            while axis < N {
                axes[axis].span.len = *shape.as_ptr().add(axis);
                axes[axis].stride = (*strides.as_ptr().add(axis)).wrapping_mul(size_of::<S>() as isize);
                axis += 1;
            }
            Table::new(first, operand, axes)
        }
    }

    /// One of the program's, which is dense over these indices, with one of its axes outermost.
    ///
    /// # Safety
    /// The program owns this operand, which has these types, these indices as its axes, and that layout.
    #[inline(always)]
    pub unsafe fn owned<S, C, const N: usize>(
        &self,
        _: Types<S, C>,
        operand: usize,
        indices: [usize; N],
        outermost: usize,
    ) -> Table<S, C, N> {
        let chunked = self.buffers.get(operand).map_or(0, |own| own.chunked);
        let (mut axes, mut stride, mut place) = ([Extent { span: Span::default(), stride: 0 }; N], size_of::<S>(), N);
        // SAFETY: The operand and the indices exist.
        unsafe {
            while place > 0 {
                place -= 1;
                let axis = axis_at(place, outermost);
                let held = if chunked >> axis & 1 == 1 { self.chunk } else { self.whole };
                axes[axis] = Extent { span: *held.as_ptr().add(indices[axis]), stride: stride as isize };
                stride = stride.wrapping_mul(axes[axis].span.len);
            }
            Table::new(*self.addresses.get_unchecked(operand), operand, axes)
        }
    }

    /// What applies values to a destination, in rows along an index or else one at a time.
    ///
    /// # Safety
    /// The program has any such index.
    #[inline(always)]
    pub unsafe fn scatterer<O, S: Element, C, const N: usize>(
        &self,
        table: &Table<S, C, N>,
        along: Option<usize>,
    ) -> Scatterer<'a, O, S, C> {
        // SAFETY: There is a span for each index.
        let len = if let Some(index) = along { unsafe { self.part.get_unchecked(index) }.len } else { 1 };
        Scatterer::new(table.element(0), len, self.ledger)
    }
}

/// The range of a short index, as a constant in a variant that is unrolled for a length.
#[inline(always)]
pub fn unrolled(range: (i64, i64), len: usize) -> (i64, i64) {
    if len == 0 { range } else { (0, len as i64) }
}

/// The number of lanes in the strip from `start` on. It has them all, unless it `is_limited`.
#[inline(always)]
pub fn strip(start: i64, end: i64, is_limited: bool) -> usize {
    let left = end.wrapping_sub(start) as usize;
    if left < STRIP || !is_limited { left } else { STRIP }
}

/// The part of a range where `sign * index + Σ coefficient · value < limit`. If it is empty, it may end before it starts.
/// Each value is that of an index, and so can be negated.
#[cfg_attr(not(unoptimised), inline(always))]
pub fn below((start, end): (i64, i64), sign: i64, terms: &[(i64, i64)], limit: i128) -> (i64, i64) {
    // This is the first value that passes, or else the first that fails.
    let (constant, direction) = if sign < 0 { (1 - limit, 1) } else { (limit, -1) };
    let (mut edge, mut overflows) = (constant as i64, i64::try_from(constant).is_err());
    for &(coefficient, value) in terms {
        let (term, is_large) = (direction * coefficient).overflowing_mul(value);
        let (sum, wraps) = edge.overflowing_add(term);
        (edge, overflows) = (sum, overflows || (is_large && coefficient.abs() > 1) || wraps);
    }
    if overflows {
        crate::base::hint::cold_call();
        let mut wide = constant;
        for &(coefficient, value) in terms {
            wide += i128::from(direction * coefficient) * i128::from(value);
        }
        edge = wide.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    }
    match sign {
        1 => (start, end.min(edge)),
        -1 => (start.max(edge), end),
        _ => (start, if edge > 0 { end } else { start }),
    }
}

/// An integer that moves a subscript. One that is no `i64` leaves it outside every axis.
#[inline(always)]
pub fn saturated<I: Whole>(value: I) -> i64 {
    let wide: i64 = I::convert(value);
    if I::of_i64(wide) == value && (wide < 0) == (value < I::ZERO) { wide } else { i64::MIN }
}

/// The fronts of a wavefront that have an interior step in each row of a whole band, given the interior rows and columns.
#[inline(always)]
pub fn whole_fronts(rows: (usize, usize), columns: (usize, usize), skew: i64) -> std::ops::Range<i64> {
    if rows == (0, BAND) { columns.0 as i64 + skew * (BAND as i64 - 1)..columns.1 as i64 } else { 0..0 }
}

/// Those of a band's `rows` that have a step on a front, where each is `width` long and starts `skew` fronts after the last.
#[inline(always)]
pub fn front(number: i64, skew: i64, rows: i64, width: i64) -> std::ops::Range<i64> {
    (number - width + skew).max(0) / skew..rows.min(number / skew + 1)
}

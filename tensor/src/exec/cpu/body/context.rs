//! What a running body can see of its loop, and how it reports a fault.
//!
//! A branch out of a loop would stop it vectorising. So a body that meets a fault sets a bit, goes on
//! with a harmless value, and the loop's executor looks at the bits afterwards.

use std::cell::Cell;
use std::mem::MaybeUninit;

use crate::base::{DType, Element};
use crate::ir::fault::{Fault, Miss};
use crate::math::Isa;
use crate::math::methods::Integer;

const TOTAL_OVERFLOW: u32 = 1 << 27;
const DIVIDE_BY_ZERO: u32 = 1 << 28;
const OVERFLOW: u32 = 1 << 29;
const NO_CANDIDATE: u32 = 1 << 30;
const OUTSIDE: u32 = 1 << 31;
/// The axis of a miss that is in time, and not in space.
const UNFINISHED: usize = usize::MAX;
const FAULTS: u32 = !(TOTAL_OVERFLOW - 1);

/// What can be widened to an index.
#[diagnostic::on_unimplemented(
    message = "subscripts, ranges and what an index is compared with are integers, and `{Self}` is not one",
    note = "convert it with `as i64`, or the index with `as f64`"
)]
pub trait Whole: Element + PartialOrd {}

#[diagnostic::do_not_recommend]
impl<I: Integer> Whole for I {}

/// The first argument of every body.
pub struct Context {
    /// The instructions that the loop is compiled for.
    pub isa: Isa,
    /// The faults, above one bit for each conditional load that was reached.
    flags: Cell<u32>,
    /// The first, once `OUTSIDE` is raised.
    miss: Cell<MaybeUninit<Miss>>,
}

impl Context {
    /// A context with nothing to report.
    #[inline(always)]
    pub fn new(isa: Isa) -> Self {
        Self { isa, flags: Cell::new(0), miss: Cell::new(MaybeUninit::uninit()) }
    }

    /// The same, with the loads that a report has as reached. A loop that knew of none would store their bits where it
    /// should `or` them in, and would then not vectorise.
    #[inline(always)]
    pub(crate) fn after(isa: Isa, report: &Report) -> Self {
        Self { flags: Cell::new(report.flags & !FAULTS), ..Self::new(isa) }
    }

    /// The same where every load is inside its operand. They all count as reached, so no loop has to note that.
    #[inline(always)]
    pub(crate) fn unguarded(isa: Isa) -> Self {
        Self { flags: Cell::new(!FAULTS), ..Self::new(isa) }
    }

    #[inline(always)]
    fn raise(&self, flag: u32, condition: bool) {
        self.flags.set(self.flags.get() | if condition { flag } else { 0 });
    }

    /// Whether there has been no fault. Loops in a body test it, since they may never end otherwise.
    #[inline(always)]
    pub fn sound(&self) -> bool {
        self.flags.get() & FAULTS == 0
    }

    /// Notes that the stage's `n`th conditional load, of at most 27, is used.
    #[inline(always)]
    pub fn reach<C>(&self, n: u32, value: C) -> C {
        self.raise(1 << n, true);
        value
    }

    /// The conditional loads that have been used since this was last called, as bits.
    #[inline(always)]
    pub fn take_reached(&self) -> u32 {
        self.flags.replace(self.flags.get() & FAULTS) & !FAULTS
    }

    /// A context for what is evaluated before it is known to be reached, as the right side of `&&` may be. That looks
    /// nothing up.
    #[inline(always)]
    pub fn aside(&self) -> Self {
        Self::new(self.isa)
    }

    /// Joins the sides of `&&` or `||` with no branch. What the right has told its context counts only if the left does not
    /// decide.
    #[inline(always)]
    pub fn join(&self, is_and: bool, left: bool, right: bool, aside: &Self) -> bool {
        self.raise(aside.flags.get(), left == is_and);
        if is_and { left & right } else { left | right }
    }

    /// Passes on a divisor, unless it is an integer zero.
    #[inline(always)]
    pub fn divisor<C: Element>(&self, value: C) -> C {
        let zero = const { C::DTYPE.is_integer() } && value == C::ZERO;
        self.raise(DIVIDE_BY_ZERO, zero);
        if zero { C::ONE } else { value }
    }

    /// Prepares the operands of `/`. A complex division squares its divisor, so both sides are first
    /// scaled by a power of two that keeps the square in range.
    #[inline(always)]
    pub fn quotient<A: Element, B: Element>(&self, dividend: A, divisor: B) -> (A, B) {
        if !const { matches!(B::DTYPE, DType::Complex32 | DType::Complex64) } {
            return (dividend, self.divisor(divisor));
        }
        let wide: num_complex::Complex<f64> = B::convert(divisor);
        let exponent = (wide.re.abs().max(wide.im.abs()).to_bits() >> 52).clamp(1, 2045);
        let scale = f64::from_bits((2046 - exponent) << 52);
        let scaled = A::convert::<num_complex::Complex<f64>>(dividend) * scale;
        (A::of_parts(scaled.re, scaled.im), B::of_parts(wide.re * scale, wide.im * scale))
    }

    /// Passes on the result of an `overflowing_` operation on indices.
    #[inline(always)]
    pub fn exact(&self, (value, overflowed): (i64, bool)) -> i64 {
        self.raise(OVERFLOW, overflowed);
        value
    }

    /// Adds indices. The signs show an overflow, since `overflowing_add` would keep a loop from vectorising.
    #[inline(always)]
    pub fn sum(&self, left: i64, right: i64) -> i64 {
        let sum = left.wrapping_add(right);
        self.exact((sum, (sum ^ left) & (sum ^ right) < 0))
    }

    /// Subtracts them likewise.
    #[inline(always)]
    pub fn difference(&self, left: i64, right: i64) -> i64 {
        let difference = left.wrapping_sub(right);
        self.exact((difference, (left ^ right) & (left ^ difference) < 0))
    }

    /// Notes whether a sum or a product has overflowed.
    #[inline(always)]
    pub fn total_overflows(&self, overflows: bool) {
        self.raise(TOTAL_OVERFLOW, overflows);
    }

    /// An integer as an index.
    #[inline(always)]
    pub fn widen<I: Whole>(&self, value: I) -> i64 {
        let wide: i64 = I::convert(value);
        self.exact((wide, (I::of_i64(wide) != value) | ((wide < 0) != (value < I::ZERO))))
    }

    /// Passes on the position that `argmin` or `argmax` found.
    #[inline(always)]
    pub fn found(&self, position: Option<i64>) -> i64 {
        self.raise(NO_CANDIDATE, position.is_none());
        position.unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn missed(&self, miss: Miss) {
        if self.sound() {
            // SAFETY: Nothing else refers to the cell's value. As a plain write, it would be given registers in every loop.
            unsafe { self.miss.as_ptr().write_volatile(MaybeUninit::new(miss)) };
            self.raise(OUTSIDE, true);
        }
    }

    /// Notes whether the read `text` of a recurrence is of a step that has run.
    #[inline(always)]
    pub fn finished(&self, text: &'static str, holds: bool) {
        if !holds {
            crate::base::hint::cold_path();
            self.missed(Miss { text, axis: UNFINISHED, ..Miss::default() });
        }
    }

    /// Forgets the faults so far, which a body met on values that stood in for a miss.
    #[inline(always)]
    pub fn retract(&self) {
        self.flags.set(0);
    }

    /// Adds what happened to `report`.
    #[inline(always)]
    pub(crate) fn close(self, report: &mut Report) {
        if self.flags.get() & !report.flags & OUTSIDE != 0 {
            // SAFETY: Only `missed` raises that flag, once it has written the miss.
            report.miss = unsafe { self.miss.get().assume_init() };
        }
        report.flags |= self.flags.get();
    }
}

/// What happened in one or more runs of a loop.
#[derive(Default)]
pub struct Report {
    flags: u32,
    miss: Miss,
}

impl Report {
    pub(crate) fn reached(&self, n: u32) -> bool {
        self.flags & 1 << n != 0
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Fault> {
        match self.flags & FAULTS {
            0 => Ok(()),
            flags if flags & OUTSIDE != 0 && self.miss.axis == UNFINISHED => Err(Fault::Unfinished(self.miss.text)),
            flags if flags & OUTSIDE != 0 => Err(Fault::Outside(self.miss)),
            flags if flags & OVERFLOW != 0 => Err(Fault::Overflow),
            flags if flags & NO_CANDIDATE != 0 => Err(Fault::NoCandidate),
            flags if flags & DIVIDE_BY_ZERO != 0 => Err(Fault::DivideByZero),
            _ => Err(Fault::TotalOverflow),
        }
    }
}

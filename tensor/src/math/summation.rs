//! Sums that take one value at a time, and stay accurate however many there are.

use std::marker::PhantomData;

use num_complex::Complex;

use super::Isa;
use super::methods::Arithmetic;
use super::monoid::Monoid;
use crate::base::{DType, Element};

/// The running result of the monoid `M`. A sum of floats has twice their precision: singles are added as doubles,
/// and doubles keep their rounding errors apart. Neither lengthens the chain of dependent additions.
#[repr(transparent)]
pub struct Total<C, M> {
    /// The result and its error; or the bits of a sum of singles, as doubles.
    pair: [C; 2],
    monoid: PhantomData<fn() -> M>,
}

impl<C: Copy, M> Clone for Total<C, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C: Copy, M> Copy for Total<C, M> {}

/// Knuth's two-sum: `a + b`, and what rounding took from it.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let taken = sum - a;
    (sum, (a - (sum - taken)) + (b - taken))
}

/// A sum with its error, which is NaN once the sum has been infinite.
#[inline(always)]
fn corrected(sum: f64, error: f64) -> f64 {
    if error.abs() > 0.0 { sum + error } else { sum }
}

impl<C: Element, M: Monoid<C>> Total<C, M> {
    const WIDENS: bool = M::OPERATOR.adds() && matches!(C::DTYPE, DType::F32 | DType::Complex32);
    const COMPENSATES: bool = M::OPERATOR.adds() && matches!(C::DTYPE, DType::F64 | DType::Complex64);

    #[inline(always)]
    fn of(pair: [C; 2]) -> Self {
        Self { pair, monoid: PhantomData }
    }

    /// Only if it `WIDENS`.
    #[inline(always)]
    fn of_wide(wide: Complex<f64>) -> Self {
        // SAFETY: Two singles, real or complex, take no more room than `wide`, and any bits are valid for them.
        Self::of(unsafe { (&raw const wide).cast::<[C; 2]>().read_unaligned() })
    }

    /// Only if it `WIDENS`.
    #[inline(always)]
    fn wide(self) -> Complex<f64> {
        let mut wide = Complex::ZERO;
        // SAFETY: Two singles, real or complex, take no more room than `wide`, and any bits are valid for that.
        unsafe { (&raw mut wide).cast::<[C; 2]>().write_unaligned(self.pair) };
        wide
    }

    /// The result of one value.
    #[inline(always)]
    pub fn new(first: C) -> Self {
        if Self::WIDENS { Self::of_wide(C::convert(first)) } else { Self::of([first, C::ZERO]) }
    }

    /// The result of none.
    #[inline(always)]
    pub fn empty() -> Self {
        Self::new(M::identity())
    }

    /// With one more value.
    #[inline(always)]
    pub fn with(self, isa: Isa, value: C) -> Self {
        let [result, error] = self.pair;
        if Self::WIDENS {
            Self::of_wide(self.wide() + C::convert::<Complex<f64>>(value))
        } else if Self::COMPENSATES {
            let parts = C::convert::<Complex<f64>>;
            let (sum, error, value) = (parts(result), parts(error), parts(value));
            let (re, im) = (two_sum(sum.re, value.re), two_sum(sum.im, value.im));
            Self::of([C::of_parts(re.0, im.0), C::of_parts(error.re + re.1, error.im + im.1)])
        } else {
            Self::of([M::combine(isa, result, value), error])
        }
    }

    /// Whether that would wrap.
    #[inline(always)]
    pub fn overflows(self, isa: Isa, value: C) -> bool {
        M::overflows(isa, self.pair[0], value)
    }

    /// The result.
    #[inline(always)]
    pub fn get(self) -> C {
        if Self::WIDENS {
            C::of_parts(self.wide().re, self.wide().im)
        } else if Self::COMPENSATES {
            let parts = C::convert::<Complex<f64>>;
            let (sum, error) = (parts(self.pair[0]), parts(self.pair[1]));
            C::of_parts(corrected(sum.re, error.re), corrected(sum.im, error.im))
        } else {
            self.pair[0]
        }
    }
}

/// A step of Kahan's summation: the new sum, and its error. Unlike a [`Total`], the sum is always the rounded
/// result, so it can stay in its tensor, and the error can be dropped at the end.
#[inline(always)]
pub(crate) fn kahan<C: Arithmetic>(isa: Isa, sum: C, error: C, value: C) -> (C, C) {
    let addend = value + error;
    let new = sum + addend;
    let lost = addend - (new - sum);
    (new, if C::is_finite(isa, lost) { lost } else { C::ZERO })
}

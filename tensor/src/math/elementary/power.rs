//! Powers and roots.

use super::Ieee;
use super::coefficients::CBRT;
use super::exponential::{Exponent, exp_pair_parts};
use super::ieee::select;
use super::logarithm::{decompose, ln_pair};
use super::pair::{Pair, residual};
use crate::math::Isa;

#[inline(always)]
fn is_whole<F: Ieee>(magnitude: F) -> bool {
    (magnitude >= F::WHOLE) | ((magnitude + F::WHOLE) - F::WHOLE == magnitude)
}

/// `x` to the power `y`.
#[inline(always)]
pub fn powf<F: Ieee>(isa: Isa, x: F, y: F) -> F {
    // Beyond this every power is 0, 1 or infinity, and a finite `y` keeps `±1` to an infinite power at 1.
    let limit = F::two_to(100);
    let (exponent, mantissa) = exp_pair_parts(isa, ln_pair(isa, x.abs()).times(isa, y.at_most(limit).at_least(-limit)));
    let magnitude = exponent.scale(mantissa);

    let whole = is_whole(y.abs());
    let odd = whole & !is_whole(y.abs() * F::HALF);
    let signed = select(odd, magnitude.copysign(x), magnitude);
    let real = select(!whole & (x < F::ZERO) & (x > -F::INFINITY), F::NAN, signed);
    select((y == F::ZERO) | (x == F::ONE), F::ONE, real)
}

/// The cube root.
#[inline(always)]
pub fn cbrt<F: Ieee>(isa: Isa, x: F) -> F {
    let (n, m) = decompose(x.abs());
    let third = Exponent::nearest(isa, n, F::of(1.0 / 3.0));
    let spare = third.value().mad(isa, F::of(-3.0), n);
    let (under, over) = (spare < F::ZERO, spare > F::ZERO);
    let cube = m * select(under, F::HALF, select(over, F::TWO, F::ONE));
    let mut root = CBRT.at(isa, m - F::ONE)
        * select(under, F::of(0.7937005259840998), select(over, F::of(1.2599210498948732), F::ONE));
    if !F::SINGLE {
        // Halley's step triples the digits.
        let guess = root * root * root;
        root = root * (cube.mad(isa, F::TWO, guess) / guess.mad(isa, F::TWO, cube));
    }
    // Newton's step, with an exact residual, rounds exact cubes correctly.
    let square = Pair::product(isa, root, root);
    let missing = (-square.low).mad(isa, root, residual(isa, cube, square.high, root));
    root = root + missing / (square.high * F::of(3.0));
    select((x != F::ZERO) & (x.abs() < F::INFINITY), (root * third.power()).copysign(x), x)
}

/// A power of two that brings a pair of values to where their squares neither overflow nor underflow.
#[derive(Clone, Copy)]
pub(super) struct Rescale {
    huge: bool,
    tiny: bool,
}

impl Rescale {
    #[inline(always)]
    pub fn of<F: Ieee>(x: F, y: F) -> Self {
        let size = x.abs() + y.abs();
        let edge = if F::SINGLE { 50 } else { 400 };
        Self { huge: size > F::two_to(edge), tiny: size < F::two_to(-edge) }
    }

    /// A multiple of 6, so that square and cube roots of the factor are exact.
    #[inline(always)]
    fn step<F: Ieee>() -> i64 {
        if F::SINGLE { 96 } else { 660 }
    }

    #[inline(always)]
    pub fn apply<F: Ieee>(self, x: F) -> F {
        x * select(self.huge, F::two_to(-Self::step::<F>()), select(self.tiny, F::two_to(Self::step::<F>()), F::ONE))
    }

    /// Corrects a result that grows as the `root`th root of the rescaled values.
    #[inline(always)]
    pub fn undo<F: Ieee>(self, x: F, root: i64) -> F {
        let step = Self::step::<F>() / root;
        x * select(self.huge, F::two_to(step), select(self.tiny, F::two_to(-step), F::ONE))
    }

    /// The base-2 logarithm of what the values were divided by.
    #[inline(always)]
    pub fn octaves<F: Ieee>(self) -> F {
        let step = F::of(Self::step::<F>() as f64);
        select(self.huge, step, select(self.tiny, -step, F::ZERO))
    }

    /// The length of the rescaled pair.
    #[inline(always)]
    pub fn length<F: Ieee>(self, isa: Isa, x: F, y: F) -> F {
        let (a, b) = (self.apply(x), self.apply(y));
        select(either_infinite(x, y), F::INFINITY, a.mad(isa, a, b * b).sqrt())
    }
}

#[inline(always)]
pub(super) fn either_infinite<F: Ieee>(x: F, y: F) -> bool {
    (x.abs() == F::INFINITY) | (y.abs() == F::INFINITY)
}

/// `sqrt(x² + y²)`, without early overflow or underflow.
#[inline(always)]
pub fn hypot<F: Ieee>(isa: Isa, x: F, y: F) -> F {
    let rescale = Rescale::of(x, y);
    rescale.undo(rescale.length(isa, x, y), 1)
}

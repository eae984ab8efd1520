//! Polynomials with coefficients for each precision.

use super::Ieee;
use crate::math::Isa;

/// Two approximations of one function, lowest power first.
pub(super) struct Polynomial<const S: usize, const D: usize> {
    pub single: [f64; S],
    pub double: [f64; D],
}

impl<const S: usize, const D: usize> Polynomial<S, D> {
    #[inline(always)]
    pub fn at<F: Ieee>(&self, isa: Isa, x: F) -> F {
        if F::SINGLE { evaluate(isa, &self.single, x) } else { evaluate(isa, &self.double, x) }
    }
}

#[inline(always)]
fn evaluate<F: Ieee, const N: usize>(isa: Isa, coefficients: &[f64; N], x: F) -> F {
    if N < 10 {
        return horner(isa, coefficients, 0, 1, x);
    }
    // One long chain would leave the processor waiting. The leading terms, which decide the error, stay in order.
    let square = x * x;
    let rest = horner(isa, coefficients, 3, 2, square).mad(isa, x, horner(isa, coefficients, 2, 2, square));
    rest.mad(isa, x, F::of(coefficients[1])).mad(isa, x, F::of(coefficients[0]))
}

/// Evaluates every `step`th coefficient from `first` on.
#[inline(always)]
fn horner<F: Ieee, const N: usize>(isa: Isa, coefficients: &[f64; N], first: usize, step: usize, x: F) -> F {
    let mut power = N - 1 - (N - 1 - first) % step;
    let mut sum = F::of(coefficients[power]);
    while power > first {
        power -= step;
        sum = sum.mad(isa, x, F::of(coefficients[power]));
    }
    sum
}

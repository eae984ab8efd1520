//! The gamma function and its logarithm: a recurrence from `Γ(2 + t)` for small arguments, Stirling's series for
//! large ones, and reflection for negative ones.

use super::Ieee;
use super::coefficients::{LN_GAMMA, SIN_PI, STIRLING};
use super::exponential::exp_pair_parts;
use super::ieee::select;
use super::logarithm::{ln, ln_pair};
use super::pair::Pair;
use crate::math::Isa;

/// `Γ(x) = exp(logarithm) numerator / denominator`. The denominator is zero at the poles.
struct Factors<F> {
    logarithm: Pair<F>,
    numerator: F,
    denominator: F,
}

/// `ln(Γ(a)) = (a - ½)(ln(a) - 1) + (ln(2π) - 1) / 2 + …`, for `a ≥ 8.5`.
#[inline(always)]
fn stirling<F: Ieee>(isa: Isa, a: F) -> Pair<F> {
    let constant = Pair::<F>::constant(0.4189385332046727, 1.6728209650585413e-17);
    let inverse = F::ONE / a;
    let series = STIRLING.at(isa, inverse * inverse).mad(isa, inverse, constant.low);
    ln_pair(isa, a).plus(-F::ONE).times(isa, a - F::HALF).plus(constant.high).plus(series)
}

#[inline(always)]
fn factors<F: Ieee>(isa: Isa, x: F) -> Factors<F> {
    let a = x.abs();
    let rounded = a + F::WHOLE;
    let n = rounded - F::WHOLE;
    let t = select(a < F::WHOLE, a - n, F::ZERO);

    let small = n <= F::of(8.0);
    let large = stirling(isa, a);
    let high = select(small, t * LN_GAMMA.at(isa, t), select(a == F::INFINITY, a, large.high));
    let low = select(small | (high == F::INFINITY), F::ZERO, large.low);

    // `(a - 1)(a - 2) … (2 + t)`, in which every factor is exact.
    let steps = select(small, n, F::ZERO);
    macro_rules! product {
        ($($k:literal)*) => { F::ONE $(* select(steps > F::of($k), t + F::of($k), F::ONE))* };
    }
    let rising = product!(2.0 3.0 4.0 5.0 6.0 7.0);
    let below_one = select(n == F::ZERO, a + F::ONE, F::ONE);
    let below_two = n < F::TWO;

    // `Γ(-a) = -1 / (a Γ(a) sin(πa) / π)`.
    let negative = x < F::ZERO;
    let sine = SIN_PI.at(isa, t * t).mad(isa, t * t * t, t).negate_if_odd(rounded.bits());
    let reflected = -sine * rising * select(below_two, F::ONE, a);
    Factors {
        logarithm: Pair { high, low }.negate_if(negative),
        numerator: select(negative, below_one, rising),
        denominator: select(
            negative,
            select(t == F::ZERO, F::ZERO, reflected),
            select(below_two, x * below_one, F::ONE),
        ),
    }
}

/// The gamma function. It is exact wherever a factorial can be represented.
#[inline(always)]
pub fn gamma<F: Ieee>(isa: Isa, x: F) -> F {
    let Factors { logarithm, numerator, denominator } = factors(isa, x);
    let (exponent, mantissa) = exp_pair_parts(isa, logarithm);
    let pole = (x < F::ZERO) & (denominator == F::ZERO);
    select(pole, F::NAN, exponent.scale(mantissa * numerator / denominator))
}

/// `ln(|Γ(x)|)`.
#[inline(always)]
pub fn ln_gamma<F: Ieee>(isa: Isa, x: F) -> F {
    let Factors { logarithm, numerator, denominator } = factors(isa, x);
    // Taking the ratio this way up keeps it finite for the tiniest `x`.
    let plain = denominator == F::ONE;
    let rest = ln(isa, select(plain, numerator, denominator.abs() / numerator));
    let sum = logarithm.high + (logarithm.low + select(plain, rest, -rest));
    select(denominator == F::ZERO, F::INFINITY, sum)
}

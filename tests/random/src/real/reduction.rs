//! The reductions, with the errors that the library allows itself.

use super::ball::Ball;
use super::{PRECISION, PRODUCT_EPSILONS, Real, SUM_EPSILONS};

/// The error of a sum in any order, or `epsilons` if that is less, relative to the total magnitude of its terms.
pub(super) fn summation_error(terms: f64, epsilons: f64) -> f64 {
    PRECISION.get().epsilon * (0.5 * (terms - 1.0)).clamp(0.0, epsilons)
}

fn total(terms: impl Iterator<Item = Ball>, epsilons: f64) -> Ball {
    let (mut total, mut magnitude, mut count) = (Ball::ZERO, 0.0, 0.0);
    for term in terms.filter(|term| !term.is_zero()) {
        (total, magnitude, count) = (total.gap(-term), magnitude + term.size(), count + 1.0);
    }
    let precision = PRECISION.get();
    let error = summation_error(count, epsilons) * magnitude + (count - 1.0).max(0.0) * precision.tiny;
    if magnitude <= precision.limit { Ball { radius: total.radius + error, ..total } } else { Ball::UNKNOWN }
}

/// Of any length.
pub fn sum(all: Vec<Real>) -> Real {
    let epsilons = if all.iter().any(|term| term.is_product) { PRODUCT_EPSILONS } else { SUM_EPSILONS };
    Real::derived(total(all.iter().map(|term| term.ball), epsilons), &all, |_| [Ball::ONE])
}

/// The sum may be divided by the count, or multiplied by its reciprocal.
pub fn mean(all: Vec<Real>) -> Real {
    let weight = Real::constant(Ball::new(all.len() as f64, 0.0).recip());
    Real { is_product: false, ..sum(all) * weight }
}

/// It is known if it stays in range when it is multiplied in order.
pub fn prod(all: Vec<Real>) -> Real {
    let running = |factors: &mut dyn Iterator<Item = &Real>| {
        let mut products = vec![Ball::ONE];
        factors.for_each(|factor| products.push(products[products.len() - 1] * factor.ball));
        products
    };
    let (before, after) = (running(&mut all.iter()), running(&mut all.iter().rev()));
    Real::derived(before[all.len()], &all, |n| [before[n] * after[all.len() - 1 - n]])
}

/// The position of the first of the greatest midpoints.
fn greatest(all: &[Real]) -> Option<usize> {
    (0..all.len()).reduce(|best, n| if all[n].ball.gap(all[best].ball).mid.high > 0.0 { n } else { best })
}

/// The first of ties gets the whole gradient.
pub fn max(all: Vec<Real>) -> Real {
    let Some(first) = greatest(&all) else { return Real::constant(Ball::UNKNOWN) };
    let best = all[first].ball;
    let may_win = |n: usize| all[n].ball.gap(best).straddles_zero() || all[n].ball.gap(best).is_zero();
    let is_open = (0..all.len()).any(|n| all[n].node != all[first].node && all[n].ball.gap(best).straddles_zero());
    let radius = (0..all.len()).filter(|&n| may_win(n)).map(|n| all[n].ball.radius).fold(0.0, f64::max);
    Real::derived(Ball { radius, ..best }, &all, |n| match is_open && may_win(n) {
        true => [Ball::new(0.5, 0.5)],
        false => [Ball::new(f64::from(n == first), 0.0)],
    })
}

/// The first of ties gets the whole gradient.
pub fn min(all: Vec<Real>) -> Real {
    -max(all.into_iter().map(|value| -value).collect())
}

/// Its derivatives are a softmax, which is as accurate for values that share a large offset as for any others.
pub fn logsumexp(all: Vec<Real>) -> Real {
    let Some(first) = greatest(&all) else { return Real::constant(Ball::UNKNOWN) };
    let shift = Ball { radius: 0.0, ..all[first].ball };
    let power = |value: Ball| (value - shift).map(f64::exp);
    // It changes no more than its arguments do, however large their errors are.
    let inherited = all.iter().map(|value| value.ball.radius).fold(0.0, f64::max);
    let centred = total(all.iter().map(|value| power(Ball { radius: 0.0, ..value.ball })), SUM_EPSILONS);
    let value = centred.map(f64::ln) + shift;
    let value = Ball { radius: value.radius + inherited, ..value }.rounded(0.5);
    let denominator = std::cell::LazyCell::new(|| total(all.iter().map(|value| power(value.ball)), SUM_EPSILONS));
    Real::derived(value, &all, |n| [power(all[n].ball) / *denominator])
}

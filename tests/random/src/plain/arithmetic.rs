//! Operators and reductions that notice when their result is not exact.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use tensor::Complex;

use super::Wide::{Parts, Whole};
use super::{Number, Outcome, Wide, note};

/// Notes a magnitude that `T` may not hold exactly. An infinity or a NaN is the same in any order.
pub(super) fn bound<T: Number>(magnitude: f64) {
    if magnitude.is_finite() && magnitude > T::EXACT {
        note(Outcome::Unspecified);
    }
}

pub(super) fn magnitude(value: impl Number) -> f64 {
    value.wide().parts().l1_norm()
}

#[inline(never)]
fn apply<T: Number>(
    [a, b]: [T; 2],
    whole: fn(i128, i128) -> Option<i128>,
    parts: fn(Complex<f64>, Complex<f64>) -> Complex<f64>,
) -> T {
    match (a.wide(), b.wide()) {
        (Whole(a), Whole(b)) => {
            let fits = |&value: &i128| T::of(Whole(value)).wide() == Whole(value);
            T::of(Whole(whole(a, b).filter(fits).unwrap_or_else(|| {
                note(Outcome::Unspecified);
                0
            })))
        }
        (a, b) => {
            let value = parts(a.parts(), b.parts());
            bound::<T>(value.l1_norm());
            T::of(Parts(value))
        }
    }
}

/// `a + b`
pub fn add<T: Number>(a: T, b: T) -> T {
    apply([a, b], i128::checked_add, Add::add)
}

/// `a - b`
pub fn sub<T: Number>(a: T, b: T) -> T {
    apply([a, b], i128::checked_sub, Sub::sub)
}

/// `-a`
pub fn neg<T: Number>(a: T) -> T {
    sub(T::default(), a)
}

/// `a * b`
pub fn mul<T: Number>(a: T, b: T) -> T {
    // An infinite factor does not distribute over a sum.
    if magnitude(a).is_infinite() || magnitude(b).is_infinite() {
        note(Outcome::Unspecified);
    }
    apply([a, b], i128::checked_mul, Mul::mul)
}

/// `a * a`
pub fn square<T: Number>(a: T) -> T {
    mul(a, a)
}

fn divide<T: Number>(a: T, b: T, whole: fn(i128, i128) -> Option<i128>) -> T {
    if b == T::default() {
        note(Outcome::Fault);
        return b;
    }
    // The remainder overflows wherever the quotient does.
    apply([a, b], i128::checked_div, |a, _| a);
    apply([a, b], whole, |a, _| a)
}

/// `a / b`, of integers.
pub fn div<T: Number>(a: T, b: T) -> T {
    divide(a, b, i128::checked_div)
}

/// `a % b`, of integers.
pub fn rem<T: Number>(a: T, b: T) -> T {
    divide(a, b, i128::checked_rem)
}

/// `Complex::new(re, im)`
pub fn complex<T: Number>(re: T, im: T) -> Complex<T> {
    if !(magnitude(re) + magnitude(im)).is_finite() {
        note(Outcome::Unspecified);
    }
    Complex::new(re, im)
}

/// No order of its terms may overflow.
#[inline(never)]
pub fn sum<T: Number>(all: Vec<T>) -> T {
    if let Parts(_) = T::default().wide() {
        bound::<T>(all.iter().map(|&value| magnitude(value)).filter(|size| size.is_finite()).sum());
        return all.into_iter().fold(T::default(), add);
    }
    let (negative, others): (Vec<T>, _) = all.into_iter().partition(|value| value.wide().parts().re < 0.0);
    add(negative.into_iter().fold(T::default(), add), others.into_iter().fold(T::default(), add))
}

/// No order of its factors may overflow, so the zeros come last.
#[inline(never)]
pub fn prod<T: Number>(all: Vec<T>) -> T {
    let (zeros, others): (Vec<T>, _) = all.into_iter().partition(|&value| value == T::default());
    let product = others.into_iter().fold(T::of(Whole(1)), mul);
    // Without one factor of -1, the least integer would be its own negation.
    if matches!(product.wide(), Whole(..0)) {
        neg(product);
    }
    zeros.into_iter().fold(product, mul)
}

/// Of floats.
pub fn mean<T: Number>(all: Vec<T>) -> T {
    let count = all.len() as f64;
    T::of(Parts(sum(all).wide().parts() / count))
}

/// Of floats.
pub fn logsumexp<T: Number + PartialOrd>(all: Vec<T>) -> T {
    let real = |value: T| value.wide().parts().re;
    let top = real(max(all.clone()));
    let rest =
        if top.is_finite() { all.into_iter().map(|value| (real(value) - top).exp()).sum::<f64>().ln() } else { 0.0 };
    T::of(Parts((top + rest).into()))
}

/// The first NaN, or else the first value that no other is beyond.
#[inline(never)]
fn extreme<T: PartialOrd>(all: impl IntoIterator<Item = (i64, T)>, beyond: Ordering) -> Option<(i64, T)> {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    all.into_iter().reduce(|best, next| {
        if !is_nan(&best.1) && next.1.partial_cmp(&best.1).is_none_or(|order| order == beyond) { next } else { best }
    })
}

fn value<T: Number + PartialOrd>(all: Vec<T>, beyond: Ordering, identity: Wide) -> T {
    extreme((0..).zip(all), beyond).map_or(T::of(identity), |best| best.1)
}

/// NaN propagates.
pub fn min<T: Number + PartialOrd>(all: Vec<T>) -> T {
    value(all, Ordering::Less, T::ENDS[1])
}

/// NaN propagates.
pub fn max<T: Number + PartialOrd>(all: Vec<T>) -> T {
    value(all, Ordering::Greater, T::ENDS[0])
}

fn position<T: PartialOrd>(all: Vec<(i64, T)>, beyond: Ordering) -> i64 {
    if all.is_empty() {
        note(Outcome::Fault);
    }
    extreme(all, beyond).map_or(0, |best| best.0)
}

/// Of pairs of an index and a value.
pub fn argmin<T: PartialOrd>(all: Vec<(i64, T)>) -> i64 {
    position(all, Ordering::Less)
}

/// Of pairs of an index and a value.
pub fn argmax<T: PartialOrd>(all: Vec<(i64, T)>) -> i64 {
    position(all, Ordering::Greater)
}

/// Whether some value is true.
pub fn any(all: Vec<bool>) -> bool {
    all.contains(&true)
}

/// Whether no value is false.
pub fn all(all: Vec<bool>) -> bool {
    !all.contains(&false)
}

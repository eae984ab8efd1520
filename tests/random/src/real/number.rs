//! The floats of the plain loops: their operators, comparisons and conversions.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::ball::Ball;
use super::tape::{self, Node};
use super::{PRECISION, reduction};
use crate::plain::Wide::Parts;
use crate::plain::{Expected, Number, Outcome, Scalar, note};

/// A float, with a bound on its error and a place on the tape.
#[derive(Clone, Copy, Default)]
pub struct Real {
    pub(super) ball: Ball,
    pub(super) node: Node,
    /// Whether its last operation was a multiplication.
    pub(super) is_product: bool,
}

impl Real {
    pub(super) fn constant(ball: Ball) -> Self {
        Self { ball, node: tape::node(false), is_product: false }
    }

    /// The result of an operation. `partial` gives the factors of its derivative by the `n`th operand.
    pub(super) fn derived<const N: usize>(ball: Ball, operands: &[Self], partial: impl Fn(usize) -> [Ball; N]) -> Self {
        let node = tape::node(operands.iter().any(|operand| operand.node.is_recorded));
        for (n, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.node.is_recorded) {
            tape::link(node, operand.node, &if ball.is_known() { partial(n) } else { [Ball::UNKNOWN; N] });
        }
        Self { ball, node, is_product: false }
    }

    /// Whether a kernel may give this.
    pub(crate) fn admits(self, value: f64) -> bool {
        self.ball.contains(value)
    }

    /// Whether its bound leaves it a few good bits.
    pub(crate) fn is_sharp(self) -> bool {
        16.0 * self.ball.radius <= self.ball.mid.high.abs()
    }

    /// What `as` gives for an integer or a `bool`, unless the error could change that.
    pub(crate) fn settled<T: Number>(self) -> T {
        let (mid, radius) = (self.ball.mid.high, 2.0 * self.ball.radius);
        let [low, high] = [mid - radius, mid + radius];
        let [low, high, least] = [low, high, 0f64.clamp(low, high)].map(|value| T::of(Parts(value.into())));
        if low != high || low != least {
            note(Outcome::Unspecified);
        }
        low
    }
}

impl Scalar for Real {
    fn expected(self) -> Expected {
        Expected::Near(self)
    }

    fn convert(value: Expected) -> Self {
        match value {
            Expected::Exact(value) => Self::constant(Ball::new(value.parts().re, 0.0)),
            Expected::Near(value) => value,
        }
    }

    fn stored<S: Number>(self) -> Self {
        let (format, ball) = (S::FORMAT.expect("a real number is stored as a float"), self.ball);
        let rounded = match ball.size() {
            _ if format.epsilon == PRECISION.get().epsilon => return Self { is_product: false, ..self },
            size if size > format.max => Ball::UNKNOWN,
            _ if ball.is_exact() => Ball::new(S::of(Parts(ball.mid.high.into())).wide().parts().re, 0.0),
            size => Ball { radius: ball.radius + 0.5 * format.epsilon * size.max(format.tiny), ..ball },
        };
        Self::derived(rounded, &[self], |_| [Ball::ONE])
    }

    fn updated(self, operator: &str, mut values: Vec<Self>) -> Self {
        match operator {
            "-=" => values.iter_mut().for_each(|value| *value = -*value),
            "/=" => values.iter_mut().for_each(|value| *value = value.recip()),
            _ => {}
        }
        values.insert(0, self);
        match operator {
            "+=" | "-=" => reduction::sum(values),
            "*=" | "/=" => reduction::prod(values),
            "min=" => reduction::min(values),
            _ => reduction::max(values),
        }
    }
}

impl Neg for Real {
    type Output = Self;

    fn neg(self) -> Self {
        Self { is_product: self.is_product, ..Self::derived(-self.ball, &[self], |_| [-Ball::ONE]) }
    }
}

impl Add for Real {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::derived(self.ball + other.ball, &[self, other], |_| [Ball::ONE])
    }
}

impl Sub for Real {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::derived(self.ball - other.ball, &[self, other], |n| [[Ball::ONE, -Ball::ONE][n]])
    }
}

impl Mul for Real {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = Self::derived(self.ball * other.ball, &[self, other], |n| [[other.ball, self.ball][n]]);
        Self { is_product: true, ..product }
    }
}

impl Div for Real {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = self.ball / other.ball;
        Self::derived(quotient, &[self, other], |n| [[Ball::ONE, -quotient][n], other.ball.recip()])
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

/// A comparison that the errors could turn makes the trial unspecified.
impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let gap = self.ball.gap(other.ball);
        if gap.straddles_zero() && !(self.node == other.node && gap.is_known()) {
            note(Outcome::Unspecified);
        }
        gap.mid.high.partial_cmp(&0.0)
    }
}

impl fmt::Debug for Real {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ball.fmt(f)
    }
}

/// `a + b`
pub fn add(a: Real, b: Real) -> Real {
    a + b
}

/// `a - b`
pub fn sub(a: Real, b: Real) -> Real {
    a - b
}

/// `a * b`
pub fn mul(a: Real, b: Real) -> Real {
    a * b
}

/// `a * a`
pub fn square(a: Real) -> Real {
    a.powi(2)
}

/// A product whose factors the kernel may pair in any way. It is known only if no way leaves the range.
pub fn regrouped(factors: &[Real]) -> Real {
    let (precision, (mut least, mut greatest)) = (PRECISION.get(), (1.0, 1.0));
    for size in factors.iter().map(|factor| factor.ball.size()).filter(|&size| size > 0.0) {
        (least, greatest) = (least * size.min(1.0), greatest * size.max(1.0));
    }
    let product = factors.iter().copied().reduce(mul).expect("a product has factors");
    match precision.tiny < least && greatest < precision.limit {
        true => product,
        false => Real::derived(Ball::UNKNOWN, factors, |_| [Ball::UNKNOWN]),
    }
}

//! Double-double arithmetic, which has about 104 bits.

use std::ops::{Add, Mul, Neg};

/// The unevaluated sum of two floats. `high` is that sum, rounded.
#[derive(Clone, Copy, Default)]
pub struct Double {
    pub high: f64,
    pub low: f64,
}

/// Knuth's exact sum.
fn two_sum(a: f64, b: f64) -> Double {
    let high = a + b;
    let part = high - a;
    Double { high, low: (a - (high - part)) + (b - part) }
}

impl Double {
    pub const fn new(high: f64) -> Self {
        Self { high, low: 0.0 }
    }

    /// By one step of Newton's method.
    pub fn recip(self) -> Self {
        let guess = Self::new(1.0 / self.high);
        guess + guess * (Self::new(1.0) + -(self * guess))
    }
}

impl Neg for Double {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Add for Double {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let Self { high, low } = two_sum(self.high, other.high);
        two_sum(high, low + self.low + other.low)
    }
}

impl Mul for Double {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let high = self.high * other.high;
        two_sum(high, self.high.mul_add(other.high, -high) + self.high * other.low + self.low * other.high)
    }
}

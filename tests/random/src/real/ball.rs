//! Ball arithmetic: a true value, and how far from it a kernel's may be.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::PRECISION;
use super::double::Double;

/// The error of the `f64` functions that stand in for the true ones, in ulp.
const ORACLE_ULPS: f64 = 4.0;

#[derive(Clone, Copy, Default)]
pub struct Ball {
    pub mid: Double,
    pub radius: f64,
}

impl Ball {
    pub const UNKNOWN: Self = Self::new(0.0, f64::INFINITY);
    pub const ZERO: Self = Self::new(0.0, 0.0);
    pub const ONE: Self = Self::new(1.0, 0.0);

    pub const fn new(mid: f64, radius: f64) -> Self {
        Self { mid: Double::new(mid), radius }
    }

    /// A constant, once it is rounded to the kernel's type.
    pub fn constant(value: f64) -> Self {
        Self::new(value, 0.0).rounded(0.5)
    }

    pub fn is_known(self) -> bool {
        self.radius < f64::INFINITY
    }

    pub fn is_exact(self) -> bool {
        self.radius == 0.0
    }

    pub fn is_zero(self) -> bool {
        self.mid.high == 0.0 && self.radius == 0.0
    }

    /// Whether a kernel's value may have either sign.
    pub fn straddles_zero(self) -> bool {
        self.radius > 0.0 && self.mid.high.abs() <= self.radius
    }

    /// The greatest magnitude of a kernel's value.
    pub fn size(self) -> f64 {
        self.mid.high.abs() + self.radius
    }

    pub fn contains(self, value: f64) -> bool {
        // The radius is itself rounded.
        !self.is_known() || ((value - self.mid.high) - self.mid.low).abs() <= 1.001 * self.radius
    }

    /// Allows for a rounding of some ulp, and for an underflow.
    pub fn rounded(self, ulps: f64) -> Self {
        let (precision, size) = (PRECISION.get(), self.size());
        match size <= precision.limit {
            true => Self { radius: self.radius + ulps * precision.epsilon * size + precision.tiny, ..self },
            false => Self::UNKNOWN,
        }
    }

    /// `self - other`, with no rounding.
    pub fn gap(self, other: Self) -> Self {
        Self { mid: self.mid + -other.mid, radius: self.radius + other.radius }
    }

    pub fn recip(self) -> Self {
        Self::ONE / self
    }

    /// How far a kernel's value may be from the high part, with room to add that to it.
    fn reach(self) -> f64 {
        if self.is_exact() { 0.0 } else { self.radius + 2.0 * f64::EPSILON * self.size() }
    }

    /// The result of a maths function, which the errors of its arguments move by at most `spread`.
    fn result(value: f64, spread: f64) -> Self {
        let own = ORACLE_ULPS * f64::EPSILON * value.abs();
        Self::new(value, spread + own).rounded(PRECISION.get().function)
    }

    /// A maths function that changes most at a corner of the arguments' box: a monotonic one, or an even convex one.
    pub fn map2(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        let (x, y, dx, dy) = (self.mid.high, other.mid.high, self.reach(), other.reach());
        let (value, mut spread) = (function(x, y), 0.0);
        let corners = [(x - dx, y - dy), (x + dx, y + dy), (x - dx, y + dy), (x + dx, y - dy)];
        for &(x, y) in &corners[..if dx > 0.0 && dy > 0.0 { 4 } else { 2 }] {
            let change = (function(x, y) - value).abs();
            if change.is_nan() || !(dx + dy).is_finite() {
                return Self::UNKNOWN;
            }
            spread = change.max(spread);
        }
        Self::result(value, spread)
    }

    /// The same, of one argument.
    pub fn map(self, function: fn(f64) -> f64) -> Self {
        self.map2(Self::ZERO, |x, _| function(x))
    }

    /// A sine or a cosine.
    pub fn map_wave(self, function: fn(f64) -> f64) -> Self {
        if self.is_known() { Self::result(function(self.mid.high), self.reach().min(2.0)) } else { self }
    }
}

impl Neg for Ball {
    type Output = Self;

    fn neg(self) -> Self {
        Self { mid: -self.mid, ..self }
    }
}

impl Add for Ball {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (total, precision) = (self.gap(-other), PRECISION.get());
        let Double { high, low } = total.mid;
        let is_normal = high == 0.0 || (precision.tiny..precision.limit).contains(&high.abs());
        let fits = low == 0.0 && (precision.epsilon == f64::EPSILON || f64::from(high as f32) == high);
        if total.is_exact() && is_normal && fits { total } else { total.rounded(0.5) }
    }
}

impl Sub for Ball {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Ball {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let radius = self.radius * other.size() + other.radius * self.mid.high.abs();
        let product = Self { mid: self.mid * other.mid, radius };
        if product.is_zero() && (self.is_zero() || other.is_zero()) { product } else { product.rounded(0.5) }
    }
}

impl Div for Ball {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let (mid, least) = (self.mid * other.mid.recip(), other.mid.high.abs() - other.radius);
        if least < PRECISION.get().tiny {
            return Self::UNKNOWN;
        }
        let radius = self.radius / least + mid.high.abs() * (other.radius / least);
        Self { mid, radius }.rounded(PRECISION.get().division)
    }
}

impl fmt::Debug for Ball {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ± {:.1e}", self.mid.high, self.radius)
    }
}

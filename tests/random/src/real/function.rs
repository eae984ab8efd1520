//! The methods of floats. Each derivative is the textbook's formula, so it may cancel where that does.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::Real;
use super::ball::Ball;

const ONE: Ball = Ball::ONE;
const HALF: Ball = Ball::new(0.5, 0.0);

fn sqrt(x: Ball) -> Ball {
    x.map(f64::sqrt)
}

fn hypot(x: Ball, y: Ball) -> Ball {
    x.map2(y, f64::hypot)
}

fn powf(x: Ball, y: Ball) -> Ball {
    if x.straddles_zero() { Ball::UNKNOWN } else { x.map2(y, f64::powf) }
}

fn gaussian(x: Ball) -> Ball {
    Ball::constant(FRAC_2_SQRT_PI) * (-x * x).map(f64::exp)
}

/// The derivative of `abs`.
fn sign(x: Ball) -> Ball {
    match () {
        _ if x.straddles_zero() => Ball::new(0.0, 1.0),
        _ if x.is_zero() => x,
        _ => Ball::new(x.mid.high.signum(), 0.0),
    }
}

/// Each row has the value `r` at `x`, and the factors of the derivative.
macro_rules! functions {
    (|$x:ident, $r:ident| $($name:ident: $value:expr, $derivative:expr;)*) => {$(
        #[doc = concat!("`x.", stringify!($name), "()`")]
        pub fn $name(self) -> Self {
            let $x = self.ball;
            let $r = $value;
            Self::derived($r, &[self], |_| $derivative)
        }
    )*};
}

impl Real {
    functions! { |x, r|
        abs: if x.mid.high < 0.0 { -x } else { x }, [sign(x)];
        recip: x.recip(), [r, -r];
        sqrt: sqrt(x), [HALF / r];
        cbrt: x.map(f64::cbrt), [Ball::constant(1.0 / 3.0) / r, r.recip()];
        exp: x.map(f64::exp), [r];
        exp2: x.map(f64::exp2), [r * Ball::constant(LN_2)];
        exp_m1: x.map(f64::exp_m1), [x.map(f64::exp)];
        ln: x.map(f64::ln), [x.recip()];
        log2: x.map(f64::log2), [Ball::constant(LOG2_E) / x];
        log10: x.map(f64::log10), [Ball::constant(LOG10_E) / x];
        ln_1p: x.map(f64::ln_1p), [(ONE + x).recip()];
        sin: x.map_wave(f64::sin), [x.map_wave(f64::cos)];
        cos: x.map_wave(f64::cos), [-x.map_wave(f64::sin)];
        tan: x.map_wave(f64::sin) / x.map_wave(f64::cos), [ONE + r * r];
        asin: x.map(f64::asin), [sqrt((ONE - x) * (ONE + x)).recip()];
        acos: x.map(f64::acos), [-sqrt((ONE - x) * (ONE + x)).recip()];
        atan: x.map(f64::atan), [hypot(x, ONE).recip(); 2];
        sinh: x.map(f64::sinh), [x.map(f64::cosh)];
        cosh: x.map(f64::cosh), [x.map(f64::sinh)];
        tanh: x.map(f64::tanh), [ONE - r * r];
        asinh: x.map(libm::asinh), [hypot(x, ONE).recip()];
        acosh: x.map(libm::acosh), [(sqrt(x - ONE) * sqrt(x + ONE)).recip()];
        atanh: x.map(libm::atanh), [((ONE - x) * (ONE + x)).recip()];
        erf: x.map(libm::erf), [gaussian(x)];
        erfc: x.map(libm::erfc), [-gaussian(x)];
    }

    /// `x.powi(n)`, for a positive `n`.
    pub fn powi(self, n: i32) -> Self {
        let lower = (1..n).fold(ONE, |power, _| power * self.ball);
        Self::derived(lower * self.ball, &[self], |_| [Ball::new(n.into(), 0.0), lower])
    }

    /// `x.powf(y)`
    pub fn powf(self, other: Self) -> Self {
        let (x, y) = (self.ball, other.ball);
        let r = powf(x, y);
        Self::derived(r, &[self, other], |n| if n == 0 { [y, powf(x, y - ONE)] } else { [r, x.map(f64::ln)] })
    }

    /// `x.hypot(y)`
    pub fn hypot(self, other: Self) -> Self {
        let r = hypot(self.ball, other.ball);
        Self::derived(r, &[self, other], |n| [[self.ball, other.ball][n] / r])
    }

    /// `x.atan2(y)`, for a `y` that is not negative.
    pub fn atan2(self, other: Self) -> Self {
        let (x, y) = (self.ball, other.ball);
        Self::derived(x.map2(y, f64::atan2), &[self, other], |n| [[y, -x][n] / hypot(x, y), hypot(x, y).recip()])
    }

    /// `x.mul_add(y, z)`, which may round twice.
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    /// `x.max(y)`. The two share a tie evenly.
    pub fn max(self, other: Self) -> Self {
        let (x, y, gap) = (self.ball, other.ball, self.ball.gap(other.ball));
        let greater = if gap.mid.high < 0.0 { y } else { x };
        let value = if gap.straddles_zero() { Ball { radius: x.radius.max(y.radius), ..greater } } else { greater };
        let share = |sign: Ball| Ball::new(0.5 + 0.5 * sign.mid.high, 0.5 * sign.radius);
        Self::derived(value, &[self, other], |n| [share(sign([gap, -gap][n]))])
    }

    /// `x.min(y)`. The two share a tie evenly.
    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }
}

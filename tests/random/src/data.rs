//! The values of operands and scalars.

use fastrand::Rng;
use tensor::Complex;

use crate::plain::Wide::{Parts, Whole};
use crate::plain::{Format, Number};

/// A small whole number.
pub fn small<T: Number>(rng: &mut Rng) -> T {
    match T::ENDS {
        [_, Whole(1)] => T::of(Whole(rng.i128(0..2))),
        [Whole(0), _] => T::of(Whole(rng.i128(0..6))),
        _ => T::of(Parts(Complex::new(rng.i8(-4..5).into(), rng.i8(-4..5).into()))),
    }
}

fn between(low: f64, high: f64, rng: &mut Rng) -> f64 {
    low + (high - low) * rng.f64()
}

fn sign(rng: &mut Rng) -> f64 {
    if rng.bool() { 1.0 } else { -1.0 }
}

/// The powers of ten on either side of 1 that a format's data may reach.
pub fn decades(format: Format) -> f64 {
    0.8 * format.max.log10()
}

/// The power of ten of an operand: half the time one at which maths functions bend, saturate or grow huge.
pub fn exponent(decades: f64, rng: &mut Rng) -> f64 {
    if rng.bool() { between(-0.4, 1.0, rng) * decades.min(2.7) } else { between(-decades, decades, rng) * rng.f64() }
}

/// The powers of ten of some factors whose running product crosses the range, so that another order would leave it.
pub fn ramp(count: usize, decades: f64, rng: &mut Rng) -> Vec<f64> {
    let direction = sign(rng) * decades;
    let (first, last) = (-direction * between(0.4, 1.0, rng), direction * between(0.6, 0.9, rng));
    (0..count).map(|n| if n == 0 { first } else { (last - first) / (count - 1) as f64 }).collect()
}

/// How the elements of one operand lie, around its power of ten.
#[derive(Clone, Copy)]
enum Style {
    Signed,
    /// Their rounding errors pile up in a long sum.
    Positive,
    /// They differ by this fraction of a common offset, which may be nothing.
    Offset(f64),
    /// Their own powers of ten differ by this much.
    Scattered(f64),
    /// There are only seven values, so ties and zeros are common.
    Few,
}

/// The elements of an operand that are not whole numbers.
pub struct Distribution {
    style: Style,
    scale: f64,
    /// The greatest magnitude, and the reciprocal of the least but zero.
    limit: f64,
}

impl Distribution {
    /// The elements are all nearly equal if they should be `alike`.
    pub fn new(format: Format, exponent: f64, spread: f64, alike: bool, rng: &mut Rng) -> Self {
        let style = match rng.u32(if alike { 3..6 } else { 0..9 }) {
            0 | 1 => Style::Signed,
            2 => Style::Positive,
            3 => Style::Offset(0.0),
            4 | 5 => Style::Offset(format.epsilon.powf(between(0.3, 1.0, rng))),
            6 => Style::Scattered(spread * rng.f64()),
            _ => Style::Few,
        };
        let reach = decades(format);
        Self { style, scale: sign(rng) * 10f64.powf(exponent.clamp(-reach, reach)), limit: 10f64.powf(reach + 0.5) }
    }

    pub fn draw(&self, rng: &mut Rng) -> f64 {
        let value = self.scale
            * match self.style {
                Style::Signed => between(-1.0, 1.0, rng),
                Style::Positive => rng.f64(),
                Style::Offset(fraction) => 1.0 + fraction * between(-1.0, 1.0, rng),
                Style::Scattered(decades) => sign(rng) * 10f64.powf(between(-decades, decades, rng)),
                Style::Few => f64::from(rng.i8(-3..4)) / 3.0,
            };
        if value == 0.0 { 0.0 } else { value.abs().clamp(self.limit.recip(), self.limit).copysign(value) }
    }
}

/// The elements of an operand of which a long product stays in range.
pub struct Factors {
    shape: Vec<i64>,
    /// Neighbours along any axis are near this and its reciprocal, so that only a product in order stays in range.
    swing: f64,
    /// The position of a zero.
    zero: Option<i64>,
    position: i64,
}

impl Factors {
    pub fn new(format: Format, shape: &[i64], swings: bool, rng: &mut Rng) -> Self {
        let swing = if swings && rng.bool() { 10f64.powf(0.5 * decades(format) * rng.f64()) } else { 1.0 };
        let zero = (swings && rng.u32(..4) == 0).then(|| rng.i64(0..=shape.iter().product()));
        Self { shape: shape.to_vec(), swing, zero, position: -1 }
    }

    /// The next, in logical order.
    pub fn draw(&mut self, rng: &mut Rng) -> f64 {
        self.position += 1;
        let unravel = |(rest, total): (i64, i64), len: &i64| (rest / len, total + rest % len);
        let (_, total) = self.shape.iter().rev().fold((self.position, 0), unravel);
        let size = if total % 2 == 0 { self.swing } else { self.swing.recip() };
        if self.zero == Some(self.position) { 0.0 } else { sign(rng) * size * between(-0.01, 0.01, rng).exp() }
    }
}

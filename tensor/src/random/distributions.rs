//! What each distribution makes of the bits at one position of a stream. Users rely on every detail.

use super::philox::philox;
use crate::{Float, Int};

crate::ufunc! {
    /// `scale` times a number in `0..1`, made of as many of the top bits as `T` holds exactly.
    fn fraction<T: Float>(bits: u64, scale: T) -> T {
        let whole = if T::EPSILON > 1e-10 {
            (bits >> 40) as i32 as T * (1.0 / 16777216.0)
        } else {
            (bits >> 11) as i64 as T * (1.0 / 9007199254740992.0)
        };
        whole * scale
    }

    /// A number from `scale * low` on, over `scale * width`, and at most `last`.
    pub(super) fn uniform<T: Float>(position: u64, key: u64, low: T, width: T, scale: T, last: T) -> T {
        let (bits, _) = philox(position, 0, key);
        ((low + fraction(bits, width)) * scale).min(last)
    }

    /// Box and Muller's transform. The radius takes all 64 bits, which reach 9.4 standard deviations.
    pub(super) fn normal<T: Float>(position: u64, key: u64, mean: T, deviation: T) -> T {
        let (radial, angular) = philox(position, 0, key);
        let tail = ((radial >> 32) as u32 as T + (radial as u32 as T
            + 0.5) * (1.0 / 4294967296.0)) * (1.0 / 4294967296.0);
        let angle = fraction(angular, std::f64::consts::TAU as T);
        mean + deviation * (-2.0 * tail.ln()).sqrt() * angle.cos()
    }

    /// Whether the top 63 bits are below `threshold`, which can then stand for certainty too.
    pub(super) fn bernoulli(position: u64, key: u64, threshold: u64) -> bool {
        let (bits, _) = philox(position, 0, key);
        (bits >> 1) < threshold
    }

    /// The upper word of a product of unsigned words.
    fn product_high<T: Int>(x: T, y: T) -> T {
        let half = T::BITS / 2;
        let low = T::MAX >> half;
        let cross = (x >> half) * (y & low) + (((x & low) * (y & low)) >> half);
        let other = (x & low) * (y >> half) + (cross & low);
        (x >> half) * (y >> half) + (cross >> half) + (other >> half)
    }

    /// The whole part of `count` times the fraction that two unsigned words make. A `count` of 0 stands for one
    /// more than `T::MAX`. The second word keeps the bias below 2^-64.
    fn scaled<T: Int>(upper: T, lower: T, count: T) -> T {
        let (_, carry) = upper.wrapping_mul(count).overflowing_add(product_high(lower, count));
        if count == 0 { upper } else { product_high(upper, count) + carry as T }
    }

    /// One of the `count` integers from `low` on, wrapping.
    pub(super) fn integer(position: u64, key: u64, low: u64, count: u64) -> u64 {
        let (upper, lower) = philox(position, 0, key);
        low.wrapping_add(scaled(upper, lower, count))
    }

    /// Like `integer`, with a second block of bits from the same position.
    pub(super) fn wide_integer(position: u64, key: u64, low: u128, count: u128) -> u128 {
        let (a, b) = philox(position, 0, key);
        let (c, d) = philox(position, 1, key);
        low.wrapping_add(scaled((a as u128) << 64 | b as u128, (c as u128) << 64 | d as u128, count))
    }
}

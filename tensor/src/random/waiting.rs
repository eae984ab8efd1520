//! The waits between random events, and their counts. Users rely on every detail of how the bits are used.

use super::philox::philox;
use super::{Draw, Rng};
use crate::base::OrPanic;
use crate::layout::{IntoShape, Rank};
use crate::{Error, Float, Tensor, try_comprehend, ufunc};

/// Up to here an `f64` holds every count that can be drawn.
const LARGEST_MEAN: f64 = 1e15;

ufunc! {
    /// The middle of one of 2^52 equal parts of `0..1`.
    fn open_unit(bits: u64) -> f64 { ((bits >> 12) as i64 as f64 + 0.5) * (1.0 / 4503599627370496.0) }

    /// The distribution function, inverted. Each half of the unit interval is measured from its own end, so that
    /// short waits and long ones both keep their digits in `f32`.
    fn exponential<T: Float>(position: u64, key: u64, mean: T) -> T {
        let (bits, _) = philox(position, 0, key);
        let is_long = bits >> 63 == 1;
        let gap = ((if is_long { !bits } else { bits }) as i64 as T + 0.5) * (1.0 / 18446744073709551616.0);
        mean * if is_long { -gap.ln() } else { -(-gap).ln_1p() }
    }

    /// The logarithm of the chance of `count`. For large counts, Stirling's series cancels the large terms on paper.
    fn ln_chance(count: f64, mean: f64) -> f64 {
        if count < 100.0 {
            count * mean.ln() - mean - (count + 1.0).ln_gamma()
        } else {
            let series = (1.0 / 12.0 - 1.0 / (360.0 * count * count)) / count;
            (count - mean) - count * ((count - mean) / mean).ln_1p() - 0.5 * (std::f64::consts::TAU * count).ln() - series
        }
    }

    /// Below a mean of 10, the distribution function is inverted. From there on it is Hörmann's transformed rejection
    /// with squeeze (1993), whose attempts take further blocks of bits from the same position.
    fn poisson(position: u64, key: u64, mean: f64) -> i64 {
        let mut count = 0.0f64;
        if mean < 10.0 {
            let (bits, _) = philox(position, 0, key);
            let mut chance = (-mean).exp();
            let mut left = open_unit(bits) - chance;
            while left > 0.0 && chance > 1e-17 {
                count += 1.0;
                chance *= mean / count;
                left -= chance;
            }
        } else {
            let b = 0.931 + 2.53 * mean.sqrt();
            let a = 0.02483 * b - 0.059;
            let mut attempt = 0u64;
            loop {
                let (first, second) = philox(position, attempt, key);
                let (u, v) = (open_unit(first) - 0.5, open_unit(second));
                let margin = 0.5 - u.abs();
                count = ((2.0 * a / margin + b) * u + mean + 0.43).floor();
                if margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0) {
                    break;
                }
                let height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
                if count >= 0.0 && (margin >= 0.013 || v <= margin) && height.ln() <= ln_chance(count, mean) {
                    break;
                }
                attempt += 1;
            }
        }
        count as i64
    }
}

impl Rng {
    /// Floats from the exponential distribution with this mean, which is NumPy's `scale`, and one over the rate.
    /// Their last bits can differ between processors and devices, as those of `ln` do.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let waits = Rng::seed(0).exponential([10_000], 2.0f64);
    /// assert_close!(waits.mean(), 2.0, atol = 0.1);
    /// ```
    ///
    /// # Panics
    /// If the mean is negative or not finite.
    #[track_caller]
    pub fn exponential<T: Float, R: Rank>(&mut self, shape: impl IntoShape<R>, mean: T) -> Tensor<T, R> {
        if !(T::ZERO..=T::MAX).contains(&mean) {
            let detail = format_args!("mean {mean} is negative or not finite");
            return Err(Error::argument("exponential", detail)).or_panic();
        }
        let mean = T::to_compute(mean);
        self.draw("exponential", shape.numbers(), |Draw { first, len, key, device }| {
            try_comprehend!(#[on(device)] [i] = exponential(first.wrapping_add(i as u64), key, mean) as T for i in 0..len)
        })
    }

    /// Counts from the Poisson distribution with this mean.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let arrivals = Rng::seed(0).poisson([10_000], 3.5);
    /// assert_close!(arrivals.mean(), 3.5, atol = 0.1);
    /// ```
    ///
    /// # Panics
    /// Unless the mean is from 0 to 10^15.
    #[track_caller]
    pub fn poisson<R: Rank>(&mut self, shape: impl IntoShape<R>, mean: impl Into<f64>) -> Tensor<i64, R> {
        let mean = mean.into();
        if !(0.0..=LARGEST_MEAN).contains(&mean) {
            let detail = format_args!("mean {mean:?} is not from 0 to {LARGEST_MEAN:e}");
            return Err(Error::argument("poisson", detail)).or_panic();
        }
        self.draw("poisson", shape.numbers(), |Draw { first, len, key, device }| {
            try_comprehend!(#[on(device)] [i] = poisson(first.wrapping_add(i as u64), key, mean) for i in 0..len)
        })
    }
}

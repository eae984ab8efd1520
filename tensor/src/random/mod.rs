//! Random tensors. Each element is a function of the seed and of its position in the stream, so any
//! thread or device can compute it.

mod choice;
mod distributions;
mod philox;
mod waiting;

use std::ops::{Bound, Range, RangeBounds};

use self::distributions::{bernoulli, integer, normal, uniform, wide_integer};
use crate::base::{Convert, OrPanic};
use crate::driver::capture::{self, Tracked};
use crate::driver::faults;
use crate::layout::{IntoShape, R1, Rank, checked_len};
use crate::{Device, Element, Error, Float, Int, Tensor, try_comprehend};

/// A seeded stream of random numbers. It is not for cryptography.
///
/// Each element takes one position of the stream, in row-major order. So the values depend on neither the
/// number of threads nor the device, and two calls give what one call for all their elements would.
/// The stream of a seed never changes between versions. The generator is Philox4x32-10.
///
/// ```
/// use tensor::prelude::*;
///
/// let mut rng = Rng::seed(7);
/// let weights = rng.normal([2, 3], 0.0f32, 0.1);
/// let dice = rng.integers([100], 1..=6);
/// assert!(dice.iter().all(|face| (1..=6).contains(face)));
/// assert_eq!(Rng::seed(7).normal([6], 0.0f32, 0.1), weights.flatten());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng {
    pub(crate) seed: u64,
    pub(crate) position: Tracked<u64>,
    pub(crate) device: Device,
}

impl Rng {
    /// The start of the stream for `seed`. Any two seeds give unrelated streams.
    pub fn seed(seed: u64) -> Self {
        Self { seed, position: Tracked::new(0), device: Device::Cpu }
    }

    /// The same stream, making its tensors on `device`.
    pub fn on(self, device: Device) -> Result<Self, Error> {
        device.runtime()?;
        Ok(Self { device, ..self })
    }

    /// Floats spread evenly over `range`. None equals its end, even after rounding.
    ///
    /// # Panics
    /// If the range is empty or not finite.
    #[track_caller]
    pub fn uniform<T: Float, R: Rank>(&mut self, shape: impl IntoShape<R>, range: Range<T>) -> Tensor<T, R> {
        let [start, end] = [range.start, range.end].map(T::convert::<f64>);
        if !(start < end && start.is_finite() && end.is_finite()) {
            return Err(Error::argument("uniform", format_args!("range {range:?} is empty or not finite"))).or_panic();
        }
        // Halving is exact, and keeps the difference of two large ends finite.
        let scale = if end - start <= Convert::convert(<T::Compute as Float>::MAX) { 1.0 } else { 2.0 };
        let [low, width, scale] = [start / scale, end / scale - start / scale, scale].map(T::Compute::of_f64);
        let last = T::to_compute(below(range.end));
        self.draw("uniform", shape.numbers(), |Draw { first, len, key, device }| {
            try_comprehend!(#[on(device)] [i] = uniform(first.wrapping_add(i as u64), key, low, width, scale, last) as T
                for i in 0..len)
        })
    }

    /// Floats from the normal distribution. They go through `ln` and `cos`, so their last bits can differ
    /// between processors and devices.
    ///
    /// # Panics
    /// If the standard deviation is negative, or an argument is not finite.
    #[track_caller]
    pub fn normal<T: Float, R: Rank>(&mut self, shape: impl IntoShape<R>, mean: T, deviation: T) -> Tensor<T, R> {
        if deviation < T::ZERO || ![mean, deviation].iter().all(|&value| T::convert::<f64>(value).is_finite()) {
            let detail = format_args!("no distribution has mean {mean} and standard deviation {deviation}");
            return Err(Error::argument("normal", detail)).or_panic();
        }
        let [mean, deviation] = [mean, deviation].map(T::to_compute);
        self.draw("normal", shape.numbers(), |Draw { first, len, key, device }| {
            try_comprehend!(#[on(device)] [i] = normal(first.wrapping_add(i as u64), key, mean, deviation) as T
                for i in 0..len)
        })
    }

    /// Integers from `range`, such as `0..10`, `1..=6` or `..`. Their chances are equal to within one part in 2^64.
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn integers<T: Int, R: Rank>(&mut self, shape: impl IntoShape<R>, range: impl RangeBounds<T>) -> Tensor<T, R> {
        let [low, high] = ends(&range).or_panic().map(T::convert::<u128>);
        let count = high.wrapping_sub(low).wrapping_add(1);
        self.draw("integers", shape.numbers(), |Draw { first, len, key, device }| {
            if const { T::BITS > 64 } {
                try_comprehend!(#[on(device)] [i] = wide_integer(first.wrapping_add(i as u64), key, low, count) as T
                    for i in 0..len)
            } else {
                let (low, count) = (low as u64, count as u64);
                try_comprehend!(#[on(device)] [i] = integer(first.wrapping_add(i as u64), key, low, count) as T
                    for i in 0..len)
            }
        })
    }

    /// `bool`s, each of which is `true` with this probability, to within 2^-63.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let (x, keep) = (Tensor::<f32, R2>::ones([4, 8]), Rng::seed(0).bernoulli([4, 8], 0.8));
    /// let dropped_out = fuse!(if keep { x / 0.8 } else { 0.0 });
    /// assert!(dropped_out.iter().all(|&value| value == 0.0 || value == 1.25));
    /// ```
    ///
    /// # Panics
    /// Unless the probability is from 0 to 1.
    #[track_caller]
    pub fn bernoulli<R: Rank>(&mut self, shape: impl IntoShape<R>, probability: impl Into<f64>) -> Tensor<bool, R> {
        let probability = probability.into();
        if !(0.0..=1.0).contains(&probability) {
            let detail = format_args!("probability {probability} is not from 0 to 1");
            return Err(Error::argument("bernoulli", detail)).or_panic();
        }
        let threshold = (probability * (1u64 << 63) as f64) as u64;
        self.draw("bernoulli", shape.numbers(), |Draw { first, len, key, device }| {
            try_comprehend!(#[on(device)] [i] = bernoulli(first.wrapping_add(i as u64), key, threshold) for i in 0..len)
        })
    }

    /// The numbers `0..n` in a random order.
    #[track_caller]
    pub fn permutation(&mut self, n: usize) -> Tensor<i64, R1> {
        self.first_of_permutation("permutation", n, n)
    }

    /// The first `count` of a permutation of `0..n`, whose others are never put in order.
    #[track_caller]
    fn first_of_permutation(&mut self, operation: &'static str, n: usize, count: usize) -> Tensor<i64, R1> {
        checked_len(operation, &[n], size_of::<u64>()).or_panic();
        self.integers::<u64, R1>(n, ..).least_indices(0, count, 0).or_panic()
    }

    /// A tensor of `shape` from the next positions of the stream.
    #[track_caller]
    fn draw<T: Element, R: Rank>(
        &mut self,
        operation: &'static str,
        shape: &[usize],
        fill: impl FnOnce(Draw) -> Result<Tensor<T, R1>, Error>,
    ) -> Tensor<T, R> {
        let len = checked_len(operation, shape, size_of::<T>()).or_panic();
        let fill = || fill(Draw { first: self.position.get(), len, key: self.seed, device: self.device });
        let flat = if self.device == Device::Cpu {
            capture::object("draws random numbers on the CPU", "move the `Rng` to the device with `on`");
            fill()
        } else {
            // The kernel's first scalar is `first`.
            let first = || {
                let position = self.position.reader();
                move || vec![[position(), 0]]
            };
            capture::varying(first, || faults::deferring(fill))
        };
        let flat = flat.or_panic();
        self.position.update(move |position| *position = position.wrapping_add(len as u64));
        flat.into_rank_padded(shape)
    }
}

/// The positions that one call takes.
struct Draw {
    first: u64,
    len: usize,
    key: u64,
    device: Device,
}

/// The largest value below `end`, which is finite.
fn below<T: Float>(end: T) -> T {
    let [wide, epsilon, least_normal] = [end, T::EPSILON, T::MIN_POSITIVE].map(T::convert::<f64>);
    // The first gap is no wider than the true one, so the first that changes the value changes it by one step.
    let mut gap = (wide.abs() * (epsilon / 4.0)).max(least_normal * epsilon);
    while T::of_f64(wide - gap) >= end {
        gap *= 2.0;
    }
    T::of_f64(wide - gap)
}

/// The least and the greatest integer in `range`.
fn ends<T: Int>(range: &impl RangeBounds<T>) -> Result<[T; 2], Error> {
    let low = match range.start_bound() {
        Bound::Included(&low) => Some(low),
        Bound::Excluded(&before) => (before < T::MAX).then(|| before + T::ONE),
        Bound::Unbounded => Some(T::MIN),
    };
    let high = match range.end_bound() {
        Bound::Included(&high) => Some(high),
        Bound::Excluded(&after) => (after > T::MIN).then(|| after - T::ONE),
        Bound::Unbounded => Some(T::MAX),
    };
    low.zip(high).filter(|(low, high)| low <= high).map(Into::into).ok_or_else(|| {
        let shown = |bound: Bound<&T>| match bound {
            Bound::Included(end) | Bound::Excluded(end) => end.to_string(),
            Bound::Unbounded => String::new(),
        };
        let dots = if matches!(range.end_bound(), Bound::Included(_)) { "..=" } else { ".." };
        let (start, end) = (shown(range.start_bound()), shown(range.end_bound()));
        Error::argument("integers", format_args!("range {start}{dots}{end} is empty"))
    })
}

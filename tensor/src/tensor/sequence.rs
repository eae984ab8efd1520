//! Evenly spaced numbers.

use std::ops::Sub;

use super::Tensor;
use crate::base::OrPanic;
use crate::layout::R1;
use crate::{Element, Error};

impl<T: Element + PartialOrd + Sub<Output = T>> Tensor<T, R1> {
    /// `start`, `start + step` and so on, up to `stop`, which is left out. A negative step counts down.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(Tensor::arange(5, 0, -2), tensor![5, 3, 1]);
    /// assert_eq!(Tensor::arange(0.0, 1.0, 0.25), tensor![0.0, 0.25, 0.5, 0.75]);
    /// assert_eq!(Tensor::linspace(0.0, 1.0, 3), tensor![0.0, 0.5, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If `step` is zero, or an argument is not finite.
    #[track_caller]
    pub fn arange(start: T, stop: T, step: T) -> Self {
        let reals @ [first, last, gap] = [start, stop, step].map(T::convert::<f64>);
        if step == T::ZERO || !reals.iter().all(|real| real.is_finite()) {
            let detail = format_args!("cannot count from {start} to {stop} in steps of {step}");
            return Err(Error::argument("arange", detail)).or_panic();
        }
        let rising = step > T::ZERO;
        let short_of_stop = |value: T| if rising { value < stop } else { value > stop };
        if !short_of_stop(start) {
            return Self::zeros([0]);
        }
        if T::DTYPE.is_integer() {
            // Wrapping arithmetic on 128 bits is exact for every integer type.
            let [first, last, gap] = [start, stop, step].map(T::convert::<u128>);
            let (span, size) =
                if rising { (last.wrapping_sub(first), gap) } else { (first.wrapping_sub(last), gap.wrapping_neg()) };
            let len = usize::try_from(span.div_ceil(size)).unwrap_or(usize::MAX);
            let values = (0..len).map(|index| T::of_u128(first.wrapping_add(gap.wrapping_mul(index as u128))));
            return Self::collect("arange", &[len], values).or_panic();
        }
        let value = |index: usize| T::of_f64(first + gap * index as f64);
        let len = (((last - first) / gap).ceil() as usize).max(1);
        // Rounding can carry the last value onto `stop`.
        let len = len - usize::from(!short_of_stop(value(len - 1)));
        Self::collect("arange", &[len], (0..len).map(value)).or_panic()
    }

    /// `len` evenly spaced values, of which the first is exactly `start` and the last exactly `stop`.
    /// Integers are rounded down, as in NumPy.
    #[track_caller]
    pub fn linspace(start: T, stop: T, len: usize) -> Self {
        let [first, last] = [start, stop].map(T::convert::<f64>);
        // Halving is exact, and keeps the difference of two large ends finite.
        let scale = if (last - first).is_finite() { 1.0 } else { 2.0 };
        let gap = (last / scale - first / scale) / (len as f64 - 1.0);
        let value = |index: usize| match index {
            0 => start,
            _ if index == len - 1 => stop,
            _ => {
                let real = (first / scale + gap * index as f64) * scale;
                T::of_f64(if T::DTYPE.is_integer() { real.floor() } else { real })
            }
        };
        Self::collect("linspace", &[len], (0..len).map(value)).or_panic()
    }
}

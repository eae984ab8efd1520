//! Evenly spaced numbers.

use std::ops::Sub;

use super::Tensor;
use crate::base::OrPanic;
use crate::layout::R1;
use crate::{DType, Element, Error, bf16, f16};

/// How many values at each end of a sequence are compared before it is made.
const ENDS: usize = 64;

/// The gap between 1 and the next value of a float type.
fn epsilon(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::EPSILON.into(),
        DType::Bf16 => bf16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

impl<T: Element + PartialOrd + Sub<Output = T>> Tensor<T, R1> {
    /// `start`, `start + step` and so on, up to `stop`, which is left out, as is a float within rounding of it.
    /// A negative step counts down.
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
    /// If `step` is zero or too small for the type to tell two values apart, or an argument is not finite.
    #[track_caller]
    pub fn arange(start: T, stop: T, step: T) -> Self {
        let reals @ [first, last, _] = [start, stop, step].map(T::convert::<f64>);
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
        // Halving is exact, and keeps the difference of two large ends finite.
        let scale = if (last - first).is_finite() { 1.0 } else { 2.0 };
        let [first, last, gap] = reals.map(|real| real / scale);
        let value = |index: usize| T::of_f64((first + gap * index as f64) * scale);
        let steps = (((last - first) / gap).ceil() as usize).saturating_sub(1);
        // Any but a small whole number has probably been rounded, so the last value may stand for `stop`.
        let doubt = |real: f64| {
            let error = real.abs() * epsilon(T::DTYPE);
            if real.fract() == 0.0 && error <= 2.0 { 0.0 } else { error }
        };
        let rounding = (doubt(first) + doubt(last) + doubt(gap) * steps as f64).min(gap.abs() / 2.0);
        let is_stop = gap.mul_add(steps as f64, first - last).abs() < rounding || !short_of_stop(value(steps));
        let len = steps.saturating_add(usize::from(steps == 0 || !is_stop));

        // Values are coarsest at an end, so a look at those refuses most sequences before they take any memory.
        let refuse_repeats = |indices: std::ops::Range<usize>| {
            let Some(index) = indices.into_iter().find(|&index| value(index) == value(index - 1)) else {
                return Ok(());
            };
            let (dtype, near) = (T::DTYPE, value(index));
            let detail = format_args!("{dtype} cannot tell steps of {step} apart near {near}; use a wider type");
            Err(Error::argument("arange", detail))
        };
        let ends = refuse_repeats(1..len.min(ENDS)).and_then(|()| refuse_repeats(len.saturating_sub(ENDS).max(1)..len));
        let values = ends.and_then(|()| Self::collect("arange", &[len], (0..len).map(value))).or_panic();
        let repeat = values.as_slice().and_then(|all| all.windows(2).position(|pair| pair[0] == pair[1]));
        repeat.map_or(Ok(()), |index| refuse_repeats(index + 1..len)).or_panic();
        values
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

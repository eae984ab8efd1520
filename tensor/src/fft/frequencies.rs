//! Which frequency each term has.

use crate::base::OrPanic;
use crate::layout::resolve_axis;
use crate::{Axes, Error, Float, R1, Rank, Tensor, TensorCow, TensorRef};

/// The frequency of each term of an [`fft`](super::fft()) of `len` samples that are `spacing` apart: zero, the positive
/// ones, and then the negative ones.
///
/// ```
/// use tensor::fft::{fftfreq, fftshift};
/// use tensor::prelude::*;
///
/// assert_eq!(fftfreq(4, 0.25), tensor![0.0, 1.0, -2.0, -1.0]);
/// assert_eq!(fftshift(&fftfreq(4, 0.25), [0]), tensor![-2.0, -1.0, 0.0, 1.0]);
/// ```
///
/// # Panics
/// If the length or the spacing is zero.
#[track_caller]
pub fn fftfreq<T: Float>(len: usize, spacing: T) -> Tensor<T, R1> {
    let span = span("fftfreq", len, T::convert(spacing)).or_panic();
    Tensor::from_fn([len], |[k]| T::of_f64((if k < len.div_ceil(2) { k as f64 } else { k as f64 - len as f64 }) / span))
}

/// Like [`fftfreq`], for the terms of an [`rfft`](super::rfft), none of which is negative.
#[track_caller]
pub fn rfftfreq<T: Float>(len: usize, spacing: T) -> Tensor<T, R1> {
    let span = span("rfftfreq", len, T::convert(spacing)).or_panic();
    Tensor::from_fn([len / 2 + 1], |[k]| T::of_f64(k as f64 / span))
}

fn span(operation: &'static str, len: usize, spacing: f64) -> Result<f64, Error> {
    let detail = || format!("{len} samples that are {spacing} apart have no frequencies");
    Some(len as f64 * spacing).filter(|&span| span != 0.0).ok_or_else(|| Error::argument(operation, detail()))
}

/// Rolls the term of frequency zero to the middle of each of the axes.
#[track_caller]
pub fn fftshift<T: Clone, R: Rank>(x: &TensorRef<T, R>, axes: impl Axes) -> Tensor<T, R> {
    shift("fftshift", x, &axes.positions(), 1).or_panic()
}

/// The inverse of [`fftshift`], from which it differs at odd lengths.
#[track_caller]
pub fn ifftshift<T: Clone, R: Rank>(x: &TensorRef<T, R>, axes: impl Axes) -> Tensor<T, R> {
    shift("ifftshift", x, &axes.positions(), -1).or_panic()
}

fn shift<T: Clone, R: Rank>(
    operation: &'static str,
    x: &TensorRef<T, R>,
    axes: &[isize],
    sign: isize,
) -> Result<Tensor<T, R>, Error> {
    let (shape, mut shifted) = (x.axes().0, TensorCow::from(x));
    for &axis in axes {
        let axis = resolve_axis(operation, axis, shape)?;
        shifted = shifted.roll(axis, sign * (shape[axis] / 2) as isize).into();
    }
    Ok(shifted.into_owned())
}

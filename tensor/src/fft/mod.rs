//! Discrete Fourier transforms, on rustfft and realfft, with NumPy's signs and scales.
//!
//! ```
//! use tensor::fft::{irfft, rfft};
//! use tensor::prelude::*;
//!
//! let signals = tensor![[1.0, 0.0, -1.0, 0.0], [1.0, 1.0, 1.0, 1.0]];
//! let spectra = rfft(&signals, -1);
//! assert_close!(spectra.abs(), tensor![[0.0, 2.0, 0.0], [4.0, 0.0, 0.0]]);
//! assert_close!(irfft(&spectra, -1, 4), signals);
//! ```
//!
//! Each lane along the axis is transformed, at any length and in any layout. They run on the host, and a result goes
//! to its operand's device. An axis that is out of range or empty is a panic.

mod frequencies;
mod lanes;

use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

pub use self::frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
use self::lanes::{Lanes, planned};
use crate::base::OrPanic;
use crate::{Axes, Axis, Complex, Device, Element, Error, Float, Inexact, Num, Rank, Tensor, TensorRef};

/// `f32` or `f64`: the precisions that transforms run in.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "no transform runs in `{Self}`", note = "`cast` to `f32` or `f64`")]
pub trait Precision: Float + FftNum {}

impl Precision for f32 {}
impl Precision for f64 {}

/// A complex number as precise as `T`.
type Wave<T> = Complex<<T as Num>::Real>;

/// The transform of real or complex elements along an axis: `sum(x[n] * exp(-2πi k n / len) for n)`.
#[track_caller]
pub fn fft<T: Inexact<Real: Precision>, R: Rank>(x: &TensorRef<T, R>, axis: impl Axis) -> Tensor<Wave<T>, R>
where
    Wave<T>: Element,
{
    complex("fft", x, &[axis.position()], FftDirection::Forward).or_panic()
}

/// The inverse of [`fft()`], which divides by the length.
#[track_caller]
pub fn ifft<T: Inexact<Real: Precision>, R: Rank>(x: &TensorRef<T, R>, axis: impl Axis) -> Tensor<Wave<T>, R>
where
    Wave<T>: Element,
{
    complex("ifft", x, &[axis.position()], FftDirection::Inverse).or_panic()
}

/// [`fft()`] along each of several axes: `fftn(&images, [-2, -1])`.
#[track_caller]
pub fn fftn<T: Inexact<Real: Precision>, R: Rank>(x: &TensorRef<T, R>, axes: impl Axes) -> Tensor<Wave<T>, R>
where
    Wave<T>: Element,
{
    complex("fftn", x, &axes.positions(), FftDirection::Forward).or_panic()
}

/// The inverse of [`fftn`].
#[track_caller]
pub fn ifftn<T: Inexact<Real: Precision>, R: Rank>(x: &TensorRef<T, R>, axes: impl Axes) -> Tensor<Wave<T>, R>
where
    Wave<T>: Element,
{
    complex("ifftn", x, &axes.positions(), FftDirection::Inverse).or_panic()
}

/// The first `len / 2 + 1` terms of the [`fft()`] of real elements. The others are their conjugates.
#[track_caller]
pub fn rfft<P: Precision, R: Rank>(x: &TensorRef<P, R>, axis: impl Axis) -> Tensor<Complex<P>, R>
where
    Complex<P>: Element,
{
    from_real("rfft", x, &[axis.position()]).or_panic()
}

/// The `len` real elements whose [`rfft`] is `x`. The length is needed, since `2 * n` and `2 * n + 1` elements have as
/// many terms. As in NumPy, terms that are missing count as zero, and those to spare are left out.
#[track_caller]
pub fn irfft<P: Precision, R: Rank>(x: &TensorRef<Complex<P>, R>, axis: impl Axis, len: usize) -> Tensor<P, R>
where
    Complex<P>: Element,
{
    to_real("irfft", x, &[axis.position()], len).or_panic()
}

/// [`rfft`] along the last of the axes, and [`fft()`] along the others.
#[track_caller]
pub fn rfftn<P: Precision, R: Rank>(x: &TensorRef<P, R>, axes: impl Axes) -> Tensor<Complex<P>, R>
where
    Complex<P>: Element,
{
    from_real("rfftn", x, &axes.positions()).or_panic()
}

/// The inverse of [`rfftn`]. The last of the axes gets the length `len`.
#[track_caller]
pub fn irfftn<P: Precision, R: Rank>(x: &TensorRef<Complex<P>, R>, axes: impl Axes, len: usize) -> Tensor<P, R>
where
    Complex<P>: Element,
{
    to_real("irfftn", x, &axes.positions(), len).or_panic()
}

fn complex<T: Element, P: Precision, R: Rank>(
    operation: &'static str,
    x: &TensorRef<T, R>,
    axes: &[isize],
    direction: FftDirection,
) -> Result<Tensor<Complex<P>, R>, Error>
where
    Complex<P>: Element,
{
    along_each(operation, x.cast().into_dyn().to(Device::Cpu)?, axes, direction)?.into_rank()?.to(x.device())
}

fn along_each<P: Precision>(
    operation: &'static str,
    mut x: Tensor<Complex<P>>,
    axes: &[isize],
    direction: FftDirection,
) -> Result<Tensor<Complex<P>>, Error>
where
    Complex<P>: Element,
{
    for &axis in axes {
        let lanes = Lanes::of(operation, x, axis)?;
        let is_inverse = direction == FftDirection::Inverse;
        let plan = planned(lanes.len, is_inverse, || FftPlanner::<P>::new().plan_fft(lanes.len, direction));
        let len = P::of_f64(lanes.len as f64);
        x = lanes.update(plan.get_inplace_scratch_len(), |lane, scratch| {
            plan.process_with_scratch(lane, scratch);
            if is_inverse {
                lane.iter_mut().for_each(|term| *term = term.unscale(len));
            }
        })?;
    }
    Ok(x)
}

fn last_and_others<'a>(operation: &'static str, axes: &'a [isize]) -> Result<(&'a isize, &'a [isize]), Error> {
    axes.split_last().ok_or_else(|| Error::shape(operation, "there is no axis to transform"))
}

fn from_real<P: Precision, R: Rank>(
    operation: &'static str,
    x: &TensorRef<P, R>,
    axes: &[isize],
) -> Result<Tensor<Complex<P>, R>, Error>
where
    Complex<P>: Element,
{
    let (&last, others) = last_and_others(operation, axes)?;
    let lanes = Lanes::of(operation, x.to(Device::Cpu)?.into_dyn(), last)?;
    let plan = planned(lanes.len, false, || RealFftPlanner::<P>::new().plan_fft_forward(lanes.len));
    let terms = lanes.map(plan.complex_len(), plan.get_scratch_len(), |lane, terms, scratch| {
        plan.process_with_scratch(lane, terms, scratch).expect("the lengths are the plan's");
    })?;
    along_each(operation, terms, others, FftDirection::Forward)?.into_rank()?.to(x.device())
}

fn to_real<P: Precision, R: Rank>(
    operation: &'static str,
    x: &TensorRef<Complex<P>, R>,
    axes: &[isize],
    len: usize,
) -> Result<Tensor<P, R>, Error>
where
    Complex<P>: Element,
{
    let (&last, others) = last_and_others(operation, axes)?;
    if len == 0 {
        return Err(Error::shape(operation, "a transform of length 0 has no terms"));
    }
    let terms = along_each(operation, x.to(Device::Cpu)?.into_dyn(), others, FftDirection::Inverse)?;
    let lanes = Lanes::of(operation, terms, last)?.resized(len / 2 + 1)?;
    let plan = planned(len, true, || RealFftPlanner::<P>::new().plan_fft_inverse(len));
    let scale = P::of_f64(len as f64);
    let elements = lanes.map(len, plan.get_scratch_len(), |terms, lane, scratch| {
        // These terms of a real signal are real. NumPy ignores what else they hold, and realfft refuses it.
        terms[0].im = P::ZERO;
        if len.is_multiple_of(2) {
            terms[len / 2].im = P::ZERO;
        }
        plan.process_with_scratch(terms, lane, scratch).expect("the lengths are the plan's");
        lane.iter_mut().for_each(|element| *element /= scale);
    })?;
    elements.into_rank()?.to(x.device())
}

//! Results in a form that belongs to no library, and the check that two of them agree.

use anyhow::{Result, bail, ensure};
use tensor::prelude::{Complex, R1, R2, R3, R4, R5, R6, Tensor};

use crate::input::Input;

/// Elements in row-major order. A complex number is its two parts, and integers of every width are `i64`.
pub enum Numbers {
    Single(Vec<f32>),
    Double(Vec<f64>),
    Integer(Vec<i64>),
}

pub struct Values {
    pub shape: Vec<usize>,
    pub numbers: Numbers,
}

/// How far two right results may be apart.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// For `f32`, relative to an element's size plus the typical size, since sums cancel.
    pub single: f64,
    /// The share of the elements that may differ.
    pub outliers: f64,
}

impl Tolerance {
    pub const DEFAULT: Self = Tolerance { single: 3e-5, outliers: 0.0 };
    const DOUBLE: f64 = 1e-12;
}

impl Values {
    fn new<T: Number>(shape: &[usize], elements: Vec<T>) -> Self {
        Values { shape: shape.to_vec(), numbers: T::numbers(elements) }
    }

    /// Fails, with the first difference, unless `self` matches `theirs`.
    pub fn check(&self, theirs: &Values, tolerance: Tolerance) -> Result<()> {
        ensure!(self.shape == theirs.shape, "shape {:?} against {:?}", self.shape, theirs.shape);
        let Tolerance { single, outliers } = tolerance;
        match (&self.numbers, &theirs.numbers) {
            (Numbers::Single(ours), Numbers::Single(theirs)) => compare(ours, theirs, outliers, near(theirs, single)),
            (Numbers::Double(ours), Numbers::Double(theirs)) => {
                compare(ours, theirs, outliers, near(theirs, Tolerance::DOUBLE))
            }
            (Numbers::Integer(ours), Numbers::Integer(theirs)) => compare(ours, theirs, outliers, |a, b| a == b),
            _ => bail!("the element types differ"),
        }
    }
}

/// No workload has a result that is NaN or infinite, so those are near nothing.
fn near<T: Copy + Into<f64>>(all: &[T], tolerance: f64) -> impl Fn(T, T) -> bool {
    let typical = all.iter().map(|&value| value.into().abs()).sum::<f64>() / all.len() as f64;
    move |a, b| typical.is_finite() && (a.into() - b.into()).abs() <= tolerance * (b.into().abs() + typical)
}

fn compare<T: Copy + std::fmt::Display>(a: &[T], b: &[T], outliers: f64, agree: impl Fn(T, T) -> bool) -> Result<()> {
    ensure!(a.len() == b.len(), "{} numbers against {}", a.len(), b.len());
    let mut differences = (0..a.len()).filter(|&i| !agree(a[i], b[i]));
    let Some(first) = differences.next() else { return Ok(()) };
    let count = 1 + differences.count();
    ensure!(
        count as f64 <= outliers * a.len() as f64,
        "{count} of {} numbers differ, first at position {first}: {} against {}",
        a.len(),
        a[first],
        b[first]
    );
    Ok(())
}

/// An element type of results.
pub trait Number: Copy {
    fn numbers(elements: Vec<Self>) -> Numbers;
}

macro_rules! numbers {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl Number for $type {
            fn numbers(elements: Vec<Self>) -> Numbers {
                Numbers::$variant(elements.into_iter().flat_map($convert).collect())
            }
        }
    )*};
}
numbers! {
    f32 => Single(|x| [x]),
    f64 => Double(|x| [x]),
    Complex<f32> => Single(|z| [z.re, z.im]),
    Complex<f64> => Double(|z| [z.re, z.im]),
    i32 => Integer(|n| [i64::from(n)]),
    u8 => Integer(|n| [i64::from(n)]),
    u32 => Integer(|n| [i64::from(n)]),
    i64 => Integer(|n| [n]),
}

/// What a side computes. Reading it is never timed.
pub trait Outcome {
    fn values(&self) -> Result<Values>;
}

macro_rules! tensor_outcomes {
    ($($rank:ty),*) => {$(
        impl<T: Number> Outcome for Tensor<T, $rank> {
            fn values(&self) -> Result<Values> {
                Ok(Values::new(&self.shape(), self.to_vec()))
            }
        }
    )*};
}
tensor_outcomes!(R1, R2, R3, R4, R5, R6);

impl<T: Number> Outcome for Vec<T> {
    fn values(&self) -> Result<Values> {
        Ok(Values::new(&[self.len()], self.clone()))
    }
}

macro_rules! scalar_outcomes {
    ($($type:ty),*) => {$(
        impl Outcome for $type {
            fn values(&self) -> Result<Values> {
                Ok(Values::new(&[], vec![*self]))
            }
        }
    )*};
}
scalar_outcomes!(i32, f32, f64, i64);

/// A result whose shape is left out of the check, as a plain loop's is only a slice.
pub struct Flat<O>(pub O);

impl<O: Outcome> Outcome for Flat<O> {
    fn values(&self) -> Result<Values> {
        self.0.values().map(|values| Values { shape: vec![values.shape.iter().product()], ..values })
    }
}

impl<T: Number, const N: usize> Outcome for Input<T, N> {
    fn values(&self) -> Result<Values> {
        Ok(Values::new(&self.shape, self.data.clone()))
    }
}

impl<T: Number, D: ndarray::Dimension> Outcome for ndarray::Array<T, D> {
    fn values(&self) -> Result<Values> {
        Ok(Values::new(self.shape(), self.iter().copied().collect()))
    }
}

/// Several results of one shape are stacked along a new first axis.
impl<O: Outcome, const N: usize> Outcome for [O; N] {
    fn values(&self) -> Result<Values> {
        let mut stack = self[0].values()?;
        for outcome in &self[1..] {
            match (&mut stack.numbers, outcome.values()?.numbers) {
                (Numbers::Single(all), Numbers::Single(more)) => all.extend(more),
                (Numbers::Double(all), Numbers::Double(more)) => all.extend(more),
                (Numbers::Integer(all), Numbers::Integer(more)) => all.extend(more),
                _ => bail!("the results' element types differ"),
            }
        }
        stack.shape.insert(0, N);
        Ok(stack)
    }
}

#[cfg(feature = "peers")]
impl Outcome for candle_core::Result<candle_core::Tensor> {
    fn values(&self) -> Result<Values> {
        use candle_core::DType;
        let tensor = self.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
        let flat = tensor.flatten_all()?;
        Ok(match tensor.dtype() {
            DType::F64 => Values::new(tensor.dims(), flat.to_vec1::<f64>()?),
            DType::U8 => Values::new(tensor.dims(), flat.to_vec1::<u8>()?),
            DType::U32 => Values::new(tensor.dims(), flat.to_vec1::<u32>()?),
            _ => Values::new(tensor.dims(), flat.to_vec1::<f32>()?),
        })
    }
}

#[cfg(feature = "peers")]
impl<T: Number> Outcome for faer::Col<T> {
    fn values(&self) -> Result<Values> {
        Ok(Values::new(&[self.nrows()], self.iter().copied().collect()))
    }
}

/// Read transposed, to match [`Input::faer_transposed`].
#[cfg(feature = "peers")]
impl<T: Number> Outcome for faer::Mat<T> {
    fn values(&self) -> Result<Values> {
        let elements = self.col_iter().flat_map(|column| column.iter().copied()).collect();
        Ok(Values::new(&[self.ncols(), self.nrows()], elements))
    }
}

#[cfg(feature = "burn")]
impl<const N: usize, K: burn_tensor::kind::Basic> Outcome for burn_tensor::Tensor<N, K> {
    fn values(&self) -> Result<Values> {
        self.to_data().values()
    }
}

/// A side ends with this where its result must be dense, as burn's tensors may be views.
#[cfg(feature = "burn")]
impl Outcome for burn_tensor::TensorData {
    fn values(&self) -> Result<Values> {
        use burn_tensor::DType;
        let shape = self.shape().as_slice();
        Ok(match self.dtype() {
            DType::F32 => Values::new(shape, self.iter::<f32>().collect()),
            DType::F64 => Values::new(shape, self.iter::<f64>().collect()),
            DType::U8 | DType::I32 | DType::I64 => Values::new(shape, self.iter::<i64>().collect()),
            other => bail!("no workload has a result of type {other:?}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree<T: Number>(ours: &[T], theirs: &[T], tolerance: Tolerance) -> bool {
        let values = |elements: &[T]| Values::new(&[elements.len()], elements.to_vec());
        values(ours).check(&values(theirs), tolerance).is_ok()
    }

    #[test]
    fn rounding_passes_and_mistakes_fail() {
        assert!(agree(&[1.000001f32, 1e-7], &[1.0, 0.0], Tolerance::DEFAULT));
        assert!(!agree(&[1.001f32, 0.0], &[1.0, 0.0], Tolerance::DEFAULT));
        assert!(!agree(&[1.000001f64], &[1.0], Tolerance::DEFAULT));
        assert!(!agree(&[f32::NAN], &[1.0], Tolerance::DEFAULT));
        assert!(!agree(&[1.0], &[f32::INFINITY], Tolerance::DEFAULT));
        assert!(!agree(&[1.0f32], &[1.0, 1.0], Tolerance::DEFAULT));
        assert!(!agree(&[(1i64 << 60) + 1], &[1 << 60], Tolerance::DEFAULT));
    }

    #[test]
    fn outliers_are_counted() {
        let tolerance = Tolerance { outliers: 0.25, ..Tolerance::DEFAULT };
        assert!(agree(&[1, 2, 3, 9], &[1, 2, 3, 4], tolerance));
        assert!(!agree(&[1, 2, 9, 9], &[1, 2, 3, 4], tolerance));
    }
}

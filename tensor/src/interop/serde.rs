//! A tensor as a struct of its `shape`, and its `data` in row-major order.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::layout::Rank;
use crate::{Complex, DType, Error, Float, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// The shape is a sequence even for a static rank, so that any rank type reads what another wrote.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor", expecting = "a tensor's `shape` and `data`", deny_unknown_fields)]
struct Fields<Shape, Data> {
    shape: Shape,
    data: Data,
}

struct Elements<'a, T, R: Rank>(&'a TensorRef<T, R>);

impl<T: Serialize, R: Rank> Serialize for Elements<'_, T, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fetched() {
            Some(elements) => serializer.collect_seq(elements.iter().map(Lossless::<&T>)),
            None => serializer.collect_seq(self.0.iter().map(Lossless::<&T>)),
        }
    }
}

/// An element. JSON has no NaN or infinity, and would write `null`, so in formats for people those are text.
struct Lossless<T>(T);

/// `value as U`, where both are the same element type.
fn same<T, U>(value: &T) -> U {
    assert!(DType::of::<T>().is_some() && DType::of::<T>() == DType::of::<U>());
    // SAFETY: The two types are one, and every element type is `Copy`.
    unsafe { std::mem::transmute_copy(value) }
}

impl<T: Serialize> Serialize for Lossless<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value) = *self;
        match DType::of::<T>().filter(|_| serializer.is_human_readable()) {
            Some(DType::F32) => Real::<f32>(same(value)).serialize(serializer),
            Some(DType::F64) => Real::<f64>(same(value)).serialize(serializer),
            Some(DType::Complex32) => parts::<f32>(same(value)).serialize(serializer),
            Some(DType::Complex64) => parts::<f64>(same(value)).serialize(serializer),
            _ => value.serialize(serializer),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lossless<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match DType::of::<T>().filter(|_| deserializer.is_human_readable()) {
            Some(DType::F32) => same(&Real::<f32>::deserialize(deserializer)?.0),
            Some(DType::F64) => same(&Real::<f64>::deserialize(deserializer)?.0),
            Some(DType::Complex32) => same(&whole::<f32>(Deserialize::deserialize(deserializer)?)),
            Some(DType::Complex64) => same(&whole::<f64>(Deserialize::deserialize(deserializer)?)),
            _ => T::deserialize(deserializer)?,
        }))
    }
}

/// A float as a number if it is finite, and else as `"NaN"`, `"inf"` or `"-inf"`.
struct Real<F>(F);

fn parts<F>(Complex { re, im }: Complex<F>) -> (Real<F>, Real<F>) {
    (Real(re), Real(im))
}

fn whole<F>((Real(re), Real(im)): (Real<F>, Real<F>)) -> Complex<F> {
    Complex { re, im }
}

impl<F: Float + Serialize> Serialize for Real<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if F::convert::<f64>(self.0).is_finite() {
            self.0.serialize(serializer)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

impl<'de, F: Float> Deserialize<'de> for Real<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(F::ZERO))
    }
}

impl<F: Float> de::Visitor<'_> for Real<F> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", F::DTYPE)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self(F::of_f64(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(F::of_i64(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(F::of_u64(value)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        text.parse().map(|value| Self(F::of_f64(value))).map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

macro_rules! serialize {
    ($($ty:ty),*) => {$(
        impl<T: Serialize, R: Rank> Serialize for $ty {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Fields { shape: self.axes().0, data: Elements::<T, R>(self) }.serialize(serializer)
            }
        }
    )*};
}

serialize!(TensorRef<T, R>, Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);

impl<'de, T: Deserialize<'de>, R: Rank> Deserialize<'de> for Tensor<T, R> {
    /// Gives a row-major tensor on the CPU. Memory grows with the data that arrives, whatever the shape claims.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Fields::<Vec<usize>, Vec<Lossless<T>>> { shape, data } = Fields::deserialize(deserializer)?;
        let data: Vec<T> = data.into_iter().map(|element| element.0).collect();
        Tensor::from_vec(shape, data).and_then(Tensor::into_rank).map_err(|error| match error {
            // The caller wrote neither of those two operations.
            Error::Shape { detail, .. } => de::Error::custom(format_args!("tensor: {detail}")),
            error => de::Error::custom(error),
        })
    }
}

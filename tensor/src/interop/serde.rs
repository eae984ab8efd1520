//! A tensor as a struct of its `shape`, and its `data` in row-major order.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::layout::Rank;
use crate::{Error, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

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
            Some(elements) => serializer.collect_seq(elements),
            None => serializer.collect_seq(self.0),
        }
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
        let Fields::<Vec<usize>, Vec<T>> { shape, data } = Fields::deserialize(deserializer)?;
        Tensor::from_vec(shape, data).and_then(Tensor::into_rank).map_err(|error| match error {
            // The caller wrote neither of those two operations.
            Error::Shape { detail, .. } => de::Error::custom(format_args!("tensor: {detail}")),
            error => de::Error::custom(error),
        })
    }
}

//! What the plain loops compute with: numbers that are exact, and those that carry a bound on their error.

use std::fmt;

use super::Wide::{Parts, Whole};
use super::arithmetic::{add, bound, magnitude, mul, sub};
use super::{Number, Wide};
use crate::real::Real;

/// What a kernel has to give for one element.
#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// This value.
    Exact(Wide),
    /// Any within this one's bound.
    Near(Real),
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(value) => write!(f, "{value}"),
            Self::Near(value) => write!(f, "{value:?}"),
        }
    }
}

/// A type of the plain loops' values.
pub trait Scalar: Copy + Default {
    /// The same value.
    fn expected(self) -> Expected;
    /// The value, as `as` converts it.
    fn convert(value: Expected) -> Self;
    /// The value once it is stored as `S`, and loaded again.
    fn stored<S: Number>(self) -> Self;
    /// The value after the writes of one statement, whose operator is not `=`.
    fn updated(self, operator: &str, values: Vec<Self>) -> Self;
}

/// `value as T`.
#[inline(never)]
pub fn cast<T: Scalar>(value: impl Scalar) -> T {
    T::convert(value.expected())
}

impl<T: Number> Scalar for T {
    fn expected(self) -> Expected {
        Expected::Exact(self.wide())
    }

    fn convert(value: Expected) -> Self {
        match value {
            Expected::Exact(value) => T::of(value),
            Expected::Near(value) => value.settled(),
        }
    }

    fn stored<S: Number>(self) -> Self {
        cast(cast::<S>(self))
    }

    /// What `*=` and `/=` are given is one or minus one.
    fn updated(self, operator: &str, values: Vec<Self>) -> Self {
        let mut total = magnitude(self);
        values.into_iter().fold(self, |old, value| {
            let is_less = match (value.wide(), old.wide()) {
                (Whole(value), Whole(old)) => Some(value < old),
                (Parts(value), Parts(old)) => value.re.partial_cmp(&old.re).map(|order| order.is_lt()),
                _ => unreachable!("both have one type"),
            };
            match (operator, is_less) {
                ("min=", Some(true)) | ("max=", Some(false)) => value,
                ("min=" | "max=", Some(_)) => old,
                ("min=" | "max=", None) => add(old, value),
                ("*=" | "/=", _) => mul(old, value),
                _ => {
                    total += magnitude(value);
                    bound::<T>(total);
                    if operator == "+=" { add(old, value) } else { sub(old, value) }
                }
            }
        })
    }
}

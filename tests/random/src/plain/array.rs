//! A row-major array, with the subscripts and assignments of the language.

use super::Wide::{Parts, Whole};
use super::arithmetic::{add, bound, magnitude, mul, sub};
use super::{Number, Outcome, Wide, cast, note};

/// A subscript and its boundary mode.
#[derive(Clone, Copy)]
pub enum Position {
    /// Outside the axis, it is a fault.
    At(i64),
    /// `pad(..)`
    Pad(i64),
    /// `clamp(..)`
    Clamp(i64),
    /// `wrap(..)`
    Wrap(i64),
    /// `reflect(..)`
    Reflect(i64),
}

use Position::*;

/// A result, of any type.
#[derive(Debug)]
pub struct Observed {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<Wide>,
}

/// An operand or a temporary, in its compute type.
#[derive(Clone)]
pub struct Array<T> {
    /// The first position and the length of each.
    axes: Vec<(i64, i64)>,
    pub(crate) values: Vec<T>,
    /// For each element, the total magnitude of what this statement has written to it, if it has.
    written: Vec<Option<f64>>,
}

impl<T: Number> Array<T> {
    /// Zeros.
    #[inline(never)]
    pub fn new(axes: &[(i64, i64)]) -> Self {
        let len = axes.iter().map(|axis| axis.1 as usize).product();
        Self { axes: axes.to_vec(), values: vec![T::default(); len], written: vec![None; len] }
    }

    /// The first position and the length of each axis.
    pub fn axes(&self) -> Vec<(i64, i64)> {
        self.axes.clone()
    }

    /// The subscripts of every element, in order.
    #[inline(never)]
    pub fn points(&self) -> Vec<Vec<Position>> {
        self.axes.iter().fold(vec![Vec::new()], |points, &(start, len)| {
            points
                .iter()
                .flat_map(|point| (start..start + len).map(move |at| [&point[..], &[At(at)]].concat()))
                .collect()
        })
    }

    /// The element, unless it is padding.
    #[inline(never)]
    pub fn at_or(&self, subscripts: &[Position], fill: T) -> T {
        locate(&self.axes, subscripts).map_or(fill, |offset| self.values[offset])
    }

    /// The element, or zero for padding.
    pub fn at(&self, subscripts: &[Position]) -> T {
        self.at_or(subscripts, T::default())
    }

    /// The element that broadcasts to a point of a larger shape.
    #[inline(never)]
    pub fn broadcast(&self, point: &[Position]) -> T {
        let own = point[point.len() - self.axes.len()..].iter().zip(&self.axes);
        self.at(&own.map(|(&at, axis)| if axis.1 == 1 { At(0) } else { at }).collect::<Vec<_>>())
    }

    /// Defines an element.
    pub fn set(&mut self, subscripts: &[Position], value: T) {
        self.update(subscripts, "=", value);
    }

    /// Applies an assignment operator. What `*=` and `/=` are given is one or minus one.
    #[inline(never)]
    pub fn update(&mut self, subscripts: &[Position], operator: &str, value: T) {
        let Some(offset) = locate(&self.axes, subscripts) else { return };
        let (old, earlier) = (self.values[offset], self.written[offset]);
        let total = earlier.unwrap_or(magnitude(old)) + magnitude(value);
        self.written[offset] = Some(total);
        let is_less = match (value.wide(), old.wide()) {
            (Whole(value), Whole(old)) => Some(value < old),
            (Parts(value), Parts(old)) => value.re.partial_cmp(&old.re).map(|order| order.is_lt()),
            _ => unreachable!("both have one type"),
        };
        self.values[offset] = match (operator, is_less) {
            ("=", _) if earlier.is_some() => return note(Outcome::Fault),
            ("=", _) | ("min=", Some(true)) | ("max=", Some(false)) => value,
            ("min=" | "max=", Some(_)) => old,
            ("min=" | "max=", None) => add(old, value),
            ("*=" | "/=", _) => mul(old, value),
            _ => {
                bound::<T>(total);
                if operator == "+=" { add(old, value) } else { sub(old, value) }
            }
        };
    }

    /// Ends a statement, whose values are stored as `S`.
    #[inline(never)]
    pub fn round<S: Number>(&mut self) {
        self.values.iter_mut().for_each(|value| *value = cast(cast::<S>(*value)));
        self.written.fill(None);
    }

    /// Its shape and values.
    #[inline(never)]
    pub fn observed(&self) -> Observed {
        let shape = self.axes.iter().map(|axis| axis.1 as usize).collect();
        Observed { shape, values: self.values.iter().map(|value| value.wide()).collect() }
    }
}

fn locate(axes: &[(i64, i64)], subscripts: &[Position]) -> Option<usize> {
    assert_eq!(axes.len(), subscripts.len());
    let (mut offset, mut padded, mut outside) = (0, false, false);
    for (&(start, len), &subscript) in axes.iter().zip(subscripts) {
        let position = match subscript {
            At(at) | Pad(at) => at - start,
            Clamp(at) => (at - start).clamp(0, len - 1),
            Wrap(at) => (at - start).rem_euclid(len),
            Reflect(at) => {
                let period = (2 * len - 2).max(1);
                let phase = (at - start).rem_euclid(period);
                phase.min(period - phase)
            }
        };
        match subscript {
            _ if (0..len).contains(&position) => offset = offset * len + position,
            Pad(_) => padded = true,
            _ => outside = true,
        }
    }
    if outside {
        // Nothing says which subscript is looked at first.
        note(if padded { Outcome::Unspecified } else { Outcome::Fault });
    }
    (!padded && !outside).then_some(offset as usize)
}

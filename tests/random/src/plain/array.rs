//! A row-major array, with the subscripts and assignments of the language.

use super::{Expected, Number, Outcome, Scalar, note};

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

/// A result or a gradient, of any type.
#[derive(Clone, Debug)]
pub struct Observed<V> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<V>,
    /// The operand that it is the gradient by.
    pub(crate) leaf: Option<&'static str>,
}

impl<V> Observed<V> {
    pub(crate) fn new(shape: Vec<usize>, values: Vec<V>) -> Self {
        Self { shape, values, leaf: None }
    }
}

/// An operand or a temporary, in its compute type.
#[derive(Clone)]
pub struct Array<T> {
    /// The first position and the length of each.
    axes: Vec<(i64, i64)>,
    pub(crate) values: Vec<T>,
    /// The operator of the statement that is running.
    operator: &'static str,
    /// The offsets and the values that it has written.
    writes: Vec<(usize, T)>,
}

impl<T: Scalar> Array<T> {
    /// Zeros.
    #[inline(never)]
    pub fn new(axes: &[(i64, i64)]) -> Self {
        let len = axes.iter().map(|axis| axis.1 as usize).product();
        Self { axes: axes.to_vec(), values: vec![T::default(); len], operator: "=", writes: Vec::new() }
    }

    pub(crate) fn map<U>(&self, function: impl FnMut(T) -> U) -> Array<U> {
        let values = self.values.iter().copied().map(function).collect();
        Array { axes: self.axes(), values, operator: "=", writes: Vec::new() }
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

    /// Defines an element, once the statement ends.
    pub fn set(&mut self, subscripts: &[Position], value: T) {
        self.update(subscripts, "=", value);
    }

    /// Applies an assignment operator, once the statement ends. `fill` is `=` of one value, whose writes may collide.
    #[inline(never)]
    pub fn update(&mut self, subscripts: &[Position], operator: &'static str, value: T) {
        self.operator = operator;
        if let Some(offset) = locate(&self.axes, subscripts) {
            self.writes.push((offset, value));
        }
    }

    /// Ends a statement, whose values are stored as `S`.
    #[inline(never)]
    pub fn round<S: Number>(&mut self) {
        let mut writes = std::mem::take(&mut self.writes);
        writes.sort_by_key(|write| write.0);
        for writes in writes.chunk_by(|a, b| a.0 == b.0) {
            let (offset, first) = writes[0];
            let value = match self.operator {
                "=" if writes.len() > 1 => return note(Outcome::Fault),
                "=" | "fill" => first,
                operator => self.values[offset].updated(operator, writes.iter().map(|write| write.1).collect()),
            };
            self.values[offset] = value.stored::<S>();
        }
    }

    /// Its shape and values.
    #[inline(never)]
    pub fn observed(&self) -> Observed<Expected> {
        Observed::new(self.axes.iter().map(|axis| axis.1 as usize).collect(), self.map(T::expected).values)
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

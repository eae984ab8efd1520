//! A naive evaluator: plain nested loops, in `f64`. Positions and lengths are `i64`s, as indices are.

use std::iter::Sum;
use std::ops::{Index, IndexMut};

use tensor::prelude::*;

use crate::Value;

/// Lengths, or a position. An array has a static rank, and a `Vec` is [`Dyn`].
pub trait Point: AsRef<[i64]> + AsMut<[i64]> + Clone + Sync {
    /// The rank of a tensor with such a shape.
    type Rank: Rank;
}

macro_rules! ranks {
    ($($len:literal $rank:ident)*) => {$(
        impl Point for [i64; $len] {
            type Rank = $rank;
        }
    )*};
}

ranks!(0 R0 1 R1 2 R2 3 R3 4 R4 5 R5 6 R6 7 R7 8 R8);

impl Point for Vec<i64> {
    type Rank = Dyn;
}

/// Every position in a box, in row-major order. A negative length is an empty one.
pub fn points<P: Point>(lens: P) -> impl Iterator<Item = P> {
    let mut first = lens.clone();
    first.as_mut().fill(0);
    std::iter::successors(lens.as_ref().iter().all(|&len| len > 0).then_some(first), move |point| {
        let mut next = point.clone();
        let (at, lens) = (next.as_mut(), lens.as_ref());
        let mut axis = lens.len();
        loop {
            axis = axis.checked_sub(1)?;
            at[axis] = (at[axis] + 1) % lens[axis];
            if at[axis] > 0 {
                return Some(next);
            }
        }
    })
}

/// Values in row-major order.
#[derive(Clone, Debug)]
pub struct Table<W> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<W>,
}

/// The value of `element` at every position.
pub fn table<P: Point, W>(lens: P, element: impl FnMut(P) -> W) -> Table<W> {
    Table { shape: shape(lens.as_ref()), values: points(lens).map(element).collect() }
}

/// The same in row-major order, where `element` reads the values so far, and zeros for the rest.
pub fn recurrence<P: Point>(lens: P, mut element: impl FnMut(&Table<f64>, P) -> f64) -> Table<f64> {
    let mut values = table(lens.clone(), |_| 0.0);
    points(lens).for_each(|point| values[point] = element(&values, point.clone()));
    values
}

impl Table<f64> {
    /// The value at a position, or zero outside.
    pub fn padded<P: Point>(&self, point: P) -> f64 {
        if point.as_ref().iter().zip(&self.shape).all(|(&at, &len)| (at as usize) < len) { self[point] } else { 0.0 }
    }
}

pub(crate) fn shape(lens: &[i64]) -> Vec<usize> {
    lens.iter().map(|&len| len.max(0) as usize).collect()
}

impl<W> Table<W> {
    fn offset(&self, point: &[i64]) -> usize {
        assert_eq!(point.len(), self.shape.len());
        point.iter().zip(&self.shape).fold(0, |offset, (&at, &len)| {
            assert!((at as usize) < len, "the oracle has no element {point:?}");
            offset * len + at as usize
        })
    }
}

impl<W, P: Point> Index<P> for Table<W> {
    type Output = W;

    fn index(&self, point: P) -> &W {
        &self.values[self.offset(point.as_ref())]
    }
}

impl<W, P: Point> IndexMut<P> for Table<W> {
    fn index_mut(&mut self, point: P) -> &mut W {
        let offset = self.offset(point.as_ref());
        &mut self.values[offset]
    }
}

/// Reads an operand's elements one at a time.
pub trait At<T: Value> {
    /// The element at a position, if there is one.
    fn inside(&self, point: impl AsRef<[i64]>) -> Option<T::Wide>;

    /// The element that a position of a larger shape is broadcast from.
    fn spread(&self, point: &[i64]) -> T::Wide;

    /// The element at a position.
    fn at(&self, point: impl AsRef<[i64]>) -> T::Wide {
        self.inside(point).expect("the oracle stays in bounds")
    }

    /// The element at a position, as a subscript.
    fn whole(&self, point: impl AsRef<[i64]>) -> i64 {
        self.at(point).into().re as i64
    }
}

impl<T: Value, R: Rank> At<T> for TensorRef<T, R> {
    fn inside(&self, point: impl AsRef<[i64]>) -> Option<T::Wide> {
        let (point, mut position, mut axis) = (point.as_ref(), [0; 8], 0);
        while axis < point.len() {
            position[axis] = point[axis] as usize;
            axis += 1;
        }
        self.get(&position[..axis]).map(|&element| element.wide())
    }

    fn spread(&self, point: &[i64]) -> T::Wide {
        let own = point[point.len() - self.rank()..].iter().zip(self.shape());
        self.at(own.map(|(&at, len)| if len == 1 { 0 } else { at }).collect::<Vec<_>>())
    }
}

/// The sum of `term` over a box.
pub fn sum<P: Point, W: Sum>(lens: P, term: impl FnMut(P) -> W) -> W {
    points(lens).map(term).sum()
}

/// The greatest value of `term` over a box, or NaN if there is one.
pub fn max<P: Point>(lens: P, term: impl FnMut(P) -> f64) -> f64 {
    points(lens).map(term).fold(f64::NEG_INFINITY, |top, value| if value > top || value.is_nan() { value } else { top })
}

/// The least value, or NaN if there is one.
pub fn min<P: Point>(lens: P, mut term: impl FnMut(P) -> f64) -> f64 {
    -max(lens, |point| -term(point))
}

/// The first position of the greatest value, or of NaN.
pub fn argmax(len: i64, term: impl Fn(i64) -> f64) -> f64 {
    let top = max([len], |[at]| term(at));
    (0..len).find(|&at| term(at) == top || term(at).is_nan()).expect("the range is not empty") as f64
}

/// Where a position lands if it bounces between the ends of an axis.
pub fn reflect(mut at: i64, len: i64) -> i64 {
    if len == 1 {
        return 0;
    }
    while !(0..len).contains(&at) {
        at = if at < 0 { -at } else { 2 * (len - 1) - at };
    }
    at
}

//! A sum of products, one of whose factors is computed from its operands as it is used.
//!
//! That factor is the *weight*, and the other the *input*. A decoder gives the weight at [`LANES`] positions of one
//! index at a time.

use super::program::Number;
use super::ranges::Ranges;
use crate::base::DType;

/// The values that a decoder gives at a time.
pub const LANES: usize = 16;
/// No part of a term may reach this, so that a decoder's arithmetic cannot overflow.
const LARGEST: i64 = 1 << 31;

/// A spare stage that can take the place of a sum, and of the stages that make its factors.
#[derive(Debug)]
pub struct Decoding {
    /// The stage of that sum.
    pub replaces: usize,
    /// The spare stages that make the input, and last, its own. Its first load is the input, unless that has a scale.
    pub stages: std::ops::Range<usize>,
    /// The index that the lanes run along.
    pub lane: usize,
    /// An index that only the weight has if the lanes are summed, and otherwise one that is summed.
    pub line: usize,
    /// A second index that is summed with the lanes.
    pub outer: Option<usize>,
    /// How far apart the positions of neighbouring lanes are. A weight that shares a byte with its neighbours is
    /// at the same place in every lane's.
    pub interleave: usize,
    /// What becomes of the sum along the lanes.
    pub scaling: Scaling,
    /// The arithmetic on indices that the decoder does unchecked, each with the operand and the axis that it subscripts.
    pub terms: &'static [(Term, Option<(usize, usize)>)],
    /// The operands that it reads as vectors, along their last axes.
    pub dense: &'static [usize],
}

/// The floats that multiply each sum of integers along the lanes, before those are added along the outer index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// There are none: all the products are simply added.
    None,
    /// The weight's scale.
    Weight,
    /// That and the input's, which is the first load.
    Both,
}

/// Arithmetic on indices.
#[derive(Debug)]
pub enum Term {
    /// An index.
    Index(usize),
    /// What does not depend on any.
    Number(Number),
    /// One of `+ - * / %`.
    Binary(u8, &'static [Term; 2]),
}

impl Decoding {
    /// Its own stage.
    pub(crate) fn stage(&self) -> usize {
        self.stages.end - 1
    }
}

impl Term {
    /// Bounds on its values, if every part is small, no dividend is negative, and each divisor is one positive number.
    pub(crate) fn bounds(&self, ranges: &Ranges<'_>) -> Option<(i64, i64)> {
        let (low, high) = match self {
            &Self::Index(index) => (ranges.spans[index].start, ranges.spans[index].end().saturating_sub(1)),
            &Self::Number(number) => (ranges.value(number), ranges.value(number)),
            Self::Binary(operator, [left, right]) => {
                let ((a, b), (c, d)) = (left.bounds(ranges)?, right.bounds(ranges)?);
                match operator {
                    b'+' => (a + c, b + d),
                    b'-' => (a - d, b - c),
                    b'*' => {
                        [a * d, b * c, b * d].iter().fold((a * c, a * c), |all, &own| (own.min(all.0), own.max(all.1)))
                    }
                    _ if a < 0 || c < 1 || c != d => return None,
                    b'/' => (a / c, b / c),
                    _ if a / c == b / c => (a % c, b % c),
                    _ => (0, c - 1),
                }
            }
        };
        (-LARGEST < low && low <= high && high < LARGEST).then_some((low, high))
    }
}

/// Whether weights of a type are decoded from tables of these types, which are bits. Some table has to be narrower,
/// or hold codes: any other weight is as well computed a chunk at a time, and its decoder is never compiled.
pub(crate) const fn is_decoded(weights: DType, tables: u32) -> bool {
    const fn bit(dtype: DType) -> u32 {
        1 << dtype as u32
    }
    let wide = bit(DType::F64) | bit(DType::Complex32) | bit(DType::Complex64);
    match weights {
        DType::F64 => tables & !wide != 0,
        DType::F32 | DType::I32 | DType::I64 => tables & !(wide | bit(DType::F32)) != 0,
        _ => false,
    }
}

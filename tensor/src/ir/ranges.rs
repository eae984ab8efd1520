//! Solves the ranges of a program's indices, and checks every access that can be checked before it runs.

use std::fmt::Write;

use smallvec::SmallVec;

use super::fault::{Fault, Miss};
use super::program::Operand;
use super::program::{Affine, Check, IndexRange, Number, Program, Role, Stage, Statement};
use super::run::{Merging, Run, views};
use super::view::View;
use crate::base::DType;
use crate::base::{Error, Mode};

pub(crate) const OPERATION: &str = "comprehend!";

/// The largest magnitude of an index or an affine subscript. It leaves room to add two without overflow.
const LIMIT: i128 = (isize::MAX / 2) as i128;

/// Consecutive positions: an index's range, or an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first.
    pub start: i64,
    /// How many there are.
    pub len: usize,
}

impl Span {
    /// The first position after them.
    #[inline(always)]
    pub fn end(self) -> i64 {
        self.start + self.len as i64
    }
}

pub(crate) type Spans = SmallVec<[Span; 24]>;

/// An axis of a buffer: the positions that it holds, and their spacing in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub span: Span,
    pub stride: isize,
}

/// A program with the sizes of one call.
pub(crate) struct Ranges<'a> {
    pub program: &'static Program,
    pub values: &'a [i64],
    /// The borrowed operands, of which only the shapes are read.
    pub operands: &'a [View<'a>],
    /// The range of each index, once they are [solved](Self::solve).
    pub spans: &'a mut [Span],
}

/// Solves a program's ranges from shapes alone, and has `user` take them, with the axes that `...` stands for.
pub(crate) fn with_solved<V>(
    program: &'static Program,
    values: &[i64],
    shapes: &[&[usize]],
    user: impl FnOnce(Ranges<'_>, Run) -> V,
) -> Result<V, Error> {
    let given = SmallVec::<[View<'_>; 8]>::from_iter(shapes.iter().copied().map(View::of_shape));
    let (merging, mut spans) = (Merging::of(program, &given)?, vec![Span::default(); program.indices.len()]);
    let layouts = merging.layouts(program, &given, true);
    let mut ranges = Ranges { program, values, operands: &views(&given, &layouts), spans: &mut spans };
    ranges.solve().map(|()| user(ranges, merging.run))
}

/// Whether a loop nest may have that many positions.
pub(crate) fn is_countable(volume: usize) -> bool {
    volume as i128 <= LIMIT
}

impl Ranges<'_> {
    #[inline]
    pub fn value(&self, value: Number) -> i64 {
        match value {
            Number::Constant(constant) => constant,
            Number::Slot(slot) => self.values[slot],
        }
    }

    #[inline]
    pub fn rank(&self, operand: usize) -> usize {
        self.operands.get(operand).map_or(self.program.operands[operand].axes.len(), |own| own.shape.len())
    }

    /// The positions that subscript an axis of an operand.
    #[inline]
    pub fn axis(&self, operand: usize, axis: usize) -> Span {
        match self.operands.get(operand) {
            Some(own) => Span { start: 0, len: own.shape[axis] },
            None => self.spans[self.program.operands[operand].axes[axis]],
        }
    }

    #[inline]
    pub fn shape(&self, operand: usize) -> SmallVec<[usize; 8]> {
        let mut shape = SmallVec::new();
        (0..self.rank(operand)).for_each(|axis| shape.push(self.axis(operand, axis).len));
        shape
    }

    /// The least and greatest values of `affine` over `spans`, leaving out the index `except`.
    #[inline]
    pub fn extremes(&self, affine: &Affine, spans: &[Span], except: Option<usize>) -> (i128, i128) {
        let offset = self.value(affine.offset) as i128;
        let mut terms = affine.terms.iter().filter(|term| Some(term.0) != except);
        let extremes = terms.try_fold((offset, offset), |(low, high), &(index, coefficient)| {
            let (coefficient, span) = (self.value(coefficient) as i128, spans[index]);
            let (first, last) = (coefficient * span.start as i128, coefficient * (span.end() as i128 - 1));
            let (least, greatest) = if coefficient < 0 { (last, first) } else { (first, last) };
            low.checked_add(least).zip(high.checked_add(greatest))
        });
        // A sum that saturated could come back into range.
        extremes.unwrap_or((-i128::MAX, i128::MAX))
    }

    /// The number of combinations of some indices.
    #[inline]
    pub fn volume(&self, indices: impl IntoIterator<Item = usize>) -> usize {
        indices.into_iter().fold(1, |volume, index| volume.saturating_mul(self.spans[index].len))
    }

    /// The size of an operand that the program owns.
    #[inline(always)]
    pub fn bytes(&self, operand: &Operand, dtype: DType) -> usize {
        operand.axes.iter().fold(dtype.size(), |bytes, &index| bytes.saturating_mul(self.spans[index].len))
    }

    /// Finds every index's range, or says why the call cannot run.
    #[inline]
    pub fn solve(&mut self) -> Result<(), Error> {
        for &(rank, operand, text) in self.program.ranks {
            if rank != self.rank(operand) {
                return Err(self.wrong_rank(rank, operand, text));
            }
        }
        for statement in self.program.statements {
            self.solve_statement(statement)?;
            statement.checks.iter().try_for_each(|check| self.check(check))?;
        }
        if self.program.conditions.is_empty() { Ok(()) } else { self.check_conditions() }
    }

    #[inline]
    fn solve_statement(&mut self, statement: &Statement) -> Result<(), Error> {
        // The indices that are yet to be inferred, as bits from the statement's first.
        let (first, indices, mut open) = (statement.indices.start, self.program.indices, 0u64);
        for index in statement.indices.clone() {
            match indices[index].range {
                IndexRange::Given(start, Number::Constant(end @ ..0)) if self.value(start) >= 0 => {
                    return Err(counted_from_the_end(indices[index].name, self.value(start), end));
                }
                IndexRange::Given(start, end) => self.fix(index, self.value(start).into(), self.value(end).into())?,
                IndexRange::Inferred(..) => open |= 1 << (index - first),
                IndexRange::Hull(_) | IndexRange::Varying => {}
            }
        }
        // The first round takes the axes where an index stands alone; each later one, what the subscripts allow.
        let inferred = open;
        for index in statement.indices.clone() {
            if let IndexRange::Inferred(_, [head, rest @ ..]) = indices[index].range {
                let len = self.offer(statement, index, inferred, *head);
                if let Some(&other) = rest.iter().find(|&&other| self.offer(statement, index, inferred, other) != len) {
                    return Err(self.disagreement(statement, index, inferred, [*head, other]));
                }
                self.fix(index, self.start(index), len)?;
                open &= !(1 << (index - first));
            }
        }
        while open != 0 {
            let before = open;
            for index in statement.indices.clone().filter(|index| before >> (index - first) & 1 == 1) {
                if let Some(len) = self.tightest(statement, index, before, None) {
                    self.fix(index, self.start(index), len)?;
                    open &= !(1 << (index - first));
                }
            }
            if open == before {
                return Err(unlimited(indices[first + open.trailing_zeros() as usize].name));
            }
        }
        for index in statement.indices.clone() {
            if let IndexRange::Hull(len) = &indices[index].range {
                self.fix(index, 0, self.extremes(len, self.spans, None).1)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn fix(&mut self, index: usize, start: i128, end: i128) -> Result<(), Error> {
        let len = (end - start).max(0);
        if start.abs() > LIMIT || len > LIMIT || (start + len).abs() > LIMIT {
            return Err(overflow(format_args!("the range of index `{}`", self.program.indices[index].name)));
        }
        self.spans[index] = Span { start: start as i64, len: len as usize };
        Ok(())
    }

    /// The start of an inferred range.
    #[inline(always)]
    fn start(&self, index: usize) -> i128 {
        if let IndexRange::Inferred(start, _) = self.program.indices[index].range {
            self.value(start).into()
        } else {
            0
        }
    }

    /// The end that an index gets from an axis where it stands alone.
    #[inline(always)]
    fn offer(&self, statement: &Statement, index: usize, open: u64, (operand, axis): (usize, usize)) -> i128 {
        let whole = i128::from(self.axis(operand, axis).end()).max(self.start(index));
        if statement.checks.is_empty() {
            return whole;
        }
        self.tightest(statement, index, open, Some((operand, axis))).map_or(whole, |len| len.min(whole))
    }

    /// The furthest end of `index` that the subscripts with no other index open allow, on one axis or all.
    #[inline]
    fn tightest(&self, statement: &Statement, index: usize, open: u64, only: Option<(usize, usize)>) -> Option<i128> {
        let is_wanted = |check: &&Check| {
            only.is_none_or(|only| only == (check.operand, check.axis))
                && check.mode == Mode::Checked
                && check.affine.mentions(index)
        };
        statement.checks.iter().filter(is_wanted).filter_map(|check| self.room(statement, check, index, open)).min()
    }

    #[inline(never)]
    fn room(&self, statement: &Statement, check: &Check, index: usize, open: u64) -> Option<i128> {
        let is_open = |other: usize| {
            other != index && other.checked_sub(statement.indices.start).is_some_and(|bit| open >> bit & 1 == 1)
        };
        let Check { operand, axis, ref affine, .. } = *check;
        let coefficient = self.value(affine.terms.iter().find(|term| term.0 == index)?.1);
        if coefficient == 0 || affine.bare().is_some() || affine.terms.iter().any(|term| is_open(term.0)) {
            return None;
        }
        // Only the end that the subscript moves towards can limit it. The other is checked later.
        let ((low, high), span) = (self.extremes(affine, self.spans, Some(index)), self.axis(operand, axis));
        let room = if coefficient > 0 {
            (span.end() as i128 - 1).saturating_sub(high)
        } else {
            low.saturating_sub(span.start as i128)
        };
        let last =
            if coefficient.unsigned_abs() == 1 { room } else { room.div_euclid(coefficient.unsigned_abs().into()) };
        Some(last.saturating_add(1).max(self.start(index)))
    }

    #[inline]
    pub(super) fn check(&self, check: &Check) -> Result<(), Error> {
        let ((low, high), span) =
            (self.extremes(&check.affine, self.spans, None), self.axis(check.operand, check.axis));
        let fits = match check.mode {
            Mode::Checked => low >= span.start.into() && high < span.end().into(),
            mode => mode == Mode::Pad || span.len > 0,
        };
        if fits && low >= -LIMIT && high <= LIMIT { Ok(()) } else { self.refuse(check, low, high) }
    }

    /// Says why a subscript does not fit, unless its access is never reached.
    #[cold]
    fn refuse(&self, check: &Check, low: i128, high: i128) -> Result<(), Error> {
        let Check { text, operand, axis, ref affine, mode, indices } = *check;
        if indices.iter().any(|&index| self.spans[index].len == 0) {
            return Ok(());
        }
        if low < -LIMIT || high > LIMIT {
            return Err(overflow(format_args!("a subscript of `{text}`")));
        }
        let position = if low < self.axis(operand, axis).start.into() { low } else { high };
        let mut detail = self.outside(text, operand, axis, position as i64);
        for (n, &(index, _)) in affine.terms.iter().enumerate() {
            let (name, span) = (self.program.indices[index].name, self.spans[index]);
            let lead = if n == 0 { ", with" } else { " and" };
            let _ = write!(detail, "{lead} `{name}` in {}..{}", span.start, span.end());
        }
        if !affine.terms.is_empty() && mode == Mode::Checked {
            detail += "; give a range that stays inside, or use a boundary mode: pad, clamp, wrap or reflect";
        }
        Err(Error::index(OPERATION, detail))
    }

    /// Refuses a stage if these of its indices have more positions than can be counted.
    pub fn check_volume(&self, stage: &Stage, indices: impl IntoIterator<Item = usize>) -> Result<(), Error> {
        match indices.into_iter().map(|index| self.spans[index].len.max(1)).try_fold(1, usize::checked_mul) {
            Some(volume) if is_countable(volume) => Ok(()),
            _ => Err(overflow(format_args!("the number of steps in `{}`", stage.text))),
        }
    }

    #[cold]
    fn wrong_rank(&self, count: usize, operand: usize, text: &str) -> Error {
        let (name, rank) = (self.describe(operand), self.rank(operand));
        Error::shape(OPERATION, format_args!("`{text}` has {count} subscripts, but {name} has rank {rank}"))
    }

    #[cold]
    fn disagreement(&self, statement: &Statement, index: usize, open: u64, axes: [(usize, usize); 2]) -> Error {
        let [first, second] = axes.map(|(operand, axis)| {
            let len = self.offer(statement, index, open, (operand, axis));
            format!("{len} from axis {axis} of {}", self.describe(operand))
        });
        let name = self.program.indices[index].name;
        Error::shape(OPERATION, format_args!("index `{name}` has two lengths: {first}, {second}"))
    }

    /// Says that the access `text` left an axis of `operand`.
    pub fn outside(&self, text: &str, operand: usize, axis: usize, position: i64) -> String {
        let mut detail =
            format!("`{text}` is out of bounds: it reaches {position} on axis {axis} of {}", self.describe(operand));
        let span = self.axis(operand, axis);
        if span.start != 0 && self.program.operands[operand].role != Role::Borrowed {
            let _ = write!(detail, ", which is defined for {}..{}", span.start, span.end());
        }
        detail
    }

    pub fn error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Outside(Miss { text, operand, axis, position }) => {
                Error::index(OPERATION, self.outside(text, operand, axis, position))
            }
            fault => fault.into_error(OPERATION),
        }
    }

    /// Says that the assignment to `text` would write an element twice.
    pub fn collision(&self, text: &str, operand: usize, position: &[usize]) -> Error {
        let operand = self.describe(operand);
        let detail = format_args!(
            "`{text}` would write element {position:?} of {operand} twice; to combine the writes, use `+=`, `min=` \
                or `max=`"
        );
        Error::index(OPERATION, detail)
    }

    pub fn describe(&self, operand: usize) -> String {
        let own = &self.program.operands[operand];
        let len =
            |(axis, len): (usize, usize)| if own.runs.contains(&axis) { "...".to_owned() } else { len.to_string() };
        format!(
            "`{}` (shape [{}])",
            own.name,
            Vec::from_iter(self.shape(operand).into_iter().enumerate().map(len)).join(", ")
        )
    }
}

#[cold]
fn counted_from_the_end(name: &str, start: i64, end: i64) -> Error {
    let detail = format_args!(
        "the range {start}..{end} of index `{name}` is empty, as a negative bound does not count from the end; \
        subtract from the axis's length"
    );
    Error::argument(OPERATION, detail)
}

#[cold]
fn unlimited(name: &str) -> Error {
    let detail =
        format_args!("nothing limits index `{name}`, whose coefficient is 0; give it a range: `for {name} in 0..n`");
    Error::shape(OPERATION, detail)
}

#[cold]
fn overflow(what: impl std::fmt::Display) -> Error {
    Error::arithmetic(OPERATION, format_args!("index arithmetic overflows in {what}"))
}

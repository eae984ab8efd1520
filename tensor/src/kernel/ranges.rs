//! Solves the ranges of a program's indices, and checks every access that can be checked before it runs.

use std::fmt::Write;

use smallvec::SmallVec;

use super::boundary::Mode;
use super::context::{Fault, Miss};
use super::program::{Access, Affine, Position, Program, Range, Role, Statement, Subscript, Value};
use crate::base::Error;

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

/// A program with the sizes of one call.
pub(crate) struct Sized<'a> {
    pub program: &'static Program,
    pub values: &'a [i64],
    /// The shapes of the borrowed operands.
    pub shapes: &'a [&'a [usize]],
    /// The range of each index.
    pub spans: Spans,
}

/// A length for an index, and the access and axis that it comes from.
#[derive(Clone, Copy)]
struct Offer {
    len: i128,
    access: &'static Access,
    axis: usize,
}

impl<'a> Sized<'a> {
    /// Call [`solve`](Self::solve) next.
    #[inline]
    pub fn new(program: &'static Program, values: &'a [i64], shapes: &'a [&'a [usize]]) -> Self {
        Self { program, values, shapes, spans: Spans::new() }
    }

    pub fn value(&self, value: Value) -> i64 {
        match value {
            Value::Constant(constant) => constant,
            Value::Slot(slot) => self.values[slot],
        }
    }

    #[inline]
    pub fn rank(&self, operand: usize) -> usize {
        self.shapes.get(operand).map_or(self.program.operands[operand].axes.len(), |shape| shape.len())
    }

    /// The positions that subscript an axis of an operand.
    #[inline]
    pub fn axis(&self, operand: usize, axis: usize) -> Span {
        match self.shapes.get(operand) {
            Some(shape) => Span { start: 0, len: shape[axis] },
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
        if let Some(index) = affine.bare().filter(|&index| Some(index) != except) {
            return (spans[index].start.into(), (spans[index].end() - 1).into());
        }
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

    /// Finds every index's range, or says why the call cannot run.
    pub fn solve(&mut self) -> Result<(), Error> {
        self.program.indices.iter().for_each(|_| self.spans.push(Span::default()));
        let mut plain = true;
        for statement in self.program.statements {
            self.check_ranks(statement)?;
            if !self.solve_plainly(statement) {
                plain = false;
                self.solve_statement(statement)?;
                statement.accesses.iter().try_for_each(|access| self.check_subscripts(access))?;
            }
        }
        for stage in self.program.stages {
            let mut lens = stage.indices().map(|index| self.spans[index].len.max(1));
            if lens.try_fold(1usize, usize::checked_mul).is_none_or(|volume| volume as i128 > LIMIT) {
                return Err(overflow(format_args!("the number of steps in `{}`", stage.text)));
            }
            // A stage's subscripts differ from the written ones where a varying range was made a box.
            stage.reads().filter(|_| !plain).try_for_each(|access| self.check_overflow(access))?;
        }
        Ok(())
    }

    /// Solves the usual statement in one pass: each subscript is an index that has the whole of that axis.
    fn solve_plainly(&mut self, statement: &Statement) -> bool {
        let (first, mut known) = (statement.indices.start, 0u64);
        for access in statement.accesses {
            for (axis, subscript) in access.subscripts.iter().enumerate() {
                let (Some(index), span) = (subscript.bare(), self.axis(access.operand, axis)) else { return false };
                let differs = known >> (index - first) & 1 == 1 && self.spans[index] != span;
                if differs
                    || span.start != 0
                    || span.len as i128 > LIMIT
                    || !matches!(self.program.indices[index].range, Range::Inferred)
                {
                    return false;
                }
                (self.spans[index], known) = (span, known | 1 << (index - first));
            }
        }
        known.count_ones() as usize == statement.indices.len()
    }

    fn check_ranks(&self, statement: &Statement) -> Result<(), Error> {
        match statement.accesses.iter().find(|access| access.subscripts.len() != self.rank(access.operand)) {
            None => Ok(()),
            Some(access) => Err(Error::shape(
                OPERATION,
                format_args!(
                    "`{}` has {} subscripts, but {} has rank {}",
                    access.text,
                    access.subscripts.len(),
                    self.describe(access.operand),
                    self.rank(access.operand)
                ),
            )),
        }
    }

    fn solve_statement(&mut self, statement: &Statement) -> Result<(), Error> {
        let indices = self.program.indices;
        let mut open: SmallVec<[usize; 16]> = SmallVec::new();
        for index in statement.indices.clone() {
            match indices[index].range {
                Range::Given(start, Value::Constant(end @ ..0)) if self.value(start) >= 0 => {
                    let (name, start) = (indices[index].name, self.value(start));
                    let detail = format_args!(
                        "the range {start}..{end} of index `{name}` is empty, as a negative bound does not count from \
                        the end; subtract from the axis's length"
                    );
                    return Err(Error::argument(OPERATION, detail));
                }
                Range::Given(start, end) => self.fix(index, self.value(start) as i128, self.value(end) as i128)?,
                Range::Inferred => open.push(index),
                Range::Hull(_) | Range::Varying => {}
            }
        }
        // The first round takes the offers; each later one, what the subscripts allow.
        let mut first = true;
        while !open.is_empty() {
            let mut solved: SmallVec<[(usize, i128); 16]> = SmallVec::new();
            for &index in &open {
                let len = if first {
                    self.agreed_offer(statement, index, &open)?
                } else {
                    self.tightest(statement, index, &open, None)
                };
                solved.extend(len.map(|len| (index, len)));
            }
            if solved.is_empty() && !first {
                let name = indices[open[0]].name;
                let detail = format_args!(
                    "nothing limits index `{name}`, whose coefficient is 0; give it a range: `for {name} in 0..n`"
                );
                return Err(Error::shape(OPERATION, detail));
            }
            for &(index, len) in &solved {
                self.fix(index, 0, len)?;
                open.retain(|other| *other != index);
            }
            first = false;
        }
        for index in statement.indices.clone() {
            if let Range::Hull(len) = &indices[index].range {
                self.fix(index, 0, self.extremes(len, &self.spans, None).1)?;
            }
        }
        Ok(())
    }

    fn fix(&mut self, index: usize, start: i128, end: i128) -> Result<(), Error> {
        let len = (end - start).max(0);
        if start.abs() > LIMIT || len > LIMIT || (start + len).abs() > LIMIT {
            return Err(overflow(format_args!("the range of index `{}`", self.program.indices[index].name)));
        }
        self.spans[index] = Span { start: start as i64, len: len as usize };
        Ok(())
    }

    /// The length offered by each axis where `index` stands alone, which must all be the same.
    fn agreed_offer(&self, statement: &Statement, index: usize, open: &[usize]) -> Result<Option<i128>, Error> {
        let mut agreed: Option<Offer> = None;
        for access in statement.accesses {
            for axis in (0..access.subscripts.len()).filter(|&axis| access.subscripts[axis].bare() == Some(index)) {
                let whole = (self.axis(access.operand, axis).end() as i128).max(0);
                let len = self
                    .tightest(statement, index, open, Some((access.operand, axis)))
                    .map_or(whole, |len| len.min(whole));
                let offer = Offer { len, access, axis };
                let earlier = *agreed.get_or_insert(offer);
                if earlier.len != len {
                    let name = self.program.indices[index].name;
                    let [first, second] = [earlier, offer].map(|Offer { len, access, axis }| {
                        format!("{len} from axis {axis} of {}", self.describe(access.operand))
                    });
                    return Err(Error::shape(
                        OPERATION,
                        format_args!("index `{name}` has two lengths: {first}, {second}"),
                    ));
                }
            }
        }
        Ok(agreed.map(|offer| offer.len))
    }

    /// The longest range of `index` that the subscripts with no other index open allow, on one axis or all.
    fn tightest(
        &self,
        statement: &Statement,
        index: usize,
        open: &[usize],
        only: Option<(usize, usize)>,
    ) -> Option<i128> {
        let mut tightest: Option<i128> = None;
        let is_wanted =
            |access: &&Access| !access.conditional && only.is_none_or(|(operand, _)| operand == access.operand);
        for access in statement.accesses.iter().filter(is_wanted) {
            for (axis, subscript) in access.subscripts.iter().enumerate() {
                let Some(affine) = subscript.exact().filter(|affine| affine.bare().is_none()) else { continue };
                let Some(&(_, coefficient)) = affine.terms.iter().find(|term| term.0 == index) else { continue };
                let coefficient = self.value(coefficient) as i128;
                let undecided = affine.terms.iter().any(|term| term.0 != index && open.contains(&term.0));
                if undecided || coefficient == 0 || only.is_some_and(|only| only != (access.operand, axis)) {
                    continue;
                }
                // Only the end that the subscript moves towards can limit it. The other is checked later.
                let ((low, high), span) =
                    (self.extremes(affine, &self.spans, Some(index)), self.axis(access.operand, axis));
                let room = if coefficient > 0 {
                    (span.end() as i128 - 1).saturating_sub(high)
                } else {
                    low.saturating_sub(span.start as i128)
                };
                let len = if room < 0 {
                    0
                } else if coefficient.abs() == 1 {
                    room.saturating_add(1)
                } else {
                    room / coefficient.abs() + 1
                };
                tightest = Some(tightest.map_or(len, |other| other.min(len)));
            }
        }
        tightest
    }

    /// Whether no position of the access's own indices exists.
    fn is_vacuous(&self, access: &Access) -> bool {
        let empty = |index: usize| self.spans[index].len == 0;
        access.subscripts.iter().any(|subscript| match &subscript.position {
            Position::Affine(affine) => affine.terms.iter().any(|term| empty(term.0)),
            Position::Gathered(table) => self.program.operands[*table].axes.iter().any(|&index| empty(index)),
            Position::Computed => false,
        })
    }

    fn check_overflow(&self, access: &Access) -> Result<(), Error> {
        for subscript in access.subscripts {
            let (Position::Affine(affine), None) = (&subscript.position, subscript.bare()) else { continue };
            let (low, high) = self.extremes(affine, &self.spans, None);
            if (low < -LIMIT || high > LIMIT) && !self.is_vacuous(access) {
                return Err(overflow(format_args!("a subscript of `{}`", access.text)));
            }
        }
        Ok(())
    }

    fn check_subscripts(&self, access: &Access) -> Result<(), Error> {
        let covers = |(axis, subscript): (usize, &Subscript)| {
            subscript.bare().is_some_and(|index| self.spans[index] == self.axis(access.operand, axis))
        };
        if access.conditional || access.subscripts.iter().enumerate().all(covers) || self.is_vacuous(access) {
            return Ok(());
        }
        self.check_overflow(access)?;
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            let Position::Affine(affine) = &subscript.position else { continue };
            let ((low, high), span) = (self.extremes(affine, &self.spans, None), self.axis(access.operand, axis));
            let outside = match subscript.mode {
                Mode::Checked => low < span.start as i128 || high >= span.end() as i128,
                Mode::Pad => false,
                Mode::Clamp | Mode::Wrap | Mode::Reflect => span.len == 0,
            };
            if outside {
                let position = if low < span.start as i128 { low } else { high };
                let mut detail = self.outside(access.text, access.operand, axis, position as i64);
                for (n, &(index, _)) in affine.terms.iter().enumerate() {
                    let (name, span) = (self.program.indices[index].name, self.spans[index]);
                    let lead = if n == 0 { ", with" } else { " and" };
                    let _ = write!(detail, "{lead} `{name}` in {}..{}", span.start, span.end());
                }
                if !affine.terms.is_empty() && subscript.mode == Mode::Checked {
                    detail += "; give a range that stays inside, or use a boundary mode: pad, clamp, wrap or reflect";
                }
                return Err(Error::index(OPERATION, detail));
            }
        }
        Ok(())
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
        format!("`{}` (shape {:?})", self.program.operands[operand].name, self.shape(operand))
    }
}

pub(crate) fn overflow(what: impl std::fmt::Display) -> Error {
    Error::arithmetic(OPERATION, format_args!("index arithmetic overflows in {what}"))
}

//! The rows below the header, as numbers.

use std::{io, mem};

use super::head::{Head, is_comment};
use super::number::{Mark, is_missing, is_number, parse};
use super::rows::{Row, Rows, Text};
use super::spreadsheet::unescape;
use super::{at_line, quoted};
use crate::Element;
use crate::io::file::invalid;

const COMMENTS: &str = "; a comment needs a line of its own, which starts with `# `";

/// A spreadsheet's errors, such as `#DIV/0!`, have capitals.
fn may_be_comment(cell: &str) -> bool {
    cell.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

pub(super) struct Body<'a> {
    text: Text<'a>,
    delimiter: u8,
    /// The line of the last row above it, or 0.
    above: usize,
    /// One for each of the file's columns, or none.
    pub names: Vec<String>,
    /// The line of the header, or else of the first row, which gives the width.
    pub model_line: usize,
    width: usize,
    /// Whether each column has a cell in the header, even if that holds an empty name.
    is_named: Vec<bool>,
    /// Without these, it reads every column that has a name or a value.
    chosen: Option<Vec<usize>>,
    /// Whether a row with no value is passed over, if the caller has said.
    pub skips_blank_lines: Option<bool>,
    mark: Mark,
    /// The line that showed the mark.
    mark_line: Option<usize>,
}

impl<'a> Body<'a> {
    pub fn new(text: Text<'a>, delimiter: u8, rows: &[Row], head: Head) -> Self {
        let model = &rows[head.header.unwrap_or(head.body)];
        // A lone `#` is a name, unless spaces part the cells.
        let is_marked = head.header.is_some() && is_comment(model) && (model.raw(0) != "#" || delimiter == b' ');
        let uncommented = is_marked.then(|| model.uncommented());
        let model = uncommented.as_ref().unwrap_or(model);
        let name = |column| unescape(model.raw(column)).unwrap_or(model.cell(column)).to_owned();
        let names = (0..model.len()).filter(|_| head.header.is_some()).map(name).collect();
        let is_named = model.cells().map(|cell| head.header.is_some() && !cell.is_empty()).collect();
        let above = rows[..head.body.min(rows.len())].last().map_or(0, |row| row.line);
        let (model_line, width, mark) = (model.line, model.len(), Mark::Point);
        Self {
            text,
            delimiter,
            above,
            names,
            model_line,
            width,
            is_named,
            chosen: None,
            skips_blank_lines: None,
            mark,
            mark_line: None,
        }
    }

    pub fn choose(&mut self, columns: Vec<usize>) -> io::Result<()> {
        if let Some(column) = columns.iter().find(|&&column| column >= self.width) {
            let detail = format_args!("there is no column at {column}, as the row has {} cells", self.width);
            return Err(at_line(self.model_line, detail));
        }
        self.chosen = Some(columns);
        Ok(())
    }

    /// The chosen columns, or else all but margins and spacers, which have neither a name nor a value.
    fn columns(&self) -> io::Result<Vec<usize>> {
        if let Some(chosen) = &self.chosen {
            return Ok(chosen.clone());
        }
        let (mut is_used, mut rows, mut row) = (self.is_named.clone(), self.rows(), Row::default());
        let mut unused = is_used.iter().filter(|is_used| !**is_used).count();
        while unused > 0 && self.advance(&mut rows, &mut row)? {
            for (is_used, cell) in is_used.iter_mut().zip(row.cells()) {
                unused -= usize::from(!cell.is_empty() && !mem::replace(is_used, true));
            }
        }
        let used = Vec::from_iter((0..self.width).filter(|&column| is_used[column]));
        match used[..] {
            // With no names, a column is known by its position, which an empty one before it must not shift.
            [first, .., last] if self.names.is_empty() => Ok((first..=last).collect()),
            _ => Ok(used),
        }
    }

    fn rows(&self) -> Rows<'a> {
        self.text.rows(self.delimiter).with_empty_cells(self.width == 1)
    }

    /// Moves to the next row of data, and says whether there is one.
    fn advance(&self, rows: &mut Rows<'_>, row: &mut Row) -> io::Result<bool> {
        let mut hollow = None;
        while rows.advance(row)? {
            if row.line <= self.above {
                continue;
            }
            hollow = [hollow, row.hollow].into_iter().flatten().reduce(|(count, line), more| (count + more.0, line));
            if !is_comment(row) || row.cells().skip(1).any(is_number) {
                row.hollow = hollow;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the `given` decimal mark, or that of the first number which can have only one.
    pub fn settle_mark(&mut self, given: Option<Mark>) -> io::Result<()> {
        (self.mark, self.mark_line) = match given {
            Some(mark) => (mark, None),
            None => self.find_mark()?,
        };
        Ok(())
    }

    fn find_mark(&self) -> io::Result<(Mark, Option<usize>)> {
        // This saves a pass over a table of whole numbers.
        if !self.text.rest.contains('.') && !self.text.rest.contains(if self.delimiter == b',' { '"' } else { ',' }) {
            return Ok((Mark::Point, None));
        }
        let (columns, mut rows, mut row, mut doubt) = (self.columns()?, self.rows(), Row::default(), None);
        let needed = self.needed(&columns);
        while self.advance(&mut rows, &mut row)? {
            self.check_width(&row, needed)?;
            for &column in columns.iter().filter(|&&column| row.raw(column).contains(['.', ','])) {
                let cell = row.cell(column);
                match [Mark::Point, Mark::Comma].map(|mark| mark.read(cell).is_some()) {
                    [true, false] => return Ok((Mark::Point, Some(row.line))),
                    [false, true] => return Ok((Mark::Comma, Some(row.line))),
                    // Where points part thousands, semicolons part cells.
                    [true, true] if doubt.is_none() && (cell.contains(',') || self.delimiter == b';') => {
                        let cause = "may have decimals or thousands; say which with `CsvReader::decimal_comma`";
                        doubt = Some(self.refuse(&row, column, cause));
                    }
                    _ => {}
                }
            }
        }
        doubt.map_or(Ok((Mark::Point, None)), Err)
    }

    /// The names, the shape and the elements.
    pub fn read<T: Element>(self) -> io::Result<(Vec<String>, [usize; 2], Vec<T>)> {
        let (columns, mut values, mut height) = (self.columns()?, Vec::new(), 0);
        let (needed, mut rows, mut row) = (self.needed(&columns), self.rows(), Row::default());
        let (mut first_hollow, mut has_empty_cells) = (None, false);
        while self.advance(&mut rows, &mut row)? {
            self.check_width(&row, needed)?;
            // Above a table with no header, they are its margin.
            let hollow = row.hollow.filter(|_| self.width > 1 && (height > 0 || !self.names.is_empty()));
            first_hollow = first_hollow.or(hollow.map(|(_, line)| line));
            let blank_lines = match (self.skips_blank_lines, hollow) {
                (Some(false), Some((count, line))) => line..line + count,
                (Some(false), None) if self.width == 1 => row.line - row.gap..row.line,
                _ => 0..0,
            };
            let mut push = |row: &Row| -> io::Result<()> {
                values.try_reserve(columns.len())?;
                for &column in &columns {
                    let value = self.mark.plain(row.raw(column));
                    has_empty_cells |= value.is_none() && row.cell(column).is_empty();
                    values.push(value.map_or_else(|| self.value(row, column, height == 0), Ok)?);
                }
                height += 1;
                Ok(())
            };
            blank_lines.into_iter().try_for_each(|line| push(&Row::empty(line)))?;
            push(&row)?;
        }
        if let Some(line) = first_hollow.filter(|_| has_empty_cells && self.skips_blank_lines.is_none()) {
            let detail = "this may be a blank row, or one whose values are all missing, as others are; say which with \
                `CsvReader::skip_blank_lines`";
            return Err(at_line(line, detail));
        }
        let names = columns.iter().filter_map(|&column| self.names.get(column).cloned()).collect();
        Ok((names, [height, columns.len()], values))
    }

    fn value<T: Element>(&self, row: &Row, column: usize, is_first: bool) -> io::Result<T> {
        let (cell, name) = (row.cell(column), T::DTYPE.name());
        if is_missing(cell) {
            let cause = || format!("is no value, and {name} has no NaN; read it as floats");
            return parse("NaN").ok_or_else(|| self.refuse(row, column, &cause()));
        }
        let number = self.mark.read(cell).ok_or_else(|| self.no_number(row, column, is_first))?;
        parse(&number).ok_or_else(|| self.refuse(row, column, &format!("does not fit {name}")))
    }

    /// The cells that each row has to have. It may lack a margin.
    fn needed(&self, columns: &[usize]) -> usize {
        if self.chosen.is_some() { self.width } else { columns.last().map_or(0, |last| last + 1) }
    }

    fn check_width(&self, row: &Row, needed: usize) -> io::Result<()> {
        if row.len() >= needed && (self.width..row.len()).all(|column| row.cell(column).is_empty()) {
            return Ok(());
        }
        let (own, line, width) = (row.len(), self.model_line, self.width);
        let cells = if own == 1 { "cell" } else { "cells" };
        let mut first = Row::default();
        let is_first = self.advance(&mut self.rows(), &mut first)? && first.line == row.line;
        let hint = if [row, &first].into_iter().flat_map(Row::cells).any(may_be_comment) {
            COMMENTS
        } else if own == 1 && row.cell(0).contains(['\t', ';', ',', ' ']) {
            "; its cells may have another delimiter, and `CsvReader::delimiter` names one"
        } else if is_first && !self.names.is_empty() {
            "; if that is a title, or its names do not line up, pass over it with `CsvReader::skip_lines`"
        } else {
            ""
        };
        Err(at_line(row.line, format_args!("the row has {own} {cells}, but line {line} has {width}{hint}")))
    }

    fn no_number(&self, row: &Row, column: usize, is_first: bool) -> io::Error {
        let (mark, other) = (self.mark.name(), self.mark.other());
        let cause = match (other.read(row.cell(column)), self.mark_line) {
            (Some(_), Some(line)) => format!("has a decimal {}, but line {line} has a decimal {mark}", other.name()),
            (Some(_), None) => format!("is not a number with a decimal {mark}"),
            (None, _) if may_be_comment(row.cell(column)) => format!("is not a number{COMMENTS}"),
            (None, _) if is_first => "is not a number; leave out text with `CsvReader::columns`, `columns_at`, \
                `header_rows` or `skip_lines`"
                .to_owned(),
            (None, _) => "is not a number".to_owned(),
        };
        self.refuse(row, column, &cause)
    }

    fn refuse(&self, row: &Row, column: usize, cause: &str) -> io::Error {
        let name = self.names.get(column).map_or(String::new(), |name| format!(" ({})", quoted(name)));
        invalid(format_args!("line {}, column {}{name}: {} {cause}", row.line, column + 1, quoted(row.cell(column))))
    }
}

//! The rows below the header, as numbers.

use std::io;

use super::head::{Head, is_comment};
use super::number::{Mark, is_missing, is_number, parse};
use super::rows::{Row, Text};
use super::spreadsheet::unescape;
use super::{at_line, quoted};
use crate::Element;
use crate::io::file::invalid;

pub(super) struct Body<'a> {
    text: Text<'a>,
    delimiter: u8,
    /// The rows above it.
    start: usize,
    /// One for each of the file's columns, or none.
    pub names: Vec<String>,
    /// The line of the header, or else of the first row, which gives the width.
    pub model_line: usize,
    width: usize,
    /// Whether each column has a cell in the header, even if that holds an empty name.
    is_named: Vec<bool>,
    /// Without these, it reads every column that has a name or a value.
    chosen: Option<Vec<usize>>,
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
        let (start, model_line, width, mark) = (head.body, model.line, model.len(), Mark::Point);
        Self { text, delimiter, start, names, model_line, width, is_named, chosen: None, mark, mark_line: None }
    }

    pub fn choose(&mut self, columns: Vec<usize>) -> io::Result<()> {
        if let Some(column) = columns.iter().find(|&&column| column >= self.width) {
            let detail = format_args!("there is no column at {column}, as the row has {} cells", self.width);
            return Err(at_line(self.model_line, detail));
        }
        self.chosen = Some(columns);
        Ok(())
    }

    fn columns(&self) -> Vec<usize> {
        self.chosen.clone().unwrap_or_else(|| (0..self.width).collect())
    }

    fn rows(&self) -> impl Iterator<Item = io::Result<Row>> {
        let is_remark = |row: &Row| is_comment(row) && !row.cells().skip(1).any(is_number);
        self.text.rows(self.delimiter).skip(self.start).filter(move |row| !row.as_ref().is_ok_and(is_remark))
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
        let (columns, mut doubt) = (self.columns(), None);
        for row in self.rows() {
            let row = row?;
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
        let (columns, mut values, mut height) = (self.columns(), Vec::new(), 0);
        let mut used = Vec::from_iter(self.is_named.iter().map(|&is_named| is_named || self.chosen.is_some()));
        // A gap is no fault in a column that turns out to be a margin, so each column's first waits until then.
        let mut gaps = Vec::from_iter((0..self.width).map(|_| None));
        for row in self.rows() {
            let row = row?;
            if row.cells().skip(self.width).any(|cell| !cell.is_empty()) {
                return Err(self.ragged(&row));
            }
            if row.len() < self.width {
                (row.len()..self.width).for_each(|column| _ = gaps[column].get_or_insert_with(|| self.ragged(&row)));
            }
            values.try_reserve(columns.len())?;
            for &column in &columns {
                let cell = row.cell(column);
                used[column] |= !cell.is_empty();
                values.push(if is_missing(cell) {
                    parse("NaN").unwrap_or_else(|| {
                        let cause = || format!("is no value, and {} has no NaN; read it as floats", T::DTYPE.name());
                        gaps[column].get_or_insert_with(|| self.refuse(&row, column, &cause()));
                        T::ZERO
                    })
                } else {
                    let number = self.mark.read(cell).ok_or_else(|| self.no_number(&row, column, height == 0))?;
                    let misfit = || self.refuse(&row, column, &format!("does not fit {}", T::DTYPE.name()));
                    parse(&number).ok_or_else(misfit)?
                });
            }
            height += 1;
            if let Some(gap) = (0..self.width).find_map(|column| gaps[column].take_if(|_| used[column])) {
                return Err(gap);
            }
        }
        let mut is_kept = columns.iter().map(|&column| used[column]).cycle();
        values.retain(|_| is_kept.next() == Some(true));
        let kept = columns.iter().filter(|&&column| used[column]);
        let names = kept.clone().filter_map(|&column| self.names.get(column).cloned()).collect();
        Ok((names, [height, kept.count()], values))
    }

    fn ragged(&self, row: &Row) -> io::Error {
        let (own, line, width) = (row.len(), self.model_line, self.width);
        let cells = if own == 1 { "cell" } else { "cells" };
        at_line(row.line, format_args!("the row has {own} {cells}, but line {line} has {width}"))
    }

    fn no_number(&self, row: &Row, column: usize, is_first: bool) -> io::Error {
        let (mark, other) = (self.mark.name(), self.mark.other());
        let cause = match (other.read(row.cell(column)), self.mark_line) {
            (Some(_), Some(line)) => format!("has a decimal {}, but line {line} has a decimal {mark}", other.name()),
            (Some(_), None) => format!("is not a number with a decimal {mark}"),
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

//! Tells titles, the header and the first row of numbers apart.

use std::io;

use super::number::{is_missing, is_number};
use super::rows::{HEAD_ROWS, Row, Rows};
use super::{at_line, quoted};
use crate::io::file::invalid;

/// Where a table starts among the rows of its file.
pub(super) struct Head {
    pub header: Option<usize>,
    /// The first row of numbers.
    pub body: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    /// Text beside numbers: a note such as `Rows,4`, or data with a column of text.
    Mixed,
    Numbers,
}

pub(super) fn is_comment(row: &Row) -> bool {
    row.raw(0).starts_with("# ") || row.raw(0) == "#"
}

fn kind(row: &Row) -> Kind {
    let has_digits = |cell: &str| is_number(cell) && cell.contains(|c: char| c.is_ascii_digit());
    match (row.cells().all(|cell| is_missing(cell) || is_number(cell)), row.cells().any(has_digits)) {
        (true, _) => Kind::Numbers,
        (false, true) if !is_comment(row) => Kind::Mixed,
        (false, _) => Kind::Text,
    }
}

/// As many rows as [`find`] needs. Nothing but data follows a row of numbers, though two of them may yet be one.
pub(super) fn sample(rows: Rows<'_>) -> io::Result<Vec<Row>> {
    let mut sample = Vec::<Row>::new();
    for row in rows.take(HEAD_ROWS) {
        let is_last = sample.last().is_some_and(|above| above.len() > 2 && kind(above) == Kind::Numbers);
        sample.push(row?);
        if is_last {
            break;
        }
    }
    Ok(sample)
}

/// No row that may be data is passed over: where one might be, that is an error, here or when its cells are read.
/// `comma_is_unsure` says that commas were taken for delimiters, though they might be decimal marks.
pub(super) fn find(rows: &[Row], comma_is_unsure: bool) -> io::Result<Head> {
    let kinds = Vec::from_iter(rows.iter().map(kind));
    let Some(first) = kinds.iter().position(|&kind| kind != Kind::Text) else {
        return match rows {
            [_] => Ok(Head { header: Some(0), body: 1 }),
            _ => {
                let last = &rows[rows.len() - 1];
                let (line, cell) = (last.line, quoted(last.cell(0)));
                Err(invalid(format_args!("has no row of numbers up to line {line}, which starts with {cell}")))
            }
        };
    };
    // Rows with numbers are notes if a header follows that is wider, or is set apart and has only numbers below it.
    let starts_table = |&at: &usize| {
        let is_apart = kinds[at] == Kind::Numbers && rows[first + 1..at].iter().any(|row| row.gap > 0);
        // Under a row that could itself be the header, they are data with gaps.
        let is_narrower = |row: &Row| row.len() != rows[at].len() || row.filled() < rows[at - 1].filled();
        let is_note = |n: usize| match kinds[n] {
            Kind::Text => true,
            Kind::Mixed => {
                is_apart || rows[n].filled() < rows[at - 1].filled() && rows[..first].last().is_none_or(is_narrower)
            }
            Kind::Numbers => false,
        };
        kinds[at] != Kind::Text && kinds[at - 1] == Kind::Text && (first..at).all(is_note)
    };
    let body = (first + 2..rows.len()).find(starts_table).unwrap_or(first);
    let header = header(&rows[..body], &rows[body..], comma_is_unsure)?;
    let counts_columns = |row: &Row| {
        row.len() > 1 && row.cell(0).is_empty() && row.cells().skip(1).zip(0..).all(|(cell, n)| cell.parse() == Ok(n))
    };
    if header.is_none() && counts_columns(&rows[body]) && rows.get(body + 1).is_some_and(|row| row.cell(0) == "0") {
        let detail = "this may be numbers, or pandas' names for columns; say which with `CsvReader::header_rows`";
        return Err(at_line(rows[body].line, detail));
    }
    Ok(Head { header, body })
}

/// Which of the rows `above` the `body` has the names.
fn header(above: &[Row], body: &[Row], comma_is_unsure: bool) -> io::Result<Option<usize>> {
    let first = &body[0];
    let Some((last, earlier)) = above.split_last() else { return Ok(None) };
    let is_title = |row: &Row| row.filled() == 1 && !row.cell(0).is_empty() && first.len() > 1;
    if is_comment(last) {
        let fits = last.len() == first.len() || last.uncommented().len() == first.len();
        return Ok(fits.then_some(earlier.len()));
    }
    let rival = earlier.last().filter(|row| last.gap == 0 && !is_comment(row) && !is_title(row));
    if let Some(rival) = rival.filter(|row| row.len() == first.len() && row.filled() >= last.filled()) {
        let detail = format_args!(
            "this row has no numbers, and either it or line {} may be the header; pass over a title with \
             `CsvReader::skip_lines`, or a row of units with `CsvReader::header_rows`",
            rival.line
        );
        return Err(at_line(last.line, detail));
    }
    let may_be_one = |row: &Row| row.len() == 1 || row.len() == 2 && is_number(&[row.raw(0), row.raw(1)].join(","));
    if comma_is_unsure && last.len() == 1 && first.len() == 2 && body.iter().all(may_be_one) {
        let detail = "this may be two numbers under a title, or one with a decimal comma under its name; say which \
            with `CsvReader::decimal_comma`";
        return Err(at_line(first.line, detail));
    }
    let is_apart = first.gap > 0 && last.len() != first.len();
    Ok((!is_title(last) && !is_apart).then_some(earlier.len()))
}

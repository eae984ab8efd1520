//! Text as rows of cells.

use std::io;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::at_line;
use super::number::is_number;

/// In the order in which they win a tie. A space stands for any run of them.
const DELIMITERS: [u8; 5] = *b"\t;|, ";
/// The rows that the delimiter and the header are looked for in.
pub(super) const HEAD_ROWS: usize = 1000;
/// Each delimiter is tried on this much beyond the first four lines, which may be a title and a long header. A long
/// line of numbers ends those.
const SAMPLE_BYTES: usize = 1 << 16;

/// The lines of a file that are left to read.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub rest: &'a str,
    /// The number of the first.
    pub line: usize,
}

impl<'a> Text<'a> {
    pub fn skip_line(&mut self) -> &'a str {
        let (line, rest) = self.rest.split_at(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
        self.rest = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or("");
        self.line += 1;
        line
    }

    /// Takes a first line such as `sep=;`, which tells Excel the delimiter.
    pub fn stated_delimiter(&mut self) -> Option<u8> {
        let mut after = *self;
        let [b's', b'e', b'p', b'=', delimiter] = *after.skip_line().trim_matches('"').as_bytes() else { return None };
        *self = after;
        Some(delimiter)
    }

    /// The delimiter that turns most of the first rows into numbers. With `decimal_comma`, a comma is one only beside
    /// quotes.
    pub fn likeliest_delimiter(self, decimal_comma: bool) -> u8 {
        let takes_commas = !decimal_comma || self.rest.contains(",\"") || self.rest.contains("\",");
        let is_header_alone = self.rows(b',').nth(1).is_none();
        let mut below = self;
        for _ in 0..4 {
            let mut after = below;
            let line = after.skip_line();
            if line.len() > SAMPLE_BYTES && line.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                break;
            }
            below = after;
        }
        let most = self.rest.len().min(self.rest.len() - below.rest.len() + SAMPLE_BYTES);
        let end = (0..=most).rfind(|&end| self.rest.is_char_boundary(end)).unwrap_or(0);
        let sample = Self { rest: &self.rest[..end], ..self };
        let score = |delimiter: u8| {
            // A quote is left in a cell when the row was cut in the wrong places.
            let is_cut = |row: &Row| row.len() > 1 && !row.cells().any(|cell| cell.contains('"'));
            let rows = Vec::from_iter(sample.rows(delimiter).take(HEAD_ROWS).map_while(Result::ok));
            // Only a name such as `Sensor 1`, or a title, has spaces above a single column.
            let holds_numbers = |row: &&Row| row.cells().all(is_number);
            if delimiter == b' ' && rows.iter().filter(holds_numbers).map(Row::len).max() == Some(1) {
                return (0, 0);
            }
            let (numbers, cells) = rows.into_iter().filter(is_cut).fold((0, 0), |(numbers, cells), row| {
                let own: usize = row.cells().filter(|cell| is_number(cell)).map(|cell| cell.len() + 1).sum();
                (numbers + own, cells + row.len())
            });
            // Spaces are in titles and in cells of text too.
            if delimiter == b' ' { (numbers, 0) } else { (4 * numbers, if is_header_alone { cells } else { 0 }) }
        };
        let candidates = DELIMITERS.into_iter().filter(|&delimiter| delimiter != b',' || takes_commas);
        let best = candidates.rev().map(|delimiter| (score(delimiter), delimiter)).max_by_key(|&(score, _)| score);
        best.filter(|&(score, _)| score > (0, 0)).map_or(if takes_commas { b',' } else { b';' }, |best| best.1)
    }

    /// The rows that are not blank.
    pub fn rows(self, delimiter: u8) -> Rows<'a> {
        let bytes = self.rest.as_bytes();
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(bytes);
        Rows { reader, bytes, counted: 0, line: self.line, is_spaced: delimiter == b' ', keeps_empty: false }
    }
}

#[derive(Default)]
pub(super) struct Row {
    record: StringRecord,
    /// The line that it starts on.
    pub line: usize,
    /// The number of blank lines right above it.
    pub gap: usize,
    /// How many of those have delimiters, as a row of empty cells would, and the first that does.
    pub hollow: Option<(usize, usize)>,
}

impl Row {
    /// What a blank line may stand for.
    pub fn empty(line: usize) -> Self {
        Self { line, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// With any spaces around it. It is empty past the end of the row.
    pub fn raw(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or("")
    }

    pub fn cell(&self, column: usize) -> &str {
        let cell = self.raw(column).trim();
        // The csv crate leaves the quotes that follow a space.
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// The number of cells that are not empty.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// Takes off the `#` that `numpy.savetxt` puts before a header.
    pub fn uncommented(&self) -> Self {
        let first = self.raw(0).trim_start_matches('#');
        let cells = Some(first).filter(|first| !first.is_empty()).into_iter().chain(self.record.iter().skip(1));
        Self { record: cells.collect(), ..*self }
    }
}

pub(super) struct Rows<'a> {
    reader: Reader<&'a [u8]>,
    bytes: &'a [u8],
    /// How many bytes `line` accounts for. The csv crate counts neither old Mac line ends nor skipped blank lines.
    counted: usize,
    line: usize,
    is_spaced: bool,
    keeps_empty: bool,
}

impl Rows<'_> {
    /// With the rows that are just `""`, which is how writers tell the empty cell of a single column from a blank line.
    pub fn with_empty_cells(self, keeps_empty: bool) -> Self {
        Self { keeps_empty, ..self }
    }

    fn count_lines_to(&mut self, end: usize) {
        let ends_line =
            |&at: &usize| self.bytes[at] == b'\n' || self.bytes[at] == b'\r' && self.bytes.get(at + 1) != Some(&b'\n');
        self.line += (self.counted..end).filter(ends_line).count();
        self.counted = end;
    }

    /// Overwrites `row` with the next one, whose memory it reuses, and says whether there was one.
    pub fn advance(&mut self, row: &mut Row) -> io::Result<bool> {
        let (Row { record, line, gap, hollow }, previous) = (row, self.line + usize::from(self.counted > 0));
        let is_text = |byte: &u8| !matches!(byte, b'\r' | b'\n');
        *hollow = None;
        while self.reader.read_record(record).map_err(|error| at_line(self.line, error))? {
            let (from, to) = (self.counted, self.reader.position().byte() as usize);
            let start = self.bytes[from..to].iter().position(is_text).map_or(to, |at| from + at);
            let end = self.bytes[start..to].iter().rposition(is_text).map_or(to, |at| start + at + 1);
            self.count_lines_to(start);
            let text = &self.bytes[start..end];
            *line = self.line;
            // Only quotes carry a row over the end of a line.
            if text.contains(&b'"') {
                self.count_lines_to(end);
                if self.line > *line && text.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
                    return Err(at_line(*line, "a quote is opened and not closed"));
                }
            }
            self.counted = end;
            if self.keeps_empty && record.len() == 1 && text.starts_with(b"\"")
                || record.iter().any(|cell| !cell.trim().is_empty())
            {
                if self.is_spaced && record.iter().any(str::is_empty) && record.len() > 1 {
                    *record = record.iter().filter(|cell| !cell.is_empty()).collect();
                }
                *gap = line.saturating_sub(previous);
                return Ok(true);
            }
            if record.len() > 1 && !self.is_spaced {
                hollow.get_or_insert((0, *line)).0 += 1;
            }
        }
        Ok(false)
    }
}

impl Iterator for Rows<'_> {
    type Item = io::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut row = Row::default();
        self.advance(&mut row).map(|found| found.then_some(row)).transpose()
    }
}

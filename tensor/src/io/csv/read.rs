//! Reading a table.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::body::Body;
use super::head::{self, Head};
use super::number::Mark;
use super::rows::Text;
use crate::io::file::{self, invalid, listed};
use crate::{Error, Ordered, R1, R2, Tensor, TensorView};

/// Reads the numbers of a table, with a row for each line. It finds the delimiter and the decimal mark, and passes
/// over a title, a header and blank lines. An empty cell is NaN, or for integers an error.
///
/// Where a file could mean two things, the error names the line, and the option of [`CsvReader`] that settles it.
///
/// ```
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.csv");
/// std::fs::write(&path, "Zeit;Weg\r\n0,5;3\r\n1;4,25\r\n")?;
/// assert_eq!(read_csv::<f64>(&path)?, tensor![[0.5, 3.0], [1.0, 4.25]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_csv<T: Ordered>(path: impl AsRef<Path>) -> Result<Tensor<T, R2>, Error> {
    CsvReader::new().read_table(path.as_ref(), false).map(|table| table.values)
}

/// The numbers of a file, and the names of their columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table<T: Ordered> {
    /// One for each column, or none if the file has no header.
    pub names: Vec<String>,
    /// A row for each line of numbers.
    pub values: Tensor<T, R2>,
}

impl<T: Ordered> Table<T> {
    /// The column with this name, or if none has it, with this name in another case.
    pub fn column(&self, name: &str) -> Result<TensorView<'_, T, R1>, Error> {
        let column = position(&self.names, name).map_err(|detail| Error::argument("column", detail))?;
        Ok(self.values.index_axis(1, column))
    }
}

#[derive(Clone, Debug, Default)]
enum Columns {
    #[default]
    All,
    Named(Vec<String>),
    At(Vec<usize>),
}

/// [`read_csv`] with the column names, and with options for what a file leaves open.
///
/// ```
/// use tensor::io::CsvReader;
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.csv");
/// std::fs::write(&path, "city,height,rain\nQuito,2850,1.1\nOslo,23,0.8\n")?;
/// let table = CsvReader::new().columns(["rain", "height"]).read::<f32>(&path)?;
/// assert_eq!(table.names, ["rain", "height"]);
/// assert_eq!(table.column("height")?, tensor![2850.0, 23.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CsvReader {
    columns: Columns,
    delimiter: Option<u8>,
    mark: Option<Mark>,
    skipped_lines: usize,
    header_rows: Option<usize>,
    skips_blank_lines: Option<bool>,
    encoding: Option<String>,
}

impl CsvReader {
    /// A reader of every column, which works out the rest from the file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads only the columns with these names, in this order. The others may hold anything.
    #[must_use]
    pub fn columns(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { columns: Columns::Named(names.into_iter().map(|name| name.as_ref().to_owned()).collect()), ..self }
    }

    /// Like [`columns`](Self::columns), by their positions from 0.
    #[must_use]
    pub fn columns_at(self, positions: impl IntoIterator<Item = usize>) -> Self {
        Self { columns: Columns::At(positions.into_iter().collect()), ..self }
    }

    /// What stands between cells, such as `b';'`. A space stands for any run of them.
    #[must_use]
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Whether `1,234` is a little over one, and `1.234` over a thousand, or the other way round.
    #[must_use]
    pub fn decimal_comma(self, comma: bool) -> Self {
        Self { mark: Some(if comma { Mark::Comma } else { Mark::Point }), ..self }
    }

    /// Passes over this many lines at the top, whatever they hold.
    #[must_use]
    pub fn skip_lines(self, count: usize) -> Self {
        Self { skipped_lines: count, ..self }
    }

    /// How many rows come before the numbers, whatever they hold. The first of them has the names.
    #[must_use]
    pub fn header_rows(self, count: usize) -> Self {
        Self { header_rows: Some(count), ..self }
    }

    /// Whether a row with no value is passed over, or is empty cells: a blank line in a file of one column, and a line
    /// of delimiters such as `,,` in any other. By default it is passed over, but such delimiters are an error in a
    /// table that has other empty cells.
    ///
    /// Those after the last number are always passed over, and a line of `""` is always an empty cell.
    #[must_use]
    pub fn skip_blank_lines(self, skip: bool) -> Self {
        Self { skips_blank_lines: Some(skip), ..self }
    }

    /// The encoding of a file with no byte-order mark, such as `"windows-1252"`, if it is not UTF-8.
    #[must_use]
    pub fn encoding(self, label: &str) -> Self {
        Self { encoding: Some(label.to_owned()), ..self }
    }

    /// Reads the names and the numbers.
    pub fn read<T: Ordered>(&self, path: impl AsRef<Path>) -> Result<Table<T>, Error> {
        self.read_table(path.as_ref(), true)
    }

    fn read_table<T: Ordered>(&self, path: &Path, needs_names: bool) -> Result<Table<T>, Error> {
        let (names, shape, values) = file::naming(path, || {
            let (mut bytes, encoding) = (Vec::new(), self.chosen_encoding()?);
            file::open(path)?.0.read_to_end(&mut bytes)?;
            let (text, _, is_malformed) = encoding.decode(&bytes);
            self.body(&text, needs_names && is_malformed)?.read::<T>()
        })?;
        Ok(Table { names, values: Tensor::from_vec(shape, values)? })
    }

    fn chosen_encoding(&self) -> io::Result<&'static Encoding> {
        let Some(label) = &self.encoding else { return Ok(UTF_8) };
        Encoding::for_label(label.as_bytes()).ok_or_else(|| invalid(format_args!("no encoding is called {label:?}")))
    }

    fn body<'a>(&self, text: &'a str, checks_names: bool) -> io::Result<Body<'a>> {
        if text.contains('\0') {
            let detail = "is not text; save a workbook as CSV, or name an encoding with `CsvReader::encoding`";
            return Err(invalid(detail));
        }
        let mut text = Text { rest: text, line: 1 };
        while text.line <= self.skipped_lines && !text.rest.is_empty() {
            text.skip_line();
        }
        let stated = self.delimiter.or(text.stated_delimiter());
        let delimiter = stated.unwrap_or_else(|| text.likeliest_delimiter(self.mark == Some(Mark::Comma)));
        let rows = match self.header_rows {
            Some(count) => text.rows(delimiter).take(count.saturating_add(1)).collect(),
            None => head::sample(text.rows(delimiter)),
        }?;
        if rows.is_empty() {
            return Err(invalid("is empty"));
        }
        let head = match self.header_rows {
            Some(count) => Head { header: (count > 0).then_some(0), body: count },
            None => head::find(&rows, delimiter == b',' && stated.is_none() && self.mark.is_none())?,
        };
        let mut body = Body::new(text, delimiter, &rows, head);
        if checks_names && let Some(name) = body.names.iter().find(|name| name.contains('\u{fffd}')) {
            let detail = format_args!(
                "the name {name:?} is not valid {}; name the file's encoding with `CsvReader::encoding`, such as \
                 \"windows-1252\"",
                self.chosen_encoding()?.name()
            );
            return Err(super::at_line(body.model_line, detail));
        }
        match &self.columns {
            Columns::All => {}
            Columns::At(positions) => body.choose(positions.clone())?,
            Columns::Named(names) => {
                let positions = names.iter().map(|name| position(&body.names, name)).collect::<Result<_, _>>();
                body.choose(positions.map_err(invalid)?)?;
            }
        }
        body.skips_blank_lines = self.skips_blank_lines;
        body.settle_mark(self.mark)?;
        Ok(body)
    }
}

fn position(names: &[String], name: &str) -> Result<usize, String> {
    let matching = |fits: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|&n| fits(&names[n])));
    let mut found = matching(&|own| own == name);
    if found.is_empty() {
        found = matching(&|own| own.to_lowercase() == name.to_lowercase());
    }
    match found[..] {
        [column] => Ok(column),
        [] if names.is_empty() => Err(format!("no column is called {name:?}, as there is no header")),
        [] => Err(format!("no column is called {name:?}; there are {}", listed(names, 12))),
        _ => Err(format!("the columns at {found:?} are all called {name:?}")),
    }
}

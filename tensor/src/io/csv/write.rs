//! Writing a table.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use csv::{QuoteStyle, WriterBuilder};

use super::spreadsheet::escape;
use crate::io::file::{self, invalid};
use crate::{DType, Error, Ordered, Rank, TensorRef};

/// Writes a matrix with commas between its columns, or a vector as one column. Each float has the fewest digits that
/// read back as it, and a `bool` is 0 or 1. If that fails, an older file at `path` is left whole.
///
/// [`CsvWriter`] adds column names.
pub fn write_csv<T: Ordered, R: Rank>(path: impl AsRef<Path>, tensor: &TensorRef<T, R>) -> Result<(), Error> {
    CsvWriter::new().write(path, tensor)
}

/// [`write_csv`] with a header.
///
/// ```
/// use tensor::io::CsvWriter;
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.csv");
/// CsvWriter::new().names(["time", "=speed"]).write(&path, &tensor![[0.5, 3.0]])?;
/// assert_eq!(std::fs::read_to_string(&path)?, "\"time\",\"'=speed\"\n0.5,3.0\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CsvWriter {
    names: Vec<String>,
}

impl CsvWriter {
    /// A writer with no header.
    pub fn new() -> Self {
        Self::default()
    }

    /// A name for each column, or none. One that a spreadsheet might take for a formula, a number or a date gets an
    /// apostrophe in front, which [`CsvReader`](super::CsvReader) takes off again.
    #[must_use]
    pub fn names(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.names = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        self
    }

    /// Writes the header and the rows.
    pub fn write<T: Ordered, R: Rank>(&self, path: impl AsRef<Path>, tensor: &TensorRef<T, R>) -> Result<(), Error> {
        let path = path.as_ref();
        file::naming(path, || {
            let width = self.width(tensor.axes().0)?;
            let fetched = tensor.fetched();
            let elements: &mut dyn Iterator<Item = &T> = match &fetched {
                Some(elements) => &mut elements.iter(),
                None => &mut tensor.iter(),
            };
            file::replace(path, |output| {
                self.write_header(output)?;
                let (mut writer, mut cell) = (WriterBuilder::new().from_writer(output), String::new());
                for (count, &element) in (1usize..).zip(elements) {
                    cell.clear();
                    match T::DTYPE {
                        DType::Bool => write!(cell, "{}", T::convert::<u8>(element)),
                        // Unlike `Display`, this gives very large and very small floats an exponent.
                        _ => write!(cell, "{:?}", T::to_compute(element)),
                    }
                    .expect("a string takes any text");
                    writer.write_field(&cell)?;
                    if count % width == 0 {
                        writer.write_record(None::<&[u8]>)?;
                    }
                }
                writer.flush()
            })
        })
    }

    fn width(&self, shape: &[usize]) -> io::Result<usize> {
        let width = match *shape {
            [_] => 1,
            [_, width] => width,
            _ => return Err(invalid(format_args!("a table takes a vector or a matrix, not shape {shape:?}"))),
        };
        if !self.names.is_empty() && self.names.len() != width {
            return Err(invalid(format_args!("{width} columns need as many names, not {}", self.names.len())));
        }
        if let Some(name) = self.names.iter().find(|name| name.contains('\0')) {
            return Err(invalid(format_args!("the name {name:?} has a NUL, which text cannot hold")));
        }
        Ok(width)
    }

    fn write_header(&self, output: &mut dyn Write) -> io::Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        if !self.names.iter().all(|name| name.is_ascii()) {
            // Without a byte-order mark, Excel takes the file for a local encoding.
            output.write_all("\u{feff}".as_bytes())?;
        }
        // Quotes keep a name whole for a program that expects another delimiter.
        let mut writer = WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(output);
        writer.write_record(self.names.iter().map(|name| escape(name).into_owned()))?;
        writer.flush()
    }
}

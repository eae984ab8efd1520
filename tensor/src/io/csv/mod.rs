//! Tables of numbers as delimited text.

mod body;
mod head;
mod number;
mod read;
mod rows;
mod spreadsheet;
mod write;

use std::fmt::Display;
use std::io;

pub use read::{CsvReader, Table, read_csv};
pub use write::{CsvWriter, write_csv};

fn at_line(line: usize, detail: impl Display) -> io::Error {
    super::file::invalid(format_args!("line {line}: {detail}"))
}

/// A cell as a message shows it.
fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}

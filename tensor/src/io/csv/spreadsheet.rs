//! Keeps column names from becoming formulas, numbers or dates in a spreadsheet.

use std::borrow::Cow;

use super::number::{is_missing, is_number};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Whether a name, written as it is, might not be read as that text, by a spreadsheet or by us.
fn needs_mark(name: &str) -> bool {
    let (word, rest) = name.split_at(name.find(|c: char| !c.is_alphabetic()).unwrap_or(name.len()));
    let word = word.to_lowercase();
    let is_date = word.len() >= 3
        && MONTHS.iter().any(|month| month.starts_with(&word))
        && rest.trim_start_matches([' ', '-', '/', '.']).starts_with(|c: char| c.is_ascii_digit());
    word.is_empty() && !name.starts_with('_')
        || name.ends_with(char::is_whitespace)
        || name.starts_with("sep=")
        || is_date
        || is_number(name)
        || is_missing(name)
}

/// The cell for a name. An apostrophe marks it as text.
pub(super) fn escape(name: &str) -> Cow<'_, str> {
    if needs_mark(name) { format!("'{name}").into() } else { name.into() }
}

/// The name in a cell, if [`escape`] marked it.
pub(super) fn unescape(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|name| needs_mark(name))
}

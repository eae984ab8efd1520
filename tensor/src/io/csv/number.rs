//! What a cell says, under either decimal mark.

use std::borrow::Cow;

use crate::{DType, Element};

/// What stands for no value.
const MISSING: [&str; 8] = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "<NA>"];
/// These part thousands, whatever the decimal mark is.
const GROUPING: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Point { "point" } else { "comma" }
    }

    fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    /// The value of a cell that is just as Rust writes numbers, which most are.
    pub fn plain<T: Element>(self, cell: &str) -> Option<T> {
        let is_plain = match T::DTYPE.is_integer() || T::DTYPE == DType::Bool {
            true => cell.parse::<i64>().is_ok(),
            false => self == Self::Point || !cell.contains('.'),
        };
        is_plain.then(|| parse(cell))?
    }

    /// The cell as Rust writes numbers, if it is one under this mark.
    pub fn read(self, cell: &str) -> Option<Cow<'_, str>> {
        if (self == Self::Point || !cell.contains('.')) && cell.parse::<f64>().is_ok() {
            return Some(cell.into());
        }
        if let Some(truth) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
            return Some(["0", "1"][truth].into());
        }
        if !cell.contains(|c: char| c.is_ascii_digit()) && !cell.starts_with('−') {
            return None;
        }
        let mut cell = cell.replace('−', "-");
        // Fortran writes a double as `1.0D+00`.
        if cell.contains('.') {
            cell = cell.replace("D+", "e+").replace("D-", "e-");
        }
        let (whole, fraction) = cell.split_at(cell.find(self.symbol()).unwrap_or(cell.len()));
        let is_grouping = |c: char| c == self.other().symbol() || GROUPING.contains(&c);
        if whole.contains(is_grouping) && !are_thousands(whole.trim_start_matches(['+', '-']).split(is_grouping))
            || fraction.contains(is_grouping)
            // A comma with no digit after it is a delimiter that was not taken for one.
            || fraction == ","
        {
            return None;
        }
        let plain = whole.replace(is_grouping, "") + &fraction.replace(',', ".");
        plain.parse::<f64>().is_ok().then_some(plain.into())
    }
}

fn are_thousands<'a>(groups: impl Iterator<Item = &'a str>) -> bool {
    groups.enumerate().all(|(place, group)| {
        let fits =
            if place == 0 { (1..=3).contains(&group.len()) && !group.starts_with('0') } else { group.len() == 3 };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    })
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.contains(&cell)
}

pub(super) fn is_number(cell: &str) -> bool {
    Mark::Point.read(cell).is_some() || Mark::Comma.read(cell).is_some()
}

/// A number that [`Mark::read`] gave, unless `T` cannot hold it. Floats are rounded, but not to infinity.
pub(super) fn parse<T: Element>(number: &str) -> Option<T> {
    if T::DTYPE.is_integer() || T::DTYPE == DType::Bool {
        let (is_negative, size) = whole(number)?;
        let value = if is_negative { T::of_i128(0i128.checked_sub_unsigned(size)?) } else { T::of_u128(size) };
        let bits = if is_negative { size.wrapping_neg() } else { size };
        return (T::convert::<u128>(value) == bits && (T::convert::<f64>(value) < 0.0) == is_negative).then_some(value);
    }
    let value = if T::DTYPE == DType::F32 { T::of_f32(number.parse().ok()?) } else { T::of_f64(number.parse().ok()?) };
    let has_overflowed = T::convert::<f64>(value).is_infinite() && number.contains(|c: char| c.is_ascii_digit());
    (!has_overflowed).then_some(value)
}

/// Whether a whole number is below zero, and its exact size, even if it is written `1.20e3`.
fn whole(number: &str) -> Option<(bool, u128)> {
    let unsigned = number.trim_start_matches(['+', '-']);
    let size = unsigned.parse().ok().or_else(|| {
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (before, after) = digits.split_once('.').unwrap_or((digits, ""));
        let digits = format!("{before}{after}");
        let significant = digits.trim_end_matches('0');
        if significant.is_empty() {
            return Some(0);
        }
        let zeros = exponent.parse::<i64>().ok()?.checked_add(before.len() as i64 - significant.len() as i64)?;
        significant.parse::<u128>().ok()?.checked_mul(10u128.checked_pow(zeros.try_into().ok()?)?)
    })?;
    Some((number.starts_with('-') && size > 0, size))
}

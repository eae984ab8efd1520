//! The header of a `.npy` file. `npyz` parses and prints it.

use std::ffi::c_long;
use std::io::{self, Read};

use npyz::{Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};

use super::file::invalid;
use super::stored::Stored;
use crate::{DType, Order};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. Without a structured type, no header needs a fifth of it.
const MAX_HEADER: usize = 10_000;

/// With its size, this letter is NumPy's name for a type.
const KINDS: [(TypeChar, &[DType]); 5] = [
    (TypeChar::Bool, &[DType::Bool]),
    (TypeChar::Int, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (TypeChar::Uint, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (TypeChar::Float, &[DType::F16, DType::F32, DType::F64]),
    (TypeChar::Complex, &[DType::Complex32, DType::Complex64]),
];

/// What the header claims, and its own size.
pub(super) fn read(input: &mut dyn Read) -> io::Result<(Stored, u64)> {
    let (text, size) = read_text(input)?;
    let text = respelt(&text);
    screen(&text)?;
    let bytes = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    let header = NpyHeader::from_reader(&bytes[..]).map_err(|error| {
        // A syntax error goes on to draw the whole header, over several lines.
        let error = error.to_string();
        invalid(format_args!("has a damaged header: {}", error.split(": syntax error").next().unwrap_or_default()))
    })?;
    let npyz::DType::Plain(name) = header.dtype() else { return Err(structured()) };
    let same_kind = KINDS.iter().filter(|(kind, _)| *kind == name.type_char()).flat_map(|(_, dtypes)| *dtypes);
    let Some(dtype) = same_kind.copied().find(|dtype| dtype.size() as u64 == name.size_field()) else {
        let what = match name.type_char() {
            TypeChar::Object => "pickled Python objects",
            TypeChar::ByteStr | TypeChar::UnicodeStr => "strings",
            TypeChar::DateTime | TypeChar::TimeDelta => "dates or durations",
            _ => "elements",
        };
        return Err(invalid(format_args!("holds {what} of type '{name}', which cannot be read")));
    };
    let stored = Stored {
        dtype,
        shape: header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect(),
        order: if header.order() == npyz::Order::Fortran { Order::ColumnMajor } else { Order::RowMajor },
        big_endian: name.endianness() == Endianness::Big,
    };
    Ok((stored, size))
}

/// The dictionary, and the size of the whole header. `npyz` would allocate whatever length the file claims.
fn read_text(input: &mut dyn Read) -> io::Result<(String, u64)> {
    let mut bytes = Vec::new();
    let mut extend = |bytes: &mut Vec<u8>, count: usize| match input.take(count as u64).read_to_end(bytes)? {
        _ if !bytes.iter().zip(MAGIC).all(|(byte, magic)| byte == magic) => Err(invalid("is not a .npy file")),
        read if read < count => {
            Err(invalid(format_args!("is truncated: it ends at byte {}, in its header", bytes.len())))
        }
        _ => Ok(()),
    };
    extend(&mut bytes, MAGIC.len() + 2)?;
    let width = match bytes[MAGIC.len()..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        ref version => return Err(invalid(format_args!("has the unknown version {}.{}", version[0], version[1]))),
    };
    extend(&mut bytes, width)?;
    let start = bytes.len();
    let len = bytes[start - width..].iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > MAX_HEADER {
        return Err(invalid(format_args!("claims a header of {len} bytes, above the limit of {MAX_HEADER}")));
    }
    extend(&mut bytes, len)?;
    Ok((String::from_utf8_lossy(&bytes[start..]).into_owned(), bytes.len() as u64))
}

/// The dictionary as NumPy writes it today, which is all that `npyz` reads. NumPy itself reads any Python.
fn respelt(text: &str) -> String {
    let mut result = String::new();
    // Outside strings and inside them, by turns.
    for (n, piece) in text.split_inclusive(['\'', '"']).enumerate() {
        let (body, quote) = piece.split_at(piece.strip_suffix(['\'', '"']).unwrap_or(piece).len());
        if n % 2 == 1 {
            result += type_string(body).as_deref().unwrap_or(body);
        } else {
            // Python 2 wrote lengths as `3L`, and some strings as `u'descr'`.
            for next in body.strip_suffix(['u', 'U']).unwrap_or(body).chars() {
                let is_long = next == 'L' && result.ends_with(|last: char| last.is_ascii_digit());
                result.push(if is_long || next.is_ascii_whitespace() { ' ' } else { next });
            }
        }
        result += quote;
    }
    result
}

/// The byte order, kind and size of a type that `numpy.dtype` knows by this name.
fn type_string(name: &str) -> Option<String> {
    let native = if cfg!(target_endian = "big") { '>' } else { '<' };
    let order = name.chars().next().filter(|first| "<>".contains(*first)).unwrap_or(native);
    let name = name.strip_prefix(['<', '>', '=', '|']).unwrap_or(name);
    let sized = |prefix: &str| name.strip_prefix(prefix)?.parse::<usize>().ok();
    let (kind, size) = match name {
        "?" | "bool" | "bool_" => ("b", 1),
        "b" | "byte" => ("i", 1),
        "B" | "ubyte" => ("u", 1),
        "h" | "short" => ("i", 2),
        "H" | "ushort" => ("u", 2),
        "i" | "intc" => ("i", 4),
        "I" | "uintc" => ("u", 4),
        "l" | "long" => ("i", size_of::<c_long>()),
        "L" | "ulong" => ("u", size_of::<c_long>()),
        "q" | "longlong" => ("i", 8),
        "Q" | "ulonglong" => ("u", 8),
        "p" | "n" | "int" | "int_" | "intp" => ("i", size_of::<isize>()),
        "P" | "N" | "uint" | "uintp" => ("u", size_of::<usize>()),
        "e" | "half" => ("f", 2),
        "f" | "single" => ("f", 4),
        "d" | "double" | "float" => ("f", 8),
        "F" | "csingle" => ("c", 8),
        "D" | "cdouble" | "complex" => ("c", 16),
        _ => {
            let in_bytes = ["b", "i", "u", "f", "c", "U"].into_iter().find_map(|kind| Some((kind, sized(kind)?)));
            let in_bits =
                |word: &'static str| sized(word).filter(|bits| bits % 8 == 0).map(|bits| (&word[..1], bits / 8));
            in_bytes.or_else(|| ["int", "uint", "float", "complex"].into_iter().find_map(in_bits))?
        }
    };
    Some(format!("{order}{kind}{size}"))
}

/// Refuses what `npyz` cannot survive: its time is exponential in the depth of brackets, and it
/// multiplies the lengths unchecked.
fn screen(text: &str) -> io::Result<()> {
    // Only a structured type has brackets besides those of the dictionary, the shape and a date's unit.
    if text.matches(['{', '[', '(']).count() > 3 {
        return Err(structured());
    }
    // The only words that start with a digit are the lengths.
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "_+-".contains(c)));
    let mut numbers =
        words.filter(|word| word.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()));
    let product = numbers.try_fold(1u64, |product, number| product.checked_mul(number.parse::<u64>().ok()?.max(1)));
    if product.is_none() {
        let text = text.trim().replace(char::is_control, " ");
        return Err(invalid(format_args!("has a shape that is invalid or too large: {text:.200}")));
    }
    Ok(())
}

fn structured() -> io::Error {
    invalid("holds a structured array, which cannot be read; save each field by itself")
}

/// The header of little-endian, row-major data.
pub(super) fn encode(dtype: DType, shape: &[usize]) -> io::Result<Vec<u8>> {
    let Some((kind, _)) = KINDS.iter().find(|(_, dtypes)| dtypes.contains(&dtype)) else {
        return Err(invalid(format_args!("NumPy has no type for {dtype}; cast the tensor first")));
    };
    let name = format!("{}{kind}{}", if dtype.size() == 1 { '|' } else { '<' }, dtype.size());
    let shape: Vec<_> = shape.iter().map(|&len| len as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(name.parse().map_err(invalid)?));
    options.shape(&shape).writer(Vec::new()).write_header_only()
}

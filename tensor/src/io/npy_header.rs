//! The header of a `.npy` file. `npyz` parses and prints it.

use std::io::{self, Read};

use npyz::{Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};

use super::file::invalid;
use super::stored::Stored;
use crate::{DType, Order};

const MAGIC: &[u8] = b"\x93NUMPY";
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
    let bytes = read_bytes(input)?;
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
    Ok((stored, bytes.len() as u64))
}

/// The whole header. `npyz` would allocate whatever length the file claims.
fn read_bytes(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut extend = |bytes: &mut Vec<u8>, count: usize| match input.take(count as u64).read_to_end(bytes)? {
        _ if bytes.starts_with(b"PK") => Err(invalid("is a zip archive, not a .npy file; open it with `Npz`")),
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
    screen(&mut bytes[start..])?;
    Ok(bytes)
}

/// Refuses what `npyz` cannot survive: its time is exponential in the depth of brackets, and it
/// multiplies the lengths unchecked.
fn screen(text: &mut [u8]) -> io::Result<()> {
    // Only a structured type has brackets besides those of the dictionary, the shape and a date's unit.
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 3 {
        return Err(structured());
    }
    // Python 2 wrote lengths as `3L`.
    for index in 1..text.len() {
        if text[index] == b'L' && text[index - 1].is_ascii_digit() {
            text[index] = b' ';
        }
    }
    // The only words that start with a digit are the lengths.
    let text = String::from_utf8_lossy(text);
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

//! The header of a `.npy` file.

use std::ffi::c_long;
use std::fmt::Display;
use std::io::{self, Read};

use super::file::invalid;
use super::literal::{self, Literal, Refusal};
use super::stored::Stored;
use crate::{DType, Dims, Order};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. Without a structured type, no header needs a fifth of it.
const MAX_HEADER: usize = 10_000;
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// With its size, this letter is NumPy's name for a type.
const KINDS: [(&str, &[DType]); 5] = [
    ("b", &[DType::Bool]),
    ("i", &[DType::I8, DType::I16, DType::I32, DType::I64]),
    ("u", &[DType::U8, DType::U16, DType::U32, DType::U64]),
    ("f", &[DType::F16, DType::F32, DType::F64]),
    ("c", &[DType::Complex32, DType::Complex64]),
];

/// What the header claims, and its own size.
pub(super) fn read(input: &mut dyn Read) -> io::Result<(Stored, u64)> {
    let (text, size) = read_text(input)?;
    let pairs = match literal::parse(&text) {
        Ok(Literal::Dictionary(pairs)) => pairs,
        Ok(_) => return Err(damaged("it is not a dictionary")),
        Err(Refusal::TooDeep) => return Err(structured()),
        Err(Refusal::Syntax(at)) => return Err(damaged(format_args!("its dictionary cannot be parsed at byte {at}"))),
    };
    let value = |key: &str| {
        let pair = pairs.iter().rfind(|(own, _)| matches!(own, Literal::Text(own) if own == key));
        pair.map(|own| &own.1).ok_or_else(|| damaged(format_args!("it lacks '{key}'")))
    };
    let (dtype, big_endian) = match value("descr")? {
        Literal::Text(name) => element_type(name)?,
        Literal::Word(_) => return Err(damaged("'descr' is not a type")),
        _ => return Err(structured()),
    };
    let order = match value("fortran_order")? {
        Literal::Word("True") => Order::ColumnMajor,
        Literal::Word("False") => Order::RowMajor,
        _ => return Err(damaged("'fortran_order' is neither True nor False")),
    };
    let shape = lengths(value("shape")?).ok_or_else(|| {
        let text = text.trim().replace(char::is_control, " ");
        invalid(format_args!("has a shape that is invalid or too large: {text:.200}"))
    })?;
    Ok((Stored { dtype, shape, order, big_endian }, size))
}

/// The dictionary, and the size of the whole header.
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

/// The lengths of a shape, if those that are not zero have a product that can be counted.
fn lengths(shape: &Literal<'_>) -> Option<Dims> {
    let Literal::Sequence(members) = shape else { return None };
    let mut product = 1u64;
    let length = |member: &Literal<'_>| {
        let Literal::Word(word) = member else { return None };
        // Python 2 wrote `3L`.
        let len: u64 = word.strip_suffix('L').unwrap_or(word).parse().ok()?;
        product = product.checked_mul(len.max(1))?;
        Some(usize::try_from(len).unwrap_or(usize::MAX))
    };
    members.iter().map(length).collect()
}

/// The type that `numpy.dtype` knows by this name, and whether it is big-endian.
fn element_type(name: &str) -> io::Result<(DType, bool)> {
    let is_big = name.starts_with('>') || (cfg!(target_endian = "big") && !name.starts_with('<'));
    let bare = name.strip_prefix(['<', '>', '=', '|']).unwrap_or(name);
    let known = kind_and_size(bare)
        .and_then(|(kind, size)| KINDS.iter().find(|own| own.0 == kind)?.1.iter().find(|dtype| dtype.size() == size));
    if let Some(&dtype) = known {
        return Ok((dtype, is_big));
    }
    let is_name = bare.bytes().all(|own| own.is_ascii_alphanumeric() || b"[]_".contains(&own));
    let what = match bare.bytes().next().filter(|_| is_name) {
        None => return Err(damaged(format_args!("'{:.40}' is not a type", name.escape_debug().to_string()))),
        Some(b'O') => "pickled Python objects",
        Some(b'S' | b'a' | b'U') => "strings",
        Some(b'M' | b'm') => "dates or durations",
        Some(_) => "elements",
    };
    Err(invalid(format_args!("holds {what} of type '{name:.40}', which cannot be read")))
}

/// Those of a type of numbers, from its name without a byte order.
fn kind_and_size(name: &str) -> Option<(&'static str, usize)> {
    let sized = |prefix: &str| name.strip_prefix(prefix)?.parse::<usize>().ok();
    Some(match name {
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
            let in_bytes = ["b", "i", "u", "f", "c"].into_iter().find_map(|kind| Some((kind, sized(kind)?)));
            let in_bits =
                |word: &'static str| sized(word).filter(|bits| bits % 8 == 0).map(|bits| (&word[..1], bits / 8));
            in_bytes.or_else(|| ["int", "uint", "float", "complex"].into_iter().find_map(in_bits))?
        }
    })
}

fn damaged(why: impl Display) -> io::Error {
    invalid(format_args!("has a damaged header: {why}"))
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
    let lengths: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '{name}', 'fortran_order': False, 'shape': ({lengths}), }}");
    // The version and the length come before it, and a line feed after its padding.
    let start = MAGIC.len() + 4;
    let width = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start - 1;
    let len = u16::try_from(width + 1).map_err(|_| invalid("the tensor has too many axes for a .npy file"))?;
    Ok([MAGIC, &[1, 0], &len.to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat())
}

//! The values of a file's metadata.

use std::io;

use super::input::Input;
use crate::io::file::invalid;

const MAX_NESTING: usize = 16;

const BOOL: u32 = 7;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// Defines both enums and their readers from the format's number for each numeric type.
macro_rules! values {
    ($($id:literal => $variant:ident($ty:ident)),*) => {
        /// A value of [`Gguf::metadata`](super::Gguf::metadata).
        ///
        /// Writers do not agree on the widths of numbers, so the `as_` methods take any.
        ///
        /// ```
        /// use tensor::io::GgufValue;
        ///
        /// assert_eq!(GgufValue::I32(30).as_u64(), Some(30));
        /// assert_eq!(GgufValue::I32(-1).as_u64(), None);
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum GgufValue {
            $(#[doc = concat!("One `", stringify!($ty), "`.")] $variant($ty),)*
            /// True or false.
            Bool(bool),
            /// Text. Bytes that are not UTF-8 are replaced by U+FFFD.
            String(String),
            /// Values of one type.
            Array(GgufArray),
        }

        /// The elements of a [`GgufValue::Array`].
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum GgufArray {
            $(#[doc = concat!("Each is one `", stringify!($ty), "`.")] $variant(Vec<$ty>),)*
            /// Each is true or false.
            Bool(Vec<bool>),
            /// Each is text.
            String(Vec<String>),
            /// Each is an array, with a type and a length of its own.
            Array(Vec<GgufArray>),
        }

        pub(super) fn read(input: &mut Input<'_>) -> io::Result<GgufValue> {
            Ok(match input.u32()? {
                $($id => GgufValue::$variant($ty::from_le_bytes(input.bytes()?)),)*
                BOOL => GgufValue::Bool(read_bool(input)?),
                STRING => GgufValue::String(input.string()?),
                ARRAY => GgufValue::Array(read_array(input, 1)?),
                id => return Err(unknown(id)),
            })
        }

        fn read_array(input: &mut Input<'_>, depth: usize) -> io::Result<GgufArray> {
            if depth > MAX_NESTING {
                return Err(invalid(format_args!("nests arrays more than {MAX_NESTING} deep")));
            }
            Ok(match input.u32()? {
                $($id => GgufArray::$variant(
                    input.list(size_of::<$ty>(), |input| input.bytes().map($ty::from_le_bytes))?
                ),)*
                BOOL => GgufArray::Bool(input.list(1, read_bool)?),
                STRING => GgufArray::String(input.list(size_of::<u64>(), Input::string)?),
                ARRAY => GgufArray::Array(input.list(size_of::<u64>(), |input| read_array(input, depth + 1))?),
                id => return Err(unknown(id)),
            })
        }
    };
}

values! {
    0 => U8(u8), 1 => I8(i8), 2 => U16(u16), 3 => I16(i16), 4 => U32(u32), 5 => I32(i32), 6 => F32(f32),
    10 => U64(u64), 11 => I64(i64), 12 => F64(f64)
}

fn read_bool(input: &mut Input<'_>) -> io::Result<bool> {
    input.bytes().map(|[byte]| byte != 0)
}

fn unknown(id: u32) -> io::Error {
    invalid(format_args!("has a value of the unknown type {id}"))
}

impl GgufValue {
    fn integer(&self) -> Option<i128> {
        Some(match *self {
            Self::U8(value) => value.into(),
            Self::I8(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::U64(value) => value.into(),
            Self::I64(value) => value.into(),
            _ => return None,
        })
    }

    /// An integer of any type, unless it is negative.
    pub fn as_u64(&self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// An integer of any type, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.integer()?.try_into().ok()
    }

    /// A number of any type, rounded if need be.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(value) => Some(value.into()),
            Self::F64(value) => Some(value),
            _ => self.integer().map(|value| value as f64),
        }
    }

    /// The value, if it is a `bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The elements, if it is an array of text, as a vocabulary is.
    pub fn as_strings(&self) -> Option<&[String]> {
        if let Self::Array(GgufArray::String(all)) = self { Some(all) } else { None }
    }
}

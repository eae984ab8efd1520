//! ElementPort types as C has them, and values of those.

use crate::base::DType;
use crate::ir::formula::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Bool,
    Signed,
    Unsigned,
    /// Only stored: it is a `u16`, and has no arithmetic.
    Half,
    Float,
    Complex,
}

pub(super) fn class(dtype: DType) -> Class {
    use DType::*;
    match dtype {
        Bool => Class::Bool,
        I8 | I16 | I32 | I64 | I128 | Isize => Class::Signed,
        U8 | U16 | U32 | U64 | U128 | Usize => Class::Unsigned,
        F16 | Bf16 => Class::Half,
        F32 | F64 => Class::Float,
        Complex32 | Complex64 => Class::Complex,
    }
}

pub(super) fn integer(signed: bool, size: usize) -> DType {
    use DType::*;
    (if signed { [I8, I16, I32, I64, I128] } else { [U8, U16, U32, U64, U128] })[size.ilog2() as usize]
}

/// Its name in the prelude.
pub(super) fn name(dtype: DType) -> &'static str {
    match (class(dtype), dtype.size()) {
        (Class::Bool, _) => "b8",
        (Class::Signed, size) => integer(true, size).name(),
        (Class::Unsigned | Class::Half, size) => integer(false, size).name(),
        (Class::Float, _) => dtype.name(),
        (Class::Complex, size) => {
            if size == 8 {
                "c32"
            } else {
                "c64"
            }
        }
    }
}

/// The type of its real part.
pub(super) fn part(dtype: DType) -> DType {
    match dtype {
        DType::Complex32 => DType::F32,
        DType::Complex64 => DType::F64,
        _ => dtype,
    }
}

pub(super) fn complex(part: DType) -> DType {
    if part == DType::F32 { DType::Complex32 } else { DType::Complex64 }
}

/// The value with these lowest bits.
pub(super) fn from_bits(dtype: DType, bits: u128) -> Value {
    Value { dtype, bytes: (bits & u128::MAX >> (128 - 8 * dtype.size())).to_le_bytes() }
}

/// The least and the greatest value of a real type.
pub(super) fn extremes(dtype: DType) -> [Value; 2] {
    let top = 1 << (8 * dtype.size() - 1);
    match dtype {
        DType::F32 => [f32::NEG_INFINITY, f32::INFINITY].map(Value::of),
        DType::F64 => [f64::NEG_INFINITY, f64::INFINITY].map(Value::of),
        _ if class(dtype) == Class::Signed => [top, top - 1].map(|bits| from_bits(dtype, bits)),
        _ => [0, u128::MAX].map(|bits| from_bits(dtype, bits)),
    }
}

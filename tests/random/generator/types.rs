//! The element types.

/// A type, by its name in Rust.
pub type Type = &'static str;

pub const COMPLEX32: Type = "Complex<f32>";
pub const COMPLEX64: Type = "Complex<f64>";

/// The types that bodies compute in, the usual ones more than once.
pub const COMPUTED: [Type; 21] = [
    "f32", "f32", "f32", "f32", "f32", "f64", "f64", "i32", "i32", "i64", "i64", "u32", "u64", "usize", "i128", "i16",
    "i8", "u8", "bool", COMPLEX32, COMPLEX64,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Bool,
    Integer,
    Float,
    Complex,
}

pub fn class(ty: Type) -> Class {
    match ty {
        "bool" => Class::Bool,
        "f16" | "bf16" | "f32" | "f64" => Class::Float,
        COMPLEX32 | COMPLEX64 => Class::Complex,
        _ => Class::Integer,
    }
}

pub fn computed(stored: Type) -> Type {
    if matches!(stored, "f16" | "bf16") { "f32" } else { stored }
}

pub fn is_unsigned(ty: Type) -> bool {
    ty.starts_with('u')
}

/// Whether `sum` and `prod` refuse it.
pub fn is_narrow(ty: Type) -> bool {
    matches!(ty, "bool" | "i8" | "u8" | "i16")
}

/// The type of a complex number's parts.
pub fn part(complex: Type) -> Type {
    if complex == COMPLEX32 { "f32" } else { "f64" }
}

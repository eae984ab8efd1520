//! Element types as run-time values.

use std::any::TypeId;
use std::fmt::{self, Display};

use half::{bf16, f16};
use num_complex::Complex;

macro_rules! dtypes {
    ($($variant:ident $name:literal $ty:ty,)*) => {
        /// An [`Element`](crate::Element) type as a run-time value. It prints as Rust spells the type.
        ///
        /// ```
        /// use tensor::prelude::*;
        ///
        /// assert_eq!(f32::DTYPE, DType::F32);
        /// assert_eq!(DType::Complex64.to_string(), "Complex<f64>");
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// The size of one element, in bytes.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$ty>(),)*
                }
            }

            /// Whether `T`, which may be any type, is one of them.
            #[inline(always)]
            pub(crate) fn includes<T>() -> bool {
                // This ignores lifetimes, and none of them has one.
                $(typeid::of::<T>() == TypeId::of::<$ty>())||*
            }

            /// The one that `T`, which may be any type, is.
            #[inline(always)]
            pub(crate) fn of<T>() -> Option<Self> {
                $(if typeid::of::<T>() == TypeId::of::<$ty>() { Some(Self::$variant) } else)* { None }
            }

            /// The one that has this [`name`](Self::name).
            pub(crate) fn named(name: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|dtype| dtype.name() == name)
            }

            /// The type's name in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

dtypes! {
    Bool "bool" bool,
    I8 "i8" i8,
    I16 "i16" i16,
    I32 "i32" i32,
    I64 "i64" i64,
    I128 "i128" i128,
    Isize "isize" isize,
    U8 "u8" u8,
    U16 "u16" u16,
    U32 "u32" u32,
    U64 "u64" u64,
    U128 "u128" u128,
    Usize "usize" usize,
    F16 "f16" f16,
    Bf16 "bf16" bf16,
    F32 "f32" f32,
    F64 "f64" f64,
    Complex32 "Complex<f32>" Complex<f32>,
    Complex64 "Complex<f64>" Complex<f64>,
}

impl DType {
    /// The type that kernels compute with in its place.
    pub(crate) const fn compute(self) -> Self {
        if matches!(self, Self::F16 | Self::Bf16) { Self::F32 } else { self }
    }

    pub(crate) const fn is_integer(self) -> bool {
        use DType::*;
        !matches!(self, Bool | F16 | Bf16 | F32 | F64 | Complex32 | Complex64)
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

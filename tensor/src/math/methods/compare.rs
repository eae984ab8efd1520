//! What types with an order, and types made of bits, can do.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not};

use super::{define, methods};
use crate::base::Element;

/// Methods of `bool`, integers and floats.
///
/// `min` and `max` are Rust's, and pass over NaN; `minimum` and `maximum` propagate it. So do `least` and
/// `greatest`, which reductions use: they are faster, and give either zero as the greater of the two.
#[diagnostic::on_unimplemented(message = "`{Self}` has no order")]
pub trait Compare: Element + PartialOrd {
    /// Nothing compares below it.
    const LEAST: Self;
    /// Nothing compares above it.
    const GREATEST: Self;

    methods!((declare) [min max] (x: Self, y: Self) -> Self;);

    // Two selects on separate tests become a vector minimum and a blend; `||` would cost one more step.
    define! { isa;
        fn minimum(x: Self, y: Self) -> Self = {
            let less = if y < x { y } else { x };
            if Self::unordered(isa, y) { y } else { less }
        };
        fn maximum(x: Self, y: Self) -> Self = {
            let greater = if y > x { y } else { x };
            if Self::unordered(isa, y) { y } else { greater }
        };
        fn least(x: Self, y: Self) -> Self = Self::minimum(isa, x, y);
        fn greatest(x: Self, y: Self) -> Self = Self::maximum(isa, x, y);
        fn clamp(x: Self, low: Self, high: Self) -> Self = {
            let raised = if x < low { low } else { x };
            if raised > high { high } else { raised }
        };
        fn unordered(x: Self) -> bool = PartialEq::ne(&x, &x);
    }
}

macro_rules! exact {
    () => {};
}

/// Choosing both ways round gives one value twice, or NaN once; and no further bits make NaN a number.
macro_rules! floating {
    () => {
        define! { isa;
            fn least(x: Self, y: Self) -> Self =
                Self::from_bits(if x < y { x } else { y }.to_bits() | if y < x { y } else { x }.to_bits());
            fn greatest(x: Self, y: Self) -> Self =
                Self::from_bits(if x > y { x } else { y }.to_bits() | if y > x { y } else { x }.to_bits());
        }
    };
}

macro_rules! ordered {
    ($($($ty:ty),* => $least:expr, $greatest:expr, $further:ident;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Compare for $ty {
            const LEAST: Self = $least;
            const GREATEST: Self = $greatest;
            define! { isa;
                fn min(x: Self, y: Self) -> Self = x.min(y);
                fn max(x: Self, y: Self) -> Self = x.max(y);
            }
            $further!();
        }
    )*)*};
}

ordered! {
    bool => false, true, exact;
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize => Self::MIN, Self::MAX, exact;
    f32, f64 => Self::NEG_INFINITY, Self::INFINITY, floating;
}

/// The bit operators of `bool` and the integers.
pub trait Bitwise:
    Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
    + Compare
{
}

impl Bitwise for bool {}

//! The methods of the body language, as traits of the compute types.
//!
//! The macros turn `x.exp()` into `Analytic::exp(isa, x)`. That reaches the vectorisable version, works
//! on a generic `T`, and waits for inference where a method call would need the type at once.

mod analytic;
mod arithmetic;
mod compare;
mod extended;
mod integer;
mod real;

pub use analytic::{Analytic, Polar};
pub use arithmetic::Arithmetic;
pub use compare::{Bitwise, Compare};
pub use extended::Extended;
pub use integer::{Integer, Power};
pub use real::{Floating, Real};

/// Implements methods, each as one expression. The first token names the `Isa` parameter.
macro_rules! define {
    ($isa:ident; $(fn $name:ident($($arg:ident: $ty:ty),*) -> $out:ty = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_variables, missing_docs)]
        fn $name($isa: $crate::math::Isa, $($arg: $ty),*) -> $out {
            $body
        }
    )*};
}

/// Declares methods, or implements them as calls to the functions of the same name in `$home`.
/// Each group is a list of names and the signature that they share.
macro_rules! methods {
    ($how:tt $([$($name:ident)*] $signature:tt -> $out:ty;)*) => {
        $($(methods!(@one $how $name $signature $out);)*)*
    };
    (@one (declare) $name:ident ($($arg:ident: $ty:ty),*) $out:ty) => {
        #[doc = concat!("`", stringify!($name), "` in a kernel body.")]
        fn $name(isa: $crate::math::Isa, $($arg: $ty),*) -> $out;
    };
    (@one (std) $name:ident ($($arg:ident: $ty:ty),*) $out:ty) => {
        define!(isa; fn $name($($arg: $ty),*) -> $out = Self::$name($($arg),*););
    };
    (@one (own $home:ident) $name:ident ($($arg:ident: $ty:ty),*) $out:ty) => {
        define!(isa; fn $name($($arg: $ty),*) -> $out = $home::$name(isa, $($arg),*););
    };
}

use {define, methods};

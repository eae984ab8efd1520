//! The operations that reductions, scans and colliding writes combine values with.

use super::Isa;
use super::methods::{Analytic, Arithmetic, Compare};
use crate::base::Element;
use crate::ir::formula::{Callee, Operator, Reducer, Slot, Value, Witness};

/// An associative, commutative operation on the compute type `C`, with its identity.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction of these values",
    note = "a ufunc becomes one with `#[reduce(identity = ...)]`"
)]
pub trait Monoid<C: Element>: 'static {
    /// What a device combines with.
    const OPERATOR: Operator;

    /// The result of reducing nothing.
    fn identity() -> C;
    /// Combines an earlier value with a later one.
    fn combine(isa: Isa, earlier: C, later: C) -> C;

    /// Whether [`combine`](Self::combine) wraps for these values.
    #[inline(always)]
    fn overflows(_: Isa, _earlier: C, _later: C) -> bool {
        false
    }

    /// It, for a device.
    fn reducer() -> Reducer {
        Reducer::new(Self::OPERATOR, Value::of(Self::identity()))
    }

    /// The same, in the formula of a caller that has overflow checks on or off.
    fn slot(_: Witness<C>, checks: bool) -> Slot {
        Slot::Reducer(Self::reducer().checking(checks))
    }

    /// Whether [`absorb`](Self::absorb) does more than combine.
    const TRANSFORMS: bool = false;

    /// Adds one of a body's values to a total.
    #[inline(always)]
    fn absorb(isa: Isa, total: C, value: C) -> C {
        Self::combine(isa, total, value)
    }
}

/// The operator of a `#[reduce]` ufunc, whose body may be no more than the `plain` one. On floats it then
/// gets the same care as that. On integers the body alone says whether they wrap.
pub const fn operator_of<C: Element>(ufunc: Callee, plain: Option<Operator>) -> Operator {
    match plain {
        Some(operator) if !C::DTYPE.is_integer() => operator,
        _ => Operator::Ufunc(ufunc),
    }
}

macro_rules! monoids {
    ($($(#[$doc:meta])* $name:ident<$bound:ident> = $identity:ident, $combine:ident $(, $overflows:ident)?;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl<C: $bound> Monoid<C> for $name {
            const OPERATOR: Operator = Operator::$name;

            #[inline(always)]
            fn identity() -> C {
                C::$identity
            }

            #[inline(always)]
            fn combine(isa: Isa, earlier: C, later: C) -> C {
                <C as $bound>::$combine(isa, earlier, later)
            }

            $(#[inline(always)]
            fn overflows(isa: Isa, earlier: C, later: C) -> bool {
                C::$overflows(isa, earlier, later)
            })?
        }
    )*};
}

monoids! {
    /// Addition, which wraps.
    Sum<Arithmetic> = ZERO, wrapping_add, add_overflows;
    /// Multiplication, which wraps.
    Prod<Arithmetic> = ONE, wrapping_mul, mul_overflows;
    /// The smaller value, or NaN; on `bool`, `all`.
    Min<Compare> = GREATEST, least;
    /// The larger value, or NaN; on `bool`, `any`.
    Max<Compare> = LEAST, greatest;
}

/// The sum of squares, which takes one fused instruction for each value.
pub enum Squares {}

impl<C: Analytic> Monoid<C> for Squares {
    const OPERATOR: Operator = Operator::Squares;
    const TRANSFORMS: bool = true;

    #[inline(always)]
    fn identity() -> C {
        C::ZERO
    }

    #[inline(always)]
    fn combine(_: Isa, earlier: C, later: C) -> C {
        earlier + later
    }

    #[inline(always)]
    fn absorb(isa: Isa, total: C, value: C) -> C {
        C::accumulate(isa, value, value, total)
    }
}

/// A monoid that picks one of its arguments, so that the position of its result has a meaning.
pub trait Extreme<C: Compare>: Monoid<C> {
    /// Whether a later value displaces the best so far. The first of ties stays, and so does the first NaN.
    #[inline(always)]
    fn displaces(isa: Isa, best: C, later: C) -> bool {
        Self::beyond(later, best) | (C::unordered(isa, later) & !C::unordered(isa, best))
    }

    /// Whether `a` is strictly further than `b` in this monoid's direction.
    fn beyond(a: C, b: C) -> bool;
}

impl<C: Compare> Extreme<C> for Min {
    #[inline(always)]
    fn beyond(a: C, b: C) -> bool {
        a < b
    }
}

impl<C: Compare> Extreme<C> for Max {
    #[inline(always)]
    fn beyond(a: C, b: C) -> bool {
        a > b
    }
}

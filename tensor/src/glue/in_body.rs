//! What a body uses for the accesses and reductions that cannot be lifted out of it.

use num_complex::Complex;

use super::capture::{Averaged, Stored};
use crate::base::{DType, Element, OrPanic};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::stream::Types;
use crate::exec::cpu::direct::totals::{self, Totals};
use crate::ir::ranges::Span;
use crate::math::Isa;
use crate::math::methods::{Arithmetic, Compare, Floating, Real};
use crate::math::monoid::{Extreme, Monoid};
use crate::plan::direct::STRIP;

pub use crate::exec::cpu::body::table::Table;

/// The total of nothing.
#[inline(always)]
pub fn total<M: Monoid<C>, C: Element>() -> Totals<C, M, 1> {
    // SAFETY: It has one lane, and is begun.
    unsafe {
        let mut total = totals::totals(1);
        totals::begin(&mut total);
        total
    }
}

/// The number of positions in a whole run from `next`, which is below `end`.
#[inline(always)]
pub fn whole_run(next: i64, end: i64) -> u64 {
    end.abs_diff(next).min(const { totals::run(1) as u64 })
}

/// The same in a run that a total has begun. It makes room for those.
#[inline(always)]
pub fn rest_of_run<M: Monoid<C>, C: Element>(next: i64, end: i64, total: &mut Totals<C, M, 1>) -> u64 {
    totals::reserve(total, end.abs_diff(next))
}

/// Adds a value to a total that has room for it. If the caller `checks`, it is a fault for integers to overflow.
#[inline(always)]
pub fn absorb<M: Monoid<C>, C: Element>(context: &Context, checks: bool, value: C, total: &mut Totals<C, M, 1>) {
    // SAFETY: All totals have a first lane.
    unsafe { totals::absorb(context, checks, (total, 0), value) }
}

/// Computes the terms of a run before it takes any. A total takes one at a time, and so would keep them from being vectors.
#[inline(always)]
pub fn in_strip<C: Copy>(first: i64, count: u64, mut term: impl FnMut(i64) -> C, mut take: impl FnMut(C)) {
    let (mut terms, count) = (totals::lanes::<C, STRIP>(), count as usize);
    assert!(count <= STRIP);
    // SAFETY: The array has that many lanes, and each is set before it is read.
    unsafe {
        for lane in 0..count {
            terms.set(lane, term(first.wrapping_add(lane as i64)));
        }
        for lane in 0..count {
            take(terms.get(lane));
        }
    }
}

/// A total's value.
#[inline(always)]
pub fn result<M: Monoid<C>, C: Element>(total: &Totals<C, M, 1>) -> C {
    // SAFETY: All totals have a first lane.
    unsafe { totals::result(total, 0) }
}

/// Whether a test passes, and meets no fault, for the first value of a range and for the last. It tells `context` nothing.
#[inline(always)]
pub fn at_both_ends<R: DoubleEndedIterator + Clone>(
    context: &Context,
    range: &R,
    test: impl Fn(&Context, R::Item) -> bool,
) -> bool {
    let (Some(first), Some(last)) = (range.clone().next(), range.clone().next_back()) else { return true };
    let aside = context.aside();
    test(&aside, first) && test(&aside, last) && aside.sound()
}

/// The zero of a type.
#[inline(always)]
pub fn zero<C: Element>() -> C {
    C::ZERO
}

/// `&&`, with no branch.
#[inline(always)]
pub fn both(left: bool, right: bool) -> bool {
    left & right
}

/// `||`, with no branch.
#[inline(always)]
pub fn either(left: bool, right: bool) -> bool {
    left | right
}

/// One of two values, with no branch.
#[inline(always)]
pub fn select<V>(condition: bool, chosen: V, otherwise: V) -> V {
    std::hint::select_unpredictable(condition, chosen, otherwise)
}

/// The best position so far of `argmin` or `argmax`, with its value.
#[inline(always)]
pub fn better<C: Compare, M: Extreme<C>>(
    isa: Isa,
    best: Option<(i64, C)>,
    position: i64,
    value: C,
) -> Option<(i64, C)> {
    best.filter(|&(_, best)| !M::displaces(isa, best, value)).or(Some((position, value)))
}

/// A sum over its count.
#[inline(always)]
pub fn mean<C: Averaged>(total: C, count: i64) -> C {
    if const { matches!(C::DTYPE, DType::F32) } && count < 1 << 24 {
        return C::of_f32(C::convert::<f32>(total) / count as f32);
    }
    let total: Complex<f64> = C::convert(total);
    C::of_parts(total.re / count as f64, total.im / count as f64)
}

/// What `logsumexp` subtracts before it takes exponentials: the largest value, unless that is not finite.
#[inline(always)]
pub fn shift<C: Floating>(isa: Isa, largest: C) -> C {
    if C::is_finite(isa, largest) { largest } else { C::ZERO }
}

/// A pair `(A, B)` that can be the two sides of an operator. Were `A` itself to implement this, an error
/// would list the types that it does mix with.
#[diagnostic::on_unimplemented(
    message = "mixed types: `{A}` and `{B}`",
    label = "both sides need the same type",
    note = "types are never promoted: convert one side with `as`"
)]
pub trait Mixes<A, B> {
    /// Both types. rustc cannot name them if they do not mix, and so has nothing to say of the operator.
    type Pair;
    /// Both values.
    fn pair(self) -> Self::Pair;
}

macro_rules! mixes {
    ($([$($generics:tt)*] $left:ty, $right:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Mixes<$left, $right> for ($left, $right) {
            type Pair = Self;

            #[inline(always)]
            fn pair(self) -> Self {
                self
            }
        }
    )*};
}

/// A part of a complex number.
pub trait Part {}
/// That, or a complex number.
pub trait Mixed {}

impl Part for f32 {}
impl Part for f64 {}
impl<F: Part> Mixed for F {}
impl<F: Part> Mixed for Complex<F> {}

/// Where a side's type is unknown, rustc says so once more for each operator, unless over five generic impls could apply.
pub enum Filler<const N: usize> {}

mixes! {
    [C] C, C;
    [F: Part] Complex<F>, F;
    [F: Part] F, Complex<F>;
    [C: Mixed] Filler<0>, C; [C: Mixed] Filler<1>, C; [C: Mixed] Filler<2>, C; [C: Mixed] Filler<3>, C;
    [C: Mixed] C, Filler<0>; [C: Mixed] C, Filler<1>; [C: Mixed] C, Filler<2>; [C: Mixed] C, Filler<3>;
}

/// The two sides of an operator. Were they two arguments, rustc would infer the second's type from the first's.
#[inline(always)]
pub fn operands<A, B>(sides: (A, B)) -> <(A, B) as Mixes<A, B>>::Pair
where
    (A, B): Mixes<A, B>,
{
    sides.pair()
}

/// `abs` of a real number, called on `&&Stored`. Unlike `Part`, its type is known while a literal's is open.
pub trait RealAbs<C: Real> {
    /// The absolute value.
    #[inline(always)]
    fn absolute(&self, isa: Isa, value: C) -> C {
        C::abs(isa, value)
    }
}

impl<C: Real> RealAbs<C> for &Stored<C> {}

/// `abs` of anything else.
pub trait OtherAbs<C> {
    /// The absolute value.
    #[inline(always)]
    fn absolute(&self, isa: Isa, value: C) -> C::Part
    where
        C: Arithmetic,
    {
        C::abs(isa, value)
    }
}

impl<C> OtherAbs<C> for Stored<C> {}

/// `value as S`, in the compute type of `S`.
#[inline(always)]
pub fn cast<V: Element, S: Element>(value: V) -> S::Compute {
    S::to_compute(V::convert(value))
}

/// A computed value in the stored type `S`.
#[inline(always)]
pub fn unload<S: Element, C: Element>(_: Types<S, C>, value: C) -> S {
    C::convert(value)
}

/// Runs part of a `#[reduce]` ufunc inside the library's own loops, which have no way to report a fault.
#[inline(always)]
pub fn infallibly<V>(isa: Isa, name: &'static str, code: impl FnOnce(&Context) -> V) -> V {
    let (context, mut report) = (Context::new(isa), Report::default());
    let value = code(&context);
    context.close(&mut report);
    report.check().map_err(|fault| fault.into_error(name)).or_panic();
    value
}

macro_rules! conversions {
    ($($(#[$doc:meta])* $name:ident($arg:ident: $from:ty) -> $to:ty = $value:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name($arg: $from) -> $to {
            $value
        }
    )*};
}

conversions! {
    /// An index's first value.
    start(span: Span) -> i64 = span.start;
    /// The value after its last.
    end(span: Span) -> i64 = span.end();
    /// The number of its values.
    len(span: Span) -> i64 = span.len as i64;
    /// The right side of `<<` on indices, as an exponent that overflows if the shift would.
    shift_count(count: i64) -> u32 = u32::try_from(count).unwrap_or(u32::MAX);
    /// `f32::from_bits`.
    f32_from_bits(bits: u32) -> f32 = f32::from_bits(bits);
    /// `f64::from_bits`.
    f64_from_bits(bits: u64) -> f64 = f64::from_bits(bits);
}

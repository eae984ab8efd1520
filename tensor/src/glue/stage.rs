//! The types of a comprehension's stages, which rustc infers from these calls.

use std::any::TypeId;
use std::marker::PhantomData;

use crate::base::{DType, Element};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::body::stream::{Each, Put, Same, Types, Update};
use crate::exec::cpu::body::table::Table;
use crate::exec::cpu::contract::products::Products;
use crate::exec::cpu::reduce::arg_reduce::finder;
use crate::exec::cpu::reduce::combine::{Assigner, Combine, combiner};
use crate::exec::cpu::reduce::fold::{Fold, shared_folder};
use crate::ir::ranges::Span;
use crate::ir::view::{Usage, View};
use crate::layout::Rank;
use crate::math::methods::{Arithmetic, Compare};
use crate::math::monoid::{Extreme, Monoid};
use crate::tensor::TensorRef;

macro_rules! witnesses {
    ($($(#[$doc:meta])* $name:ident $(<const $n:ident>)? -> $stream:ty;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<$(const $n: usize,)? S, C>(_: Types<S, C>) -> PhantomData<$stream> {
            PhantomData
        }
    )*};
}

witnesses! {
    /// The stream of an operand's elements.
    each -> Each<S, C>;
    /// The stream of a whole operand.
    table<const N> -> Table<S, C, N>;
    /// The stream that overwrites an operand.
    put -> Put<S, C>;
    /// The stream that updates an operand.
    update -> Update<S, C>;
    /// The stream of values that have yet to be combined with an operand.
    values -> Put<C, C>;
}

/// The stream of an index's values.
pub const INDEX: PhantomData<Each<i64, i64>> = PhantomData;
/// The stream of an index's range.
pub const BOUNDS: PhantomData<Same<Span>> = PhantomData;

/// An operand's element type.
#[inline]
pub fn dtype<S: Element, C>(_: Types<S, C>) -> DType {
    S::DTYPE
}

/// Stands for a value of an operand's compute type in code that only has its types checked.
pub fn sample<S, C>(_: Types<S, C>) -> C {
    unreachable!("this is never run")
}

/// Makes an operand's compute type that of a closure's value.
#[inline]
pub fn gives<S, C>(_: Types<S, C>, _: impl FnOnce() -> C) {}

/// The same for a closure that is a body, and is never run.
#[inline]
pub fn would_give<S, C>(_: Types<S, C>, _: impl FnOnce(&Context) -> C) {}

/// The reduction of an operand's compute type by `M`.
#[inline]
pub fn fold<M: Monoid<C>, S, C: Element>(_: Types<S, C>) -> &'static dyn Fold {
    shared_folder::<C, M>()
}

/// The position of the extreme.
#[inline]
pub fn find<M: Extreme<C>, S, C: Compare>(_: Types<S, C>) -> &'static dyn Fold {
    finder::<C, M>()
}

/// The operator `O` on an operand's compute type.
#[inline]
pub fn combine<O: Assigner<C>, S, C: Element>(_: Types<S, C>) -> &'static dyn Combine {
    combiner::<C, O>()
}

/// The loops that multiply an operand's compute type.
#[inline]
pub fn products<S, C: Arithmetic>(_: Types<S, C>) -> &'static Products {
    Products::of::<C>()
}

/// A factor of a product, in the compute type of an operand.
#[inline(always)]
pub fn factor<V: Element, S, C: Element>(_: Types<S, C>, value: V) -> C {
    V::convert(value)
}

/// A tensor that is read as the given types. Were rustc to check them, a wrong element type would give several errors.
#[inline(always)]
pub fn read<T: 'static, S: Element, C, R: Rank>(tensor: &TensorRef<T, R>, _: Types<S, C>) -> View<'_> {
    assert!(TypeId::of::<T>() == TypeId::of::<S>(), "a trait in scope has taken over a kernel's call of `types`");
    tensor.erased().typed::<S>()
}

/// A tensor that an earlier call may have made.
pub fn saved<S: Element, R: Rank>(tensor: &Option<crate::tensor::Tensor<S, R>>) -> Option<View<'_>> {
    tensor.as_ref().map(|own| own.erased().typed::<S>())
}

/// As [`read`], for one that is written too.
#[inline(always)]
pub fn written<T: 'static, S: Element, C, R: Rank>(tensor: &mut TensorRef<T, R>, types: Types<S, C>) -> View<'_> {
    View { usage: Usage::Update, ..read(tensor, types) }
}

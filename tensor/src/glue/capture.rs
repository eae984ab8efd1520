//! Turns the variables that `fuse!` and `comprehend!` mention into operands.
//!
//! The macros cannot see types, so they let method lookup choose: of the traits below that share a
//! method's name, the first that applies wins, in order of the references that its receiver needs.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use num_complex::Complex;

use super::operand::{Scalar, Shaped};
use super::ufunc::{Lone, Whole};
use crate::base::Element;
pub use crate::exec::cpu::body::stream::Types;
use crate::layout::{Dyn, R0, R1, R2, R3, R4, R5, R6, R7, R8, Rank};
use crate::math::methods::Analytic;
use crate::tensor::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// What can be subscripted.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be subscripted in a kernel",
    label = "not a tensor, a view, a slice, an array or a `Vec`",
    note = "a `Var` needs a kernel marked `#[grad]`; its `value()` is the plain tensor"
)]
pub trait Source {
    /// The type of its elements.
    type Element;
    /// Its rank.
    type Rank: Rank;

    /// Its elements.
    fn source(&self) -> TensorView<'_, Self::Element, Self::Rank>;
}

macro_rules! sources {
    ($([$($generics:tt)*] $element:ty, $rank:ty, |$this:ident| $view:expr; for $($ty:ty),*;)*) => {$(
        sources!(@each [$($generics)*] $element, $rank, |$this| $view; $($ty),*);
    )*};
    (@each $generics:tt $element:ty, $rank:ty, |$this:ident| $view:expr; $($ty:ty),*) => {$(
        sources!(@one $generics $element, $rank, |$this| $view; $ty);
    )*};
    (@one [$($generics:tt)*] $element:ty, $rank:ty, |$this:ident| $view:expr; $ty:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Source for $ty {
            type Element = $element;
            type Rank = $rank;

            #[inline]
            fn source(&self) -> TensorView<'_, $element, $rank> {
                let $this = self;
                $view
            }
        }
    };
}

sources! {
    [T, R: Rank] T, R, |tensor| TensorRef::view(tensor);
        for Tensor<T, R>, TensorRef<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>;
    [T] T, R1, |slice| TensorView::from_slice([slice.len()], slice).expect("a slice has its own length").travelling();
        for [T], Vec<T>;
    [T, const N: usize] T, R1, |array| array.as_slice().source();
        for [T; N];
    [S: Source + ?Sized] S::Element, S::Rank, |pointer| S::source(pointer);
        for &S, &mut S, Box<S>, Rc<S>, Arc<S>;
}

/// What can be assigned to. As a method, it reborrows a `&mut` variable that is not itself mutable.
pub trait Destination<T, R: Rank> {
    /// Its elements.
    fn as_tensor_to_write(&mut self) -> TensorViewMut<'_, T, R>;
}

impl<T, R: Rank> Destination<T, R> for TensorRef<T, R> {
    #[inline]
    fn as_tensor_to_write(&mut self) -> TensorViewMut<'_, T, R> {
        self.view_mut()
    }
}

impl<T> Destination<T, R1> for [T] {
    #[inline]
    fn as_tensor_to_write(&mut self) -> TensorViewMut<'_, T, R1> {
        TensorViewMut::from_slice([self.len()], self).expect("a slice has its own length").travelling()
    }
}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "a kernel writes to a tensor, a mutable view or a slice, and this is a `{Self}`",
    note = "for a Rust variable, assign outside the macro: `total += comprehend!(sum(x[i] for i))`"
)]
pub trait Writable {}

/// Gives a scalar that is assigned to that error.
pub trait NoDestination {
    /// Cannot be called.
    fn as_tensor_to_write<Open>(&self) -> TensorViewMut<'_, Open, Dyn>
    where
        Self: Writable,
    {
        unreachable!("nothing is `Writable`")
    }
}

impl<S: Element> NoDestination for S {}

/// A rank that can have `N` subscripts.
#[diagnostic::on_unimplemented(
    message = "wrong number of subscripts: {N} for a tensor of rank `{Self}`",
    label = "needs one subscript for each axis"
)]
pub trait Subscripts<const N: usize> {}

#[diagnostic::do_not_recommend]
impl<const N: usize> Subscripts<N> for Dyn {}

macro_rules! subscripts {
    ($($rank:ident $count:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Subscripts<$count> for $rank {}
    )*};
}

subscripts!(R0 0 R1 1 R2 2 R3 3 R4 4 R5 5 R6 6 R7 7 R8 8);

/// Checks a number of subscripts against a static rank.
#[inline]
pub fn subscripted<const N: usize, T, R: Rank + Subscripts<N>>(_: &TensorRef<T, R>) {}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "expected a number or a `bool`, and found `{Self}`",
    label = "not a scalar that kernels know",
    note = "a tensor needs subscripts here, and `#[host]` allows any Rust type"
)]
pub trait KnownScalar {}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "kernels cannot compute with `{Self}`",
    label = "not a number, a `bool` or a tensor of those",
    note = "`#[host]` in `ufunc!` or `comprehend!` allows any Rust type",
    note = "a `Var` needs a kernel marked `#[grad]`; its `value()` is the plain tensor"
)]
pub trait KnownVariable {}

/// A borrowed variable.
pub struct Variable<'a, V: ?Sized>(pub &'a V);

/// Reads a variable that is a tensor. Called on `&&&Variable`.
pub trait TensorVariable<V> {
    /// Its elements.
    fn scalar_or_tensor(self) -> V;
}

impl<'a, V: Source<Element: Element> + ?Sized> TensorVariable<TensorView<'a, V::Element, V::Rank>>
    for &&&Variable<'a, V>
{
    #[inline]
    fn scalar_or_tensor(self) -> TensorView<'a, V::Element, V::Rank> {
        self.0.source()
    }
}

/// Reads a variable that is a scalar, or points to one.
pub trait ScalarVariable<S>: Sized {
    /// Its value.
    fn scalar(self) -> Lone<S>;

    /// The same.
    #[inline]
    fn scalar_or_tensor(self) -> Lone<S> {
        self.scalar()
    }
}

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl<S: Element> ScalarVariable<S> for &&Variable<'_, $ty> {
            #[inline]
            fn scalar(self) -> Lone<S> {
                let value: &S = self.0;
                Lone(*value)
            }
        }
    )*};
}

scalars!(S, &S, &mut S, &&S, &&mut S, Box<S>, Rc<S>, Arc<S>);

/// Says why any other variable cannot be read. The value's type is left open, so that no other error follows.
pub trait OtherVariable<V: ?Sized>: Sized {
    /// Cannot be called.
    fn scalar<Open>(self) -> Lone<Open>
    where
        V: KnownScalar,
    {
        unreachable!("nothing is a `KnownScalar`")
    }

    /// Cannot be called.
    fn scalar_or_tensor<Open>(self) -> Lone<Open>
    where
        V: KnownVariable,
    {
        unreachable!("nothing is a `KnownVariable`")
    }
}

impl<V: ?Sized> OtherVariable<V> for &Variable<'_, V> {}

/// A type that is its own compute type. While a literal's type is open, `Element::Compute` tells rustc
/// nothing, but this still makes the two types one.
pub trait Native: Element {}
/// A type that `sum` and `prod` take.
#[diagnostic::on_unimplemented(
    message = "a sum or product of `{Self}` would soon overflow",
    note = "widen the values first: `x[i] as i32` or `x[i] as i64`"
)]
pub trait Summable {}
/// One that they do not.
pub trait Narrow {}

macro_rules! mark {
    ($($marker:ident: $($ty:ty),*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl $marker for $ty {}
    )*)*};
}

mark! {
    Native: bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64, Complex<f32>, Complex<f64>;
    Summable: i32, i64, i128, isize, u32, u64, u128, usize, f32, f64, Complex<f32>, Complex<f64>;
    Narrow: i8, i16, u8, u16;
}

/// A stored type.
pub struct Stored<S>(pub PhantomData<S>);

/// Finds the compute type of a native type. Called on `&&&Stored`.
pub trait NativeTypes<S> {
    /// Both types.
    #[inline]
    fn types(&self) -> Types<S, S> {
        Types(PhantomData)
    }
}

impl<S: Native> NativeTypes<S> for &&Stored<S> {}

/// Finds the compute type of a half or of a type parameter.
pub trait ElementTypes<S: Element> {
    /// Both types.
    #[inline]
    fn types(&self) -> Types<S, S::Compute> {
        Types(PhantomData)
    }
}

impl<S: Element> ElementTypes<S> for &Stored<S> {}

/// Says that any other type has none. The types are left open, so that no other error follows.
pub trait NoTypes<S> {
    /// Cannot be called.
    fn types<Open>(&self) -> Types<Open, Open>
    where
        S: Element,
    {
        unreachable!("an element has `ElementTypes`")
    }
}

impl<S> NoTypes<S> for Stored<S> {}

macro_rules! sums {
    ($($name:ident [$($bound:tt)*] $receiver:ty, [$($demand:tt)*] $check:block)*) => {$(
        /// One of four ways to check the type of a sum, which is called on `&&&&Stored`.
        pub trait $name<C: $($bound)*> {
            /// Fails to compile for narrow integers; in a generic function, once that is given one.
            #[inline]
            fn check_sum(&self) where C: $($demand)* $check
        }

        impl<C: $($bound)*> $name<C> for $receiver {}
    )*};
}

sums! {
    WideSum [Summable] &&&Stored<C>, [Sized] {}
    NarrowSum [Narrow] &&Stored<C>, [Summable] {}
    GenericSum [Element] &Stored<C>, [Sized] {
        const {
            assert!(
                !C::DTYPE.is_integer() || C::DTYPE.size() >= 4,
                "a sum or product of 8-bit or 16-bit integers would soon overflow; widen the values first: `x[i] as i64`"
            )
        }
    }
    OtherSum [Sized] Stored<C>, [Sized] {}
}

/// What `any` and `all` take.
#[diagnostic::on_unimplemented(
    message = "`any` and `all` take conditions, not `{Self}`",
    note = "compare the values: `x[i] != 0`"
)]
pub trait Condition {}

#[diagnostic::do_not_recommend]
impl Condition for bool {}

/// Fails to compile for anything but `bool`.
#[inline(always)]
pub fn check_condition<C: Condition>(_: Stored<C>) {}

/// A type that `mean` takes.
#[diagnostic::on_unimplemented(
    message = "the mean of `{Self}` values would be rounded",
    note = "convert them first: `x[i] as f32` or `x[i] as f64`"
)]
pub trait Averaged: Element {}

#[diagnostic::do_not_recommend]
impl<C: Analytic> Averaged for C {}

/// What [`Variable`] gave.
pub trait Read: Sized {
    /// Its stored type.
    type Stored;
    /// Whether it is a tensor.
    type Form;
    /// It, as an argument with the compute type `C`.
    type Typed<C>;

    /// Its stored type.
    #[inline]
    fn stored(&self) -> Stored<Self::Stored> {
        Stored(PhantomData)
    }

    /// Its form.
    #[inline]
    fn form(&self) -> PhantomData<Self::Form> {
        PhantomData
    }

    /// Makes it an argument.
    fn typed<C: Element>(self, types: Types<Self::Stored, C>) -> Self::Typed<C>;
}

impl<S: Element> Read for Lone<S> {
    type Stored = S;
    type Form = Scalar;
    type Typed<C> = Lone<C>;

    #[inline]
    fn typed<C: Element>(self, _: Types<S, C>) -> Lone<C> {
        Lone(S::convert(self.0))
    }
}

impl<S, R: Rank> Read for TensorView<'_, S, R> {
    type Stored = S;
    type Form = Shaped<R>;
    type Typed<C> = Whole<Self, S, C>;

    #[inline]
    fn typed<C: Element>(self, _: Types<S, C>) -> Whole<Self, S, C> {
        Whole::new(self)
    }
}

/// The stored type of a tensor.
#[inline]
pub fn stored<S, R: Rank>(_: &TensorRef<S, R>) -> Stored<S> {
    Stored(PhantomData)
}

/// The compute type of a pair.
#[inline]
pub fn computed<S, C>(_: Types<S, C>) -> Stored<C> {
    Stored(PhantomData)
}

/// The type of a value.
#[inline(always)]
pub fn type_of<C>(_: &C) -> Stored<C> {
    Stored(PhantomData)
}

/// The types of a tensor that stores whatever is computed.
#[inline]
pub fn inferred<C>() -> Types<C, C> {
    Types(PhantomData)
}

/// The types of a tensor that stores `S`.
#[inline]
pub fn declared<S: Element>() -> Types<S, S::Compute> {
    Types(PhantomData)
}

/// Puts a type at the front of a list.
#[inline]
pub fn cons<A, Rest>(_: PhantomData<A>, _: PhantomData<Rest>) -> PhantomData<(A, Rest)> {
    PhantomData
}

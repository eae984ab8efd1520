//! What a ufunc can be called with, and the type that it gives back.

use std::marker::PhantomData;

use half::{bf16, f16};
use num_complex::Complex;

use super::ufunc::{Held, Lone, Whole};
use crate::base::{Element, Seal};
use crate::ir::view::{Usage, View};
use crate::layout::{Broadcast, Dyn, R0, R1, R2, R3, R4, R5, R6, R7, R8, Rank};
use crate::storage::RawBuffer;
use crate::tensor::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// Whether something is a scalar or a tensor, and of which rank.
pub trait Form: 'static {
    #[doc(hidden)]
    const SEAL: Seal;
    /// A result of this form.
    type Of<T>;
    /// `Own` for a tensor, else `Other`.
    type Prefer<Own, Other>;
    /// [`R0`] for a scalar.
    type Rank: Rank;
    /// Whether it is [`Scalar`].
    const SCALAR: bool;

    /// Calls whichever of the two suits this form.
    fn make<T>(scalar: impl FnOnce() -> T, tensor: impl FnOnce() -> Tensor<T, Self::Rank>) -> Self::Of<T>;

    /// The same, where they can fail.
    fn try_make<T, E>(
        scalar: impl FnOnce() -> Result<T, E>,
        tensor: impl FnOnce() -> Result<Tensor<T, Self::Rank>, E>,
    ) -> Result<Self::Of<T>, E> {
        const OTHER: &str = "a form calls one of the two";
        Ok(if Self::SCALAR {
            let value = scalar()?;
            Self::make(|| value, || unreachable!("{OTHER}"))
        } else {
            let value = tensor()?;
            Self::make(|| unreachable!("{OTHER}"), || value)
        })
    }
}

/// The form of a plain value.
pub enum Scalar {}
/// The form of a tensor.
pub struct Shaped<R>(PhantomData<R>);

impl Form for Scalar {
    const SEAL: Seal = Seal;
    type Of<T> = T;
    type Prefer<Own, Other> = Other;
    type Rank = R0;
    const SCALAR: bool = true;

    #[inline]
    fn make<T>(scalar: impl FnOnce() -> T, _: impl FnOnce() -> Tensor<T, R0>) -> T {
        scalar()
    }
}

impl<R: Rank> Form for Shaped<R> {
    const SEAL: Seal = Seal;
    type Of<T> = Tensor<T, R>;
    type Prefer<Own, Other> = Own;
    type Rank = R;
    const SCALAR: bool = false;

    #[inline(always)]
    fn make<T>(_: impl FnOnce() -> T, tensor: impl FnOnce() -> Tensor<T, R>) -> Tensor<T, R> {
        tensor()
    }
}

/// The form that two broadcast to.
pub trait Join<Other> {
    /// That form.
    type Form: Form;
}

impl<F: Form> Join<F> for Scalar {
    type Form = F;
}

impl<R: Rank> Join<Scalar> for Shaped<R> {
    type Form = Self;
}

impl<R: Rank + Broadcast<S>, S: Rank> Join<Shaped<S>> for Shaped<R> {
    type Form = Shaped<<R as Broadcast<S>>::Output>;
}

/// A list of forms.
pub trait Forms {
    /// The form that they broadcast to.
    type Form: Form;
}

impl Forms for () {
    type Form = Scalar;
}

impl<F: Join<Rest::Form>, Rest: Forms> Forms for (F, Rest) {
    type Form = F::Form;
}

/// A ufunc's result with elements `T`, for arguments with the list of forms `L`.
pub type Output<L, T> = <<L as Forms>::Form as Form>::Of<T>;

/// The rank with as many axes as two others together.
pub trait Concat<Other: Rank>: Rank {
    /// That rank.
    type Sum: Rank;
}

impl<S: Rank> Concat<S> for R0 {
    type Sum = S;
}

impl<S: Rank> Concat<S> for Dyn {
    type Sum = Dyn;
}

macro_rules! concatenations {
    ($($rank:ident $smaller:ident),*) => {$(
        impl<S: Rank> Concat<S> for $rank {
            type Sum = <<$smaller as Concat<S>>::Sum as Rank>::Larger;
        }
    )*};
}

concatenations!(R1 R0, R2 R1, R3 R2, R4 R3, R5 R4, R6 R5, R7 R6, R8 R7);

/// A scalar, any tensor type, a reference to one, or a reference to that.
///
/// Its element type does not depend on the parameter that it is passed to, so the first tensor among
/// a generic ufunc's arguments can decide the type parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a scalar that kernels know",
    note = "a `#[host]` ufunc takes any Rust type",
    note = "a `Var` needs a kernel marked `#[grad]`; its `value()` is the plain tensor"
)]
pub trait Operand {
    /// The scalar's type, or that of the tensor's elements.
    type Element;
    /// Which it is.
    type Form: Form;

    #[doc(hidden)]
    const SEAL: Seal;
    #[doc(hidden)]
    fn erase(&self) -> View<'_>;
}

/// An argument for a parameter of type `T`: a tensor of `T`, or a scalar of `T` or its compute type.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "expected a tensor or a scalar of `{T}`, and found `{Self}`",
    note = "types are never promoted: convert a tensor with `.cast()`, and a scalar with `as`"
)]
pub trait Argument<T: Element>: Operand {
    #[doc(hidden)]
    type Held: Held<Value = T::Compute>;
    #[doc(hidden)]
    fn hold(self) -> Self::Held;
    #[doc(hidden)]
    fn peek(&self) -> Peek<'_, T>;
}

/// An argument's value, before the call takes it.
#[allow(missing_docs)]
pub enum Peek<'a, T: Element> {
    Scalar(T::Compute),
    Tensor(TensorView<'a, T>),
}

/// A scalar that can stand beside tensors of `T`.
pub trait ScalarFor<T: Element>: Element {}

#[diagnostic::do_not_recommend]
impl<T: Element> ScalarFor<T> for T {}

macro_rules! scalars_for {
    ($($scalar:ty: $element:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl ScalarFor<$element> for $scalar {}
    )*};
}

scalars_for!(f32: f16, f32: bf16, f32: Complex<f32>, f64: Complex<f64>);

#[diagnostic::do_not_recommend]
impl<S: Element> Operand for S {
    type Element = S;
    type Form = Scalar;
    const SEAL: Seal = Seal;

    #[inline]
    fn erase(&self) -> View<'_> {
        View::single(self, Usage::Read)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, S: ScalarFor<T>> Argument<T> for S {
    type Held = Lone<T::Compute>;

    #[inline]
    fn hold(self) -> Self::Held {
        Lone(S::convert(self))
    }

    fn peek(&self) -> Peek<'_, T> {
        Peek::Scalar(S::convert(*self))
    }
}

/// One impl for every `&S` would overlap the one for `S`.
macro_rules! borrowed_scalars {
    ($($scalar:ty),*) => {$(
        borrowed_scalars!(@ $scalar: &$scalar, &&$scalar);
    )*};
    (@ $scalar:ty: $($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand for $ty {
            type Element = $scalar;
            type Form = Scalar;
            const SEAL: Seal = Seal;

            #[inline]
            fn erase(&self) -> View<'_> {
                <$scalar>::erase(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element> Argument<T> for $ty
        where
            $scalar: ScalarFor<T>,
        {
            type Held = Lone<T::Compute>;

            #[inline]
            fn hold(self) -> Self::Held {
                Argument::<T>::hold(<$scalar>::clone(&self))
            }

            fn peek(&self) -> Peek<'_, T> {
                <$scalar as Argument<T>>::peek(self)
            }
        }
    )*};
}

borrowed_scalars!(bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
borrowed_scalars!(f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

/// Any tensor type, or a reference to one.
pub trait Tensorial: Operand + Sized {
    /// Whether [`into_buffer`](Self::into_buffer) can be called.
    const OWNED: bool = false;

    /// Gives up the elements without dropping them.
    fn into_buffer(self) -> SpareBuffer {
        unreachable!("only an owned tensor has a buffer")
    }
}

/// The memory of an owned tensor.
pub struct SpareBuffer(pub(crate) RawBuffer);

/// Calls a macro with every way to pass a tensor of `T` and rank `R` but by value.
macro_rules! borrowed_tensors {
    ($each:ident) => {
        borrowed_tensors!($each: Tensor<T, R>, TensorRef<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>,
            TensorCow<'_, T, R>);
        $each!(TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);
    };
    ($each:ident: $($ty:ty),*) => {
        $each!($(&$ty, &mut $ty, &&$ty, &&mut $ty),*);
    };
}
pub(crate) use borrowed_tensors;

macro_rules! operands {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, R: Rank> Operand for $ty {
            type Element = T;
            type Form = Shaped<R>;
            const SEAL: Seal = Seal;

            #[inline]
            fn erase(&self) -> View<'_> {
                TensorRef::<T, R>::erased(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, R: Rank> Argument<T> for $ty {
            type Held = Whole<Self, T, T::Compute>;

            #[inline]
            fn hold(self) -> Self::Held {
                Whole::new(self)
            }

            fn peek(&self) -> Peek<'_, T> {
                Peek::Tensor(TensorRef::<T, R>::view(self).into_dyn())
            }
        }
    )*};
}

macro_rules! borrowed {
    ($($ty:ty),*) => {
        operands!($($ty),*);
        $(impl<T, R: Rank> Tensorial for $ty {})*
    };
}

borrowed_tensors!(borrowed);
borrowed!(crate::tensor::Shared<T, R>);
operands!(Tensor<T, R>);

impl<T, R: Rank> Tensorial for Tensor<T, R> {
    const OWNED: bool = true;

    #[inline]
    fn into_buffer(self) -> SpareBuffer {
        SpareBuffer(Tensor::into_buffer(self))
    }
}

/// What a `&mut` parameter or `call_into` can write to: a tensor, a mutable view or a scalar.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "expected a tensor, a mutable view or a scalar of `{T}` to write to, and found `{Self}`",
    note = "a shared view cannot be written: take `view_mut` or `slice_mut`"
)]
pub trait Target<T> {
    #[doc(hidden)]
    type Form: Form;
    #[doc(hidden)]
    const SEAL: Seal;
    #[doc(hidden)]
    fn erase_mut(&mut self) -> View<'_>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Target<T> for T {
    type Form = Scalar;
    const SEAL: Seal = Seal;

    #[inline]
    fn erase_mut(&mut self) -> View<'_> {
        View::single(std::ptr::from_mut(self), Usage::Update)
    }
}

macro_rules! targets {
    ($($ty:ty),*) => {
        targets!(@ $($ty, &mut $ty),*);
    };
    (@ $($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, R: Rank> Target<T> for $ty {
            type Form = Shaped<R>;
            const SEAL: Seal = Seal;

            #[inline]
            fn erase_mut(&mut self) -> View<'_> {
                TensorRef::<T, R>::erased_mut(self)
            }
        }
    )*};
}

targets!(Tensor<T, R>, TensorRef<T, R>, TensorViewMut<'_, T, R>);

/// A list of the arguments that share the type parameter `T`.
pub trait Decides<Fallback> {
    /// The first tensor's element type, or `Fallback` if they are all scalars.
    type Element;
}

impl<Fallback> Decides<Fallback> for () {
    type Element = Fallback;
}

impl<Fallback, A: Operand, Rest: Decides<Fallback>> Decides<Fallback> for (A, Rest) {
    type Element = <A::Form as Form>::Prefer<A::Element, Rest::Element>;
}

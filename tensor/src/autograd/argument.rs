//! What a `#[grad]` ufunc can be called with, and what it gives back.

use std::any::Any;

use super::Var;
use super::flow::viewed_as;
use super::graph::{Edge, Link};
use super::kind::{Kind, Tracked, Untracked};
use crate::base::OrPanic;
use crate::glue::operand::{Form, Operand, Peek, Shaped};
use crate::glue::ufunc::fallback;
use crate::tensor::Shared;
use crate::{Argument, Device, Element, Float, Rank, Tensor, TensorCow};

/// A ufunc that has `#[grad]`.
#[diagnostic::on_unimplemented(
    message = "the ufunc `{Self}` has no derivative",
    label = "a gradient has to pass through this call",
    note = "mark it `#[grad]` where it is defined"
)]
pub trait Differentiable {
    /// A ufunc that takes its arguments, their derivatives and a share of ties, and gives those of its results.
    type Derivative;
}

/// What is not a ufunc has an error of its own, where it is called.
#[diagnostic::do_not_recommend]
impl Differentiable for fallback::__Callee {
    type Derivative = Self;
}

/// A `Var`, a reference to one, or anything that a ufunc without `#[grad]` takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor, a `Var` nor a scalar that kernels know",
    note = "a `#[host]` ufunc takes any Rust type"
)]
pub trait Lift {
    /// What the forward kernel gets.
    type Plain;
    /// Whether it is a `Var`.
    type Kind: Kind;

    /// That, and where its gradient goes.
    fn split(self) -> (Self::Plain, Option<Edge>);

    /// Keeps the value for the backward pass.
    fn save<T: Element>(plain: &Self::Plain) -> SavedArgument<T>
    where
        Self::Plain: Argument<T>,
    {
        match plain.peek() {
            Peek::Scalar(value) => SavedArgument(Box::new(Uniform(value))),
            Peek::Tensor(view) => SavedArgument(Box::new(Shared::from(view.to_owned()))),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<A: Operand> Lift for A {
    type Plain = A;
    type Kind = Untracked;

    #[inline]
    fn split(self) -> (A, Option<Edge>) {
        (self, None)
    }
}

macro_rules! vars {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Float, R: Rank> Lift for $ty {
            type Plain = Shared<S, R>;
            type Kind = Tracked<S>;

            #[track_caller]
            fn split(self) -> (Shared<S, R>, Option<Edge>) {
                (self.value.clone(), self.edge())
            }

            fn save<T: Element>(plain: &Shared<S, R>) -> SavedArgument<T> {
                let value = (plain as &dyn Any).downcast_ref::<Shared<T, R>>();
                SavedArgument(Box::new(value.expect("an argument has the type of its parameter").clone()))
            }
        }
    )*};
}

vars!(Var<S, R>, &Var<S, R>, &mut Var<S, R>, &&Var<S, R>, &&mut Var<S, R>);

trait Values<T: Element>: Send + Sync {
    fn computed(&self, device: Device) -> TensorCow<'_, T::Compute>;
}

struct Uniform<C>(C);

impl<T: Element> Values<T> for Uniform<T::Compute> {
    fn computed(&self, device: Device) -> TensorCow<'_, T::Compute> {
        Tensor::full_on(&[], self.0, device).or_panic().into()
    }
}

impl<T: Element, R: Rank> Values<T> for Shared<T, R> {
    fn computed(&self, _: Device) -> TensorCow<'_, T::Compute> {
        viewed_as(self).into_dyn()
    }
}

/// An argument of any form, so that every call of a ufunc shares its backward kernels.
pub struct SavedArgument<T: Element>(Box<dyn Values<T>>);

impl<T: Element> SavedArgument<T> {
    /// The value, as a tensor.
    pub fn computed(&self, device: Device) -> TensorCow<'_, T::Compute> {
        self.0.computed(device)
    }
}

/// The kind of a call's arguments, for a result of form `F` with elements `U`.
#[diagnostic::on_unimplemented(
    message = "a `Var` holds real floats, and this ufunc gives `{U}`",
    note = "pass `x.value()` for a result that has no gradient"
)]
pub trait Gives<F: Form, U> {
    /// A `Var` if any argument is one.
    type Output;

    /// Makes that from the result of the forward kernel.
    fn give(result: F::Of<U>, node: &Link, slot: usize) -> Self::Output;
}

#[diagnostic::do_not_recommend]
impl<F: Form, U> Gives<F, U> for Untracked {
    type Output = F::Of<U>;

    #[inline]
    fn give(result: F::Of<U>, _: &Link, _: usize) -> F::Of<U> {
        result
    }
}

#[diagnostic::do_not_recommend]
impl<T, R: Rank, U: Float> Gives<Shaped<R>, U> for Tracked<T> {
    type Output = Var<U, R>;

    fn give(result: Tensor<U, R>, node: &Link, slot: usize) -> Var<U, R> {
        Var { value: result.into(), node: node.clone(), slot }
    }
}

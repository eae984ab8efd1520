//! An operation whose backward pass is written by hand.

use std::panic::Location;

use super::Var;
use super::captured::Captured;
use super::graph::{Edge, Link, Pass, record};
use crate::base::OrPanic;
use crate::{Device, Dims, Float, Rank, Tensor};

/// The inputs, flattened.
#[derive(Default)]
pub struct Listed {
    edges: Vec<Option<Edge>>,
    expected: Expected,
}

/// What the gradients have to be like.
#[derive(Default)]
struct Expected {
    /// The shape and the device of each input.
    inputs: Vec<(Dims, Device)>,
    /// The length of each list among them.
    lists: Vec<usize>,
}

/// Checks the gradients, and gives each to its input.
pub struct Receiver<'a, 'b> {
    pass: &'a mut Pass<'b>,
    expected: &'a Expected,
    /// How many inputs and lists have been seen.
    seen: (usize, usize),
    call: &'a Location<'a>,
}

/// The inputs of [`Var::custom`]: a `Var`, or a tuple, an array, a slice or a `Vec` of inputs, or a reference to any
/// of those.
///
/// This trait is sealed.
///
/// ```
/// use tensor::prelude::*;
///
/// let terms = vec![tensor![1.0].require_grad(), tensor![2.0].require_grad()];
/// let total = Var::custom(tensor![3.0], &terms, |dy| vec![dy.clone(), dy]);
/// assert_eq!(total.backward().get(&terms[1]).unwrap(), &tensor![1.0]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the inputs of `Var::custom`",
    label = "expected a `&Var`, or a tuple, an array, a slice or a `Vec` of them"
)]
pub trait CustomInputs {
    /// A tensor for each `Var`, of its type and rank, in the same arrangement. A slice has a `Vec`.
    type Gradients: Given + 'static;

    #[doc(hidden)]
    #[track_caller]
    fn list(&self, all: &mut Listed);
}

pub trait Given {
    fn give(self, receiver: &mut Receiver<'_, '_>);
}

impl<T: Float, R: Rank> CustomInputs for Var<T, R> {
    type Gradients = Tensor<T, R>;

    fn list(&self, all: &mut Listed) {
        all.edges.push(self.edge());
        all.expected.inputs.push((self.value.axes().0.into(), self.device()));
    }
}

impl<T: Float, R: Rank> Given for Tensor<T, R> {
    fn give(self, receiver: &mut Receiver<'_, '_>) {
        let (n, call) = (receiver.seen.0, receiver.call);
        let (shape, device) = &receiver.expected.inputs[n];
        assert!(
            (self.axes().0, self.device()) == (&shape[..], *device),
            "Var::custom at {call}: input {n} has shape {shape:?} on {device}, but its gradient has shape {:?} on {}",
            self.shape(),
            self.device()
        );
        receiver.seen.0 += 1;
        if receiver.pass.wants(n) {
            receiver.pass.give(n, self.into_row_major());
        }
    }
}

impl<I: CustomInputs + ?Sized> CustomInputs for &I {
    type Gradients = I::Gradients;

    fn list(&self, all: &mut Listed) {
        I::list(self, all);
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $inputs:ty => $gradients:ty;)*) => {$(
        impl<I: CustomInputs, $($generics)*> CustomInputs for $inputs {
            type Gradients = $gradients;

            fn list(&self, all: &mut Listed) {
                all.expected.lists.push(self.len());
                for input in self {
                    input.list(all);
                }
            }
        }
    )*};
}

lists! {
    [] [I] => Vec<I::Gradients>;
    [] Vec<I> => Vec<I::Gradients>;
    [const N: usize] [I; N] => [I::Gradients; N];
}

impl<G: Given> Given for Vec<G> {
    fn give(self, receiver: &mut Receiver<'_, '_>) {
        let (inputs, given, call) = (receiver.expected.lists[receiver.seen.1], self.len(), receiver.call);
        assert!(inputs == given, "Var::custom at {call}: a list of {inputs} inputs got {given} gradients");
        receiver.seen.1 += 1;
        self.into_iter().for_each(|gradient| gradient.give(receiver));
    }
}

impl<G: Given, const N: usize> Given for [G; N] {
    fn give(self, receiver: &mut Receiver<'_, '_>) {
        Vec::from(self).give(receiver);
    }
}

macro_rules! tuples {
    () => {};
    ($($item:ident $ty:ident),+) => {
        impl<$($ty: CustomInputs),+> CustomInputs for ($($ty,)+) {
            type Gradients = ($($ty::Gradients,)+);

            fn list(&self, all: &mut Listed) {
                let ($($item,)+) = self;
                $($item.list(all);)+
            }
        }

        impl<$($ty: Given),+> Given for ($($ty,)+) {
            fn give(self, receiver: &mut Receiver<'_, '_>) {
                let ($($item,)+) = self;
                $($item.give(receiver);)+
            }
        }
        tuples!(@shorter $($item $ty),+);
    };
    (@shorter $first:ident $own:ident $(, $item:ident $ty:ident)*) => { tuples!($($item $ty),*); };
}

tuples!(a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);

impl<T: Float, R: Rank> Var<T, R> {
    /// The result of an operation whose backward pass is written by hand.
    ///
    /// `value` was computed from the values of `inputs`. `backward` takes its gradient, and gives a tensor for each
    /// input: one for `&a`, a tuple for `(&a, &b)`, a `Vec` for a slice. It is kept only if an input needs a gradient.
    /// To let it read an input, move a [`detach`](Self::detach)ed one into it, which copies nothing.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let (a, b) = (tensor![1.0, 2.0].require_grad(), tensor![3.0, 4.0].require_grad());
    /// let (left, right) = (a.detach(), b.detach());
    /// let y = Var::custom(a.value() * b.value(), (&a, &b), move |dy| (&dy * right.value(), &dy * left.value()));
    /// assert_eq!(y.sum().backward().get(&a).unwrap(), &tensor![3.0, 4.0]);
    /// ```
    ///
    /// # Panics
    /// The backward pass does, if a gradient lacks the shape or the device of its input. Inputs are counted from 0.
    #[track_caller]
    pub fn custom<I: CustomInputs>(
        value: Tensor<T, R>,
        inputs: I,
        backward: impl Fn(Tensor<T, R>) -> I::Gradients + Send + Sync + 'static,
    ) -> Self {
        let mut listed = Listed::default();
        inputs.list(&mut listed);
        Var { value: value.into(), node: recorded(listed, backward), slot: 0 }
    }
}

#[track_caller]
fn recorded<T: Float, R: Rank, G: Given + 'static>(
    Listed { edges, expected }: Listed,
    backward: impl Fn(Tensor<T, R>) -> G + Send + Sync + 'static,
) -> Link {
    let (backward, call) = (Captured::new(backward), Location::caller());
    record(edges, move |pass| {
        let gradients = backward(pass.take(0, &[], T::ONE).into_rank().or_panic());
        gradients.give(&mut Receiver { pass, expected: &expected, seen: (0, 0), call });
    })
}

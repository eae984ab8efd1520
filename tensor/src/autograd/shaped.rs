//! The arguments and the results of a `#[grad]` ufunc over axes.

use std::any::Any;
use std::marker::PhantomData;

use super::Var;
use super::graph::Edge;
use super::kind::{Kind, Tracked, Untracked};
use super::operand::GradOperand;
use crate::base::OrPanic;
use crate::glue::capture::Source;
use crate::tensor::Shared;
use crate::{Device, Element, Float, Rank, TensorRef, TensorView};

/// A `Var`, or anything else that can be subscripted.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument that has a shape",
    label = "not a `Var`, a tensor, a view, a slice, an array or a `Vec`"
)]
pub trait ShapedArgument {
    /// The type of its elements.
    type Element;
    /// Its rank.
    type Rank: Rank;
    /// Whether it is a `Var`.
    type Kind: Kind;

    /// Its elements.
    fn source(&self) -> TensorView<'_, Self::Element, Self::Rank>;

    /// Itself, if it is a `Var`.
    fn var(&self) -> Option<&Var<Self::Element, Self::Rank>> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<S: Source> ShapedArgument for S {
    type Element = S::Element;
    type Rank = S::Rank;
    type Kind = Untracked;

    #[inline]
    fn source(&self) -> TensorView<'_, S::Element, S::Rank> {
        Source::source(self)
    }
}

macro_rules! vars {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Float, R: Rank> ShapedArgument for $ty {
            type Element = T;
            type Rank = R;
            type Kind = Tracked<T>;

            fn source(&self) -> TensorView<'_, T, R> {
                self.shared().view()
            }

            fn var(&self) -> Option<&Var<T, R>> {
                Some(self)
            }
        }
    )*};
}

vars!(Var<T, R>, &Var<T, R>, &mut Var<T, R>, &&Var<T, R>, &&mut Var<T, R>);

/// An argument of any form, so that those of one rank and kind share the ufunc's kernels.
pub struct Passed<'a, T, R: Rank, K> {
    view: TensorView<'a, T, R>,
    var: Option<&'a Var<T, R>>,
    /// Where the call runs, and so where a slice is kept.
    device: Device,
    kind: PhantomData<K>,
}

/// Borrows an argument of a call whose arguments are on these devices.
pub fn passed<'a, A: ShapedArgument>(argument: &'a A, devices: &[Device]) -> Passed<'a, A::Element, A::Rank, A::Kind> {
    let device = devices.iter().copied().find(|&own| own != Device::Cpu).unwrap_or(Device::Cpu);
    Passed { view: argument.source(), var: argument.var(), device, kind: PhantomData }
}

impl<T: Element, R: Rank, K: Kind> GradOperand for Passed<'_, T, R, K> {
    type Plain = TensorRef<T, R>;
    type Kept = Shared<T, R>;
    type Kind = K;

    fn plain(&self) -> &TensorRef<T, R> {
        &self.view
    }

    fn keep(&self) -> Self::Kept {
        self.var.map_or_else(|| self.view.to_owned().to(self.device).or_panic().into(), |var| var.value.clone())
    }

    fn edge(&self) -> Option<Edge> {
        self.var.and_then(|var| Edge::new(&var.node, var.slot, self.view.axes().0, self.view.device()))
    }
}

/// A result with elements of type `U`, which is copied only if they have another.
pub fn rounded<T: Float, U: Float, R: Rank>(result: Var<T, R>) -> Var<U, R> {
    (&result as &dyn Any).downcast_ref().cloned().unwrap_or_else(|| result.cast())
}

//! The arithmetic operators, each of which calls the ufunc of its name.

use std::ops;

use crate::autograd::argument::Lift;
use crate::glue::operand::{Forms, Operand, ScalarFor, Shaped};
use crate::{Argument, Broadcast, Float, Rank, Var, bf16, f16, ufuncs};
use crate::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// The form of an argument.
pub(super) type FormOf<B> = <<B as Lift>::Plain as Operand>::Form;

/// Calls a macro with a `Var` and with a reference to one.
macro_rules! each_var {
    ($each:ident $arguments:tt $rank:ident) => {
        $each!($arguments Var<T, $rank>);
        $each!($arguments &Var<T, $rank>);
    };
}

macro_rules! var_on_the_left {
    (($trait:ident $name:ident) $var:ty) => {
        impl<T: Float, R: Rank, B: Lift<Plain: Argument<T>>, S: Rank> ops::$trait<B> for $var
        where
            (Shaped<R>, (FormOf<B>, ())): Forms<Form = Shaped<S>>,
        {
            type Output = Var<T, S>;

            #[track_caller]
            fn $name(self, right: B) -> Var<T, S> {
                ufuncs::$name::<T, Self, B>(self, right)
            }
        }
    };
}

macro_rules! var_on_the_right {
    (($trait:ident $name:ident) $var:ty) => {
        var_on_the_right!(@scalars $trait $name $var: f16, bf16, f32, f64);
        var_on_the_right!(@tensors $trait $name $var: Tensor<T, R>, &Tensor<T, R>, &TensorRef<T, R>,
            TensorView<'_, T, R>, &TensorView<'_, T, R>, TensorViewMut<'_, T, R>, &TensorViewMut<'_, T, R>,
            TensorCow<'_, T, R>, &TensorCow<'_, T, R>);
    };
    (@scalars $trait:ident $name:ident $var:ty: $($scalar:ty),*) => {$(
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<T: Float, S: Rank> ops::$trait<$var> for $scalar
        where
            Self: ScalarFor<T>,
        {
            type Output = Var<T, S>;

            #[track_caller]
            fn $name(self, right: $var) -> Var<T, S> {
                ufuncs::$name::<T, Self, $var>(self, right)
            }
        }
    )*};
    (@tensors $trait:ident $name:ident $var:ty: $($tensor:ty),*) => {$(
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<T: Float, R: Rank + Broadcast<S>, S: Rank> ops::$trait<$var> for $tensor {
            type Output = Var<T, <R as Broadcast<S>>::Output>;

            #[track_caller]
            fn $name(self, right: $var) -> Self::Output {
                ufuncs::$name::<T, Self, $var>(self, right)
            }
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $name:ident, $assign_trait:ident $assign:ident;)*) => {$(
        each_var!(var_on_the_left ($trait $name) R);
        each_var!(var_on_the_right ($trait $name) S);

        /// The `Var` then stands for the result. Its clones keep the old value.
        impl<T: Float, R: Rank, B: Lift<Plain: Argument<T>>> ops::$assign_trait<B> for Var<T, R>
        where
            (Shaped<R>, (FormOf<B>, ())): Forms<Form = Shaped<R>>,
        {
            #[track_caller]
            fn $assign(&mut self, right: B) {
                let result: Self = ufuncs::$name::<T, &Self, B>(self, right);
                let (name, ours, theirs) = (stringify!($assign), self.shape(), result.shape());
                assert!(ours == theirs, "{name}: a result of shape {theirs:?} does not fit shape {ours:?}");
                self.replace(result);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
    Rem rem, RemAssign rem_assign;
}

macro_rules! negation {
    (() $var:ty) => {
        impl<T: Float, R: Rank> ops::Neg for $var {
            type Output = Var<T, R>;

            #[track_caller]
            fn neg(self) -> Var<T, R> {
                ufuncs::neg::<T, Self>(self)
            }
        }
    };
}

each_var!(negation () R);

//! The arithmetic and bit operators, each of which calls the ufunc of its name.

use std::ops;

use super::ufuncs;
use crate::base::Seal;
use crate::glue::operand::{Forms, Operand, ScalarFor, Shaped};
use crate::ir::view::View;
use crate::{Argument, Bits, Complex, Dyn, Num, Rank, Target, bf16, f16, ufunc};
use crate::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// The forms of a tensor of rank `R` and the operand to its right.
type Pair<R, B> = (Shaped<R>, (<B as Operand>::Form, ()));

/// The left of an assignment. It keeps its rank whatever is on the right, so it claims to be [`Dyn`],
/// and code that is generic over the rank needs no `Broadcast` bound.
struct Assigned<'a, T, R: Rank>(&'a mut TensorRef<T, R>);

impl<T, R: Rank> Target<T> for Assigned<'_, T, R> {
    type Form = Shaped<Dyn>;
    const SEAL: Seal = Seal;

    #[inline]
    fn erase_mut(&mut self) -> View<'_> {
        self.0.erased_mut()
    }
}

/// Calls a macro with each type that is a tensor operand of an operator.
macro_rules! each_tensor {
    ($each:ident $arguments:tt) => {
        each_tensor!($each $arguments: Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T,
            R>);
        $each!($arguments &TensorRef<T, R>);
    };
    ($each:ident $arguments:tt: $($ty:ty),*) => {
        $($each!($arguments $ty); $each!($arguments &$ty);)*
    };
}

macro_rules! unary {
    (($trait:ident $name:ident $bound:ident) $tensor:ty) => {
        impl<T: $bound, R: Rank> ops::$trait for $tensor {
            type Output = Tensor<T, R>;

            #[inline]
            #[track_caller]
            fn $name(self) -> Tensor<T, R> {
                ufuncs::$name::<T, Self>(self)
            }
        }
    };
}

// The output is always spelled `Tensor`, so its methods resolve while the right side's type is still open.
macro_rules! binary {
    (($trait:ident $name:ident $bound:ident [$($scalar:ty),*]) $tensor:ty) => {
        impl<T: $bound, R: Rank, B: Argument<T>, S: Rank> ops::$trait<B> for $tensor
        where
            Pair<R, B>: Forms<Form = Shaped<S>>,
        {
            type Output = Tensor<T, S>;

            #[inline]
            #[track_caller]
            fn $name(self, right: B) -> Tensor<T, S> {
                ufuncs::$name::<T, Self, B>(self, right)
            }
        }

        // The orphan rule forbids one impl for every scalar on the left.
        $(
            #[doc(hidden)]
            #[diagnostic::do_not_recommend]
            impl<T: $bound, R: Rank> ops::$trait<$tensor> for $scalar
            where
                Self: ScalarFor<T>,
            {
                type Output = Tensor<T, R>;

                #[inline]
                #[track_caller]
                fn $name(self, right: $tensor) -> Tensor<T, R> {
                    ufuncs::$name::<T, Self, $tensor>(self, right)
                }
            }
        )*
    };
}

macro_rules! assigning {
    ($trait:ident $name:ident $bound:ident: $($target:ty),*) => {$(
        impl<T: $bound, R: Rank, B: Argument<T>> ops::$trait<B> for $target
        where
            Pair<Dyn, B>: Forms,
        {
            #[inline]
            #[track_caller]
            fn $name(&mut self, right: B) {
                $name::<T, _, B>(&mut Assigned::<T, R>(self), right);
            }
        }
    )*};
}

macro_rules! operators {
    ($bound:ident $scalars:tt $($trait:ident $name:ident, $assign_trait:ident $assign:ident = |$x:ident,
        $y:ident| $body:tt)*) => {$(
        ufunc! {
            #[allow(unused_imports)]
            fn $assign<T: $bound>($x: &mut T, $y: T) $body
        }

        each_tensor!(binary ($trait $name $bound $scalars));
        assigning!($assign_trait $assign $bound: Tensor<T, R>, TensorViewMut<'_, T, R>, TensorRef<T, R>);
    )*};
}

operators! {
    Num [i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f16, bf16, f32, f64, Complex<f32>,
        Complex<f64>]
    Add add, AddAssign add_assign = |x, y| { *x = ufuncs::add(*x, y); }
    Sub sub, SubAssign sub_assign = |x, y| { *x = ufuncs::sub(*x, y); }
    Mul mul, MulAssign mul_assign = |x, y| { *x = ufuncs::mul(*x, y); }
    Div div, DivAssign div_assign = |x, y| { *x = ufuncs::div(*x, y); }
    Rem rem, RemAssign rem_assign = |x, y| { *x = ufuncs::rem(*x, y); }
}

operators! {
    Bits [bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize]
    BitAnd bitand, BitAndAssign bitand_assign = |x, y| { *x &= y; }
    BitOr bitor, BitOrAssign bitor_assign = |x, y| { *x |= y; }
    BitXor bitxor, BitXorAssign bitxor_assign = |x, y| { *x ^= y; }
}

each_tensor!(unary (Neg neg Num));
each_tensor!(unary (Not not Bits));

//! The built-in ufuncs, as methods.

use super::operators::FormOf;
use crate::autograd::argument::Lift;
use crate::glue::operand::{Forms, Shaped};
use crate::{Argument, Float, Rank, Var, fuse, ufuncs};

macro_rules! forms {
    () => { () };
    ($first:ident $($rest:ident)*) => { (FormOf<$first>, forms!($($rest)*)) };
}

macro_rules! unary {
    ($($name:ident)*) => {$(
        #[doc = concat!("[`ufuncs::", stringify!($name), "`](ufuncs::", stringify!($name), "()) of each element.")]
        #[track_caller]
        pub fn $name(&self) -> Self {
            ufuncs::$name::<T, &Self>(self)
        }
    )*};
}

macro_rules! with_arguments {
    ($($name:ident($($arg:ident: $ty:ident),*);)*) => {$(
        #[doc = concat!("[`ufuncs::", stringify!($name), "`](ufuncs::", stringify!($name), "()),")]
        /// with `Var`s, tensors or scalars.
        #[track_caller]
        pub fn $name<$($ty: Lift<Plain: Argument<T>>,)* S: Rank>(&self, $($arg: $ty),*) -> Var<T, S>
        where
            (Shaped<R>, forms!($($ty)*)): Forms<Form = Shaped<S>>,
        {
            ufuncs::$name::<T, &Self, $($ty),*>(self, $($arg),*)
        }
    )*};
}

impl<T: Float, R: Rank> Var<T, R> {
    unary! {
        abs square recip sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh
        acosh atanh erf erfc gamma ln_gamma factorial floor ceil trunc round round_ties_even fract sign signum
        to_radians to_degrees sigmoid relu gelu gelu_tanh
    }

    with_arguments! {
        pow(y: Y);
        powf(y: Y);
        maximum(y: Y);
        minimum(y: Y);
        clamp(low: L, high: H);
    }

    /// Each element to a whole power.
    #[track_caller]
    pub fn powi(&self, n: i32) -> Self {
        if n == 2 {
            return self.square();
        }
        // Here the backward kernel knows that `n` is a scalar, so it vectorises.
        fuse!(
            #[grad]
            ufuncs::powi(self, n) as T
        )
    }
}

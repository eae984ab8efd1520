//! The named `Var`s of a model.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::marker::PhantomData;

use super::Var;
use crate::optim::State;
use crate::{DType, Device, Float, Rank, Rng, Tensor, bf16, f16};

/// Something that holds [`Var`]s, each under a name. Optimisers, files and the gradient checker take any.
///
/// `#[derive(Params)]` names each by its path, such as `layers.0.w`. It nests through structs, enums, tuples,
/// arrays, `Vec`, `Option`, `Box` and `BTreeMap`. Numbers, strings and plain tensors hold no `Var`s, and a field
/// of any other type is marked `#[params(skip)]`.
///
/// ```
/// use tensor::prelude::*;
///
/// #[derive(Params)]
/// struct Layer { w: Var<f32, R2>, b: Option<Var<f32, R1>>, slope: f32 }
///
/// #[derive(Params)]
/// struct Net { layers: Vec<Layer> }
///
/// let layer = Layer { w: Tensor::eye(2).require_grad(), b: None, slope: 0.1 };
/// assert_eq!(Net { layers: vec![layer] }.param_names(), ["layers.0.w"]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name its `Var`s",
    note = "add `#[derive(Params)]` to it, or `#[params(skip)]` to a field that holds none"
)]
pub trait Params {
    /// Shows each `Var` to `visitor`. Their names start with `name`, which is empty at the root.
    fn visit(&self, name: &str, visitor: &mut impl Visitor);

    /// Like [`visit`](Self::visit), for changing them.
    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut);

    /// The name of each `Var`, in order.
    fn param_names(&self) -> Vec<String> {
        struct Names(Vec<String>);

        impl Visitor for Names {
            fn var<T: Float, R: Rank>(&mut self, name: &str, _: &Var<T, R>) {
                self.0.push(name.to_owned());
            }
        }

        let mut names = Names(Vec::new());
        self.visit("", &mut names);
        names.0
    }
}

/// What [`Params::visit`] calls.
pub trait Visitor {
    /// Sees one `Var`.
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>);
}

/// What [`Params::visit_mut`] calls. It is not shown an optimiser's state, which only loading a file changes.
pub trait VisitorMut {
    /// Sees one `Var`.
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>);

    /// Sees an optimiser's state, which may have yet to make its `Var`s.
    #[doc(hidden)]
    fn state(&mut self, _name: &str, _state: &mut State) {}
}

/// The name of a part.
pub fn child(whole: &str, part: impl Display) -> String {
    if whole.is_empty() { part.to_string() } else { format!("{whole}.{part}") }
}

#[diagnostic::do_not_recommend]
impl<T: Float, R: Rank> Params for Var<T, R> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        visitor.var(name, self);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        visitor.var(name, self);
    }
}

macro_rules! containers {
    ($([$($generics:tt)*] $ty:ty => |$this:ident| $shared:expr, $mutable:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: Params, $($generics)*> Params for $ty {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                let $this = self;
                $shared.for_each(|(key, part)| P::visit(part, &child(name, key), visitor));
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                let $this = self;
                $mutable.for_each(|(key, part)| P::visit_mut(part, &child(name, key), visitor));
            }
        }
    )*};
}

containers! {
    [] [P] => |all| all.iter().enumerate(), all.iter_mut().enumerate();
    [] Vec<P> => |all| all.iter().enumerate(), all.iter_mut().enumerate();
    [const N: usize] [P; N] => |all| all.iter().enumerate(), all.iter_mut().enumerate();
    [K: Display] BTreeMap<K, P> => |all| all.iter(), all.iter_mut();
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Option<P> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        self.iter().for_each(|part| part.visit(name, visitor));
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        self.iter_mut().for_each(|part| part.visit_mut(name, visitor));
    }
}

macro_rules! pointers {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: Params + ?Sized> Params for $ty {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                P::visit(self, name, visitor);
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                P::visit_mut(self, name, visitor);
            }
        }
    )*};
}

pointers!(&mut P, Box<P>);

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($member:tt $ty:ident)*] $next:tt $next_ty:ident $($rest:tt)*) => {
        tuples!(@one $($member $ty)* $next $next_ty);
        tuples!([$($member $ty)* $next $next_ty] $($rest)*);
    };
    (@one $($member:tt $ty:ident)*) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<$($ty: Params),*> Params for ($($ty,)*) {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                $(self.$member.visit(&child(name, $member), visitor);)*
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                $(self.$member.visit_mut(&child(name, $member), visitor);)*
            }
        }
    };
}

tuples!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H);

macro_rules! without_vars {
    ($($generics:tt $($ty:ty),*;)*) => { $($(without_vars!(@one $generics $ty);)*)* };
    (@one [$($generics:tt)*] $ty:ty) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Params for $ty {
            fn visit(&self, _: &str, _: &mut impl Visitor) {}
            fn visit_mut(&mut self, _: &str, _: &mut impl VisitorMut) {}
        }
    };
}

without_vars! {
    [] (), bool, char, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f16, bf16, f32, f64;
    [] String, &str, Device, DType, Rng;
    [T, R: Rank] Tensor<T, R>;
    [T: ?Sized] PhantomData<T>;
}

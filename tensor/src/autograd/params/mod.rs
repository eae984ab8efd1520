//! The named parts of a model or a run.

pub(crate) mod checkpoint;
pub(crate) mod containers;
mod erased;
mod tensors;
mod values;

use std::fmt::Display;

use self::checkpoint::{Loader, Saver};
use super::Var;
use crate::{Float, Rank};

/// A model, or a whole run: [`Var`]s and other values, each under a name. Optimisers and the gradient checker take
/// its `Var`s, and a checkpoint holds all of it.
///
/// `#[derive(Params)]` names each part by its path, such as `layers.0.w`. It nests through structs, enums, tuples,
/// arrays, `Vec`, `Option`, `Box` and `BTreeMap`, down to `Var`s, tensors, numbers, strings, optimisers and
/// [`Rng`](crate::Rng)s. A field of any other type, or one that is not to be saved, is marked `#[params(skip)]`.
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
    note = "add `#[derive(Params)]` to it, or `#[params(skip)]` to a field that is neither trained nor saved"
)]
pub trait Params {
    /// Shows each `Var` to `visitor`. Their names start with `name`, which is empty at the root.
    ///
    /// An implementation calls `visit` on each field that is trained or saved.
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

    /// How many `Option`s it is, one directly inside another. They all have one name.
    #[doc(hidden)]
    const OPTION_DEPTH: usize = 0;

    /// A value with the layout that a file has under `name`, for `visit_mut` to fill. There is none if it would hold a
    /// `Var`, a skipped field, or anything that the file lacks.
    #[doc(hidden)]
    fn blank_for_loading(_name: &str, _loader: &dyn Loader) -> Option<Box<Self>> {
        None
    }
}

/// What [`Params::visit`] calls.
pub trait Visitor {
    /// Sees one `Var`.
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>);

    /// What is shown everything but the `Var`s.
    #[doc(hidden)]
    fn as_saver(&mut self) -> Option<&mut dyn Saver> {
        None
    }
}

/// What [`Params::visit_mut`] calls. It is not shown an optimiser's state, which only loading a file changes.
pub trait VisitorMut {
    /// Sees one `Var`.
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>);

    /// What gives everything but the `Var`s a new value.
    #[doc(hidden)]
    fn as_loader(&mut self) -> Option<&mut dyn Loader> {
        None
    }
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

//! Lists, maps, `Option`s, enums, tuples and pointers.
//!
//! A container of data takes the layout that it was saved with: it is replaced by a blank of that layout, which is then
//! filled. A container of weights is the model's architecture, and keeps its own.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::checkpoint::{Elements, Layout, Loader, Request, Saver, Shape};
use super::{Params, Visitor, VisitorMut, child, erased};
use crate::{DType, Float, Rank, Var};

/// What makes a container keep its layout.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kept {
    Vars,
    /// A list of plain tensors may be the layers of a model that is not trained.
    VarsAndTensors,
}

struct Weights {
    kept: Kept,
    found: bool,
}

impl Visitor for Weights {
    fn var<T: Float, R: Rank>(&mut self, _: &str, _: &Var<T, R>) {
        self.found = true;
    }

    fn as_saver(&mut self) -> Option<&mut dyn Saver> {
        Some(self)
    }
}

impl Saver for Weights {
    fn tensor(&mut self, _: &str, elements: Elements<'_>) {
        self.found |= self.kept == Kept::VarsAndTensors && elements.device.is_some() && !elements.shape.contains(&0);
    }

    fn layout(&mut self, _: &str, _: Layout) {}
    fn refuse(&mut self, _: &str, _: &dyn Display) {}
}

/// The name of a layout. An `Option` has the name of its contents, so it adds a mark.
fn marked(name: &str, option_depth: usize) -> String {
    name.to_owned() + &"?".repeat(option_depth)
}

pub(super) fn save_layout(name: &str, visitor: &mut impl Visitor, layout: impl FnOnce() -> Layout) {
    if let Some(saver) = visitor.as_saver() {
        saver.layout(name, layout());
    }
}

/// Loads a container of data that was saved with another layout, and says whether it did.
pub(super) fn replace<P: Params>(
    whole: &mut P,
    name: &str,
    layout: impl FnOnce(&P) -> Layout,
    kept: Kept,
    visitor: &mut impl VisitorMut,
) -> bool {
    let Some(loader) = visitor.as_loader().filter(|loader| !loader.is_filling()) else { return false };
    if loader.layout(&marked(name, P::OPTION_DEPTH)).is_none_or(|saved| *saved == layout(whole)) {
        return false;
    }
    let mut weights = Weights { kept, found: false };
    whole.visit(name, &mut weights);
    let Some(mut blank) = (!weights.found).then(|| P::blank_for_loading(name, loader)).flatten() else { return false };
    loader.set_filling(true);
    blank.visit_mut(name, visitor);
    let loader = visitor.as_loader().expect("it was one before");
    loader.set_filling(false);
    if loader.commits() {
        *whole = *blank;
    }
    true
}

pub(super) fn visit_all<'a, P: Params + 'a>(
    parts: impl Iterator<Item = (impl Display, &'a P)>,
    name: &str,
    visitor: &mut impl Visitor,
) {
    parts.for_each(|(key, part)| part.visit(&child(name, key), visitor));
}

pub(super) fn visit_all_mut<'a, P: Params + 'a>(
    parts: impl Iterator<Item = (impl Display, &'a mut P)>,
    name: &str,
    visitor: &mut impl VisitorMut,
) {
    parts.for_each(|(key, part)| part.visit_mut(&child(name, key), visitor));
}

/// Saves which variant an enum is.
pub fn save_variant(name: &str, variant: &str, visitor: &mut impl Visitor) {
    save_layout(name, visitor, || Layout::Variant(variant.to_owned()));
}

/// Loads an enum that was saved as another variant, and says whether it did. Otherwise its fields are still to visit.
pub fn load_variant<P: Params>(whole: &mut P, name: &str, variant: &str, visitor: &mut impl VisitorMut) -> bool {
    let is_replaced = replace(whole, name, |_| Layout::Variant(variant.to_owned()), Kept::Vars, visitor);
    if let Some(loader) = visitor.as_loader().filter(|_| !is_replaced) {
        loader.variant(name, variant);
    }
    is_replaced
}

/// The variant that an enum was saved as.
pub fn saved_variant<'a>(name: &str, loader: &'a dyn Loader) -> Option<&'a str> {
    if let Layout::Variant(variant) = loader.layout(name)? { Some(variant) } else { None }
}

/// A list of numbers is stored as one tensor.
#[diagnostic::do_not_recommend]
impl<P: Params> Params for [P] {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        if !DType::includes::<P>() {
            save_layout(name, visitor, || Layout::Length(self.len()));
            visit_all(self.iter().enumerate(), name, visitor);
        } else if let Some(saver) = visitor.as_saver() {
            saver.slice(name, &[self.len()], self);
        }
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        if !DType::includes::<P>() {
            visit_all_mut(self.iter_mut().enumerate(), name, visitor);
        } else if let Some(mut numbers) = load_numbers(name, Shape::Exactly(&[self.len()]), visitor) {
            self.swap_with_slice(&mut numbers);
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        if DType::includes::<P>() {
            // The file's size bounds the length, unless another axis is empty.
            let (&len, rest) = loader.stored(name)?.1.split_first()?;
            return (!rest.contains(&0)).then(|| erased::zeros(len).into());
        }
        let &Layout::Length(len) = loader.layout(name)? else { return None };
        (0..len).map(|n| P::blank_for_loading(&child(name, n), loader).map(|blank| *blank)).collect()
    }
}

fn load_numbers<P>(name: &str, shape: Shape<'_>, visitor: &mut impl VisitorMut) -> Option<Vec<P>> {
    Some(visitor.as_loader()?.take(name, Request::new::<P>(shape))?.into_vec())
}

#[diagnostic::do_not_recommend]
impl<P: Params, const N: usize> Params for [P; N] {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        self.as_slice().visit(name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        self.as_mut_slice().visit_mut(name, visitor);
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        <[P]>::blank_for_loading(name, loader)?.try_into().ok()
    }
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Vec<P> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        self.as_slice().visit(name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        if DType::includes::<P>() {
            if let Some(numbers) = load_numbers(name, Shape::OfRank(Some(1)), visitor) {
                *self = numbers;
            }
        } else if !replace(self, name, |all| Layout::Length(all.len()), Kept::VarsAndTensors, visitor) {
            self.as_mut_slice().visit_mut(name, visitor);
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        <[P]>::blank_for_loading(name, loader).map(|all| Box::new(all.into_vec()))
    }
}

fn keys_of<K: Display, P>(map: &BTreeMap<K, P>) -> Layout {
    Layout::List(map.keys().map(K::to_string).collect())
}

#[diagnostic::do_not_recommend]
impl<P: Params, K: Display + Ord> Params for BTreeMap<K, P> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        save_layout(name, visitor, || keys_of(self));
        visit_all(self.iter(), name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        if !replace(self, name, keys_of, Kept::VarsAndTensors, visitor) {
            visit_all_mut(self.iter_mut(), name, visitor);
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        let Layout::List(keys) = loader.layout(name)? else { return None };
        let each = |key: &String| Some((erased::key(key)?, *P::blank_for_loading(&child(name, key), loader)?));
        keys.iter().map(each).collect::<Option<_>>().map(Box::new)
    }
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Option<P> {
    const OPTION_DEPTH: usize = P::OPTION_DEPTH + 1;

    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        if let Some(saver) = visitor.as_saver() {
            saver.layout(&marked(name, Self::OPTION_DEPTH), Layout::Present(self.is_some()));
        }
        self.iter().for_each(|part| part.visit(name, visitor));
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        if !replace(self, name, |own| Layout::Present(own.is_some()), Kept::Vars, visitor) {
            self.iter_mut().for_each(|part| part.visit_mut(name, visitor));
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        let &Layout::Present(is_some) = loader.layout(&marked(name, Self::OPTION_DEPTH))? else { return None };
        Some(Box::new(if is_some { Some(*P::blank_for_loading(name, loader)?) } else { None }))
    }
}

macro_rules! pointers {
    ($($ty:ty { $($more:item)* })*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: Params + ?Sized> Params for $ty {
            const OPTION_DEPTH: usize = P::OPTION_DEPTH;

            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                P::visit(self, name, visitor);
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                P::visit_mut(self, name, visitor);
            }

            $($more)*
        }
    )*};
}

pointers! {
    &mut P {}
    Box<P> {
        fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
            P::blank_for_loading(name, loader).map(Box::new)
        }
    }
}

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

            fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
                Some(Box::new(($(*$ty::blank_for_loading(&child(name, $member), loader)?,)*)))
            }
        }
    };
}

tuples!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H);

//! Plain tensors, which are saved and not trained.

use std::any::type_name;

use super::checkpoint::{Layout, Loader, Place, Request, Shape};
use super::containers::{Kept, replace, save_layout, visit_all, visit_all_mut};
use super::erased::{self, Text};
use super::{Params, Visitor, VisitorMut, child};
use crate::base::OrPanic;
use crate::layout::checked_len;
use crate::{DType, Rank, Tensor};

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<T, R: Rank> Params for Tensor<T, R> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        let Some(saver) = visitor.as_saver() else { return };
        if DType::includes::<T>() {
            saver.elements(name, self, Some(self.device()));
        } else if let Some(text) = erased::text::<String, T, R>(self) {
            save_text(text, name, visitor);
        } else if let Some(text) = erased::text::<char, T, R>(self) {
            save_text(text, name, visitor);
        } else {
            let ty = type_name::<T>();
            saver.refuse(name, &format_args!("a tensor of `{ty}` cannot be saved; use a `Vec`, or `#[params(skip)]`"));
        }
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        let Some(loader) = visitor.as_loader() else { return };
        if DType::includes::<T>() {
            let (shape, place) = if self.is_empty() || loader.is_filling() {
                (Shape::OfRank(R::AXES), Place::Follow(self.device()))
            } else {
                (Shape::Exactly(self.axes().0), Place::Stay(self.device()))
            };
            if let Some(value) = loader.take(name, Request { place, ..Request::new::<T>(shape) }) {
                *self = value.into_rank().or_panic();
            }
        } else if let Some(text) = erased::text_mut::<String, T, R>(self) {
            load_text(text, name, visitor);
        } else if let Some(text) = erased::text_mut::<char, T, R>(self) {
            load_text(text, name, visitor);
        } else {
            loader.lack(name, false);
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        let (shape, elements) = if DType::includes::<T>() {
            loader.stored(name)?;
            (vec![0; R::AXES.unwrap_or(1)], erased::zeros(usize::from(R::AXES == Some(0))))
        } else if erased::is::<T, String>() {
            blank_text::<String, T>(name, loader)?
        } else if erased::is::<T, char>() {
            blank_text::<char, T>(name, loader)?
        } else {
            return None;
        };
        Tensor::<T>::from_vec(shape, elements).and_then(Tensor::into_rank).ok().map(Box::new)
    }
}

fn shape_of<T, R: Rank>(tensor: &Tensor<T, R>) -> Layout {
    Layout::List(tensor.axes().0.iter().map(usize::to_string).collect())
}

/// Text is stored as a list is, element by element.
fn save_text<E: Params, R: Rank>(text: &Tensor<E, R>, name: &str, visitor: &mut impl Visitor) {
    save_layout(name, visitor, || shape_of(text));
    visit_all(text.iter().enumerate(), name, visitor);
}

fn load_text<E: Params, R: Rank>(text: &mut Tensor<E, R>, name: &str, visitor: &mut impl VisitorMut) {
    if !replace(text, name, shape_of, Kept::Vars, visitor) {
        visit_all_mut(text.iter_mut().enumerate(), name, visitor);
    }
}

fn blank_text<E: Params + Text, T>(name: &str, loader: &dyn Loader) -> Option<(Vec<usize>, Vec<T>)> {
    let Layout::List(shape) = loader.layout(name)? else { return None };
    let shape: Vec<usize> = shape.iter().map(|len| len.parse().ok()).collect::<Option<_>>()?;
    let each = |n| E::blank_for_loading(&child(name, n), loader).map(|blank| erased::cast(*blank));
    let elements = (0..checked_len("load", &shape, size_of::<E>()).ok()?).map(each).collect::<Option<_>>()?;
    Some((shape, elements))
}

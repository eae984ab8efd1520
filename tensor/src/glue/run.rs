//! The typed side of `...`: ranks as values, and operands whose run of axes has to be one.

use std::ops::{Deref, DerefMut};

use crate::base::Element;
use crate::ir::run::joins;
use crate::layout::Rank;
use crate::tensor::{Tensor, TensorCow, TensorRef};

/// A tensor's rank.
#[inline]
pub fn rank_of<T, R: Rank>(_: &TensorRef<T, R>) -> R {
    R::default()
}

/// The rank with an axis fewer.
#[inline]
pub fn smaller<R: Rank>(_: R) -> R::Smaller {
    R::Smaller::default()
}

/// The rank with an axis more.
#[inline]
pub fn larger<R: Rank>(_: R) -> R::Larger {
    R::Larger::default()
}

/// A copy of a tensor, unless it can do with one stride for all but its first and its last few axes.
fn copy<T: Element, R: Rank>(x: &TensorRef<T, R>, before: usize, after: usize) -> Option<Tensor<T, R>> {
    let view = x.erased();
    let axes = Vec::from_iter((before..x.rank().saturating_sub(after)).filter(|&axis| view.shape[axis] != 1));
    axes.windows(2).any(|pair| !joins(&view, pair[0], pair[1])).then(|| x.to_owned())
}

/// A tensor that can.
pub fn merged<T: Element, R: Rank>(x: &TensorRef<T, R>, before: usize, after: usize) -> TensorCow<'_, T, R> {
    copy(x, before, after).map_or_else(|| x.view().into(), TensorCow::from)
}

/// The same for writing. A copy goes back when it is dropped.
pub fn merged_mut<T: Element, R: Rank>(x: &mut TensorRef<T, R>, before: usize, after: usize) -> Merged<'_, T, R> {
    Merged { copy: copy(x, before, after), original: x }
}

/// What [`merged_mut`] gives.
pub struct Merged<'a, T: Element, R: Rank> {
    original: &'a mut TensorRef<T, R>,
    copy: Option<Tensor<T, R>>,
}

impl<T: Element, R: Rank> Deref for Merged<'_, T, R> {
    type Target = TensorRef<T, R>;

    fn deref(&self) -> &TensorRef<T, R> {
        self.copy.as_deref().unwrap_or(self.original)
    }
}

impl<T: Element, R: Rank> DerefMut for Merged<'_, T, R> {
    fn deref_mut(&mut self) -> &mut TensorRef<T, R> {
        self.copy.as_deref_mut().unwrap_or(self.original)
    }
}

impl<T: Element, R: Rank> Drop for Merged<'_, T, R> {
    fn drop(&mut self) {
        if let Some(copy) = &self.copy {
            self.original.assign(copy);
        }
    }
}

//! Elements with several owners, each of which may see them through its own layout.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::header::Header;
use super::{Tensor, TensorRef};
use crate::Element;
use crate::layout::{Geometry, Rank};

/// A counted reference to a tensor, or to a view of one. It is the value of a `Var`.
pub struct Shared<T, R: Rank>(Form<T, R>);

enum Form<T, R: Rank> {
    Whole(Arc<Tensor<T, R>>),
    View(Arc<View<T, R>>),
}

struct View<T, R: Rank> {
    /// It leads only to elements of `base`, perhaps several times to one.
    header: Header<T, R>,
    /// A tensor of `T`. Nothing can change or free it while this count is held.
    base: Arc<dyn Send + Sync>,
    /// A row-major copy, once one has been asked for.
    copy: OnceLock<Tensor<T, R>>,
}

impl<T: Element, R: Rank> Shared<T, R> {
    /// Another view of these elements, which keeps the whole tensor alive.
    ///
    /// # Safety
    /// `geometry` was made from this one's [`layout`](TensorRef::layout).
    pub(crate) unsafe fn select<S: Rank>(&self, geometry: Geometry<S>) -> Shared<T, S> {
        self.residence().note_shared();
        let base: Arc<dyn Send + Sync> = match &self.0 {
            Form::Whole(tensor) => tensor.clone(),
            Form::View(view) => view.base.clone(),
        };
        // SAFETY: the geometry comes from this header's layout.
        let header = unsafe { self.header.select(geometry) };
        Shared(Form::View(Arc::new(View { header, base, copy: OnceLock::new() })))
    }

    /// The elements as a tensor. A view is copied the first time.
    #[track_caller]
    pub(crate) fn tensor(&self) -> &Tensor<T, R> {
        match &self.0 {
            Form::Whole(tensor) => tensor,
            Form::View(view) => {
                // The copy may use the thread pool, so no other thread is made to wait for it.
                if view.copy.get().is_none() {
                    _ = view.copy.set(TensorRef::to_owned(self));
                }
                view.copy.get().expect("it has been set")
            }
        }
    }

    /// The tensor, unless this is a view or there is another owner.
    pub(crate) fn get_mut(&mut self) -> Option<&mut Tensor<T, R>> {
        if let Form::Whole(tensor) = &mut self.0 { Arc::get_mut(tensor) } else { None }
    }

    /// The tensor, which is first copied if this is a view or there is another owner.
    #[track_caller]
    pub(crate) fn make_mut(&mut self) -> &mut Tensor<T, R> {
        if self.get_mut().is_none() {
            self.residence().note_replaced();
            *self = self.copied().into();
        }
        self.get_mut().expect("it has one owner")
    }

    /// The same elements, not as a view.
    #[track_caller]
    pub(crate) fn into_whole(self) -> Self {
        if let Form::Whole(_) = self.0 { self } else { self.into_tensor().into() }
    }

    /// The tensor, which is copied if this is a view or there is another owner.
    #[track_caller]
    pub(crate) fn into_tensor(mut self) -> Tensor<T, R> {
        if let Form::View(view) = &mut self.0
            && let Some(copy) = Arc::get_mut(view).and_then(|view| view.copy.take())
        {
            return copy;
        }
        match self.0 {
            Form::Whole(tensor) => Arc::unwrap_or_clone(tensor),
            Form::View(_) => self.copied(),
        }
    }

    #[track_caller]
    fn copied(&self) -> Tensor<T, R> {
        if let Form::Whole(tensor) = &self.0 { Tensor::clone(tensor) } else { TensorRef::to_owned(self) }
    }
}

impl<T, R: Rank> From<Arc<Tensor<T, R>>> for Shared<T, R> {
    fn from(tensor: Arc<Tensor<T, R>>) -> Self {
        Self(Form::Whole(tensor))
    }
}

impl<T, R: Rank> From<Tensor<T, R>> for Shared<T, R> {
    fn from(tensor: Tensor<T, R>) -> Self {
        Arc::new(tensor).into()
    }
}

impl<T, R: Rank> Clone for Shared<T, R> {
    fn clone(&self) -> Self {
        self.residence().note_shared();
        Self(match &self.0 {
            Form::Whole(tensor) => Form::Whole(tensor.clone()),
            Form::View(view) => Form::View(view.clone()),
        })
    }
}

impl<T, R: Rank> Deref for Shared<T, R> {
    type Target = TensorRef<T, R>;

    #[inline]
    fn deref(&self) -> &TensorRef<T, R> {
        match &self.0 {
            Form::Whole(tensor) => tensor,
            // SAFETY: the header leads only to elements of `base`, which the view keeps alive and unchanged.
            Form::View(view) => unsafe { TensorRef::new(&view.header) },
        }
    }
}

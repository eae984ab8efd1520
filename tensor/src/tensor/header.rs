//! The pointer, shape and strides that every tensor type holds.

use std::ptr::NonNull;

use crate::Error;
use crate::layout::{Geometry, Order, PerAxis, Rank, Strided, fill_dense_strides};
use crate::storage::Residence;

/// Where a tensor's elements are. It neither owns nor borrows them: the type around it does.
///
/// Inside a tensor or view:
/// - the shape has passed `checked_len`, and there is one stride for each axis;
/// - `first` is aligned, even if the shape is empty;
/// - every position within the shape leads to an initialised element of one allocation, so the
///   strides of an empty shape, and of an axis of length 1, can be anything;
/// - unless the elements are only shared, no two positions lead to the same one.
pub(super) struct Header<T, R: Rank> {
    pub first: NonNull<T>,
    pub shape: R::Shape,
    pub strides: R::Strides,
    /// That of the buffer. If it is on a device, the elements on the host may be stale or uninitialised.
    pub residence: Residence,
}

impl<T, R: Rank> Header<T, R> {
    /// Panics unless `shape` has rank `R`.
    #[inline]
    pub fn dense(first: NonNull<T>, shape: &[usize], order: Order) -> Self {
        let shape = R::Shape::copy_of(shape);
        let mut strides = R::Strides::zeroed(shape.as_ref().len());
        fill_dense_strides(shape.as_ref(), order, strides.as_mut());
        Self { first, shape, strides, residence: Residence::HOST }
    }

    #[inline]
    pub fn residing(self, residence: Residence) -> Self {
        Self { residence, ..self }
    }

    /// Panics unless `shape` and `strides` have rank `R`.
    #[inline]
    pub fn strided(first: NonNull<T>, shape: &[usize], strides: &[isize]) -> Self {
        Self { first, shape: PerAxis::copy_of(shape), strides: PerAxis::copy_of(strides), residence: Residence::HOST }
    }

    /// A view that `geometry` describes from `origin`. An empty one keeps that pointer, to stay aligned.
    ///
    /// # Safety
    /// Each position of `geometry` leads to an element of `origin`'s allocation.
    #[inline]
    pub unsafe fn placed(origin: NonNull<T>, geometry: Geometry<R>) -> Self {
        let Geometry { offset, shape, strides } = geometry;
        // SAFETY: position zero exists unless the shape is empty.
        let first = if shape.as_ref().contains(&0) { origin } else { unsafe { origin.offset(offset) } };
        Self { first, shape, strides, residence: Residence::HOST }
    }

    /// Another view of these elements. Every view that is made from another comes from here.
    ///
    /// # Safety
    /// `geometry` was made from this header's [`layout`](Self::layout).
    #[inline]
    pub unsafe fn select<S: Rank>(&self, geometry: Geometry<S>) -> Header<T, S> {
        // SAFETY: such a geometry leads only to this header's elements.
        unsafe { Header::placed(self.first, geometry) }.residing(self.residence)
    }

    #[inline]
    pub fn layout(&self) -> Strided<'_> {
        Strided { shape: self.shape.as_ref(), strides: self.strides.as_ref() }
    }

    /// The same elements under another rank type.
    #[inline]
    pub fn with_rank<S: Rank>(&self) -> Result<Header<T, S>, Error> {
        let shape = self.shape.as_ref();
        match S::AXES {
            Some(wanted) if wanted != shape.len() => Err(wrong_rank(shape, wanted)),
            _ => Ok(Header::strided(self.first, shape, self.strides.as_ref()).residing(self.residence)),
        }
    }
}

#[cold]
fn wrong_rank(shape: &[usize], wanted: usize) -> Error {
    let rank = shape.len();
    Error::shape("into_rank", format_args!("shape {shape:?} has rank {rank}, not {wanted}"))
}

impl<T, R: Rank> Clone for Header<T, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self { first: self.first, shape: self.shape.clone(), strides: self.strides.clone(), residence: self.residence }
    }
}

impl<T, R: Rank<Shape: Copy, Strides: Copy>> Copy for Header<T, R> {}

// SAFETY: the types around a header reach its elements as a `Vec` or `&mut [T]` does, or add a
// marker that asks for more.
unsafe impl<T: Send, R: Rank> Send for Header<T, R> {}
// SAFETY: a shared header leads only to shared elements.
unsafe impl<T: Sync, R: Rank> Sync for Header<T, R> {}

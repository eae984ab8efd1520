//! Changes of shape, which copy only when they must.

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::Error;
use crate::base::OrPanic;
use crate::layout::{Axes, Geometry, IntoShape, Order, R1, Rank, Strided, is_dense, resolve_shape};

impl<T: Clone, R: Rank> TensorRef<T, R> {
    /// The same elements, in the same logical order, under another shape, of which one length may be
    /// [`INFER`](crate::INFER). It is a view whenever some strides can express it.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let x = tensor![1, 2, 3, 4, 5, 6];
    /// assert_eq!(x.reshape([INFER, 3]), tensor![[1, 2, 3], [4, 5, 6]]);
    /// ```
    ///
    /// # Panics
    /// If the numbers of elements differ.
    #[track_caller]
    pub fn reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> TensorCow<'_, T, S> {
        self.view().reshape(shape)
    }

    /// Like [`reshape`](Self::reshape), for a shape that comes from input.
    pub fn try_reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> Result<TensorCow<'_, T, S>, Error> {
        self.view().try_reshape(shape)
    }

    /// The elements along one axis, in logical order.
    #[track_caller]
    pub fn flatten(&self) -> TensorCow<'_, T, R1> {
        self.view().flatten()
    }

    /// This tensor if it is [contiguous](Self::is_contiguous), else a copy that is.
    #[track_caller]
    pub fn contiguous(&self) -> TensorCow<'_, T, R> {
        self.view().contiguous()
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// Like [`reshape`](Self::reshape), for writing. It fails if the shape does not fit, or would need a copy.
    pub fn reshape_mut<S: Rank>(&mut self, shape: impl IntoShape<S>) -> Result<TensorViewMut<'_, T, S>, Error> {
        self.view_mut().try_into_shape(shape)
    }
}

impl<'a, T: Clone, R: Rank> TensorView<'a, T, R> {
    /// [`TensorRef::reshape`], for the view's own lifetime.
    #[inline]
    #[track_caller]
    pub fn reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> TensorCow<'a, T, S> {
        self.try_reshape(shape).or_panic()
    }

    /// [`TensorRef::try_reshape`], for the view's own lifetime.
    #[inline]
    pub fn try_reshape<S: Rank>(&self, shape: impl IntoShape<S>) -> Result<TensorCow<'a, T, S>, Error> {
        let layout = self.header.layout();
        let shape = resolve_shape::<S>("reshape", layout.shape, shape.numbers(), size_of::<T>())?;
        Ok(match layout.reshape(shape.as_ref()) {
            // SAFETY: the geometry comes from this layout, whose elements are shared for `'a`.
            Some(geometry) => TensorCow::Borrowed(unsafe { TensorView::new(self.header.select(geometry)) }),
            None => TensorCow::Owned(self.try_to_owned()?.reinterpret(shape.as_ref(), Order::RowMajor)),
        })
    }

    /// [`TensorRef::flatten`], for the view's own lifetime.
    #[track_caller]
    pub fn flatten(&self) -> TensorCow<'a, T, R1> {
        self.reshape([self.len()])
    }

    /// [`TensorRef::contiguous`], for the view's own lifetime.
    #[track_caller]
    pub fn contiguous(&self) -> TensorCow<'a, T, R> {
        if self.is_contiguous() { TensorCow::Borrowed(self.view()) } else { TensorCow::Owned(self.to_owned()) }
    }
}

impl<'a, T, R: Rank> TensorViewMut<'a, T, R> {
    /// [`TensorRef::reshape_mut`], for the view's own lifetime.
    pub fn try_into_shape<S: Rank>(self, shape: impl IntoShape<S>) -> Result<TensorViewMut<'a, T, S>, Error> {
        let layout @ Strided { shape: old, strides } = self.header.layout();
        let shape = resolve_shape::<S>("reshape_mut", old, shape.numbers(), size_of::<T>())?;
        let geometry = layout.reshape(shape.as_ref()).ok_or_else(|| {
            let detail = format_args!("turning shape {old:?} with strides {strides:?} into {shape:?} needs a copy");
            Error::shape("reshape_mut", detail)
        })?;
        // SAFETY: the geometry comes from this layout and repeats no element, and `self` is consumed.
        Ok(unsafe { TensorViewMut::new(self.header.select(geometry)) })
    }
}

impl<T, R: Rank> Tensor<T, R> {
    /// Like [`reshape`](TensorRef::reshape), keeping ownership. A row-major tensor keeps its buffer.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(Tensor::arange(0, 4, 1).into_shape([2, 2]), tensor![[0, 1], [2, 3]]);
    /// ```
    #[track_caller]
    pub fn into_shape<S: Rank>(self, shape: impl IntoShape<S>) -> Tensor<T, S> {
        let layout = self.header.layout();
        let shape = resolve_shape::<S>("into_shape", layout.shape, shape.numbers(), size_of::<T>()).or_panic();
        match layout.reshape(shape.as_ref()) {
            // SAFETY: a reshape reaches each element once.
            Some(geometry) => unsafe { self.rearrange(geometry) },
            None => self.into_row_major().reinterpret(shape.as_ref(), Order::RowMajor),
        }
    }

    /// Like [`t`](TensorRef::t), keeping ownership. A matrix keeps its buffer, and changes its [`Order`].
    #[track_caller]
    pub fn into_t(self) -> Self {
        let geometry = self.header.layout().t().or_panic();
        // SAFETY: a transpose reaches each element once.
        unsafe { self.rearrange(geometry) }
    }

    /// Like [`permute`](TensorRef::permute), keeping ownership. The elements move to a new, row-major
    /// buffer only if they would be dense in neither order.
    #[track_caller]
    pub fn into_permuted(self, axes: impl Axes) -> Self {
        let geometry = self.header.layout().permute(axes).or_panic();
        // SAFETY: a permutation reaches each element once.
        unsafe { self.rearrange(geometry) }
    }

    /// # Safety
    /// `geometry` comes from this tensor's layout, and reaches each of its elements once.
    #[track_caller]
    unsafe fn rearrange<S: Rank>(self, geometry: Geometry<S>) -> Tensor<T, S> {
        let Strided { shape, strides } = geometry.strided();
        match [Order::RowMajor, Order::ColumnMajor].into_iter().find(|&order| is_dense(shape, strides, order)) {
            Some(order) => self.reinterpret(shape, order),
            // SAFETY: the geometry comes from this layout, and reaches each element once.
            None => unsafe { self.move_through(geometry) },
        }
    }
}

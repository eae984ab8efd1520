//! Where the gradient of a view goes.
//!
//! A view of a view is placed directly in their base. So reading a small part costs only that part in the backward
//! pass too, however many views lie between.

use super::flow::Flow;
use crate::base::OrPanic;
use crate::layout::{Geometry, Order, Strided, is_dense};
use crate::{Dims, Dyn, Float, Rank, Tensor};

/// The elements of a view within a row-major tensor that has the shape of its base.
#[derive(Clone)]
pub(super) struct Placement {
    base: Dims,
    /// Each position leads to an element of such a tensor, and no two to the same.
    geometry: Geometry<Dyn>,
}

impl Placement {
    /// That of a tensor of this shape in itself.
    pub fn whole(shape: &[usize]) -> Self {
        Self { base: shape.into(), geometry: Geometry::row_major(shape) }
    }

    pub fn layout(&self) -> Strided<'_> {
        self.geometry.strided()
    }

    /// That of a view of this view.
    ///
    /// # Safety
    /// `geometry` was made from this one's [`layout`](Self::layout), and repeats no element.
    pub unsafe fn select<S: Rank>(&self, geometry: Geometry<S>) -> Self {
        let offset = self.geometry.offset.wrapping_add(geometry.offset);
        Self { base: self.base.clone(), geometry: Geometry { offset, ..Geometry::unchanged(geometry.strided()) } }
    }

    /// That of its transpose, if the base holds the view's matrices column by column.
    pub fn untransposed(&self) -> Option<Self> {
        let Strided { shape: &[.., rows, columns], strides: &[.., down, across] } = self.layout() else { return None };
        let is_transposed = rows > 1 && columns > 1 && down.unsigned_abs() < across.unsigned_abs();
        // SAFETY: a transpose of this layout reaches each of its elements once.
        is_transposed.then(|| unsafe { self.select(self.layout().t::<Dyn>().or_panic()) })
    }

    /// The base's gradient so far, after that of the view has been added to it.
    pub fn add(&self, total: Option<Flow>, gradient: Flow) -> Flow {
        let Strided { shape, strides } = self.layout();
        let gradient = gradient.fitted(shape);
        let len = |shape: &[usize]| shape.iter().product::<usize>();
        if len(shape) == len(&self.base) && is_dense(shape, strides, Order::RowMajor) {
            return total.into_iter().fold(gradient.fitted(&self.base), |gradient, total| total.plus(gradient));
        }
        match (total, gradient) {
            (None, Flow::Single(gradient)) => Flow::Single(self.added(None, gradient)),
            (Some(Flow::Single(total)), Flow::Single(gradient)) => Flow::Single(self.added(Some(total), gradient)),
            (total, gradient) => Flow::Double(self.added(total.map(Flow::into_tensor), gradient.into_tensor())),
        }
    }

    fn added<C: Float>(&self, total: Option<Tensor<C>>, gradient: Tensor<C>) -> Tensor<C> {
        let zeros = || Tensor::zeros_on(&self.base, gradient.device()).or_panic();
        let mut total = total.map_or_else(zeros, Tensor::into_row_major);
        assert_eq!(total.axes().0, &self.base[..], "a total has the shape of its operand");
        // SAFETY: `total` is row-major with the base's shape, in which the geometry leads to distinct elements.
        let mut part = unsafe { total.select_mut(self.geometry.clone()) };
        part += &gradient;
        total
    }
}

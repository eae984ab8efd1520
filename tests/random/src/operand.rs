//! An operand as the kernel sees it, and as the plain loops do.

use tensor::prelude::*;
use tensor_tests::Value;
use tensor_tests::layout::Layout;

use crate::plain::{Array, Number, Observed, Wide, cast};
use crate::real::Real;

/// Random elements in some layout, surrounded by guards.
pub struct Operand<T: Number> {
    layout: Layout,
    shape: Vec<usize>,
    buffer: Tensor<T>,
    device: Device,
    array: Array<T::Computed>,
}

impl<T: Number + Value> Operand<T> {
    pub(crate) fn new(layout: Layout, shape: Vec<usize>, device: Device, mut make: impl FnMut() -> T) -> Self {
        let mut buffer = layout.buffer();
        layout.select(&mut buffer).iter_mut().for_each(|element| *element = make());
        let mut array = Array::new(&shape.iter().map(|&len| (0, len as i64)).collect::<Vec<_>>());
        array.values =
            layout.select(&mut buffer).into_view().broadcast_to(&shape[..]).iter().map(|&x| cast(x)).collect();
        Self { layout, shape, buffer, device, array }
    }

    /// A copy for the plain loops.
    #[inline(never)]
    pub fn array(&self) -> Array<T::Computed> {
        self.array.clone()
    }

    /// One in which floats carry bounds on their errors.
    #[inline(never)]
    pub fn reals(&self) -> Array<Real> {
        self.array.map(cast)
    }

    /// A copy for one run of the kernel.
    #[inline(never)]
    pub fn placed(&self) -> Placed<'_, T> {
        Placed { operand: self, buffer: self.buffer.clone().to(self.device).unwrap() }
    }
}

/// An operand on its device.
pub struct Placed<'a, T: Number> {
    operand: &'a Operand<T>,
    buffer: Tensor<T>,
}

impl<T: Number + Value> Placed<'_, T> {
    /// The elements.
    #[inline(never)]
    pub fn view<R: Rank>(&mut self) -> TensorView<'_, T, R> {
        self.operand
            .layout
            .select(&mut self.buffer)
            .into_view()
            .broadcast_to(&self.operand.shape[..])
            .into_rank()
            .unwrap()
    }

    /// Those of a destination.
    #[inline(never)]
    pub fn view_mut<R: Rank>(&mut self) -> TensorViewMut<'_, T, R> {
        self.operand.layout.select(&mut self.buffer).into_rank().unwrap()
    }

    /// The elements, on no device.
    pub fn to_vec(&self) -> Vec<T> {
        self.operand.array.values.iter().map(|&value| cast(value)).collect()
    }

    /// What a destination holds. Its guards have to be untouched.
    #[inline(never)]
    pub fn observed(self) -> Observed<Wide> {
        let (layout, mut buffer) = (&self.operand.layout, self.buffer.to(Device::Cpu).unwrap());
        let observed = observe(&layout.select(&mut buffer));
        layout.select(&mut buffer).iter_mut().for_each(|element| *element = T::GUARD);
        let is_guard = |&element: &T| element == T::GUARD || Number::wide(element).parts().is_nan();
        assert!(buffer.as_slice().unwrap().iter().all(is_guard), "something was written outside the destination");
        observed
    }
}

/// What a tensor holds.
#[inline(never)]
pub fn observe<T: Number + Value, R: Rank>(tensor: &TensorRef<T, R>) -> Observed<Wide> {
    Observed::new(tensor.shape().as_ref().to_vec(), tensor.to_vec().into_iter().map(Number::wide).collect())
}

/// A scalar, as a result of rank 0.
pub fn observe_scalar<T: Number>(value: T) -> Observed<Wide> {
    Observed::new(Vec::new(), vec![value.wide()])
}

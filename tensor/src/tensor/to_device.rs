//! Copying a borrowed tensor to a device.

use super::{Tensor, TensorRef};
use crate::base::{Device, Element, Error, Seal};
use crate::layout::Rank;

/// Gives a `&Tensor` the method `to`, which [`Tensor::to`] would otherwise hide by asking to own the tensor.
///
/// ```
/// use tensor::prelude::*;
///
/// let w = tensor![1.0, 2.0].require_grad();
/// assert_eq!(w.value().to(Device::Cpu)?, tensor![1.0, 2.0]);
/// # Ok::<(), tensor::Error>(())
/// ```
///
/// This trait is sealed.
pub trait ToDevice<T, R: Rank> {
    #[doc(hidden)]
    const SEAL: Seal;

    /// [`TensorRef::to`].
    fn to(self, device: Device) -> Result<Tensor<T, R>, Error>;
}

impl<T: Element, R: Rank> ToDevice<T, R> for &Tensor<T, R> {
    const SEAL: Seal = Seal;

    fn to(self, device: Device) -> Result<Tensor<T, R>, Error> {
        TensorRef::to(self, device)
    }
}

impl Error {
    /// The tensor that [`Tensor::to`] could not move, if this is that error, and it has this type.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let error = tensor![1.0f32, 2.0].to(Device::Cuda(99)).unwrap_err();
    /// assert_eq!(error.into_tensor::<f32, R1>(), Some(tensor![1.0, 2.0]));
    /// ```
    pub fn into_tensor<T: Element, R: Rank>(self) -> Option<Tensor<T, R>> {
        let Self::Device { unmoved, .. } = self else { return None };
        unmoved?.downcast().ok().map(|tensor| *tensor)
    }
}

//! Joining the ranks' tensors.

use super::World;
use super::call::Call;
use super::transport::unstage;
use crate::layout::checked_len;
use crate::{Axis, Element, Error, Rank, Tensor, TensorRef};

impl World {
    /// Joins every rank's `x` along `axis`, in the order of the ranks. Each gets the whole, on the device of its `x`.
    ///
    /// The lengths along `axis` may differ, and may be zero.
    pub fn gather<T: Element, R: Rank>(&self, axis: impl Axis, x: &TensorRef<T, R>) -> Result<Tensor<T, R>, Error> {
        let mut call = Call::new("gather");
        let axis = call.slab(x, axis.position());
        let (axis, transport) = self.begin(&call, axis)?;

        let mut shape = x.axes().0.to_vec();
        let lens = self.host.lens(shape[axis]);
        shape[axis] = lens.iter().copied().fold(0, usize::saturating_add);
        let whole = checked_len(call.operation, &shape, size_of::<T>())
            .and_then(|_| Tensor::<T>::zeros_on(&shape[..], x.device())?.into_rank());
        let mut whole: Tensor<T, R> = self.agree(&call, whole)?;

        transport.run(call.operation, || {
            let mut start = 0;
            for (rank, len) in lens.into_iter().enumerate() {
                let mut part = whole.slice_axis_mut(axis, start..start + len);
                let mut staged = if rank == self.rank() { transport.stage(x) } else { transport.zeros(part.len()) }?;
                transport.broadcast(&mut staged, rank)?;
                unstage(&staged, &mut part)?;
                start += len;
            }
            Ok(whole)
        })
    }
}

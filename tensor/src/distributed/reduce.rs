//! Sums and extremes over the ranks.
//!
//! Each rank combines its own share of the elements, and then the shares are gathered. So each result is computed
//! once, and has the same bits everywhere, which MPI's own all-reduce only recommends. It also has the library's rules
//! for NaNs and halves.

use super::World;
use super::call::Call;
use super::transport::{MESSAGE_BYTES, Transport, unstage};
use crate::{Element, Error, Num, Ordered, R1, R2, Rank, Tensor, TensorRef, ufuncs};

/// Combines a row from each rank.
pub(super) type Combine<T> = fn(&Tensor<T, R2>) -> Tensor<T, R1>;

impl World {
    /// Replaces each element of `x` with its sum over the ranks, which all get the same bits.
    ///
    /// Halves are added as `f32`s and rounded once. Integers wrap, as they do under `+`.
    pub fn sum<T: Num, R: Rank>(&self, x: &mut TensorRef<T, R>) -> Result<(), Error> {
        self.reduce("sum", x, |rows| ufuncs::add::reduce(rows, 0))
    }

    /// Replaces each element of `x` with its least value on any rank, or with NaN if any has one.
    pub fn min<T: Ordered, R: Rank>(&self, x: &mut TensorRef<T, R>) -> Result<(), Error> {
        self.reduce("min", x, |rows| rows.min_axis(0))
    }

    /// Replaces each element of `x` with its greatest value on any rank, or with NaN if any has one.
    pub fn max<T: Ordered, R: Rank>(&self, x: &mut TensorRef<T, R>) -> Result<(), Error> {
        self.reduce("max", x, |rows| rows.max_axis(0))
    }

    fn reduce<T: Element, R: Rank>(
        &self,
        operation: &'static str,
        x: &mut TensorRef<T, R>,
        combine: Combine<T>,
    ) -> Result<(), Error> {
        let mut call = Call::new(operation);
        call.tensor(x);
        let ((), transport) = self.begin(&call, Ok(()))?;
        if self.size() == 1 {
            return Ok(());
        }
        transport.run(operation, || {
            let mut staged = transport.stage(x)?;
            all_reduce(&transport, &mut staged, combine)?;
            unstage(&staged, x)
        })
    }
}

/// Combines a staged tensor over the ranks, a message at a time.
pub(super) fn all_reduce<T: Element>(
    transport: &Transport<'_>,
    x: &mut TensorRef<T, R1>,
    combine: Combine<T>,
) -> Result<(), Error> {
    let ranks = transport.host.size;
    let step = (MESSAGE_BYTES / size_of::<T>()).next_multiple_of(ranks);
    for start in (0..x.len()).step_by(step) {
        let len = step.min(x.len() - start);
        let mut piece = x.slice_axis_mut(0, start..start + len);
        if len.is_multiple_of(ranks) {
            reduce_shares(transport, &mut piece, combine)?;
        } else {
            let mut padded = transport.zeros(len.next_multiple_of(ranks))?;
            padded.slice_axis_mut(0, ..len).assign(&piece);
            reduce_shares(transport, &mut padded, combine)?;
            piece.assign(padded.slice_axis(0, ..len));
        }
    }
    Ok(())
}

/// [`all_reduce`], of one message that has an equal share for each rank.
fn reduce_shares<T: Element>(
    transport: &Transport<'_>,
    x: &mut TensorRef<T, R1>,
    combine: Combine<T>,
) -> Result<(), Error> {
    let (ranks, mut rows) = (transport.host.size, transport.zeros(x.len())?);
    transport.all_to_all(x, &mut rows)?;
    transport.all_gather(&combine(&rows.into_shape([ranks, x.len() / ranks])), x)
}

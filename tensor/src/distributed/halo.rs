//! Exchanging the edges of a grid that is cut into slabs.

use super::World;
use super::call::Call;
use super::transport::unstage;
use crate::{Axis, Element, Error, Rank, TensorRef};

impl World {
    /// Fills the halos of a grid that is cut along `axis` into one slab for each rank, in their order.
    ///
    /// The first and the last `width` rows of `grid` along `axis` are its halos, and the rank owns those between.
    /// Each halo gets the nearest rows that the neighbour on its side owns. The first rank's first halo and the last
    /// rank's last one are left as they are.
    ///
    /// Slabs may differ in length along `axis`, but each has to own at least `width` rows.
    pub fn exchange_halo<T: Element, R: Rank>(
        &self,
        grid: &mut TensorRef<T, R>,
        axis: impl Axis,
        width: usize,
    ) -> Result<(), Error> {
        let mut call = Call::new("exchange_halo");
        let axis = call.slab(grid, axis.position()).and_then(|axis| check_room(grid.axes().0, axis, width));
        call.fact("the width", width);
        let (axis, transport) = self.begin(&call, axis)?;
        if width == 0 || grid.is_empty() {
            return Ok(());
        }

        let (rank, len) = (self.rank(), grid.axes().0[axis]);
        // A neighbour, the first row that goes to it, and the first that comes from it.
        let before = rank.checked_sub(1).map(|peer| (peer, width, 0));
        let after = (rank + 1 < self.size()).then(|| (rank + 1, len - 2 * width, len - width));
        // Ranks pair off, so the chain takes two rounds however long it is.
        let sides = if rank.is_multiple_of(2) { [after, before] } else { [before, after] };
        transport.run(call.operation, || {
            sides.into_iter().flatten().try_for_each(|(peer, edge, halo)| {
                let sent = transport.stage(&grid.slice_axis(axis, edge..edge + width))?;
                let mut received = transport.zeros(sent.len())?;
                transport.swap(&sent, &mut received, peer)?;
                unstage(&received, &mut grid.slice_axis_mut(axis, halo..halo + width))
            })
        })
    }
}

fn check_room(shape: &[usize], axis: usize, width: usize) -> Result<usize, Error> {
    if shape[axis] / 3 >= width {
        return Ok(axis);
    }
    let detail = format_args!(
        "axis {axis} of shape {shape:?} is too short for width {width}: it needs two halos, and as many rows of its own"
    );
    Err(Error::shape("exchange_halo", detail))
}

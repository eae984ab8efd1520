//! Selection on a device. A tensor there holds plain data, so these move its bits and need not know its type.

use crate::backend::device::{Launcher, venue};
use crate::base::formula::Formula;
use crate::base::{DType, Mode};
use crate::kernel::context::Miss;
use crate::kernel::nest::Edge;
use crate::layout::{Dims, Dyn, R1, Rank};
use crate::storage::{Mirror, Residence};
use crate::tensor::{Lattice, bits, map_work};
use crate::{Error, Int, Tensor, TensorRef, comprehend, ufunc};

ufunc! {
    /// An index counted from the start. One that is out of bounds stays so, and stays itself if it fits.
    fn from_start<I: Int>(index: I, len: i64) -> i64 {
        let wide = index as i64;
        if wide as I != index || (wide < 0) != (index < 0 as I) {
            i64::MAX
        } else if wide < 0 && wide >= -len {
            wide + len
        } else {
            wide
        }
    }
}

impl<T, R: Rank> TensorRef<T, R> {
    /// A tensor of `shape` whose elements are found by `strides`, and along `axis` by `indices`, which move by
    /// `leaps`. It is on the device of `mirror`, which is this tensor's.
    ///
    /// # Safety
    /// At every position, the strides lead to the start of a lane along `axis`, and the leaps to an element of
    /// a row-major copy of the indices.
    #[track_caller]
    pub(super) unsafe fn gather<I: Int, S: Rank, Out: Rank>(
        &self,
        operation: &'static str,
        mirror: &Mirror,
        (axis, indices): (usize, &TensorRef<I, S>),
        shape: &[usize],
        [strides, leaps]: [&[isize]; 2],
    ) -> Result<Tensor<T, Out>, Error> {
        let (len, stride, dtype) = (self.axes().0[axis], self.axes().1[axis], bits(mirror.dtype));
        let indices = indices.beside(operation, self.residence())?;
        let (table, mut launcher) =
            (from_start(indices.view().into_dyn(), len as i64), Launcher::new(mirror.runtime(), operation));
        // SAFETY: The caller's promise. The edge checks each index, and the result is filled before it is returned.
        unsafe {
            let result = Tensor::<T, Out>::unwritten(operation, shape, mirror.runtime(), mirror.dtype)?;
            let operands = [Lattice { strides, ..self.lattice(dtype) }, result.lattice(dtype)];
            let (mut work, Lattice { residence, first, .. }) =
                (map_work(&mut launcher, shape, &operands, Formula::copy(), false)?, table.lattice(DType::I64));
            launcher.admit(residence, first, 0, false)?;
            let form = work.nest.push_form(0, |own| leaps[own] * size_of::<i64>() as isize);
            let (site, stride) =
                (Miss { text: "indices", axis, ..Miss::default() }, stride.wrapping_mul(dtype.size() as isize));
            work.nest.edges.push(Edge { form, table: first, mode: Mode::Checked, len, stride, site });
            work.nest.ports[0].edges = 0..1;
            launcher.run(work).and_then(|()| launcher.finish(false)).map(|()| result)
        }
    }

    /// `masked_fill`, with a mask of this shape. One of the two is on a device.
    #[track_caller]
    pub(super) fn fill_where(&mut self, mask: &TensorRef<bool, R>, value: &T) -> Result<(), Error> {
        const OPERATION: &str = "masked_fill";
        venue(OPERATION, [self.residence(), mask.residence()].into_iter(), None)?;
        let (mirror, shape) = (self.mirror().expect("it does not travel"), self.axes().0);
        let (dtype, still) = (bits(mirror.dtype), Dims::from_iter(shape.iter().map(|_| 0)));
        let value = Lattice {
            residence: Residence::TRAVELLING,
            first: std::ptr::from_ref(value).cast_mut().cast(),
            strides: &still,
            dtype,
        };
        if self.is_empty() {
            return Ok(());
        }
        let (mut launcher, operands) =
            (Launcher::new(mirror.runtime(), OPERATION), [mask.lattice(DType::Bool), value, self.lattice(dtype)]);
        // SAFETY: The three have this shape and these sizes, and the last is borrowed exclusively.
        unsafe {
            map_work(&mut launcher, shape, &operands, Formula::select(), true).and_then(|work| launcher.run(work))
        }?;
        launcher.finish(false)
    }
}

/// The row-major positions of the true flags of a mask on a device. Only their number comes to the host.
#[track_caller]
pub(super) fn true_positions(mask: &TensorRef<bool, Dyn>) -> Tensor<i64, R1> {
    let flags = mask.flatten();
    let ranks = flags.cumsum(0);
    let count = if flags.is_empty() { 0 } else { ranks.slice_axis(0, flags.len() - 1..).item() };
    // The `n`th is the first whose running count passes `n`.
    let len = flags.len() as i64;
    comprehend!([n] = {
        let mut low = 0i64;
        let mut high = len - 1;
        while low < high {
            let middle = (low + high) / 2;
            if ranks[clamp(middle)] > n { high = middle; } else { low = middle + 1; }
        }
        low
    } for n in 0..count)
}

/// For each axis of `shape`, the indices along it of some row-major positions.
#[track_caller]
pub(super) fn unravel(positions: &TensorRef<i64, R1>, shape: &[usize]) -> Vec<Tensor<i64, R1>> {
    let along = |axis: usize| {
        let (inside, len) = (shape[axis + 1..].iter().product::<usize>() as i64, shape[axis] as i64);
        crate::fuse!(positions / inside % len)
    };
    (0..shape.len()).map(along).collect()
}
